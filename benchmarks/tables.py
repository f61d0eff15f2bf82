"""Tables of simulated runs, and the command line that prints them."""

from collections.abc import Callable, Mapping
from multiprocessing import get_context
from multiprocessing.pool import Pool
from typing import Annotated

import numpy as np
import typer

from policies.counts.evidence import Floats


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratio(statistic: Callable[..., Floats], ours: Floats, theirs: Floats) -> str:
    """With a 95% bootstrap interval. Runs are paired, since both policies meet the same worlds."""
    picks = np.random.default_rng(0).integers(0, len(ours), (2000, len(ours)))
    low, high = np.percentile(statistic(ours[picks]) / statistic(theirs[picks]), [2.5, 97.5])
    return f"{statistic(ours) / statistic(theirs):.2f} ({low:.2f} to {high:.2f})"


def print_tables(known: Mapping[str, Callable[[Pool, float], None]]) -> None:
    def main(
        tables: Annotated[list[str] | None, typer.Argument(help=", ".join(known))] = None,
        scale: Annotated[float, typer.Option(help="Multiplies the number of runs.")] = 1,
        processes: Annotated[int | None, typer.Option(help="By default, one for each core.")] = None,
    ) -> None:
        with get_context("spawn").Pool(processes) as pool:
            for name in tables or known:
                known[name](pool, scale)
                print()

    typer.run(main)
