"""A campaign's counts by period of event time, its click delays, and the parts that count more; see parts/.

Everything here is a sum or a maximum over events, and the periods depend only on those. So the result is the same
in whatever order and batches the events are added, and a backlog teaches what live traffic would have.

An ad is given by its place, which it keeps for good. That is also its column in the tables, until some ads have been
moved to a shelf; see shelf.py.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from policies.counts.calendar import DEFAULT_WINDOWS, Windows
from policies.counts.churn import columns
from policies.counts.churn.former import POOL_NAME
from policies.counts.churn.shelf import AFTER_VIEW_TABLE, BASE_TABLE, SALES_TABLE, Shelf
from policies.counts.delays import DELAY_BINS, delay_bins
from policies.counts.evidence import TICK_MS, Counts, Flags, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.orders import Orders
from policies.counts.parts import PARTS
from policies.counts.parts.days import Days
from policies.counts.parts.part import Codes, CountedConversions, CountedEvents, Missing, Part
from policies.counts.parts.sales import EXACT_SALES, Sales
from policies.counts.parts.switches import Plan, Switches
from policies.counts.periods import Periods, periods_of
from policies.counts.tables import regrouped
from policies.counts.tags import Tags
from policies.counts.timelines import timeline_of

NO_CLICK = -1
CLOCK_QUORUM = 8  # The clock is the time that this many events have reached, so a few cannot move it.

SomePart = TypeVar("SomePart", bound=Part)


@dataclass
class History:
    starts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # Of the periods, in ticks, rising.
    # By period, then impressions or clicks, then column. A click goes to the period of its impression.
    counts: Counts = field(default_factory=lambda: np.zeros((0, 2, 0), np.int64))
    delays: Counts = field(default_factory=lambda: np.zeros(DELAY_BINS, np.int64))
    latest: Counts = field(default_factory=lambda: np.zeros(CLOCK_QUORUM, np.int64))  # Event times, rising.
    last_click_ms: int = 0
    level: int = 0  # The longest period is 2 ** level ticks.
    parts: dict[type[Part], Part] = field(default_factory=dict)  # Those that it has had a use for.
    shelf: Shelf | None = None

    @staticmethod
    def empty_at(periods: Periods) -> "History":
        """It has no counts, but the same clock. So its periods are no finer than those."""
        return History(latest=np.full(CLOCK_QUORUM, periods.now_ms), level=periods.level)

    @property
    def ads(self) -> int:
        """How many places it has."""
        return self.shelf.ads if self.shelf else self.counts.shape[2]

    @property
    def kept(self) -> Counts:
        """The places of the ads that have a column of their own, in the order of those."""
        return self.shelf.kept if self.shelf else np.arange(self.ads)

    def columns_of(self, places: Counts) -> Counts:
        return self.shelf.columns_of(places) if self.shelf else places

    def column_names(self, ads: Sequence[str]) -> list[str]:
        """Takes the name of every ad."""
        return [*(ads[place] for place in self.kept.tolist()), POOL_NAME] if self.shelf else list(ads)

    def with_columns(self, places: Counts) -> "History":
        """For reading: the same history, in which these ads have a column too."""
        return columns.laid_out(self, np.union1d(self.kept, places), self.ads)

    def keep_columns(self, places: Counts, ads: int) -> None:
        """Of so many ads, all others go to the shelf. The places must rise."""
        columns.lay_out(self, places, ads)

    @property
    def periods(self) -> Periods:
        return Periods(self.starts, self.level, int(self.latest[0]))

    def part(self, kind: type[SomePart]) -> SomePart | None:
        return cast(SomePart | None, self.parts.get(kind))

    def with_part(self, kind: type[SomePart]) -> SomePart:
        """It is made if need be."""
        if kind not in self.parts:
            self.parts[kind] = kind(self.periods)
        return cast(SomePart, self.parts[kind])

    def widen(self, ads: int) -> None:
        missing = ads - self.ads
        if missing > 0 and self.shelf:
            columns.lay_out(self, np.append(self.kept, np.arange(self.ads, ads)), ads)
        elif missing > 0:
            self.counts = np.pad(self.counts, ((0, 0), (0, 0), (0, missing)))

    def add(
        self,
        ads: Counts,
        shown_ms: Counts,
        delays_ms: Counts,
        repeats: Counts | None = None,
        tags: Tags | None = None,
        codes: Codes | None = None,
        missing: Missing | None = None,
        chances: Floats | None = None,
    ) -> None:
        """Adds impressions, whose delay is NO_CLICK, and clicks. Each entry stands for `repeats` events."""
        if not len(ads):
            return
        amounts = np.ones(len(ads), np.int64) if repeats is None else repeats
        is_click, times_ms = delays_ms >= 0, shown_ms + np.maximum(delays_ms, 0)
        [clicks] = is_click.nonzero()
        if len(clicks):
            np.add.at(self.delays, delay_bins(delays_ms[clicks]), amounts[clicks])
            self.last_click_ms = max(self.last_click_ms, int(times_ms[clicks].max()))

        if repeats is not None:
            times_ms = times_ms.repeat(repeats.clip(0, CLOCK_QUORUM))
        if missing:
            self.widen(int(missing.ads.max(initial=0)) + 1)
        in_periods = self._make_room(ads, shown_ms, times_ms)
        kinds, ad_columns = is_click.astype(np.intp), self.columns_of(ads)
        flat_cells = (2 * in_periods + kinds) * self.counts.shape[2] + ad_columns
        np.add.at(self.counts.reshape(-1), flat_cells, amounts)

        tags, codes, periods = _unless_zero(tags), _unless_zero(codes), self.periods
        events = CountedEvents(in_periods, ads, shown_ms, delays_ms, kinds, amounts, tags, codes, missing, chances)
        by_column = events._replace(ads=ad_columns, missing=self._by_column(missing)) if self.shelf else events
        for kind in PARTS:
            if kind.wants(events):
                self.with_part(kind).add(events if kind.BY_PLACE else by_column, periods)

        if pooled := columns.PooledEvents.among(self.shelf, ads, missing):
            piece, at = History.empty_at(periods), pooled.chosen
            details = _picked(tags, at), _picked(codes, at), pooled.missing, _picked(chances, at)
            piece.add(pooled.ads, shown_ms[at], delays_ms[at], amounts[at], *details)
            pooled.put_on_shelf(piece)

    def add_orders(
        self,
        ads: Counts,
        shown_ms: Counts,
        delays_ms: Counts,
        orders: Orders,
        tags: Tags,
        codes: Codes | None = None,
        missing: Missing | None = None,
    ) -> None:
        if missing and self.shelf:
            self.widen(int(missing.ads.max(initial=0)) + 1)
        in_periods = self._make_room(ads, shown_ms, shown_ms + delays_ms)
        codes = _unless_zero(codes)
        conversions = CountedConversions(in_periods, ads, shown_ms, delays_ms, orders, tags, codes, missing)
        by_column = conversions._replace(ads=self.columns_of(ads), missing=self._by_column(missing))
        for kind in PARTS:
            if kind.wants_conversions(conversions):
                self.with_part(kind).add_conversions(conversions if kind.BY_PLACE else by_column, self.periods)

        if pooled := columns.PooledEvents.among(self.shelf, ads, None):
            piece, at = History.empty_at(self.periods), pooled.chosen
            piece.add_orders(pooled.ads, shown_ms[at], delays_ms[at], orders.pick(at), tags[at], _picked(codes, at))
            pooled.put_on_shelf(piece)

    def _by_column(self, missing: Missing | None) -> Missing | None:
        return missing and missing._replace(ads=self.columns_of(missing.ads))

    def follow(self, plan: Plan, never_ms: int) -> None:
        """Notes which ads may be shown from now on. A date of `never_ms` or later is none."""
        self.widen(len(plan.may_run))
        now_ms, shown = int(self.latest[-1]), self.shown_and_clicked()[IMPRESSIONS]
        [hour_ms] = self.days.zone.hour_starts_ms(np.array([now_ms])).tolist()
        into_hour = int(self.days.hourly(hour_ms).counts[:, IMPRESSIONS].sum())
        switches = self.part(Switches) or Switches(self.periods)
        switches.follow(plan, (shown == 0) & shown.any(), (now_ms, into_hour), never_ms)
        if len(switches.ads):
            self.parts[Switches] = switches

    def _make_room(self, ads: Counts, shown_ms: Counts, times_ms: Counts) -> Counts:
        """Returns each event's period."""
        self.widen(int(ads.max()) + 1)
        earlier_now, ticks = self._now, shown_ms // TICK_MS
        self._advance_clock(times_ms)
        periods = periods_of(self.starts, ticks)
        if self._now != earlier_now or not self._covers(periods, ticks):
            self._regroup(ticks)
            periods = periods_of(self.starts, ticks)
        return periods

    def open_periods(self, ticks: Counts) -> None:
        if len(ticks) and not self._covers(periods_of(self.starts, ticks), ticks):
            self._regroup(ticks)

    def plus(self, other: "History", sign: int = 1) -> "History":
        """With a sign of -1, the difference. Its counts may be negative until the other is added back."""
        if self.shelf or other.shelf:
            kept, ads = np.union1d(self.kept, other.kept), max(self.ads, other.ads)
            return columns.laid_out(self, kept, ads)._plus(columns.laid_out(other, kept, ads), sign)
        return self._plus(other, sign)

    def _plus(self, other: "History", sign: int) -> "History":
        """Both must have the same ads in their pools."""
        both = History(
            delays=self.delays + sign * other.delays,
            latest=np.maximum(self.latest, other.latest),
            last_click_ms=max(self.last_click_ms, other.last_click_ms),
            level=max(self.level, other.level),
        )
        both.widen(max(self.counts.shape[2], other.counts.shape[2]))
        both._regroup(np.append(self.starts, other.starts))
        for history, factor in ((self, 1), (other, sign)):
            into = periods_of(both.starts, history.starts)
            np.add.at(both.counts[:, :, : history.counts.shape[2]], into, factor * history.counts)
            for kind, part in history.parts.items():
                both.with_part(kind).include(part, factor, into, both.periods)
        both._drop_empty_periods()
        if self.shelf and other.shelf:
            both.shelf = deepcopy(self.shelf)
            both.shelf.include(other.shelf, sign)
        return both

    def _drop_empty_periods(self) -> None:
        used = np.zeros(len(self.starts), np.bool_)
        for table in (self.counts, *(table for part in self.parts.values() for table in part.tables_by_period())):
            used[table.nonzero()[0]] = True
        for part in self.parts.values():
            part.keep_periods(used)
        self._set_periods(self.starts[used], self.counts[used])

    def tables(self) -> dict[str, Counts]:
        """Those of all its parts, by name."""
        parts = (self.parts[kind] for kind in PARTS if kind in self.parts)
        tables = {name: table for part in parts for name, table in part.saved().items()}
        return tables | self.shelf.saved() if self.shelf else tables

    def take_tables(self, tables: Mapping[str, Counts], places: Counts | None = None) -> None:
        """Raises ValueError for tables that are unknown or do not fit. `places` says where each of their ads goes.

        The history's counts must have them there already, unless the tables have a shelf. They are then as it had them.
        """
        left = dict(tables)
        shelf, width = Shelf.take_saved(left), self.counts.shape[2]
        if shelf and width != shelf.pool + 1:
            raise ValueError("counts that do not fit its removed ads")
        ads = int(places.max()) + 1 if shelf and places is not None else width
        for kind in PARTS:
            part = kind.take(left, self.periods, places if kind.BY_PLACE or not shelf else None, ads)
            if part:
                self.parts[kind] = part
        if left:
            raise ValueError(f"the table {next(iter(left))}")
        self.shelf = shelf
        if shelf and places is not None:
            self.shelf = shelf.with_places(places)
            columns.move_columns(self, np.append(self.shelf.columns_of(places[shelf.kept]), shelf.pool), width)

    @property
    def days(self) -> Days:
        """For reading."""
        return self.part(Days) or Days(self.periods)

    def sales_by_ad(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return self._by_place(SALES_TABLE, self._sales("by_period"))[EXACT_SALES]

    def after_view_by_ad(self) -> Counts:
        """The part of those that followed no click."""
        return self._by_place(AFTER_VIEW_TABLE, self._sales("after_view"))

    def shown_and_clicked(self) -> Counts:
        """A row each, by ad."""
        return self._by_place(BASE_TABLE, self.counts)

    def _sales(self, name: str) -> Counts:
        return (self.part(Sales) or Sales(self.periods)).to_read(name, self.counts.shape[2])

    def _by_place(self, name: str, table: Counts) -> Counts:
        """Takes a table by period, row and column, and sums it over time."""
        if not self.shelf:
            return table.sum(axis=0)
        sums = self.shelf.sums(name, rows=table.shape[1])
        sums[:, self.kept] = table.sum(axis=0)[:, : self.shelf.pool]
        return sums

    def by_column(self) -> "History":
        """For reading: a history whose ads are this one's columns, the pool among them. They share tables."""
        if not self.shelf:
            return self
        parts = {kind: part.by_column(self.shelf, self.periods) for kind, part in self.parts.items()}
        return History(self.starts, self.counts, self.delays, self.latest, self.last_click_ms, self.level, parts)

    def totals(self) -> Counts:
        """By kind of count, all five, and then by ad."""
        return np.vstack([self.shown_and_clicked(), self.sales_by_ad()])

    def since(self, time_ms: int) -> Counts:
        """Impressions and clicks by column, in the periods that end after that time."""
        return self.counts[self.period_bounds_ms()[1] > time_ms].sum(axis=0)

    @cached_property
    def lengths(self) -> Counts:
        """Of the periods, in ticks."""
        return self.periods.lengths()

    def period_bounds_ms(self) -> tuple[Counts, Counts]:
        """Nothing is later than the newest event."""
        ends_ms = np.minimum((self.starts + self.lengths) * TICK_MS, self.latest[-1] + 1)
        return self.starts * TICK_MS, np.maximum(ends_ms, self.starts * TICK_MS + 1)

    def timeline(
        self, ads: Counts | slice, features: Collection[int] = (), windows: Windows = DEFAULT_WINDOWS
    ) -> Timeline:
        """It has the segments of the features in these places. A slice is of the columns, the pool among them."""
        return timeline_of(self, ads, features, windows)

    @property
    def _now(self) -> int:
        return int(self.latest[0]) // TICK_MS

    def _advance_clock(self, times_ms: Counts) -> None:
        times_ms = np.concatenate([self.latest, times_ms])
        times_ms.sort()
        self.latest = times_ms[-CLOCK_QUORUM:].copy()

    def _covers(self, periods: Counts, ticks: Counts) -> bool:
        return bool(periods.min() >= 0 and (ticks - self.starts[periods] < self.lengths[periods]).all())

    def _regroup(self, ticks: Counts) -> None:
        """Merges the periods that have aged, and opens those that the ticks need."""
        periods = self.periods.covering(ticks)
        starts, self.level = periods.starts, periods.level
        into = periods_of(starts, self.starts)
        self._set_periods(starts, regrouped(self.counts, into, len(starts)))
        for part in self.parts.values():
            part.regroup(into, periods)

    def _set_periods(self, starts: Counts, counts: Counts) -> None:
        self.starts, self.counts = starts, counts
        self.__dict__.pop("lengths", None)  # Clears the cached property.


def _unless_zero(column: NDArray[Any] | None) -> NDArray[Any] | None:
    return column if column is not None and column.any() else None


def _picked(column: NDArray[Any] | None, chosen: Flags) -> NDArray[Any] | None:
    return None if column is None else column[chosen]
