"""Rows that are found by key and forgotten oldest first. Unlike remembered ids, they are saved whole."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from consumer.learner.tables.columns import Arrays, Columns, Flags, Indices, Keys
from consumer.learner.tables.key_index import KeyIndex, earlier_repeats
from consumer.learner.tables.renumbering import GONE, Renumbering
from consumer.learner.tables.sorted_index import SortedIndex
from consumer.learner.tables.state_part import Saved, StatePart

MOST_PER_KEY = 16  # Keeps chains short when a broken producer sends one id for every event.


class Memo(StatePart):
    """Each row has a `key`, and in `steady` the shard's time when it came."""

    def __init__(self, **dtypes: DTypeLike) -> None:
        self.names = ("key", "steady", *dtypes)
        self._rows = Columns(0, key=np.uint64, steady=np.int64, **dtypes)
        self._indexes: dict[str, KeyIndex] = {}
        self._sorted: dict[str, SortedIndex] = {}

    @property
    def by_key(self) -> KeyIndex:
        return self.by("key")

    def by(self, name: str) -> KeyIndex:
        """An index, which costs nothing until it is first asked for."""
        if name not in self._indexes:
            self._indexes[name] = KeyIndex(self._rows, name)
        return self._indexes[name]

    def newest(self, name: str, keys: Keys, most: int) -> tuple[Indices, Indices]:
        """For a column whose values may repeat without limit, and never change."""
        if name not in self._sorted:
            self._sorted[name] = SortedIndex(self._rows, name)
        return self._sorted[name].find(keys, most)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._rows[name]

    def has_room(self, keys: Keys, most: int = MOST_PER_KEY) -> Flags:
        """For each of these keys, after those before it."""
        return earlier_repeats(keys) + np.bincount(self.by_key.find(keys)[0], minlength=len(keys)) < most

    def add(self, key: Keys, **values: ArrayLike) -> None:
        if len(key):
            self._rows.append(len(key), key=key, **values)
            for index in self._indexes.values():
                index.appended(len(key))

    def add_rows(self, rows: Arrays, **alike: int) -> None:
        """A column that neither names is zero."""
        values: dict[str, Any] = dict.fromkeys(self.names, 0) | rows | alike
        self.add(**values)

    def pick(self, at: Indices | Flags | slice) -> Arrays:
        return {name: self[name][at] for name in self.names}

    def count_older_than(self, time: int) -> int:
        steady = self["steady"]
        return 0 if not len(steady) or steady[0] >= time else int(np.argmax(steady >= time)) or len(steady)

    def forget(self, count: int) -> None:
        if count > 0:
            self._rows.drop(count)
            for index in self._indexes.values():
                index.dropped()

    def remove(self, at: Indices) -> None:
        """It takes time for every row that stays."""
        if len(at):
            kept = {name: np.delete(self[name], at) for name in self.names}
            self._rows = Columns(0, **{name: column.dtype for name, column in kept.items()})
            self._indexes, self._sorted = {}, {}
            self.add(**kept)

    def renumber(self, renumbering: Renumbering) -> None:
        """A row belongs to its `campaign`, which is negative for none, or else to its `slot`."""
        if "campaign" in self.names:
            named = np.flatnonzero(self["campaign"] >= 0)
            self["campaign"][named] = numbers = renumbering.campaigns[self["campaign"][named]]
            self.remove(named[numbers == GONE])
            if "slot" in self.names:  # A row without one has 0 there.
                self["slot"][:] = np.maximum(renumbering.slots[self["slot"]], 0)
        elif "slot" in self.names:
            self["slot"][:] = renumbering.slots[self["slot"]]
            self.remove(np.flatnonzero(self["slot"] == GONE))

    def save(self) -> Saved:
        return Saved(arrays={name: self[name] for name in self.names})

    def load(self, saved: Saved) -> None:
        """A column that was added after the snapshot was taken is zero."""
        columns = {name: saved.arrays[name] if len(saved.arrays[name]) else 0 for name in self.names[1:]}
        self.add(saved.arrays["key"], **columns)
