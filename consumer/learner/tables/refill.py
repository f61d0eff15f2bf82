"""Brings saved ids back, by selecting their rows as the stretch of journal is read again."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from consumer.journal.carried import CARRIED
from consumer.journal.rows import ROW, Rows, joined
from consumer.learner.tables.columns import Values
from consumer.learner.tables.id_store import IdStore, extras_of
from policies.counts.parts.part import Codes


class Refill:
    def __init__(
        self,
        store: IdStore,
        packed_flags: NDArray[np.uint8],
        values_of: Callable[[Rows], Values],
        codes_of: Callable[[Rows], Codes | None] | None = None,
    ) -> None:
        self._codes_of = codes_of
        self._store, self._flags, self._values_of = store, packed_flags, values_of
        self._offsets: list[int] = store.records["offset"].tolist()
        self._edges: list[int] = [0, *(store.records["bits_end"] - store.bits.first).tolist()]
        self._taken = 0
        self._pending: list[tuple[NDArray[np.uint8], Rows]] = []

    @property
    def wants(self) -> int | None:
        """The next journal offset that holds ids of this store."""
        return self._offsets[self._taken] if self._taken < len(self._offsets) else None

    def take_blanks(self, target: int) -> None:
        """In place of a record that is lost. The target must be a known one."""
        rows = np.zeros(8 * (self._edges[self._taken + 1] - self._edges[self._taken]), ROW)
        rows["target"] = target
        self.take(rows)

    def take(self, rows: Rows) -> None:
        if self._pending and (self._pending[-1][1].dtype == CARRIED) != (rows.dtype == CARRIED):
            self.settle()
        packed = self._store.bits["byte"][self._edges[self._taken] : self._edges[self._taken + 1]]
        self._pending.append((np.unpackbits(packed, count=len(rows)), rows))
        self._taken += 1

    def settle(self) -> None:
        if not self._pending:
            return
        store = self._store
        bits, runs = zip(*self._pending, strict=True)
        self._pending.clear()
        # The cap may have taken the first ids of the oldest record.
        missing = int(store.records["ids_end"][self._taken - 1]) - store.ids.end
        rows = joined(runs).take(np.flatnonzero(np.concatenate(bits))[-missing:])
        codes = rows["codes"] if rows.dtype == CARRIED else self._codes_of(rows) if self._codes_of else None
        store.append_ids(rows["key"], self._values_of(rows), extras_of(rows, codes))
        if rows.dtype == CARRIED:
            store.note_carried(rows)
        if self.wants is None:
            store.ids["flag"][:] = np.unpackbits(self._flags, count=len(store))
