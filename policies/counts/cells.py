"""A table with a column for each ad, and its counts as a list of the cells that are not zero."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.tables import grown

INDEX_BITS, MOST_AXES = 8, 3  # Of the axes that are neither time nor ads.
INDEX_MASK, TICK_SHIFT = (1 << INDEX_BITS) - 1, INDEX_BITS * MOST_AXES


class AdCells(NamedTuple):
    """Periods only ever merge, so a cell names its time by a tick. It is then good however they have changed."""

    ads: Counts
    keys: Counts  # The tick, above the index along each other axis.
    amounts: Counts

    @property
    def ticks(self) -> Counts:
        return self.keys >> TICK_SHIFT

    def along(self, axis: int) -> Counts:
        """Along one of the other axes."""
        return (self.keys >> (axis * INDEX_BITS)) & INDEX_MASK

    def with_index(self, axis: int, index: Counts) -> "AdCells":
        return self._replace(keys=self.keys + ((index - self.along(axis)) << (axis * INDEX_BITS)))

    def pick(self, chosen: Flags | Counts | slice) -> "AdCells":
        return AdCells(self.ads[chosen], self.keys[chosen], self.amounts[chosen])


class AdTable(NamedTuple):
    table: Counts
    axis: int  # That of the ads.
    starts: Counts | None  # In ticks, if its first axis is time.

    def moved(self, into: Counts, width: int) -> Counts:
        """Adds each column to the one that `into` names."""
        by_ad = np.moveaxis(self.table, self.axis, -1)
        moved, into = np.zeros((*by_ad.shape[:-1], width), np.int64), into[: by_ad.shape[-1]]
        is_shared = np.bincount(into, minlength=width) > 1
        alone = np.flatnonzero(~is_shared[into])
        moved[..., into[alone]] = by_ad[..., alone]
        for column in np.flatnonzero(is_shared).tolist():
            moved[..., column] = by_ad[..., into == column].sum(axis=-1)
        return np.ascontiguousarray(np.moveaxis(moved, -1, self.axis))

    def cells(self, columns: Counts, ads: Counts) -> AdCells:
        """Of these columns, which stand for these ads."""
        is_there = columns < self.table.shape[self.axis]
        by_ad = np.moveaxis(self.table, self.axis, 0)[columns[is_there]]
        found = by_ad.nonzero()
        which, *others = found
        keys = np.zeros(len(which), np.int64) if self.starts is None else self.starts[others.pop(0)] << TICK_SHIFT
        for axis, index in enumerate(others):
            keys |= index << axis * INDEX_BITS
        return AdCells(ads[is_there][which], keys, by_ad[found])

    def with_cells(self, cells: AdCells, columns: Counts) -> Counts:
        """The table with each cell added to the column that is given for it. It may be the same array."""
        where = [] if self.starts is None else [self.starts.searchsorted(cells.ticks, "right") - 1]
        where += [cells.along(axis) for axis in range(self.table.ndim - 1 - len(where))]
        where.insert(self.axis, columns)
        table = grown(self.table, [int(index.max(initial=-1)) + 1 for index in where])
        np.add.at(table, tuple(where), cells.amounts)
        return table
