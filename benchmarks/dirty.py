"""Bots, heavy users, and how often healthy campaigns need attention. Needs no broker.

python -m benchmarks.dirty [bots] [healthy] [upworthy]
"""

from collections import Counter
from functools import partial
from multiprocessing.pool import Pool

import numpy as np

from benchmarks.tables import print_tables, ratio, row
from tests.worlds import dirty

FIRST_SEED = 1000  # Lower ones were used to choose the constants.
BOTS = {
    "10,000 impressions from one id": ("adaptive", dirty.Bot(10_000, 0), 0),
    "300 clicks from one id": ("adaptive", dirty.Bot(300, 300, 1), 0),
    "300 clicks from one id, under prove": ("prove", dirty.Bot(300, 300, 1), 0),
    "an id with a third of all traffic, from the start": ("adaptive", dirty.Bot(2000, 0, 0, (0, 336)), 0),
}


def seeds(runs: float) -> range:
    return range(FIRST_SEED, FIRST_SEED + round(runs))


def outcomes(pool: Pool, runs: float, *world: object, **options: object) -> tuple[np.ndarray, str, float]:
    regrets, winners, left_out = zip(*pool.map(partial(dirty.with_bot, *world, **options), seeds(runs)), strict=True)
    return np.array(regrets), f"{winners.count('A')} of {len(winners)}", float(np.mean(left_out))


def bots(pool: Pool, scale: float) -> None:
    mean, runs = partial(np.mean, axis=-1), 60 * scale
    clean = {policy: outcomes(pool, runs, policy, None, 0) for policy in ("adaptive", "prove")}
    row("bot", "regret", "as a share of that without it", "right winner", "without it")
    for name, (policy, bot, spread) in BOTS.items():
        regrets, winners, _ = outcomes(pool, runs, policy, bot, spread)
        row(name, f"{regrets.mean():.0f}", ratio(mean, regrets, clean[policy][0]), winners, clean[policy][1])
    print()
    row("spread of the log of people's visits", "impressions left out", "regret, as a share of that with no limit")
    for spread in (1, 2):
        regrets, _, left_out = outcomes(pool, runs, "adaptive", None, spread)
        row(
            spread,
            f"{left_out:.1%}",
            ratio(mean, regrets, outcomes(pool, runs, "adaptive", None, spread, ids=False)[0]),
        )


def flags(name: str, seed: int) -> tuple[set[str], float]:
    return dirty.flags(dirty.HEALTHY[name], seed)


def healthy(pool: Pool, scale: float) -> None:
    row("world", "runs", "runs with each flag", "share of the time with any")
    for name in dirty.HEALTHY:
        causes, shares = zip(*pool.map(partial(flags, name), seeds(100 * scale)), strict=True)
        runs = Counter(cause for own in causes for cause in own)
        row(
            name,
            len(causes),
            ", ".join(f"{cause} {n}" for cause, n in runs.items()) or "none",
            f"{np.mean(shares):.2%}",
        )


def upworthy(pool: Pool, scale: float) -> None:
    row("file", "tests", "flagged at any look", "at the end")
    for name in ("upworthy_faulty.csv", "upworthy_tests.csv"):
        looks = np.array(pool.starmap(dirty.flagged_as_even_split, enumerate(dirty.upworthy_impressions(name))))
        row(name, len(looks), f"{looks.any(axis=1).mean():.1%}", f"{looks[:, -1].mean():.1%}")


if __name__ == "__main__":
    print_tables({"bots": bots, "healthy": healthy, "upworthy": upworthy})
