"""Puts a file's revenue in the form of clicks, by the unit that as_clicks.py uses for a campaign.

The unit is the variance of the revenue over its sum. A log shows every order, so it gives that variance directly.
Totals hide the orders, and only the spread between an ad's rows can tell how much they vary.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.orders import MICROS
from policies.counts.tags import SLOTS

LEAST_ROWS = 4  # Of totals, for an ad's spread to count as measured. Unequal rows count as fewer.
UNDERSTATED = 0.1  # A spread from few rows is raised until it has only this chance of being too low.
ROUNDING = 1e-6  # Rows that differ by a smaller share of their squares were computed, and show no spread.


class Takings(NamedTuple):
    """An entry for each row of one test."""

    ads: Counts
    groups: Counts  # The rows of FileCounts.
    impressions: Floats
    micros: Counts
    orders: Floats | None  # None if the file does not count them.
    visitors: Counts | None  # Groups of them, from 1.
    are_totals: bool  # If not, a row is one impression or one visitor.


class RowSales(NamedTuple):
    """An entry for each row, or for each sum of rows."""

    wins: Floats  # The revenue that is judged, in units.
    variances: Floats  # Of the wins.
    orders: Floats
    revenue: Floats


@dataclass(frozen=True)
class FileRevenue:
    micros: list[int]  # Each ad's exact total.
    orders: Floats | None
    wins: Floats  # By group and ad.
    unit: float  # The revenue that a win stands for.
    inflation: Floats  # The factor on each ad's variance.
    measured: Flags  # Whether the file shows how much each ad's revenue varies.

    @classmethod
    def of(cls, rows: Takings, impressions: Counts) -> tuple[Self, RowSales]:
        """`impressions` are by group and ad."""
        count = impressions.shape[1]
        if rows.are_totals:
            values = rows.micros / MICROS
            squares, measured = _between_rows(rows, values)
            variances = np.bincount(rows.ads, squares, count)
        else:
            values, measured = _without_refunded(rows) / MICROS, np.ones(count, np.bool_)
            squares = values**2
            variances = np.maximum(np.bincount(rows.ads, squares, count), _between_visitors(rows, values, count))
        amounts = _placed(rows, values, impressions)
        losses = np.maximum(-np.bincount(rows.ads, values, count), 0)
        totals = np.bincount(rows.ads, amounts, count) + losses  # A steady loss is evidence too.
        basis = measured if totals[measured].any() else totals > 0
        unit = float(variances[basis].sum() / totals[basis].sum()) if totals.any() and variances.any() else 1.0
        unit = unit or float(totals.max())
        inflation = np.maximum(variances / unit / np.maximum(totals, unit), 1)
        wins = np.bincount(rows.groups * count + rows.ads, amounts / unit, impressions.size).reshape(impressions.shape)
        orders = None if rows.orders is None else np.bincount(rows.ads, rows.orders, count).astype(np.float64)
        by_row = RowSales(
            amounts / unit, squares / unit**2, 0 * values if rows.orders is None else rows.orders, rows.micros / MICROS
        )
        return cls(_exact_totals(rows, count), orders, wins.astype(np.float64), unit, inflation, measured), by_row


def _exact_totals(rows: Takings, count: int) -> list[int]:
    """Summed in two halves, so that neither can overflow."""
    paid, sums = np.flatnonzero(rows.micros), np.zeros((count, 2), np.int64)
    np.add.at(sums, rows.ads[paid], np.column_stack(np.divmod(rows.micros[paid], 1 << 31)))
    return [(high << 31) + low for high, low in sums.tolist()]


def _without_refunded(rows: Takings) -> Counts:
    """A refund cancels an order of the same ad, visitor and amount. Then neither adds to the variance."""
    micros = rows.micros.copy()
    paid = np.flatnonzero(np.isin(np.abs(micros), -micros[micros < 0]))
    visitors = 0 * paid if rows.visitors is None else rows.visitors[paid]
    unmatched: dict[tuple[int, int, int], list[int]] = {}
    for row, ad, visitor, value in zip(
        *(a.tolist() for a in (paid, rows.ads[paid], visitors, micros[paid])), strict=True
    ):
        if opposite := unmatched.get((ad, visitor, -value)):
            micros[row] = micros[opposite.pop()] = 0
        else:
            unmatched.setdefault((ad, visitor, value), []).append(row)
    return micros


def _placed(rows: Takings, values: Floats, impressions: Counts) -> Floats:
    """Each row's revenue, with none negative and none in a group where its ad was not shown.

    An ad keeps its total. Refunds come off all its orders alike, and stray revenue goes to all its impressions.
    """
    shown = impressions.sum(axis=0)
    amounts = np.maximum(values, 0) * (impressions[rows.groups, rows.ads] > 0)
    net, placed = np.maximum(np.bincount(rows.ads, values), 0), np.bincount(rows.ads, amounts)
    kept, stray = np.minimum(net / np.where(placed > 0, placed, 1), 1), np.maximum(net - placed, 0)
    return amounts * kept[rows.ads] + rows.impressions * (stray / np.maximum(shown, 1))[rows.ads]


def _between_visitors(rows: Takings, values: Floats, count: int) -> Floats:
    """The variance of each ad's total, with repeat buyers. A row without a visitor stands for itself."""
    if rows.visitors is None:
        return np.zeros(count)
    slots, alone = rows.ads * SLOTS + rows.visitors, rows.visitors == 0
    shown, revenue = (
        np.bincount(slots, each, count * SLOTS).reshape(count, SLOTS) for each in (rows.impressions, values)
    )
    shares = shown / np.maximum(shown.sum(axis=1, keepdims=True), 1)
    gaps = (revenue - shares * revenue.sum(axis=1, keepdims=True)) ** 2 / (1 - np.minimum(shares, 0.9))
    return gaps[:, 1:].sum(axis=1) + np.bincount(rows.ads[alone], values[alone] ** 2, count)


def _between_rows(rows: Takings, values: Floats) -> tuple[Floats, Flags]:
    """Each row's part of the variance, and whether each ad has enough rows to show it.

    With orders counted, the variance is that of the count plus that of the values, which the rows' gaps from the ad's
    mean order measure. Without, the gaps from its revenue per impression stand for both, and for good and bad days.
    """
    sizes = rows.impressions if rows.orders is None else rows.orders
    size, total = np.bincount(rows.ads, sizes), np.bincount(rows.ads, values)
    shares = sizes / np.where(size > 0, size, 1)[rows.ads]
    gaps = (values - shares * total[rows.ads]) ** 2 / (1 - np.minimum(shares, 0.9))
    worth = np.where(size > 0, 1 / np.maximum(np.bincount(rows.ads, shares**2), 1e-300), 0)
    measured = worth > LEAST_ROWS - 0.5
    freedom = max(float((worth[measured & (total != 0)] - 1).sum()), 1)
    squares = gaps * freedom / chdtri(freedom, 1 - UNDERSTATED)
    if rows.orders is None:
        return squares, measured & (np.bincount(rows.ads, gaps) > ROUNDING * np.bincount(rows.ads, values**2))
    return squares + shares * (total**2 / np.maximum(size, 1))[rows.ads], measured
