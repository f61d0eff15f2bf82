"""A policy: a function from evidence to weights, with what it takes and what it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts, Evidence, Flags, Floats, Term, Timeline
from policies.rewards.reward import Reward

Weigh = Callable[[Evidence], Floats]


class Departure(NamedTuple):
    """How segments depart from the whole audience, in one term. The arrays have an axis of codes for each feature."""

    effects: Floats  # On each ad's log rate.
    variances: Floats  # Sharpened.
    tries: Floats  # Of all ads together.


class Beliefs(NamedTuple):
    """Of each ad's log rate over the whole audience. Where an ad may not be shown, they say which get its share."""

    means: Floats
    variances: Floats  # Smaller ones make for less exploring.
    even_share: float = 0
    on_trial: Flags | None = None
    doubts: Floats | None = None  # The further error in comparing an ad with the best, from who may see each.

    @classmethod
    def from_beta(cls, a: Floats, b: Floats, even_share: float = 0, on_trial: Flags | None = None) -> "Beliefs":
        return cls(np.log(a / (a + b)), b / (a + b) / a, even_share, on_trial)

    @classmethod
    def from_ranks(cls, ranks: Counts) -> "Beliefs":
        """Only an order, without doubt, so the first that may be shown gets everything."""
        return cls(-ranks / 10, np.zeros(len(ranks)))


class Advice(NamedTuple):
    """The weights for the whole audience, and what a client needs to work out those of one visitor."""

    weights: Floats
    beliefs: Beliefs | None = None  # Without them, the ads that may be shown keep their proportions.
    departures: dict[Term, Departure] = {}


@dataclass(frozen=True)
class Policy:
    name: str
    # Returns a weight for each ad, adding up to 1. The same evidence must always give the same weights. For a reward
    # other than clicks, the evidence's clicks stand for that reward.
    weights: Weigh
    rewards: tuple[int, ...]  # The kinds of count that it can learn. `apply` refuses a campaign with another reward.
    needs_history: bool = False  # Whether it looks at `evidence.timeline()`.
    beliefs: Callable[[Evidence], Beliefs] | None = None
    # For a policy that models sales and segments itself. It replaces both of those from a campaign's first click,
    # or from its first conversion after a view if the reward needs conversions.
    advise: Callable[[Timeline, Reward], Advice] | None = None
    takes_context: bool = False
    seeks_verdict: bool = False  # It gives up some reward to name the winner sooner.
    weights_last: bool = True  # False if they swing from one impression to the next, and so forecast nothing.
    # False if it would never leave an ad whose impressions stop counting, as they do while no conversions come.
    holds_through_silence: bool = True

    def __str__(self) -> str:
        return self.name

    def takes(self, reward: Reward) -> bool:
        return reward.kind in self.rewards
