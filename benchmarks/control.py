"""Lifts over a control and the gain against it, in campaigns whose truth is known. Needs no broker.

python -m benchmarks.control [steady] [moving] [fleets] [flags]
"""

from dataclasses import replace
from functools import cache, partial
from itertools import product
from multiprocessing.pool import Pool
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tables import print_tables, row
from tests.support.release import old_menus
from tests.worlds import controlled, dirty, fleets

FIRST_SEED, RUNS = 1000, 100  # Lower seeds were used to choose the methods.
HOLDOUTS, MOST_DAYS = (0, 0.1), 21


def seeds(scale: float) -> range:
    return range(FIRST_SEED, FIRST_SEED + round(scale * RUNS))


def judged(name: str, policy: str, holdout: float, control: int, seed: int) -> controlled.Judged:
    if name in controlled.MOVING:  # A lift has no one true value there, so only the end is looked at.
        world = replace(controlled.MOVING[name], look_hours=24 * controlled.MOVING[name].days)
    else:
        world = controlled.STEADY[name]
        world = replace(world, days=min(world.days, MOST_DAYS), look_hours=2 * world.look_hours)
    return controlled.judged(world, policy, holdout, seed, control)


def shares(pool: Pool, scale: float, *case: str | float) -> list[str]:
    results = controlled.Judged(*np.mean(pool.map(partial(judged, *case), seeds(scale)), axis=0))
    gain_held = f"{results.gain_held:.0%}" if results.gain_given else "none given"
    return [f"{results.lifts_held:.0%}", gain_held, f"{results.gain_shown:.0%}"]


def steady(pool: Pool, scale: float) -> None:
    row("world, under adaptive", "holdout", "all lifts hold at every look", "the gain holds", "it leaves out 0")
    for name in controlled.STEADY:
        for holdout in HOLDOUTS:
            row(name, holdout, *shares(pool, scale, name, "adaptive", holdout, 0))


def moving(pool: Pool, scale: float) -> None:
    row("the ranking moves, under adaptive", "control", "holdout", "the gain holds", "it leaves out 0")
    for name in controlled.MOVING:
        for holdout, control in product(HOLDOUTS, (0, 1)):
            row(name, control, holdout, *shares(pool, scale, name, "adaptive", holdout, control)[1:])


@cache
def old_menu() -> fleets.OldMenu:
    with TemporaryDirectory() as folder:
        return old_menus(folder)


def fleet_judged(name: str, seed: int) -> fleets.Judged:
    return fleets.judged(fleets.WORLDS[name], seed, old_menu())


def by_fleet(pool: Pool, scale: float) -> None:
    row("served by the clients", "all lifts hold", "the gain holds", "a wrong split is flagged", "its mean error")
    for name in fleets.WORLDS:
        results = np.mean(pool.map(partial(fleet_judged, name), seeds(scale)), axis=0)
        row(name, *(f"{share:.0%}" for share in results))


def flags(pool: Pool, scale: float) -> None:
    row("healthy, with returning visitors", "runs", "ever flagged for a wrong split")
    for name, world in fleets.HEALTHY.items():
        results = pool.map(partial(dirty.flags, world), seeds(scale / 2))
        row(name, len(results), sum("split" in causes for causes, _ in results))


if __name__ == "__main__":
    print_tables({"steady": steady, "moving": moving, "fleets": by_fleet, "flags": flags})
