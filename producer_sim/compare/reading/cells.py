"""Sums the rows of one test into the cells from which its segments are judged."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from consumer.config.files import some_of
from policies.counts.evidence import Counts
from policies.counts.parts.segments import MAX_FEATURES
from producer_sim.compare.judging.revenue import RowSales
from producer_sim.compare.judging.segments import Column, FileSegments
from producer_sim.compare.reading.roles import FLAGS, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import is_blank

TOO_MANY = (
    f"Only {MAX_FEATURES} columns are searched for a different best ad, which leaves out {{}}. "
    f"To search one, name it among the first with {FLAGS['segment']}."
)


def segments_of(
    table: Table,
    roles: Roles,
    rows: pd.DataFrame,
    segments: list[int],
    ads: NDArray[np.integer[Any]],
    groups: Counts,
    places: tuple[Counts, Counts],
    sales: RowSales | None = None,
) -> FileSegments | None:
    """`ads` and `groups` have an entry per row. `places` gives each group's period and its combination of segments."""
    varying = [at for at in (*segments, *roles["context"]) if rows[at].nunique() > 1]
    if not varying or not rows["shown"].any():
        return None
    names = _distinct_names(table, varying)
    if len(varying) > MAX_FEATURES:
        table.warn(TOO_MANY.format(some_of([names[at] for at in varying[MAX_FEATURES:]])))
    codes = {at: rows[at].cat.codes.to_numpy() for at in varying[:MAX_FEATURES]}
    visitors = rows["visitor"].to_numpy() if roles["visitor"] else None
    cells = groups  # They tell the segments apart already.
    for key in (ads, visitors, *(codes[at] for at in codes if at not in segments)):
        if key is not None:
            cells = pd.factorize(cells * (int(key.max()) + 1) + key)[0]
    sample = np.zeros(cells.max() + 1, np.int64)  # A row of each cell.
    sample[cells] = np.arange(len(cells))

    def column(at: int) -> Column:
        by_cell, used = pd.factorize(codes[at][sample], sort=True)
        return Column(names[at], ["" if is_blank(value) else value for value in rows[at].cat.categories[used]], by_cell)

    shown, clicks = (np.bincount(cells, rows[name]).astype(np.float64) for name in ("shown", "clicks"))
    weighed = None
    if "weight" in rows:
        amounts = rows["shown"], sales.wins if sales else rows["clicks"]
        weighed = np.array([np.bincount(cells, rows["weight"] * each) for each in amounts], np.float64)
    periods, audiences = (by_group[groups[sample]] for by_group in places)
    return FileSegments(
        columns=list(map(column, codes)),
        ads=ads[sample].astype(np.int64),
        groups=groups[sample],
        periods=periods,
        audiences=audiences,
        visitors=None if visitors is None else visitors[sample].astype(np.int64),
        impressions=shown,
        clicks=clicks,
        sales=sales and RowSales(*(np.bincount(cells, each).astype(np.float64) for each in sales)),
        weighed=weighed,
    )


def _distinct_names(table: Table, columns: list[int]) -> dict[int, str]:
    """Columns of one name get their numbers."""
    labels = {at: table.label(at) for at in columns}
    uses = Counter(labels.values())
    return {at: f"{label} ({at + 1})" if uses[label] > 1 else label for at, label in labels.items()}
