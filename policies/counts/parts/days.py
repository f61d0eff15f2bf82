"""A campaign's counts by ad and hour. A click or a conversion goes with its impression.

There is a row only for an hour in which an ad ran. An hour is given to a day when it is read, so a change of time zone
divides the days anew. A campaign with very many rows keeps its oldest only by day, and so did earlier releases.

Whatever is in no row is undated: it is older than the days that are kept, or it was imported without a history.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import Counts
from policies.counts.keyed import AD_BITS, AD_MASK, KeyedCounts
from policies.counts.kinds import CONVERSIONS, IMPRESSIONS, MILLIONTHS, REVENUE, UNITS
from policies.counts.parts.part import CountedConversions, CountedEvents, OwnTimePart
from policies.counts.periods import Periods
from policies.counts.tables import grown
from policies.counts.tags import COARSE_GROUPS, Tags, group_of, is_first_view, is_held_out
from policies.counts.zone import DAY_MS, QUARTER_MS, UTC, Zone

KEPT_DAYS = 400
LAST_MS = 2**44  # No event is later.
MOST_HOUR_ROWS, LEAST_DAYS_BY_HOUR = 250_000, 15  # Those days are kept by hour however many rows they take.
KINDS = MILLIONTHS + 1
GROUP_COLUMNS = (REVENUE + 1) * COARSE_GROUPS


class Dated(NamedTuple):
    """Rows, oldest first."""

    times: Counts  # Each one's day, or the start of its hour in milliseconds.
    ads: Counts
    counts: Counts  # By row, all five kinds.

    def between(self, first: int, last: int) -> "Dated":
        """Both ends are included."""
        rows = slice(self.times.searchsorted(first), self.times.searchsorted(last, "right"))
        return Dated(self.times[rows], self.ads[rows], self.counts[rows])


class Days(OwnTimePart):
    BY_PLACE = True

    def __init__(self, periods: Periods) -> None:
        self.zone = UTC
        self.by_hour = KeyedCounts()  # A key is the quarter hour at which the hour starts, above an ad.
        self.by_day = KeyedCounts()  # A day above an ad. It has only what is not in the hours.
        self.first_views = KeyedCounts()  # The part of the hours that was each visitor's first in the campaign.
        self.held_out = KeyedCounts()  # The part that was in the holdout.
        self.after_view = KeyedCounts()  # The part of their conversions and revenue that followed no click.
        self.by_group = KeyedCounts()  # A day above an ad. The columns are by kind of count, and then by group.

    @property
    def _tables(self) -> dict[str, KeyedCounts]:
        return {
            "days": self.by_day,
            "hours": self.by_hour,
            "first_views": self.first_views,
            "held_out_hours": self.held_out,
            "after_view_hours": self.after_view,
            "day_groups": self.by_group,
        }

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return True

    def add(self, events: CountedEvents, periods: Periods) -> None:
        keys = self._hour_keys(events.shown_ms, events.ads)
        self._add(keys, events.kinds, events.repeats, events.tags)
        if events.tags is not None:
            groups = group_of(events.tags)
            if len(at := np.flatnonzero(groups)):
                self._add_groups(keys[at], events.kinds[at], groups[at], events.repeats[at])
        self._age(periods.now_ms)

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return True

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        keys = self._hour_keys(conversions.shown_ms, conversions.ads)
        kinds = np.repeat([CONVERSIONS, UNITS, MILLIONTHS], len(keys))
        exact, viewed = conversions.orders.exact.ravel(), np.tile(conversions.orders.after_view, 3)
        self._add(np.tile(keys, 3), kinds, exact, np.tile(conversions.tags, 3))
        self.after_view.add(np.tile(keys, 3)[viewed], kinds[viewed], exact[viewed])
        for kind, amounts in zip((CONVERSIONS, REVENUE), conversions.orders.rough, strict=True):
            self._add_groups(keys, np.full(len(keys), kind), conversions.orders.groups, amounts)
        self._age(periods.now_ms)

    def _add(self, keys: Counts, kinds: Counts, amounts: Counts, tags: Tags | None) -> None:
        self.by_hour.add(keys, kinds, amounts)
        if tags is not None:
            first, held = np.flatnonzero(is_first_view(tags)), np.flatnonzero(is_held_out(tags))
            self.first_views.add(keys[first], kinds[first], amounts[first])
            self.held_out.add(keys[held], kinds[held], amounts[held])

    def _add_groups(self, hour_keys: Counts, kinds: Counts, groups: Counts, amounts: Counts) -> None:
        columns = kinds * COARSE_GROUPS + groups.astype(np.int64) % COARSE_GROUPS
        self.by_group.add(self._day_keys(hour_keys), columns, amounts)

    def _hour_keys(self, shown_ms: Counts, ads: Counts) -> Counts:
        return self.zone.hour_starts_ms(shown_ms) // QUARTER_MS << AD_BITS | ads

    def _day_keys(self, hour_keys: Counts) -> Counts:
        return self.zone.days_of((hour_keys >> AD_BITS) * QUARTER_MS) << AD_BITS | hour_keys & AD_MASK

    def _age(self, now_ms: int) -> None:
        hours, first_day = self.by_hour, now_ms // DAY_MS - KEPT_DAYS + 1
        if (excess := len(hours) - MOST_HOUR_ROWS) > 0:
            recent = _hour_key(now_ms - LEAST_DAYS_BY_HOUR * DAY_MS)
            old = min(excess, int(hours.keys.searchsorted(recent)))
            self.by_day.add_rows(self._day_keys(hours.keys[:old]), hours.counts[:old])
            hours.drop_before(int(hours.keys[old]))
        for table in (self.by_day, self.by_group):
            table.drop_before(first_day << AD_BITS)
        hours.drop_before(_hour_key(self.zone.start_ms(max(first_day, 0))))
        for table in (self.first_views, self.held_out, self.after_view):
            table.drop_before(int(hours.keys[0]) & ~AD_MASK if hours else 1 << 62)

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        if not self.by_hour and not self.by_day:
            self.zone = other.zone
        for ours, theirs in zip(self._tables.values(), other._tables.values(), strict=True):
            ours.add_rows(theirs.keys, factor * theirs.counts)
        self._age(periods.now_ms)
        for table in self._tables.values():
            table.drop_empty_rows()

    def by_column(self, shelf: Shelf, periods: Periods) -> "Days":
        return _DaysByColumn(self, shelf.columns_of(np.arange(shelf.ads)))

    def saved(self) -> dict[str, Counts]:
        tables = {name: rows.as_table() for name, rows in self._tables.items() if rows}
        return tables if self.zone == UTC else tables | {"zone": np.array(list(self.zone.name.encode()), np.int64)}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        part = cls(periods)
        if not saved.keys() & {*part._tables, "zone"}:
            return None
        for name, table in part._tables.items():
            if name in saved:
                columns = GROUP_COLUMNS if table is part.by_group else KINDS
                taken = KeyedCounts.from_table(saved.pop(name), columns, places)
                table.keys, table.counts = taken.keys, taken.counts
        if "zone" in saved:
            part.zone = Zone(bytes(saved.pop("zone").tolist()).decode())
        return part

    def daily(self) -> Dated:
        rows = KeyedCounts()
        rows.keys, rows.counts = self.by_day.keys, self.by_day.counts.copy()
        rows.add_rows(self._day_keys(self.by_hour.keys), self.by_hour.counts)
        return _dated(rows)

    def hourly(self, since_ms: int = 0, table: KeyedCounts | None = None) -> Dated:
        """Of all the traffic, unless the table of a part of it is given."""
        return _dated(self.by_hour if table is None else table, since_ms // QUARTER_MS, unit=QUARTER_MS)

    def whole_days(self) -> Dated:
        """What is kept only by day, with each day's start in milliseconds."""
        days, ads, counts = _dated(self.by_day)
        distinct, which = np.unique(days, return_inverse=True)
        return Dated(np.array(list(map(self.zone.start_ms, distinct.tolist())), np.int64)[which], ads, counts)

    def groups_between(self, start_ms: int, end_ms: int, ads: int) -> Counts:
        """By kind of count, ad and group, from 1. Both times are the start of a day. Revenue is in thousandths."""
        day_keys = [self.zone.day_of(min(max(time_ms, 0), LAST_MS)) << AD_BITS for time_ms in (start_ms, end_ms)]
        rows = slice(*self.by_group.keys.searchsorted(day_keys))
        by_ad = np.zeros((ads, GROUP_COLUMNS), np.int64)
        np.add.at(by_ad, self.by_group.keys[rows] & AD_MASK, grown(self.by_group.counts[rows], (0, GROUP_COLUMNS)))
        by_kind = by_ad.reshape(ads, -1, COARSE_GROUPS).swapaxes(0, 1)
        return np.pad(by_kind, ((0, 0), (0, 0), (1, 0)))  # Group 0 is "not given".

    @property
    def is_full(self) -> bool:
        """Whether it has had to give up hours."""
        keys = self.by_hour.keys
        span_ms = int((keys[-1] - keys[0]) >> AD_BITS) * QUARTER_MS if len(keys) else 0
        return len(keys) >= MOST_HOUR_ROWS or span_ms > (KEPT_DAYS - 2) * DAY_MS

    def impressions_on(self, day: int, ads: int) -> Counts:
        """By ad."""
        days = _dated(self.by_day, day).between(day, day)
        start_ms = self.zone.start_ms(day)
        hours = self.hourly(start_ms).between(start_ms, self.zone.start_ms(day + 1) - 1)
        shown = np.zeros(ads, np.int64)
        for rows in (days, hours):
            np.add.at(shown, rows.ads, rows.counts[:, IMPRESSIONS])
        return shown


def _pooled(name: str) -> Any:
    def table(days: "_DaysByColumn") -> KeyedCounts:
        whole, pooled = getattr(days.whole, name), KeyedCounts()
        pooled.counts = whole.counts
        pooled.rekey(whole.keys & ~AD_MASK | days.column_of[whole.keys & AD_MASK])
        return pooled

    return cached_property(table)


class _DaysByColumn(Days):
    """Most readers need one table, so each is made when it is first read."""

    by_hour, by_day, by_group = _pooled("by_hour"), _pooled("by_day"), _pooled("by_group")
    first_views, held_out, after_view = _pooled("first_views"), _pooled("held_out"), _pooled("after_view")

    def __init__(self, whole: Days, column_of: Counts) -> None:
        self.whole, self.column_of, self.zone = whole, column_of, whole.zone

    @property
    def is_full(self) -> bool:
        return self.whole.is_full


def _hour_key(time_ms: int) -> int:
    return time_ms // QUARTER_MS << AD_BITS


def _dated(rows: KeyedCounts, since: int = 0, unit: int = 1) -> Dated:
    first = rows.keys.searchsorted(since << AD_BITS)
    keys, counts = rows.keys[first:], rows.counts[first:]
    return Dated((keys >> AD_BITS) * unit, keys & AD_MASK, grown(counts, (0, KINDS)))
