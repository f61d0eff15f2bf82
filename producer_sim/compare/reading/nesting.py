"""Finds a pivot table that has several levels of labels in one column. Only its figures show that."""

import numpy as np
import pandas as pd

from policies.counts.evidence import Counts
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import WORDS, plain

MOST_OUTER_LEVELS = 4
LEAST_TELLING_SUM = 1000  # Impressions.
NESTED = (
    "{label!r} is the sum of rows {side} it, so {column!r} seems to hold groups as well as ads, as in a pivot table. "
    "Give each level its own column: in Excel, choose Design, Report Layout, Show in Tabular Form. "
    "If every row is an ad, put the rows in another order."
)


def refuse_nested_labels(table: Table, rows: pd.DataFrame, ad: int) -> None:
    """Such a file does not say which level is the ad."""
    counts = rows[["shown", "clicks"]].to_numpy(np.int64)
    shown_at = np.flatnonzero(counts[:, 0])
    if not len(shown_at) or not (counts[:, 1].any() or "micros" in rows):
        return
    is_pivot = plain(table.names[ad]) in WORDS["pivot"]
    for side, order in (("below", shown_at), ("above", shown_at[::-1])):
        if any(_is_nested(counts[order], levels, is_pivot) for levels in range(1, MOST_OUTER_LEVELS + 1)):
            problem = NESTED.format(label=rows[ad].iloc[order[0]], side=side, column=table.label(ad))
            raise table.error(rows.index[order[0]], problem)


def _is_nested(counts: Counts, outer_levels: int, is_pivot: bool) -> bool:
    """Pairs of equal rows can be chance, and so can one sum of small or round figures. They need a pivot's header."""
    heads: list[int] = []
    for levels in range(outer_levels, 0, -1):
        heads = _heads(counts, levels)
        if not heads:
            return False
        counts = np.delete(counts, heads, axis=0)
    is_measured = bool(counts[:, 0].sum() >= LEAST_TELLING_SUM and (counts[:, 0] % 10).any())
    return len(counts) > 1 and (is_pivot or (len(heads) < len(counts) and (len(heads) > 1 or is_measured)))


def _heads(counts: Counts, levels: int) -> list[int]:
    """The first row of each group, or none unless all rows fall into groups. Each level below adds up to the head."""
    running = counts.cumsum(axis=0)
    impressions = np.ascontiguousarray(running[:, 0])
    heads, at = [], 0
    while at < len(counts):
        wanted = running[at] + levels * counts[at]
        last = int(np.searchsorted(impressions, wanted[0]))
        if last == len(counts) or (running[last] != wanted).any():
            return []
        heads.append(at)
        at = last + 1
    return heads
