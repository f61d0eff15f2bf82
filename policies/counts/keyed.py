"""A table of counts that has a row only where something was counted."""

from typing import Self

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.tables import distinct, grown, run_starts

AD_BITS = 21
AD_MASK = (1 << AD_BITS) - 1


class KeyedCounts:
    """A row for each key, and a column for each kind of count. A key ends in the places of one or more ads."""

    def __init__(self) -> None:
        self.keys: Counts = np.zeros(0, np.int64)  # Rising.
        self.counts: Counts = np.zeros((0, 2), np.int64)  # It gains columns as they are needed.

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, keys: Counts, kinds: Counts, amounts: Counts) -> None:
        if not len(keys):
            return
        first = int(self.keys.searchsorted(keys.min()))  # Most events belong near the end.
        at = self.keys[first:].searchsorted(keys) + first
        if at.max() == len(self.keys) or (self.keys[at] != keys).any():
            self._open_rows(keys, first)
            at = self.keys[first:].searchsorted(keys) + first
        self.counts = grown(self.counts, (0, int(kinds.max()) + 1))
        np.add.at(self.counts.reshape(-1), at * self.counts.shape[1] + kinds, amounts)

    def _open_rows(self, keys: Counts, first: int) -> None:
        """None of the keys belongs before that row."""
        later = distinct(np.sort(np.concatenate([self.keys[first:], keys])))
        counts = np.zeros((first + len(later), self.counts.shape[1]), np.int64)
        counts[:first] = self.counts[:first]
        counts[first + later.searchsorted(self.keys[first:])] = self.counts[first:]
        self.keys, self.counts = np.concatenate([self.keys[:first], later]), counts

    def add_rows(self, keys: Counts, counts: Counts) -> None:
        """The keys may repeat, and come in any order."""
        rows, kinds = counts.nonzero()
        self.add(keys[rows], kinds, counts[rows, kinds])

    def rekey(self, keys: Counts, first: int = 0) -> None:
        """Gives each row from that one on a new key, above those before it. Rows that get the same one are added up."""
        if not (keys[1:] > keys[:-1]).all():
            order = keys.argsort(kind="stable")
            starts = run_starts(keys[order])
            summed = np.add.reduceat(self.counts[first:].take(order, axis=0), starts)
            keys, self.counts = keys[order[starts]], np.concatenate([self.counts[:first], summed])
        self.keys = np.concatenate([self.keys[:first], keys])

    def keep(self, rows: Flags | slice) -> None:
        self.keys, self.counts = self.keys[rows].copy(), self.counts[rows].copy()

    def drop_before(self, key: int) -> None:
        if len(self.keys) and self.keys[0] < key:
            self.keep(slice(self.keys.searchsorted(key), None))

    def drop_empty_rows(self) -> None:
        self.keep(np.count_nonzero(self.counts, axis=1) > 0)

    def as_table(self) -> Counts:
        """The keys are its first column."""
        return np.column_stack([self.keys, self.counts])

    @classmethod
    def from_table(cls, table: Counts, most_kinds: int, places: Counts | None, ads_in_key: int = 1) -> Self:
        """`places` says where each ad goes. Raises ValueError if the table has the wrong shape."""
        if table.ndim != 2 or not 2 <= table.shape[1] - 1 <= most_kinds:
            raise ValueError("a table of counts by key that has the wrong shape")
        keys = table[:, 0].copy()
        if places is not None:
            for shift in range(0, ads_in_key * AD_BITS, AD_BITS):
                ads = keys >> shift & AD_MASK
                keys += (places[ads] - ads) << shift
        keyed, order = cls(), keys.argsort()
        keyed.keys, keyed.counts = keys[order], table[order, 1:]
        return keyed
