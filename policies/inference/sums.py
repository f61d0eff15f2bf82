"""Sums of tables, for the code that runs most often.

numpy sums along a short axis, such as that of the ads, several times slower than it multiplies by a vector of ones.
"""

import numpy as np

from policies.counts.evidence import Counts, Floats

ONES = np.ones(2048)


def row_sums(table: Floats) -> Floats:
    """Along the last axis."""
    return table @ _ones(table.shape[-1])


def column_sums(table: Floats) -> Floats:
    """Along the last axis but one."""
    return _ones(table.shape[-2]) @ table


def cell_sums(cells: Counts, amounts: Floats, shape: tuple[int, int]) -> Floats:
    """A table in which each amount is added to its cell. Cells are numbered row by row."""
    return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape).astype(np.float64, copy=False)


def _ones(length: int) -> Floats:
    return ONES[:length] if length <= len(ONES) else np.ones(length)
