"""Answers and serving in campaigns that last weeks, whose truth is known. Needs no broker.

python -m benchmarks.weeks [answers] [moving] [fallen] [serving] [trackers] [healthy]
"""

from functools import partial
from multiprocessing.pool import Pool

import numpy as np

from benchmarks.tables import print_tables, ratio, row
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from tests.worlds import fallen_leaders, weeks

FIRST_SEED = 1000  # Lower ones were used to choose the constants.
RUNS = 200
EVERY_WORLD = weeks.WORLDS | weeks.MOVING | weeks.CYCLES | weeks.TRACKERS | weeks.HEALTHY


def seeds(scale: float) -> range:
    return range(FIRST_SEED, FIRST_SEED + round(scale * RUNS))


def judged(name: str, policy: str, seed: int) -> weeks.Judged:
    return weeks.judged(EVERY_WORLD[name], policy, seed)


def regret(name: str, policy: str, seed: int) -> float:
    return weeks.regret(EVERY_WORLD[name], policy, seed)


def silences_seen(name: str, policy: str, seed: int) -> tuple[bool, bool]:
    return weeks.silences_seen(EVERY_WORLD[name], policy, seed)


def shares(pool: Pool, scale: float, name: str, policy: str) -> list[str]:
    results = weeks.Judged(*np.mean(pool.map(partial(judged, name, policy), seeds(scale)), axis=0))
    held = f"{results.gain_held:.1%}" if results.gain_given else "none given"
    return [*(f"{share:.1%}" for share in results[:4]), held]


HEADERS = "a false winner at any look", "at the end", "two ads named", "a winner at the end", "the gain holds"


def answers(pool: Pool, scale: float) -> None:
    row("world", "policy", *HEADERS)
    for name, world in weeks.WORLDS.items():
        for policy in (policy.name for policy in POLICIES.values() if policy.takes(REWARDS[world.reward])):
            row(name, policy, *shares(pool, scale, name, policy))


def moving(pool: Pool, scale: float) -> None:
    row("the ranking moves, under prove", *HEADERS)
    for name in weeks.MOVING:
        row(name, *shares(pool, scale / 2, name, "prove"))


def afterwards(name: str, seed: int) -> fallen_leaders.Afterwards:
    return fallen_leaders.afterwards(fallen_leaders.WORLDS[name], seed)


def fallen(pool: Pool, scale: float) -> None:
    row("the leader falls", "the best is kept after 2 days", "after 7", "wins where it trailed", "the gain holds")
    for name in fallen_leaders.WORLDS:
        results = np.mean(pool.map(partial(afterwards, name), seeds(scale / 2)), axis=0)
        row(name, *(f"{share:.0%}" for share in results))


def serving(pool: Pool, scale: float) -> None:
    row("world", "adaptive's regret", "as a share of that of")
    for name, peer in (*((name, "thompson") for name in weeks.CYCLES), ("late orders", "uniform")):
        ours, theirs = (np.array(pool.map(partial(regret, name, each), seeds(scale))) for each in ("adaptive", peer))
        row(name, f"{ours.mean():,.0f}", f"{peer}: {ratio(partial(np.mean, axis=-1), ours, theirs)}")


def trackers(pool: Pool, scale: float) -> None:
    row("world", "runs", "adaptive's regret", "thompson's", "ratio of means", "runs with a false winner")
    for name, world in weeks.TRACKERS.items():
        runs = seeds(scale if world.step_hours >= 1 else scale / 5)
        results = pool.map(partial(judged, name, "adaptive"), runs)
        ours = np.array([each.regret for each in results])
        theirs = np.array(pool.map(partial(regret, name, "thompson"), runs))
        means, wrong = ratio(partial(np.mean, axis=-1), ours, theirs), sum(each.false_winner for each in results)
        row(name, len(runs), f"{ours.mean():,.0f}", f"{theirs.mean():,.0f}", means, wrong)


def healthy(pool: Pool, scale: float) -> None:
    row("world", "policy", "runs", "ever had a running silence", "ever had one that had ended")
    for name in weeks.HEALTHY:
        for policy in ("adaptive", "uniform"):
            seen = pool.map(partial(silences_seen, name, policy), seeds(scale / 2))
            row(name, policy, len(seen), *np.sum(seen, axis=0))


if __name__ == "__main__":
    print_tables({table.__name__: table for table in (answers, moving, fallen, serving, trackers, healthy)})
