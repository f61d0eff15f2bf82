"""Worlds to measure policies in. Each takes a run's number, and is the same for every policy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.counts.evidence import Floats
from producer_sim.worlds.arena import World

BATCHES = 400


def steady(run: int, ads: int, rate: float, sigma: float) -> Floats:
    return np.tile(rate * np.random.default_rng([run, 1]).lognormal(0, sigma, ads), (BATCHES, 1))


def swing(batches: int = BATCHES) -> Floats:
    return np.exp(0.5 * np.sin(2 * np.pi * np.arange(batches) / 96))[:, None]


def many_ads(run: int) -> World:
    return World(steady(run, 100, 0.004, 0.3), 1000)


def late_clicks(run: int) -> World:
    return World(steady(run, 10, 0.02, 0.3), 500, click_delay_seconds=600)


def sudden_change(run: int) -> World:
    rates, random = steady(run, 10, 0.02, 0.3), np.random.default_rng([run, 2])
    rates[random.integers(BATCHES * 3 // 10, BATCHES * 7 // 10) :] = random.permutation(rates[0])
    return World(rates, 2500)


def slow_drift(run: int) -> World:
    walk = np.random.default_rng([run, 2]).normal(0, 0.015, (BATCHES, 10)).cumsum(axis=0)
    return World(steady(run, 10, 0.02, 0.3) * np.exp(walk), 2500)


def daily_cycle(run: int) -> World:
    return World(steady(run, 10, 0.02, 0.2) * swing(), 500)


def change_in_a_cycle(run: int) -> World:
    return World(sudden_change(run).table * swing(), 2500)


def outage(run: int) -> World:
    """No click is reported for a quarter of the campaign."""
    start = int(np.random.default_rng([run, 2]).integers(BATCHES * 2 // 10, BATCHES * 5 // 10))
    return World(steady(run, 10, 0.02, 0.3), 500, outage=range(start, start + BATCHES // 4))


def new_ads(run: int) -> World:
    """Five ads that are much alike are joined, one at a time, by five that vary more. Clicks are late."""
    launches = np.append(np.zeros(5, np.int64), np.arange(1, 6) * BATCHES // 6)
    rates = 0.02 * np.random.default_rng([run, 1]).lognormal(0, np.where(launches, 0.4, 0.1))
    launched = np.arange(BATCHES)[:, None] >= launches
    return World(rates * launched, 2500, click_delay_seconds=600, launches=launches)


def poor_new_ads(run: int) -> World:
    """The same, but the new ads' rates are halved, as when the ads that are running have won earlier tests."""
    world = new_ads(run)
    was_there_first = world.table[0] > 0
    return replace(world, table=world.table * np.where(was_there_first, 1, 0.5))


def few_ads(run: int, ads: int) -> World:
    """Each run has its own common rate, from 0.5% to 10%, and its own spread between the ads."""
    random = np.random.default_rng([run, 1])
    rate, sigma = np.exp(random.uniform(np.log(0.005), np.log(0.1))), random.uniform(0.05, 0.3)
    return World(np.tile(rate * random.lognormal(0, sigma, ads), (100, 1)), 5000)


CLASSIC_RATES = (0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489)
CONDITIONS = ("steady", "rising", "daily cycle", "late clicks")


def known_rates(rates: Sequence[float], condition: str = "steady", batch: int = 500, batches: int = BATCHES) -> World:
    """The ads stand in the same ratios throughout. Rising rates go from half of these to one and a half times."""
    factors = {"rising": np.linspace(0.5, 1.5, batches)[:, None], "daily cycle": swing(batches)}
    table = np.tile(rates, (batches, 1)) * factors.get(condition, 1)
    return World(table, batch, click_delay_seconds=600 if condition == "late clicks" else 0)
