"""Brings saved ids back, by selecting their rows as the stretch of journal is read again."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from consumer.journal.carried import CARRIED
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.rows import ROW, Rows, joined
from consumer.learner.tables.columns import Arrays, Flags, Keys, Values
from consumer.learner.tables.id_store import ERASED, IdStore, extras_of
from policies.counts.parts.part import Codes
from policies.counts.parts.segments import PLACES


class Refill:
    def __init__(
        self,
        store: IdStore,
        saved: Arrays,
        values_of: Callable[[Rows], Values],
        codes_of: Callable[[Rows], Codes | None] | None = None,
        missing_of: Callable[[Rows, EligibleLists], Keys] | None = None,
    ) -> None:
        self._codes_of, self._missing_of = codes_of, missing_of
        self._store, self._saved, self._values_of = store, saved, values_of
        self._offsets: list[int] = store.records["offset"].tolist()
        self._edges: list[int] = [0, *(store.records["bits_end"] - store.bits.first).tolist()]
        self._taken = 0
        self._erased = np.unpackbits(saved["erased"]).view(np.bool_)  # Empty if none is.
        self._pending: list[tuple[NDArray[np.uint8], Rows, Keys | None]] = []

    @property
    def wants(self) -> int | None:
        """The next journal offset that holds ids of this store."""
        return self._offsets[self._taken] if self._taken < len(self._offsets) else None

    def take_blanks(self, target: int) -> None:
        """In place of a record that is lost. The target must be a known one."""
        rows = np.zeros(8 * (self._edges[self._taken + 1] - self._edges[self._taken]), ROW)
        rows["target"] = target
        self.take(rows)

    def take(self, rows: Rows, lists: EligibleLists | None = None) -> None:
        if self._pending and (self._pending[-1][1].dtype == CARRIED) != (rows.dtype == CARRIED):
            self.settle()
        packed = self._store.bits["byte"][self._edges[self._taken] : self._edges[self._taken + 1]]
        bits, masks = np.unpackbits(packed, count=len(rows)), None
        if lists and self._missing_of:
            masks = np.zeros(len(rows), np.uint64)
            end = int(self._store.records["ids_end"][self._taken]) - self._store.ids.first
            chosen = np.flatnonzero(bits)[-end:]
            chosen = chosen[self._with_campaign(end - len(chosen), end)]
            masks[chosen] = self._missing_of(rows[chosen], lists)
        self._pending.append((bits, rows, masks))
        self._taken += 1

    def settle(self) -> None:
        if not self._pending:
            return
        store = self._store
        bits, runs, masks = zip(*self._pending, strict=True)
        self._pending.clear()
        # The cap may have taken the first ids of the oldest record.
        wanted = int(store.records["ids_end"][self._taken - 1]) - store.ids.end
        chosen = np.flatnonzero(np.concatenate(bits))[-wanted:]
        rows, missing = joined(runs).take(chosen), None
        values, codes = self._values_and_codes(rows, self._with_campaign(len(store), len(store) + len(rows)))
        if rows.dtype == CARRIED:
            codes, missing = rows["codes"], rows["missing"]
        if any(of_run is not None for of_run in masks):
            missing = _joined_masks(runs, masks)[chosen]
        store.append_ids(rows["key"], values, extras_of(rows, codes, missing))
        if rows.dtype == CARRIED:
            store.note_carried(rows)
        if self.wants is None:
            store.take_flags(self._saved)
            store.erase(np.flatnonzero(self._erased))

    def _with_campaign(self, start: int, stop: int) -> Flags:
        """Of these places in the store. The target of an erased id is unknown, or another campaign's by now."""
        return ~self._erased[start:stop] if len(self._erased) else np.ones(stop - start, np.bool_)

    def _values_and_codes(self, rows: Rows, with_campaign: Flags) -> tuple[Values, Codes | None]:
        known = rows if with_campaign.all() else rows[with_campaign]
        known_values = self._values_of(known)
        known_codes = self._codes_of(known) if self._codes_of and rows.dtype != CARRIED else None
        if known is rows:
            return known_values, known_codes
        values, codes = np.full(len(rows), ERASED), np.zeros((len(rows), PLACES), np.uint8)
        values[with_campaign] = known_values
        codes[with_campaign] = 0 if known_codes is None else known_codes
        return values, codes


def _joined_masks(runs: Sequence[Rows], masks: Sequence[Keys | None]) -> Keys:
    pairs = zip(runs, masks, strict=True)
    return np.concatenate([np.zeros(len(run), np.uint64) if of_run is None else of_run for run, of_run in pairs])
