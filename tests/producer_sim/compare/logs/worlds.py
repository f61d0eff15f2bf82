"""Logs of bandits whose truth is known, over two weeks with good and bad hours and weekdays."""

import numpy as np
import pandas as pd

from producer_sim.compare.logs.log import Asked
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.result import compare

START, DAYS = pd.Timestamp("2026-03-02"), 14
ADS = np.array(["A", "B", "C"])
SHAPES = ("drift", "audience", "rare audience", "thompson")


def bandit_log(seed, shape="drift", qualities=(1, 1, 1), size=20_000, visitors=None):
    """In `drift`, A gains the traffic while all rates rise. In the audiences, it gets the warm visitors, unlogged.

    A returning visitor has a rate of their own.
    """
    random, qualities = np.random.default_rng(seed), np.array(qualities)
    days = np.sort(random.uniform(0, DAYS, size))
    base = 0.05 * (1 + 0.5 * np.sin(2 * np.pi * days)) * np.where(days % 7 >= 5, 1.4, 1)
    people = random.integers(visitors or size, size=size)
    if visitors:
        base *= random.gamma(4, 1 / 4, visitors)[people]
    draws, luck = random.random((2, size))
    if shape in ("drift", "thompson"):
        base *= 0.4 + 1.2 * days / DAYS
        share = 0.05 + 0.85 * days / DAYS
    else:
        is_warm = people % 2 == 0
        base *= np.where(is_warm, 1.6, 0.4)
        share = np.where(is_warm, *((0.8, 0.1) if shape == "audience" else (0.96, 0.02)))
    chances = np.column_stack([share, (1 - share) / 2, (1 - share) / 2])
    if shape == "thompson":
        _learn(chances, draws, luck[:, None] < base[:, None] * qualities, random)
    ads = _drawn(chances, draws)
    log = pd.DataFrame({"time": (START + pd.to_timedelta(days, "D")).floor("s"), "ad": ADS[ads]})
    log["click"] = 1 * (luck < base * qualities[ads])
    log["p"] = chances[np.arange(size), ads].round(5)
    return log.assign(visitor_id=people) if visitors else log


def _drawn(chances, draws):
    return (draws[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _learn(chances, draws, would_click, random):
    """Thompson sampling on pooled counts, in 100 batches, with a floor of 1%."""
    shown, clicks = np.zeros((2, len(ADS)))
    for batch in np.array_split(np.arange(len(draws)), 100):
        best = random.beta(1 + clicks, 1 + shown - clicks, (1000, len(ADS))).argmax(axis=1)
        chances[batch] = 0.01 + 0.97 * np.bincount(best, minlength=len(ADS)) / 1000
        ads = _drawn(chances[batch], draws[batch])
        shown += np.bincount(ads, minlength=len(ADS))
        clicks += np.bincount(ads, would_click[batch, ads], len(ADS))


def with_revenue(log, seed, values=(1, 1, 1)):
    """Half of the clicks bring an order."""
    random = np.random.default_rng(seed)
    amounts = random.lognormal(3, 0.8, len(log)) * log["ad"].map(dict(zip(ADS, values, strict=True)))
    return log.assign(revenue=(amounts * log["click"] * (random.random(len(log)) < 0.5)).round(2))


def read(folder, log, leave_out=(), **columns):
    """The column `p` is taken for the probability."""
    log.to_csv(path := folder / "log.csv", index=False)
    named = {"probability": "p", "value": "revenue"}
    given = {role: [name] for role, name in (named | columns).items() if name in log}
    return read_dataset(path, given, asked=Asked(leave_out, for_export=True))


def judged(folder, log, control=None, **options):
    return compare(read(folder, log, **options), None, control).only_test
