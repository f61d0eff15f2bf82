"""A time zone, which says where a campaign's days and hours begin. A day is numbered from 1 January 1970."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from policies.counts.evidence import Counts

QUARTER_MS = 900_000  # Every zone is a whole number of quarter hours from UTC, and changes its clocks on one.
HOUR_MS, DAY_MS = 3_600_000, 86_400_000
EPOCH = date(1970, 1, 1)


class Zone(NamedTuple):
    name: str

    @property
    def info(self) -> ZoneInfo:
        return ZoneInfo(self.name)

    def on_the_wall(self, times_ms: Counts) -> Counts:
        """What the zone's clocks showed, counted as Unix time is."""
        if self == UTC:
            return times_ms
        quarters, which = np.unique(times_ms // QUARTER_MS, return_inverse=True)
        return times_ms + np.array([_offset_ms(self.name, quarter) for quarter in quarters.tolist()], np.int64)[which]

    def days_of(self, times_ms: Counts) -> Counts:
        return self.on_the_wall(times_ms) // DAY_MS

    def day_of(self, time_ms: int) -> int:
        return (time_ms + _offset_ms(self.name, time_ms // QUARTER_MS)) // DAY_MS

    def hour_starts_ms(self, times_ms: Counts) -> Counts:
        return times_ms - self.on_the_wall(times_ms) % HOUR_MS

    def time_of(self, time_ms: int) -> datetime:
        return datetime.fromtimestamp(time_ms / 1000, self.info)

    def hour_of(self, start_ms: int) -> datetime:
        """When the hour with that start really began. One that the clocks cut in half starts too early by the rest."""
        return self.time_of(start_ms + -(start_ms + _offset_ms(self.name, start_ms // QUARTER_MS)) % HOUR_MS)

    def iso_day(self, time_ms: int) -> str:
        return self.time_of(time_ms).date().isoformat()

    def iso_minute(self, time_ms: int) -> str:
        return self.time_of(time_ms).isoformat(timespec="minutes")

    def time_text(self, time_ms: int) -> str:
        when = self.time_of(time_ms)
        return f"{when.day} {when:%b %Y %H:%M %Z}"

    def stretch_text(self, start_ms: int, end_ms: int) -> str:
        """The day and the zone are named once if that will do."""
        start, end = self.time_of(start_ms), self.time_of(end_ms)
        if (start.date(), start.utcoffset()) == (end.date(), end.utcoffset()):
            return f"{start.day} {start:%b %Y %H:%M} to {end:%H:%M %Z}"
        return f"{self.time_text(start_ms)} to {self.time_text(end_ms)}"

    def start_ms(self, day: int) -> int:
        return round(datetime.combine(date_of(day), time(), self.info).timestamp() * 1000)


UTC = Zone("UTC")


def weekdays(days: Counts) -> Counts:
    """0 for a Monday."""
    return (days + EPOCH.weekday()) % 7


def date_of(day: int) -> date:
    return EPOCH + timedelta(day)


def number_of(day: date) -> int:
    return (day - EPOCH).days


@lru_cache(maxsize=1 << 14)
def _offset_ms(zone: str, quarter: int) -> int:
    offset = datetime.fromtimestamp(quarter * QUARTER_MS // 1000, ZoneInfo(zone)).utcoffset() or timedelta()
    return offset // timedelta(milliseconds=1)
