"""Policies side by side over many runs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from adbandit._errors import AdbanditError
from producer_sim.compare.comparison import PolicyRuns, Simulation
from producer_sim.compare.judging.playing import curve_batches, play_all
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.worlds.arena import AB_TEST, Played, World

BASELINES = ("uniform", AB_TEST)
DEFAULT_RUNS, DEFAULT_BATCHES, DEFAULT_RATES_BATCH, MAX_BATCHES = 30, 200, 1_000, 2_000_000
# The work grows with ads times runs times batches. So with many ads the defaults shrink, to keep within these products.
AD_RUNS, FEWEST_RUNS = 1_200, 3
AD_BATCHES, FEWEST_BATCHES = 60_000, 20


class Plan(NamedTuple):
    policies: Sequence[str] = ()
    runs: int | None = 1  # None for as many as suit the number of ads.
    seed: int = 0
    batch: int | None = None
    click_delay_seconds: float = 0


def replayed(matrix: Matrix, plan: Plan) -> Simulation:
    if not matrix.is_binary:
        world = World(
            matrix.cells.astype(np.float64), plan.batch or DEFAULT_RATES_BATCH, False, plan.click_delay_seconds
        )
    else:
        batch, _ = _batches(len(matrix.cells), len(matrix.ads), plan.batch)
        world = World(matrix.cells, batch, True, plan.click_delay_seconds)
    return _side_by_side(world, matrix.ads, plan)


def simulated(rates: Mapping[str, float], impressions: int, plan: Plan) -> Simulation:
    batch, batches = _batches(impressions, len(rates), plan.batch)
    table = np.broadcast_to(list(rates.values()), (batches, len(rates)))
    return _side_by_side(World(table, batch, False, plan.click_delay_seconds), list(rates), plan)


def _batches(rounds: int, ads: int, batch: int | None) -> tuple[int, int]:
    usual_batches = min(max(AD_BATCHES // ads, FEWEST_BATCHES), DEFAULT_BATCHES)
    batch = min(batch or -(-rounds // usual_batches), rounds)
    if rounds / batch > MAX_BATCHES:
        raise AdbanditError(f"That is over the limit of {MAX_BATCHES:,} batches a run. Give a larger --batch.")
    return batch, round(rounds / batch)


def _side_by_side(world: World, ads: list[str], plan: Plan) -> Simulation:
    names, seed = list(dict.fromkeys([*plan.policies, *BASELINES])), plan.seed
    runs = plan.runs or min(max(AD_RUNS // len(ads), FEWEST_RUNS), DEFAULT_RUNS)
    jobs = [(name, (seed << 20) + run) for name in names for run in range(runs)]
    outcomes = play_all(world, jobs)
    return Simulation(
        simulated=not world.per_visitor,
        batch=world.batch,
        runs=runs,
        rounds=world.rounds,
        click_delay_seconds=world.click_delay_seconds,
        best_clicks=float(world.best_so_far()[-1]),
        curve_rounds=[min((number + 1) * world.batch, world.rounds) for number in curve_batches(world)],
        policies={name: _summary(outcomes[at * runs : (at + 1) * runs], ads) for at, name in enumerate(names)},
    )


def _summary(outcomes: list[Played], ads: list[str]) -> PolicyRuns:
    shown, clicks, regret = (np.array(column) for column in zip(*outcomes, strict=True))
    return PolicyRuns(
        clicks=float(clicks.mean()),
        clicks_range=np.percentile(clicks, [5, 95]).tolist(),
        regret=float(regret[:, -1].mean()),
        regret_curve=regret.mean(axis=0).round(3).tolist(),
        shown=dict(zip(ads, shown.mean(axis=0).tolist(), strict=True)),
    )
