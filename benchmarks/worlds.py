"""The worlds that the policies are measured in. Each takes a run's number, and is the same for every policy."""

import csv
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from policies.evidence import Floats
from producer_sim.arena import World
from producer_sim.matrix import read_rounds

DATA = Path(__file__).parents[2] / "shared" / "data"
BATCHES = 400


def steady(run: int, ads: int, rate: float, sigma: float) -> Floats:
    return np.tile(rate * np.random.default_rng([run, 1]).lognormal(0, sigma, ads), (BATCHES, 1))


def swing() -> Floats:
    return np.exp(0.5 * np.sin(2 * np.pi * np.arange(BATCHES) / 96))[:, None]


@cache
def _classic(data: Path) -> World:
    return World(read_rounds(data / "Ads_CTR_Optimisation.csv").cells, 1, per_visitor=True)


@cache
def _headline_rates(data: Path) -> list[list[float]]:
    tests = defaultdict(list)
    with (data / "upworthy_tests.csv").open() as file:
        for row in csv.DictReader(file):
            tests[row["test"]].append(int(row["clicks"]) / int(row["impressions"]))
    rates = list(tests.values())
    return [rates[at] for at in np.random.default_rng(0).permutation(len(rates))]


def classic(run: int, data: Path = DATA) -> World:
    return _classic(data)


def headlines(run: int, data: Path = DATA) -> World:
    rates = _headline_rates(data)
    return World(np.tile(rates[run % len(rates)], (200, 1)), 500)


def many_ads(run: int) -> World:
    return World(steady(run, 100, 0.004, 0.3), 1000)


def late_clicks(run: int) -> World:
    return World(steady(run, 10, 0.02, 0.3), 500, click_delay_seconds=600)


def sudden_change(run: int) -> World:
    rates, random = steady(run, 10, 0.02, 0.3), np.random.default_rng([run, 2])
    rates[random.integers(0.3 * BATCHES, 0.7 * BATCHES) :] = random.permutation(rates[0])
    return World(rates, 2500)


def slow_drift(run: int) -> World:
    walk = np.random.default_rng([run, 2]).normal(0, 0.015, (BATCHES, 10)).cumsum(axis=0)
    return World(steady(run, 10, 0.02, 0.3) * np.exp(walk), 2500)


def daily_cycle(run: int) -> World:
    return World(steady(run, 10, 0.02, 0.2) * swing(), 500)


def change_in_a_cycle(run: int) -> World:
    return World(sudden_change(run).table * swing(), 2500)


# The ratio of adaptive's mean regret to thompson's that each world must not exceed, and its number of runs.
WORLDS: dict[str, tuple[Callable[[int], World], float | None, int]] = {
    "classic": (classic, 0.75, 80),
    "headlines": (headlines, 0.85, 500),
    "many ads": (many_ads, 0.60, 50),
    "late clicks": (late_clicks, 0.65, 100),
    "sudden change": (sudden_change, 0.35, 100),
    "slow drift": (slow_drift, 0.65, 200),
    "daily cycle": (daily_cycle, 0.90, 150),
    "change in a cycle": (change_in_a_cycle, None, 50),
}
