"""Weighs a log's rows by 1 / probability, so that within a group every ad stands for the same audience.

Comparing within periods is enough where the split moves slowly. It is not where the file has no times, or where the
policy knew something of the visitor that the file does not hold.

Within each group, an ad's weights are scaled to add up to the size of a plain sample that is as precise (Kish, 1965).
Equal probabilities therefore leave the counts as they are, and the usual methods apply to the result.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.evidence import Counts, Floats
from producer_sim.compare.judging.revenue import RowSales

TOLERATED_BIAS = 0.1  # In standard errors.

Places = NDArray[np.integer[Any]]


class Weighed(NamedTuple):
    tries: Floats  # By group and ad.
    wins: Floats
    inflation: Floats  # The factor on each ad's variance, where its wins are on its heaviest rows.
    traffic: Floats  # By group, the impressions that have a weight.

    @classmethod
    def of(cls, rows: pd.DataFrame, ads: Places, groups: Counts, sales: RowSales | None) -> tuple[Self, Floats]:
        """It also returns each row's scaled weight."""
        shape = int(groups.max()) + 1, int(ads.max()) + 1
        cells, shown, weights = groups * shape[1] + ads, rows["shown"].to_numpy(float), rows["weight"].to_numpy()

        def by_cell(amounts: Floats) -> Floats:
            return np.bincount(cells, amounts, shape[0] * shape[1]).astype(np.float64)

        scaled = weights * _ratio(by_cell(shown * weights), by_cell(shown * weights**2))[cells]
        wins = sales.wins if sales else rows["clicks"].to_numpy(float)
        variances = sales.variances if sales else wins

        def variance_per_win(factors: Floats) -> Floats:
            """One win more keeps it steady for an ad that has few."""
            return (np.bincount(ads, variances * factors**2) + 1) / (np.bincount(ads, wins * factors) + 1)

        inflation = np.maximum(variance_per_win(scaled) / variance_per_win(np.sign(scaled)), 1)
        traffic = np.bincount(groups, shown * (weights > 0)).astype(np.float64)
        tries, weighed_wins = (by_cell(each * scaled).reshape(shape) for each in (shown, wins))
        return cls(tries, weighed_wins, inflation, traffic), scaled


def long_enough(periods: Counts, rows: pd.DataFrame, ads: Places, audiences: Counts) -> Counts:
    """Takes the period of each of the file's times, and joins periods until their weighted rates can be trusted.

    A short period often lacks an ad's rare and heavy rows, so its weighted rate leans towards the plain one. That bias
    is about the weights' relative variance over the number of rows, and does not shrink as periods are added.
    """
    periods = np.unique(periods, return_inverse=True)[1]
    times, weights = rows["time"].to_numpy(), rows["weight"].to_numpy()
    shown = rows["shown"].to_numpy(float) * (weights > 0)
    events = max(rows["clicks"].sum(), np.count_nonzero(rows["micros"]) if "micros" in rows else 0, 1)
    others = pd.factorize(audiences * (int(ads.max()) + 1) + ads)[0]
    cells, keys = pd.factorize(periods[times] * (width := int(others.max()) + 1) + others)
    sums = pd.DataFrame({power: np.bincount(cells, shown * weights**power) for power in range(3)})
    joined = 1
    while joined <= periods.max():
        count, total, squares = sums.groupby([keys // width // joined, keys % width]).sum().to_numpy().T
        relative_variances = np.maximum(_ratio(count * squares, total**2) - 1, 0)
        if relative_variances.sum() <= TOLERATED_BIAS * count.sum() / np.sqrt(events):
            break
        joined *= 2
    return periods // joined


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, 1)
