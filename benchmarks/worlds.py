"""The worlds that the policies are measured in. Each takes a run's number, and is the same for every policy."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from producer_sim.compare.reading.matrix import read_rounds
from producer_sim.worlds import drifting as worlds
from producer_sim.worlds.arena import World
from tests.support.data import DATA
from tests.worlds.choices import headline_tests


@cache
def _classic(data: Path) -> World:
    return World(read_rounds(data / "Ads_CTR_Optimisation.csv").cells, 1, per_visitor=True)


def classic(run: int, data: Path = DATA) -> World:
    return _classic(data)


def headlines(run: int, data: Path = DATA) -> World:
    rates = headline_tests(data)
    return World(np.tile(rates[run % len(rates)], (200, 1)), 500)


# Each world, and its number of runs.
WORLDS: dict[str, tuple[Callable[[int], World], int]] = {
    "classic": (classic, 80),
    "headlines": (headlines, 500),
    "many ads": (worlds.many_ads, 50),
    "late clicks": (worlds.late_clicks, 100),
    "sudden change": (worlds.sudden_change, 100),
    "slow drift": (worlds.slow_drift, 200),
    "daily cycle": (worlds.daily_cycle, 150),
    "change in a cycle": (worlds.change_in_a_cycle, 50),
    "outage": (worlds.outage, 30),
    "new ads": (worlds.new_ads, 30),
    "poor new ads": (worlds.poor_new_ads, 30),
}
NEED_DATA = ("classic", "headlines")
