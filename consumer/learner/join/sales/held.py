"""Orders or refunds that are held for as long as what they belong to may still arrive."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from consumer.journal.rows import Kind, Rows, is_of
from consumer.learner.join.sales.keepsakes import EVERY_CAMPAIGN, Fields, Keeper, not_held
from consumer.learner.join.sales.sales_ledger import SalesLedger
from consumer.learner.tables.columns import Arrays, Flags, Indices
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.memo import Memo

# A row's flag. One that is open has its outcome in the ledger, but a later event may still change where it counts.
WAITING, OPEN, DONE = range(3)


class Held(Memo):
    """Those that name no campaign are open from the start."""

    def __init__(self, named: Kind, shared: Kind, in_vain: str, ledger: SalesLedger, **dtypes: DTypeLike) -> None:
        """`in_vain` is the outcome of one that waits to the end."""
        super().__init__(campaign=np.int32, time=np.int64, flag=np.uint8, **dtypes)
        self.kinds, self._in_vain, self._ledger = (named, shared), in_vain, ledger

    def hold(self, origin: Origin, rows: Arrays) -> Indices:
        """Returns their places."""
        flags = np.where(rows["campaign"] == EVERY_CAMPAIGN, OPEN, WAITING)
        return self._append(rows | {"steady": np.full(len(flags), origin.steady), "flag": flags})

    def waiting(self, count: int | None = None) -> Indices:
        """The campaign of each that waits, among so many of the oldest."""
        return self["campaign"][:count][self["flag"][:count] == WAITING]

    def forget(self, count: int) -> None:
        if count > 0:
            self._ledger.give_up(self._in_vain, self.waiting(count))
            super().forget(count)

    def give_up_on(self, erased: Flags) -> None:
        waiting = self.waiting()
        self._ledger.give_up(self._in_vain, waiting[erased[waiting]])

    def departing(self, keeper: Keeper, fields: Fields, now: int) -> Iterator[Rows]:
        named, shared = self.kinds
        rows = keeper.departing(self.pick(self["flag"] != DONE), named, fields, now)
        rows["kind"][rows["target"] == 0] = shared
        yield rows

    def arrive(self, keeper: Keeper, fields: Fields, rows: Rows) -> None:
        """Picks its own among the rows. The record may be a repeat."""
        own = not_held(self, keeper.arrived(rows[is_of(rows, *self.kinds)], self, fields))
        self._ledger.read(int(np.count_nonzero(own["flag"] == WAITING)))
        self._append(own)

    def _append(self, rows: Arrays) -> Indices:
        first = len(self)
        self.add_rows(rows)
        self._ledger.wait(int(np.count_nonzero(rows["flag"] == WAITING)))
        return np.arange(first, len(self))
