"""Plays a policy against a known world, with the worker's own statistics and no broker."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.bandits.policy import Weigh
from policies.counts.evidence import Counts, Evidence, Floats
from policies.counts.history import NO_CLICK, History
from policies.serving.registry import POLICIES
from producer_sim.worlds.underway import Underway, start_of

DELAY_SIGMA = 1.0
AB_TEST = "a/b then ship"
AB_TEST_SHARE = 0.1


@dataclass(frozen=True)
class World:
    """Either each ad's rate in each batch, or whether each visitor would click each ad."""

    table: NDArray[np.floating]
    batch: int
    per_visitor: bool = False
    click_delay_seconds: float = 0  # The median.
    outage: range = range(0)  # The batches whose clicks happen but are never reported.
    launches: Counts | None = None  # The batch from which each ad may be shown. Its rate is 0 until then.

    @property
    def batches(self) -> int:
        return -(-len(self.table) // self.batch) if self.per_visitor else len(self.table)

    @property
    def rounds(self) -> int:
        return len(self.table) if self.per_visitor else len(self.table) * self.batch

    def live(self, number: int) -> Counts | slice:
        """The ads that may be shown in a batch."""
        return slice(None) if self.launches is None else np.flatnonzero(self.launches <= number)

    def best_so_far(self) -> Floats:
        """Clicks after each batch for the best ad of each moment or, per visitor, the best in hindsight."""
        if not self.per_visitor:
            return self.table.max(axis=1).cumsum(dtype=np.float64) * self.batch
        best = self.table[:, np.argmax(self.table.sum(axis=0, dtype=np.float64))]
        return np.add.reduceat(best, np.arange(0, len(best), self.batch), dtype=np.float64).cumsum()

    def serve(self, number: int, weights: Floats, random: np.random.Generator) -> tuple[Counts, Counts, float]:
        """Impressions and clicks per ad, and the clicks that were to be expected."""
        if not self.per_visitor:
            shown = random.multinomial(self.batch, weights)
            return shown, random.binomial(shown, self.table[number]), float(shown @ self.table[number])
        visitors, edges = self.table[number * self.batch : (number + 1) * self.batch], weights.cumsum()
        choices = np.searchsorted(edges, random.random(len(visitors)) * edges[-1], "right")
        clicked = choices[visitors[np.arange(len(visitors)), choices] > 0]
        return (
            np.bincount(choices, minlength=len(weights)),
            np.bincount(clicked, minlength=len(weights)),
            len(clicked),
        )


def click_delays_ms(random: np.random.Generator, median_seconds: float, count: int) -> Counts:
    return (1000 * median_seconds * random.lognormal(0, DELAY_SIGMA, count)).astype(np.int64)


class Learner:
    """What a worker would know of one campaign: clicks arrive late, and only those within the window."""

    def __init__(self, ads: int, keeps_history: bool) -> None:
        self.impressions, self.clicks = np.zeros((2, ads), np.int64)
        self.history = History() if keeps_history else None
        self._underway = Underway()
        if self.history:
            self.history.widen(ads)

    def evidence(self, ads: Counts | slice = slice(None)) -> Evidence:
        history = self.history
        return Evidence(self.impressions[ads], self.clicks[ads], (lambda: history.timeline(ads)) if history else None)

    def record(self, number: int, shown: Counts, clicks: Counts, delays_ms: Counts | None = None) -> None:
        """Takes a batch, and lets time pass until the next. `delays_ms` has one entry per click."""
        time_ms, seen = start_of(number), np.flatnonzero(shown)
        if delays_ms is None:
            ads = np.flatnonzero(clicks)
            arrived = np.array([ads, ads * 0 + time_ms, ads * 0, clicks[ads]])
        else:
            ads = np.repeat(np.arange(len(clicks)), clicks)
            arrived = self._underway.pass_batch(number, ads, delays_ms, np.ones_like(ads))
        self.impressions += shown
        np.add.at(self.clicks, arrived[0], arrived[3])
        if self.history:
            impressions = np.array([seen, seen * 0 + time_ms, seen * 0 + NO_CLICK, shown[seen]])
            self.history.add(*np.hstack([impressions, arrived]))


class Step(NamedTuple):
    learner: Learner
    clicks: int
    expected_clicks: float


class Played(NamedTuple):
    shown: Counts
    clicks: int
    regret: Floats  # After each batch.


def steps(world: World, policy: str | Weigh, seed: int, keeps_history: bool = False) -> Iterator[Step]:
    """The policy is a registered name, AB_TEST, or a function, which is always given the history."""
    ads, random = world.table.shape[1], np.random.default_rng(seed)
    learner = Learner(ads, keeps_history or callable(policy) or (policy != AB_TEST and POLICIES[policy].needs_history))
    weights, ships_at = np.full(ads, 1 / ads), max(1, round(world.batches * AB_TEST_SHARE))
    for number in range(world.batches):
        if policy != AB_TEST:
            weigh, live = policy if callable(policy) else POLICIES[policy].weights, world.live(number)
            weights = np.zeros(ads)
            weights[live] = weigh(learner.evidence(live))
        elif number == ships_at:
            rates = learner.clicks / np.maximum(learner.impressions, 1)
            weights = 1.0 * (np.arange(ads) == random.choice(np.flatnonzero(rates == rates.max())))
        shown, clicks, expected = world.serve(number, weights, random)
        total = int(clicks.sum())
        reported = np.zeros_like(clicks) if number in world.outage else clicks
        delay = world.click_delay_seconds
        learner.record(number, shown, reported, click_delays_ms(random, delay, int(reported.sum())) if delay else None)
        yield Step(learner, total, expected)


def play(world: World, policy: str | Weigh, seed: int) -> Played:
    learners, clicks, expected = zip(*steps(world, policy, seed), strict=True)
    return Played(learners[-1].impressions, sum(clicks), world.best_so_far() - np.cumsum(expected))
