"""How often the verdict and the gain are wrong, in worlds whose truth is known. Needs no broker.

python -m benchmarks.answers [equal] [classic] [drifting] [visitors] [prove] [changes]
"""

from collections.abc import Iterable
from multiprocessing import get_context
from multiprocessing.pool import Pool
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from benchmarks.tables import row
from policies.answers.judging.over_time import find_for_campaign
from policies.inference.observations import Observations
from policies.inference.rates import intervals
from policies.serving.registry import POLICIES
from producer_sim.worlds import drifting as worlds
from producer_sim.worlds.arena import World
from producer_sim.worlds.drifting import CLASSIC_RATES, CONDITIONS, known_rates
from tests.worlds.trials import Audience, Look, looks, until_named

RUNS = 100
FIRST_SEED = 1_000_000  # The constants were chosen on lower ones.
CLOSE_RATES = (0.025, 0.02, 0.018, 0.015, 0.012)


class Result(NamedTuple):
    named: float = 0  # Whether any look named a winner.
    covered: float = 0  # Whether the gain's interval held the truth at the end.
    error: float = 0  # Of the gain at the end, as a share of all clicks.
    shown_early: float = 0  # Whether the interval was above 0 after 10,000 impressions.
    covered_early: float = 0
    rates_covered: float = 0  # The share of the ads whose rate was inside its interval at every look.


def covers(look: Look) -> bool:
    gain = look.gain()
    return not gain or gain.estimate.low - 1e-6 <= look.true_gain <= gain.estimate.high + 1e-6


def trial(world: World, policy: str, seed: int, look_every: int, options: dict[str, Any]) -> Result:
    named, early, inside = False, Result(), np.ones(world.table.shape[1], np.bool_)
    for number, look in enumerate(looks(world, policy, FIRST_SEED + seed, **options), 1):
        if look_every and number % look_every == 0:
            named = named or bool(look.finding().winner)
            if options.get("audience") and number % (5 * look_every) == 0:
                seen = Observations.of(look.timeline)
                low, high = intervals(*(each.sum(axis=0) / seen.dispersion for each in (seen.impressions, seen.clicks)))
                inside &= (low <= (rates := world.table[0] * look.eagerness)) & (rates <= high)
        if look.served == 10_000:
            early = Result(
                shown_early=bool((gain := look.gain()) and gain.estimate.low > 0), covered_early=covers(look)
            )
    error = ((gain.estimate.amount if (gain := look.gain()) else 0) - look.true_gain) / look.timeline.clicks.sum()
    return early._replace(named=named, covered=covers(look), error=error, rates_covered=float(inside.mean()))


def mean(
    pool: Pool, runs: int, worlds: World | Iterable[World], policy: str, look_every: int = 0, **options: Any
) -> Result:
    each = [worlds] * runs if isinstance(worlds, World) else worlds
    jobs = [(world, policy, seed, look_every, options) for seed, world in enumerate(each)]
    return Result(*np.mean(pool.starmap(trial, jobs, 5), axis=0))


def equal(pool: Pool, runs: int) -> None:
    row("equal ads", "policy", "false winners", "gain covered", "mean error")
    for ads, share in ((2, 1), (10, 0.4)):
        for policy in POLICIES:
            results = [
                mean(pool, round(runs * share), known_rates([0.02] * ads, condition, 1000, 200), policy, 4)
                for condition in CONDITIONS
            ]
            cells = ((".0%", "named"), (".0%", "covered"), ("+.1%", "error"))
            row(ads, policy, *(", ".join(format(getattr(r, name), spec) for r in results) for spec, name in cells))


def classic(pool: Pool, runs: int) -> None:
    row("classic rates", "covered at 10,000", "above 0 at 10,000", "covered at 50,000", "mean error at 50,000")
    for policy in [name for name in POLICIES if name != "uniform"]:
        results = [mean(pool, runs, known_rates(CLASSIC_RATES, c, 250, 200), policy) for c in CONDITIONS]
        cells = ((".0%", "covered_early"), (".0%", "shown_early"), (".0%", "covered"), ("+.1%", "error"))
        row(policy, *(", ".join(format(getattr(r, name), spec) for r in results) for spec, name in cells))


def drifting(pool: Pool, runs: int) -> None:
    """How often the gain's interval holds the truth, and its mean error."""
    row("world", *POLICIES, "adaptive with a 5% holdout")
    for name, make in {"sudden change": worlds.sudden_change, "slow drift": worlds.slow_drift}.items():
        each = [shortened(make(FIRST_SEED + run)) for run in range(2 * runs)]
        results = [mean(pool, runs, each, policy, with_probabilities=True) for policy in POLICIES]
        results.append(mean(pool, runs, each, "adaptive", holdout=0.05))
        row(name, *(f"{result.covered:.0%}, {result.error:+.1%}" for result in results))


def shortened(world: World) -> World:
    return World(world.table[::2], world.batch)


def visitors(pool: Pool, runs: int) -> None:
    row("2 equal ads", "false winners without visitor ids", "with them", "rates covered with them", "gain covered")
    world = known_rates([0.02] * 2, "steady", 1000, 200)
    for policy in POLICIES:
        blind, told = (mean(pool, runs, world, policy, 4, audience=Audience(logged=logged)) for logged in (False, True))
        row(policy, *(f"{share:.0%}" for share in (blind.named, told.named, told.rates_covered, told.covered)))


def naming(world: World, policy: str, seed: int) -> tuple[float, float, bool]:
    look, ad = until_named(looks(world, policy, FIRST_SEED + seed))
    return np.inf if ad is None else look.served, look.regret, ad not in (None, world.table[0].argmax())


def prove(pool: Pool, runs: int) -> None:
    row("rates", "policy", "median impressions", "mean clicks lost", "wrong winners")
    for name, world in {
        "classic": known_rates(CLASSIC_RATES, batch=250),
        "close": known_rates(CLOSE_RATES, batch=2000),
    }.items():
        for policy in ("uniform", "prove"):
            served, lost, wrong = np.transpose(pool.starmap(naming, [(world, policy, n) for n in range(3 * runs)], 5))
            row(name, policy, f"{np.median(served):,.0f}", f"{lost.mean():,.0f}", f"{wrong.sum():.0f} of {len(wrong)}")


def flip(policy: str, seed: int) -> tuple[bool, float, bool]:
    """Whether the first ad had won before the rates flipped, the impressions until it was withdrawn, and the end."""
    world = World(np.repeat([[0.03, 0.02], [0.02, 0.03]], [50, 150], axis=0), 2000)
    winners = [
        find_for_campaign("AB", look.timeline, np.ones(2, np.bool_), None).winner if look.served >= 100_000 else None
        for look in looks(world, policy, FIRST_SEED + seed)
    ][49:]
    return winners[0] == "A", 2000 * next((n for n, ad in enumerate(winners) if ad != "A"), np.inf), winners[-1] == "B"


def changes(pool: Pool, runs: int) -> None:
    row("policy", "had named A", "median impressions until withdrawn", "longest", "names B 300,000 later")
    for policy in ("uniform", "prove"):
        had, took, renamed = np.transpose(pool.starmap(flip, [(policy, n) for n in range(runs // 2)], 5))
        took = took[had > 0]
        row(policy, f"{had.mean():.0%}", f"{np.median(took):,.0f}", f"{took.max():,.0f}", f"{renamed.mean():.0%}")


TABLES = {table.__name__: table for table in (equal, classic, drifting, visitors, prove, changes)}


def main(
    tables: Annotated[list[str] | None, typer.Argument(help=", ".join(TABLES))] = None,
    runs: int = RUNS,
    processes: Annotated[int | None, typer.Option(help="By default, one for each core.")] = None,
) -> None:
    with get_context("spawn").Pool(processes) as pool:
        for name in tables or TABLES:
            TABLES[name](pool, runs)
            print()


if __name__ == "__main__":
    typer.run(main)
