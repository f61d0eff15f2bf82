"""Tests that must end, and how what was said of their leaders compares with the truth."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policies.answers.answer import answer
from policies.answers.finding import Finding
from policies.counts.evidence import Floats
from producer_sim.worlds.arena import World, steps
from tests.support.data import DATA
from tests.worlds import weeks

BATCHES = 30
BAND_EDGES = (0.5, 0.7, 0.9)
SURE = 0.95
_EQUAL_ORDERS = weeks.Sales((0.08, 0.08), (2, 2))
_SLOW_ORDERS = weeks.Sales((0.08, 0.08), (2, 48))
# In each of these, neither ad is better.
EQUAL_WORLDS = {
    "daily cycle": weeks.Weeks(weeks.times(weeks.EQUAL, weeks.weekly), 21, 200_000, 3, 72),
    "revenue": weeks.Weeks(
        weeks.times(weeks.EQUAL, weeks.weekly), 21, 198_000, 4, 72, sales=_EQUAL_ORDERS, reward="revenue"
    ),
    "slow orders": weeks.Weeks(weeks.times(weeks.EQUAL), 21, 198_000, 4, 48, sales=_SLOW_ORDERS, reward="revenue"),
    **{name: weeks.WORLDS[name] for name in ("evening", "late refunds", "video", "wear-out")},
}


class Ending(NamedTuple):
    chance_best: float
    is_best: bool
    expected_loss: float
    loss: float


class Band(NamedTuple):
    tests: int
    said: float
    true: float


@cache
def headline_tests(data: Path = DATA) -> list[Floats]:
    """Each test's click rates, in a fixed random order."""
    by_test = defaultdict(list)
    with (data / "upworthy_tests.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_test[row["test"]].append(int(row["clicks"]) / int(row["impressions"]))
    tests = list(map(np.array, by_test.values()))
    return [tests[at] for at in np.random.default_rng(0).permutation(len(tests))]


def last_finding(table: Floats, policy: str, seed: int, batch: int) -> Finding:
    """Takes the rates by batch and ad. The ads are named by their numbers."""
    *_, last = steps(World(table, batch), policy, seed, keeps_history=True)
    assert last.learner.history
    ads, timeline = table.shape[1], last.learner.history.timeline(slice(None))
    return answer(list(map(str, range(ads))), timeline, np.ones(ads, np.bool_), None, {}).finding


def endings(tests: Iterable[tuple[Floats, int]], policy: str, impressions: int = 15_000) -> list[Ending]:
    """Takes each test's rates and seed, and leaves out those for which no chance was given."""
    found = []
    for rates, seed in tests:
        finding = last_finding(np.tile(rates, (BATCHES, 1)), policy, seed, impressions // BATCHES)
        if finding.leader is not None and finding.chance_best is not None and finding.expected_loss is not None:
            kept = rates[int(finding.leader)]
            found.append(
                Ending(finding.chance_best, kept == rates.max(), finding.expected_loss, rates.max() / kept - 1)
            )
    return found


def bands(found: list[Ending]) -> list[Band]:
    """Of the stated chance. Those without a test are left out."""
    said, is_best, _, _ = np.array(found).T
    band_of = np.digitize(said, BAND_EDGES)
    within = (band_of == band for band in np.unique(band_of))
    return [Band(int(flags.sum()), said[flags].mean(), is_best[flags].mean()) for flags in within]


def mean_losses(found: list[Ending]) -> tuple[float, float]:
    """The expected one, and the true one."""
    _, _, expected, true = np.mean(found, axis=0)
    return expected, true


def sure_looks(world: weeks.Weeks, policy: str, seed: int) -> list[bool]:
    """For each look, whether an ad was given 95%."""
    run = weeks.Run(world, policy, seed)
    return [(run.answers().finding.chance_best or 0) >= SURE for _ in run.play()]
