"""Finds the newest rows of a first-in, first-out table by a key that very many rows may share.

In a `KeyIndex`, such a key would slow down every other in its bucket. This one keeps a few sorted runs, each several
times as long as the next, and so costs more for each row.
"""

import numpy as np

from consumer.learner.tables.columns import Columns, Indices, Keys, Values

GROWTH = 6


class SortedIndex:
    def __init__(self, table: Columns, column: str) -> None:
        self._table, self._column = table, column
        self._runs: list[tuple[Keys, Values]] = []  # Keys, and the numbers of their rows. The oldest comes first.
        self._end = 0  # Later rows are sorted in when somebody next asks.

    def find(self, keys: Keys, most: int) -> tuple[Indices, Indices]:
        """Each key's newest matches, as an index into `keys` and an index into the table."""
        self._catch_up()
        found_asked, found_at = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        order, room = keys.argsort(), np.full(len(keys), most)
        keys = keys[order]  # A search for rising keys stays in the processor's cache.
        for stored, numbers in reversed(self._runs):
            ends = stored.searchsorted(keys, "right")
            [asked] = (stored[ends - 1] == keys).nonzero()
            if len(asked):
                counts = np.minimum(ends[asked] - stored.searchsorted(keys[asked]), room[asked])
                room[asked] -= counts
                places = (ends[asked] - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
                found_asked.append(asked.repeat(counts))
                found_at.append(numbers[places] - self._table.first)
        asked, at = np.concatenate(found_asked), np.concatenate(found_at)
        return order[asked[at >= 0]], at[at >= 0]

    def _catch_up(self) -> None:
        first, end = self._table.first, self._table.end
        if (start := max(self._end, first)) == end:
            return
        keys, numbers = self._table[self._column][start - first :], np.arange(start, end)
        while self._runs and len(self._runs[-1][0]) < GROWTH * len(keys):
            older_keys, older = self._runs.pop()
            keys, numbers = np.append(older_keys[older >= first], keys), np.append(older[older >= first], numbers)
        order = keys.argsort(kind="stable")
        self._runs.append((keys[order], numbers[order]))
        self._end = end
