"""A history's time axis. Its periods start short and merge as they age, so that their number stays small.

They depend only on the times of the events, and not on the order or the batches in which those came.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TICK_MS, Counts
from policies.counts.tables import distinct

PERIODS_PER_DOUBLING = 4  # Periods double in length as they age,
MAX_LONGEST_PERIODS = 96  # up to the shortest length that covers the campaign in this many.


class Periods(NamedTuple):
    starts: Counts  # In ticks, rising.
    level: int  # The longest period is 2 ** level ticks.
    now_ms: int

    def lengths(self) -> Counts:
        """In ticks."""
        return 1 << self._levels(self.starts, self.level)

    def covering(self, ticks: Counts) -> "Periods":
        """Those that have aged are merged, and those that the ticks need are opened."""
        occupied = distinct(np.sort(np.concatenate([self.starts, ticks])))
        highest = self.level
        while len(distinct(occupied >> highest)) > MAX_LONGEST_PERIODS:
            highest += 1
        levels = self._levels(occupied, highest)
        starts = distinct(occupied >> levels << levels)  # Each rounded down to a multiple of its length.
        return Periods(starts, highest, self.now_ms)

    def _levels(self, ticks: Counts, highest: int) -> Counts:
        """Each tick belongs in a period of 2 ** level ticks, which starts at a multiple of that length.

        A tick takes a length once it is more than PERIODS_PER_DOUBLING periods of that length behind the clock.
        Whatever is old enough for one length is old enough for all shorter ones, so counting them gives the level.
        """
        levels, now = np.arange(1, highest + 1), self.now_ms // TICK_MS
        periods_behind = (now >> levels) - (ticks[:, None] >> levels)
        return (periods_behind > PERIODS_PER_DOUBLING).sum(axis=1)


def periods_of(starts: Counts, ticks: Counts) -> Counts:
    """The last period that starts at or before each tick, or -1."""
    return starts.searchsorted(ticks, "right") - 1
