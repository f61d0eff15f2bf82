"""Reshaping arrays of counts without losing any."""

from collections.abc import Sequence

import numpy as np

from policies.counts.evidence import Counts, Flags


def grown(table: Counts | None, shape: Sequence[int]) -> Counts:
    """At least this large along every axis. It is the same array if that will do."""
    if table is None:
        return np.zeros(shape, np.int64)
    if table.shape == (shape := tuple(map(max, table.shape, shape))):
        return table
    larger = np.zeros(shape, np.int64)
    larger[tuple(map(slice, table.shape))] = table
    return larger


def regrouped(table: Counts, into: Counts, rows: int) -> Counts:
    """Adds each row to the one that `into` names. Rows that go to the same one must be neighbours.

    This is np.add.at, made faster for the usual case that few rows merge: of the rows that go into one, assignment
    keeps the last, and the loop adds the others.
    """
    result = np.zeros((rows, *table.shape[1:]), table.dtype)
    result[into] = table
    for row in (into[:-1] == into[1:]).nonzero()[0].tolist():
        result[into[row]] += table[row]
    return result


def with_ads_moved(table: Counts, places: Counts | None, ads: int, axis: int = -1) -> Counts:
    """A copy. `places` says where each ad along that axis goes, among so many."""
    if places is None:
        return table.copy()
    by_ad = np.moveaxis(table, axis, 0)
    moved = np.zeros((ads, *by_ad.shape[1:]), np.int64)
    moved[places[: len(by_ad)]] = by_ad
    return np.ascontiguousarray(np.moveaxis(moved, 0, axis))


def distinct(rising: Counts) -> Counts:
    return rising[_starts_a_run(rising)]


def run_starts(rising: Counts) -> Counts:
    """Where each different value comes first."""
    return _starts_a_run(rising).nonzero()[0]


def _starts_a_run(rising: Counts) -> Flags:
    flags = np.ones(len(rising), np.bool_)
    flags[1:] = rising[1:] != rising[:-1]
    return flags
