"""Policies side by side over many runs."""

import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from rich.progress import track

from adbandit._errors import AdbanditError
from consumer.cli.terminal import err
from producer_sim.compare.comparison import PolicyRuns, Simulation
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.worlds.arena import AB_TEST, Played, World, play

BASELINES = ("uniform", AB_TEST)
CURVE_POINTS = 200
PARALLEL_BATCHES = 10_000  # Below this, starting processes costs more than it saves.
DEFAULT_BATCHES, DEFAULT_RATES_BATCH, MAX_BATCHES = 200, 1_000, 2_000_000
_world: World


class Plan(NamedTuple):
    policies: Sequence[str] = ()
    runs: int = 1
    seed: int = 0
    batch: int | None = None
    click_delay_seconds: float = 0


def _enter(world: World) -> None:
    global _world
    _world = world
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _curve_batches(world: World) -> list[int]:
    return np.unique(np.linspace(0, world.batches - 1, CURVE_POINTS).round().astype(int)).tolist()


def _play(job: tuple[str, int], world: World | None = None) -> Played:
    outcome = play(world or _world, *job)
    return outcome._replace(regret=outcome.regret[_curve_batches(world or _world)])


def _outcomes(world: World, jobs: list[tuple[str, int]]) -> Iterator[Played]:
    if world.batches * len(jobs) < PARALLEL_BATCHES:
        yield from (_play(job, world) for job in jobs)
        return
    with get_context("spawn").Pool(min(os.cpu_count() or 1, 8), _enter, [world]) as pool:
        yield from pool.imap(_play, jobs)


def replayed(matrix: Matrix, plan: Plan) -> Simulation:
    if not matrix.is_binary:
        world = World(
            matrix.cells.astype(np.float64), plan.batch or DEFAULT_RATES_BATCH, False, plan.click_delay_seconds
        )
    else:
        world = World(matrix.cells, _batches(len(matrix.cells), plan.batch)[0], True, plan.click_delay_seconds)
    return _side_by_side(world, matrix.ads, plan)


def simulated(rates: Mapping[str, float], impressions: int, plan: Plan) -> Simulation:
    batch, batches = _batches(impressions, plan.batch)
    table = np.broadcast_to(list(rates.values()), (batches, len(rates)))
    return _side_by_side(World(table, batch, False, plan.click_delay_seconds), list(rates), plan)


def _batches(rounds: int, batch: int | None) -> tuple[int, int]:
    batch = min(batch or -(-rounds // DEFAULT_BATCHES), rounds)
    if rounds / batch > MAX_BATCHES:
        raise AdbanditError(f"That is over the limit of {MAX_BATCHES:,} batches a run. Give a larger --batch.")
    return batch, round(rounds / batch)


def _side_by_side(world: World, ads: list[str], plan: Plan) -> Simulation:
    names, runs, seed = list(dict.fromkeys([*plan.policies, *BASELINES])), plan.runs, plan.seed
    jobs = [(name, (seed << 20) + run) for name in names for run in range(runs)]
    outcomes = list(
        track(
            _outcomes(world, jobs),
            "Playing",
            len(jobs),
            console=err,
            transient=True,
            disable=not err.is_terminal,
        )
    )
    return Simulation(
        simulated=not world.per_visitor,
        batch=world.batch,
        runs=runs,
        rounds=world.rounds,
        click_delay_seconds=world.click_delay_seconds,
        best_clicks=float(world.best_so_far()[-1]),
        curve_rounds=[min((number + 1) * world.batch, world.rounds) for number in _curve_batches(world)],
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
