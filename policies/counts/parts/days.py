"""A campaign's counts by ad and day, and for its last days by hour. A click or a conversion goes with its impression.

There is a row only for a time in which an ad ran. An hour is given to a day when it is read, or when it becomes too old
to be kept apart. So a change of time zone moves the recent counts, and leaves the older days as they are.

Whatever is in no row is undated: it is older than the days that are kept, or it was imported without a history.
"""

from typing import NamedTuple, Self

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.keyed import AD_BITS, AD_MASK, KeyedCounts
from policies.counts.kinds import CONVERSIONS, IMPRESSIONS, MILLIONTHS, UNITS
from policies.counts.parts.part import CountedConversions, CountedEvents, Part, Periods
from policies.counts.tables import grown
from policies.counts.zone import DAY_MS, QUARTER_MS, UTC, Zone

KEPT_DAYS, DAYS_BY_HOUR = 400, 15
KINDS = MILLIONTHS + 1


class Dated(NamedTuple):
    """Rows, oldest first."""

    times: Counts  # Each one's day, or the start of its hour in milliseconds.
    ads: Counts
    counts: Counts  # By row, all five kinds.

    def between(self, first: int, last: int) -> "Dated":
        """Both ends are included."""
        rows = slice(self.times.searchsorted(first), self.times.searchsorted(last, "right"))
        return Dated(self.times[rows], self.ads[rows], self.counts[rows])


class Days(Part):
    def __init__(self, periods: Periods) -> None:
        self.zone = UTC
        self.by_hour = KeyedCounts()  # A key is the quarter hour at which the hour starts, above an ad.
        self.by_day = KeyedCounts()  # A day above an ad. It has only what is not in the hours.

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return True

    def add(self, events: CountedEvents, periods: Periods) -> None:
        self.by_hour.add(self._hour_keys(events.shown_ms, events.ads), events.kinds, events.repeats)
        self._age(periods.now_ms)

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return True

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        keys = self._hour_keys(conversions.shown_ms, conversions.ads)
        kinds = np.repeat([CONVERSIONS, UNITS, MILLIONTHS], len(keys))
        self.by_hour.add(np.tile(keys, 3), kinds, conversions.orders.exact.ravel())
        self._age(periods.now_ms)

    def _hour_keys(self, shown_ms: Counts, ads: Counts) -> Counts:
        return self.zone.hour_starts_ms(shown_ms) // QUARTER_MS << AD_BITS | ads

    def _day_keys(self, hour_keys: Counts) -> Counts:
        return self.zone.days_of((hour_keys >> AD_BITS) * QUARTER_MS) << AD_BITS | hour_keys & AD_MASK

    def _age(self, now_ms: int) -> None:
        hours, days = self.by_hour, self.by_day
        old_hours = int(hours.keys.searchsorted((now_ms - DAYS_BY_HOUR * DAY_MS) // QUARTER_MS << AD_BITS))
        if old_hours:
            days.add_rows(self._day_keys(hours.keys[:old_hours]), hours.counts[:old_hours])
            hours.keep(slice(old_hours, None))
        old_days = int(days.keys.searchsorted(now_ms // DAY_MS - KEPT_DAYS + 1 << AD_BITS))
        if old_days:
            days.keep(slice(old_days, None))

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        if not self.by_hour and not self.by_day:
            self.zone = other.zone
        for ours, theirs in ((self.by_hour, other.by_hour), (self.by_day, other.by_day)):
            ours.add_rows(theirs.keys, factor * theirs.counts)
        self._age(periods.now_ms)
        self.by_hour.drop_empty_rows()
        self.by_day.drop_empty_rows()

    def regroup(self, into: Counts, periods: Periods) -> None:
        """Its rows do not follow the periods."""

    def tables_by_period(self) -> list[Counts]:
        return []

    def keep_periods(self, kept: Flags) -> None:
        """It has no table by period."""

    def saved(self) -> dict[str, Counts]:
        tables = {name: rows.as_table() for name, rows in (("days", self.by_day), ("hours", self.by_hour)) if rows}
        return tables if self.zone == UTC else tables | {"zone": np.array(list(self.zone.name.encode()), np.int64)}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        if not saved.keys() & {"days", "hours", "zone"}:
            return None
        part = cls(periods)
        if "days" in saved:
            part.by_day = KeyedCounts.from_table(saved.pop("days"), KINDS, places)
        if "hours" in saved:
            part.by_hour = KeyedCounts.from_table(saved.pop("hours"), KINDS, places)
        if "zone" in saved:
            part.zone = Zone(bytes(saved.pop("zone").tolist()).decode())
        return part

    def daily(self) -> Dated:
        rows = KeyedCounts()
        rows.keys, rows.counts = self.by_day.keys, self.by_day.counts.copy()
        rows.add_rows(self._day_keys(self.by_hour.keys), self.by_hour.counts)
        return _dated(rows)

    def hourly(self, since_ms: int = 0) -> Dated:
        return _dated(self.by_hour, since_ms // QUARTER_MS, unit=QUARTER_MS)

    def impressions_on(self, day: int, ads: int) -> Counts:
        """By ad."""
        days = _dated(self.by_day, day).between(day, day)
        start_ms = self.zone.start_ms(day)
        hours = self.hourly(start_ms).between(start_ms, self.zone.start_ms(day + 1) - 1)
        shown = np.zeros(ads, np.int64)
        for rows in (days, hours):
            np.add.at(shown, rows.ads, rows.counts[:, IMPRESSIONS])
        return shown


def _dated(rows: KeyedCounts, since: int = 0, unit: int = 1) -> Dated:
    first = rows.keys.searchsorted(since << AD_BITS)
    keys, counts = rows.keys[first:], rows.counts[first:]
    return Dated((keys >> AD_BITS) * unit, keys & AD_MASK, grown(counts, (0, KINDS)))
