"""A policy: a function from evidence to weights, with what it takes and what it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from policies.counts.evidence import Evidence, Flags, Floats, Term, Timeline
from policies.rewards.reward import Reward

Weigh = Callable[[Evidence], Floats]


class Departure(NamedTuple):
    """How segments depart from the whole audience, in one term. The arrays have an axis of codes for each feature."""

    effects: Floats  # On each ad's log rate.
    variances: Floats  # Sharpened.
    tries: Floats  # Of all ads together.


class Advice(NamedTuple):
    """The weights for the whole audience, and what a client needs to work out those of a segment."""

    weights: Floats
    means: Floats  # Of each ad's log rate over the whole audience.
    variances: Floats  # Sharpened.
    on_trial: Flags
    departures: dict[Term, Departure]
    timeline: Timeline  # Adjusted for the mix of segments.


@dataclass(frozen=True)
class Policy:
    name: str
    # Returns a weight for each ad, adding up to 1. The same evidence must always give the same weights. For a reward
    # other than clicks, the evidence's clicks stand for that reward.
    weights: Weigh
    rewards: tuple[int, ...]  # The kinds of count that it can learn. `apply` refuses a campaign with another reward.
    needs_history: bool = False  # Whether it looks at `evidence.timeline()`.
    # For a policy that models sales or segments itself. It replaces `weights` once a campaign has either.
    advise: Callable[[Timeline, Reward], tuple[Floats, Advice | None]] | None = None
    takes_context: bool = False
    seeks_verdict: bool = False  # It gives up some reward to name the winner sooner.
    weights_last: bool = True  # False if they swing from one impression to the next, and so forecast nothing.
    # False if it would never leave an ad whose impressions stop counting, as they do while no conversions come.
    holds_through_silence: bool = True

    def __str__(self) -> str:
        return self.name

    def takes(self, reward: Reward) -> bool:
        return reward.kind in self.rewards
