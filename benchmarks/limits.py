"""Serving and answers when not every ad may be shown. Needs no broker.

python -m benchmarks.limits [regret] [variants] [answers] [pacing]
"""

from functools import partial
from multiprocessing.pool import Pool

import numpy as np

from benchmarks.tables import print_tables, ratio, row
from tests.worlds import paced_days, rules

FIRST_SEED = 1000  # Lower ones were used to choose the constants.
RUNS, VARIANT_RUNS = 200, 25


def both_regrets(name: str, variant: str, seed: int) -> tuple[float, float]:
    world = rules.regret_world(name, seed, variant)
    return rules.regret(world, seed), rules.thompson_regret(world, seed)


def share_of_thompsons(pool: Pool, name: str, variant: str, runs: float) -> str:
    seeds = range(FIRST_SEED, FIRST_SEED + round(runs))
    return ratio(partial(np.mean, axis=-1), *np.array(pool.map(partial(both_regrets, name, variant), seeds)).T)


def regret(pool: Pool, scale: float) -> None:
    row("world", "regret, as a share of Thompson sampling's")
    for name in rules.REGRET_WORLDS:
        row(name, share_of_thompsons(pool, name, "", scale * RUNS))


def variants(pool: Pool, scale: float) -> None:
    row("world", *rules.VARIANTS)
    for name in rules.REGRET_WORLDS:
        row(name, *(share_of_thompsons(pool, name, variant, scale * VARIANT_RUNS) for variant in rules.VARIANTS))


def judged(name: str, seed: int) -> rules.Judged:
    return rules.judged(rules.ANSWER_WORLDS[name], seed)


def answers(pool: Pool, scale: float) -> None:
    row(
        "world", "runs", "false winners", "the gain's interval holds the truth", "regret, as a share of an even split's"
    )
    for name, world in rules.ANSWER_WORLDS.items():
        runs = round(scale * (100 if name in list(rules.ANSWER_WORLDS)[:3] else 30))
        wrong, held, lost = np.array(pool.map(partial(judged, name), range(FIRST_SEED, FIRST_SEED + runs))).T
        evenly = rules.regret(world, FIRST_SEED, "uniform")
        row(
            name, runs, f"{wrong.mean():.0%}", f"{held.mean():.0%}", f"{lost.mean() / evenly:.2f}" if evenly > 1 else ""
        )


def pacing(pool: Pool, scale: float) -> None:
    row("day", "share of the cap used", "widest gap from the share of the traffic")
    for name, day in paced_days.DAYS.items():
        row(name, *(f"{share:.1%}" for share in paced_days.paced_day(**day, seed=FIRST_SEED)))


if __name__ == "__main__":
    print_tables({"regret": regret, "variants": variants, "answers": answers, "pacing": pacing})
