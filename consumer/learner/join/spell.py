"""A spell of records that have the same fault. It tells whether the fault is still going on, however rare they are."""

from typing import NamedTuple

LEAST_PAUSE_MS, LONGEST_PAUSE_MS = 900_000, 86_400_000
USUAL_GAPS = 8  # A pause of so many of its usual gaps ends it.
FEW = 5  # Records. They do not yet show what gap is usual.


class Spell(NamedTuple):
    """Its times are the journal's stamps."""

    since_ms: int = 0
    last_ms: int = 0
    records: int = 0

    def lasts_at(self, now_ms: int) -> bool:
        usual_gap_ms = (self.last_ms - self.since_ms) / max(self.records - 1, 1)
        pause_ms = LONGEST_PAUSE_MS if self.records < FEW else max(USUAL_GAPS * usual_gap_ms, LEAST_PAUSE_MS)
        return self.records > 0 and now_ms - self.last_ms <= pause_ms

    def after(self, records: int, stamp: int) -> "Spell":
        """With so many more. That is a new spell if this one had ended."""
        if not self.lasts_at(stamp):
            return Spell(stamp, stamp, records)
        return Spell(self.since_ms, max(self.last_ms, stamp), self.records + records)
