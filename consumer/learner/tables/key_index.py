"""Finds the rows of a first-in, first-out table by a key.

Rows that share a hash bucket form a chain from newest to oldest. A chain ends where it runs off the front, so
forgetting the oldest rows needs no work on the index.
"""

import numpy as np
from numpy.typing import NDArray

from consumer.learner.tables.columns import Columns, Indices, Keys, zeros

MIN_BUCKETS = 1 << 10
SLICE = 1 << 16


class KeyIndex:
    def __init__(self, table: Columns, column: str) -> None:
        self._table, self._keys, self._links = table, column, f"{column}_link"
        table.add_column(self._links, np.uint32)
        self.rebuild(len(table))

    def find(self, keys: Keys) -> tuple[Indices, Indices]:
        """Every match, as an index into `keys` and an index into the table.

        They come in the order of `keys`, and a key's newest match first. The order in the chains must not show, since
        it differs between an index that has grown and one that was restored.
        """
        found_asked, found_at = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        if len(self._table) and len(keys):
            stored, links = self._table[self._keys], self._table[self._links]
            at = self._head(self._bucket(keys))
            asked = np.flatnonzero(at < len(stored))
            at = at[asked]
            while len(at):
                same = stored[at] == keys[asked]
                found_asked.append(asked[same])
                found_at.append(at[same])
                at = at - links[at]
                alive = at >= 0
                asked, at = asked[alive], at[alive]
        asked, at = np.concatenate(found_asked), np.concatenate(found_at)
        order = asked.argsort(kind="stable")
        return asked[order], at[order]

    def find_newest(self, keys: Keys) -> tuple[Indices, Indices]:
        asked, at = self.find(keys)
        first = np.diff(asked, prepend=-1) > 0
        return asked[first], at[first]

    def appended(self, count: int) -> None:
        if (size := len(self._table)) > len(self._heads) * 3 // 2:
            self.rebuild(size)
        else:
            self._link(size - count, size)

    def dropped(self) -> None:
        if len(self._heads) > max(8 * len(self._table), MIN_BUCKETS):
            self.rebuild(len(self._table))

    def rebuild(self, expected: int) -> None:
        self._heads = zeros(max(MIN_BUCKETS, 1 << (expected * 2 // 3).bit_length()), np.uint32)
        for start in range(0, len(self._table), SLICE):
            self._link(start, min(start + SLICE, len(self._table)))

    def _bucket(self, keys: Keys) -> Indices:
        return (keys & np.uint64(len(self._heads) - 1)).view(np.intp)

    def _head(self, buckets: Indices) -> Indices:
        # Heads wrap at 32 bits. One that is unused or stale may point into another bucket's chain, which
        # is harmless: keys are compared, and links only ever lead to older rows.
        return (self._heads[buckets] - np.uint32(self._table.first & 0xFFFFFFFF)).astype(np.intp)

    def _link(self, start: int, stop: int) -> None:
        order = np.sort(self._bucket(self._table[self._keys][start:stop]) << 32 | np.arange(start, stop))
        buckets, at = order >> 32, order & 0xFFFFFFFF
        older = self._head(buckets)
        older[older >= start] = -1
        follows = np.flatnonzero(buckets[1:] == buckets[:-1])
        older[follows + 1] = at[follows]
        self._table[self._links][at] = at - older
        newest = np.ones(len(at), np.bool_)
        newest[follows] = False
        self._heads[buckets[newest]] = (at[newest] + self._table.first) & 0xFFFFFFFF


def earlier_repeats(keys: NDArray[np.generic]) -> Indices:
    """For each key, how many equal ones come before it."""
    ordered = np.sort(keys)
    repeats = np.zeros(len(keys), np.intp)
    again = ordered[1:] == ordered[:-1]
    if again.any():
        place = np.arange(len(keys))
        run_start = np.maximum.accumulate(np.where(np.append(False, again), 0, place))
        repeats[np.argsort(keys, kind="stable")] = place - run_start
    return repeats
