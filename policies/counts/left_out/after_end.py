"""Which impressions came after a campaign's end. They are not learned from, and nor is what follows them."""

from typing import NamedTuple

import numpy as np

from policies.counts.calendar import FOREVER
from policies.counts.evidence import Counts, Flags


class AfterEnd(NamedTuple):
    end_ms: int = FOREVER  # As declared.
    is_final: bool = False  # Then every event that still comes is taken for one of them.
    # Rising times, at which by turns it ended and was opened again. So it does not matter when an event is read.
    turns_ms: tuple[int, ...] = ()

    def holds(self, shown_ms: Counts) -> Flags:
        return self.is_final | (np.array(self.turns_ms, np.int64).searchsorted(shown_ms, "right") % 2 == 1)

    def moved(self, end_ms: int, is_final: bool, now_ms: int, latest_ms: int) -> "AfterEnd":
        """`latest_ms` is that of the last event in use.

        No impression that has been counted may change sides, since that would cut it from its clicks. So a new end is
        never before that event, and what an old one has set aside stays so.
        """
        if end_ms == self.end_ms:
            return self._replace(is_final=is_final)
        turns_ms = list(self.turns_ms)
        old_turn_ms = turns_ms.pop() if len(turns_ms) % 2 else FOREVER
        if old_turn_ms < now_ms < end_ms:  # It is opened again.
            turns_ms += [old_turn_ms, now_ms]
        if end_ms < FOREVER:
            turn_ms = max(end_ms, latest_ms + 1, *turns_ms[-1:])
            turns_ms.append(min(turn_ms, old_turn_ms) if end_ms <= now_ms else turn_ms)
        return AfterEnd(end_ms, is_final, tuple(turns_ms))

    def as_table(self) -> Counts:
        return np.array([self.end_ms, self.is_final, *self.turns_ms], np.int64)

    @classmethod
    def from_table(cls, table: Counts) -> "AfterEnd":
        end_ms, is_final, *turns_ms = table.ravel().tolist()
        return cls(end_ms, bool(is_final), tuple(turns_ms))


NO_END = AfterEnd()
