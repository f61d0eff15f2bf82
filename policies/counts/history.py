"""A campaign's counts by period of event time, its click delays, and the parts that count more; see parts/.

Everything here is a sum or a maximum over events, and the periods depend only on those. So the result is the same
in whatever order and batches the events are added, and a backlog teaches what live traffic would have.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from policies.counts.calendar import DEFAULT_WINDOWS, Calendar, Windows
from policies.counts.delays import DELAY_BINS, delay_bins
from policies.counts.evidence import (
    TICK_MS,
    Absences,
    Counts,
    Delays,
    Draws,
    Floats,
    Funnel,
    PairRows,
    Segmented,
    Timeline,
)
from policies.counts.kinds import CLICKS, CONVERSIONS, IMPRESSIONS, REVENUE
from policies.counts.orders import THOUSANDTHS, Orders
from policies.counts.parts import PARTS
from policies.counts.parts.absences import AbsenceCounts
from policies.counts.parts.ad_delays import AdDelays
from policies.counts.parts.days import Days
from policies.counts.parts.draws import DrawCounts
from policies.counts.parts.part import Codes, CountedConversions, CountedEvents, Missing, Part, Periods
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import PAGE_SLOT, Segments
from policies.counts.parts.slots import Slots
from policies.counts.parts.switches import Plan, Switches
from policies.counts.tables import regrouped
from policies.counts.tags import Tags

NO_CLICK = -1
CLOCK_QUORUM = 8  # The clock is the time that this many events have reached, so a few cannot move it.
PERIODS_PER_DOUBLING = 4  # Periods double in length as they age,
MAX_LONGEST_PERIODS = 96  # up to the shortest length that covers the campaign in this many.

SomePart = TypeVar("SomePart", bound=Part)


@dataclass
class History:
    starts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # Of the periods, in ticks, rising.
    # By period, then impressions or clicks, then ad. A click goes to the period of its impression.
    counts: Counts = field(default_factory=lambda: np.zeros((0, 2, 0), np.int64))
    delays: Counts = field(default_factory=lambda: np.zeros(DELAY_BINS, np.int64))
    latest: Counts = field(default_factory=lambda: np.zeros(CLOCK_QUORUM, np.int64))  # Event times, rising.
    last_click_ms: int = 0
    level: int = 0  # The longest period is 2 ** level ticks.
    parts: dict[type[Part], Part] = field(default_factory=dict)  # Those that it has had a use for.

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
        missing = ads - self.counts.shape[2]
        if missing > 0:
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
        in_periods, kinds = self._make_room(ads, shown_ms, times_ms), is_click.astype(np.intp)
        np.add.at(self.counts.reshape(-1), (2 * in_periods + kinds) * self.counts.shape[2] + ads, amounts)

        tags = tags if tags is not None and tags.any() else None
        codes = codes if codes is not None and codes.any() else None
        events = CountedEvents(in_periods, ads, shown_ms, delays_ms, kinds, amounts, tags, codes, missing, chances)
        periods = self.periods
        for kind in PARTS:
            if kind.wants(events):
                self.with_part(kind).add(events, periods)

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
        in_periods = self._make_room(ads, shown_ms, shown_ms + delays_ms)
        codes = codes if codes is not None and codes.any() else None
        conversions = CountedConversions(in_periods, ads, shown_ms, delays_ms, orders, tags, codes, missing)
        for kind in PARTS:
            if kind.wants_conversions(conversions):
                self.with_part(kind).add_conversions(conversions, self.periods)

    def follow(self, plan: Plan, never_ms: int) -> None:
        """Notes which ads may be shown from now on. A date of `never_ms` or later is none."""
        self.widen(len(plan.may_run))
        now_ms, shown = int(self.latest[-1]), self.counts[:, IMPRESSIONS].sum(axis=0)
        [hour_ms] = self.days.zone.hour_starts_ms(np.array([now_ms])).tolist()
        into_hour = int(self.days.hourly(hour_ms).counts[:, IMPRESSIONS].sum())
        switches = self.part(Switches) or Switches(self.periods)
        switches.follow(plan, (shown == 0) & shown.any(), (now_ms, into_hour), never_ms)
        if switches.tables:
            self.parts[Switches] = switches

    def _make_room(self, ads: Counts, shown_ms: Counts, times_ms: Counts) -> Counts:
        """Returns each event's period."""
        was, ticks = self._now, shown_ms // TICK_MS
        self._advance_clock(times_ms)
        periods = self._periods_of(ticks)
        if self._now != was or not self._covers(periods, ticks):
            self._regroup(ticks)
            periods = self._periods_of(ticks)
        self.widen(int(ads.max()) + 1)
        return periods

    def plus(self, other: "History", sign: int = 1) -> "History":
        """With a sign of -1, the difference. Its counts may be negative until the other is added back."""
        both = History(
            delays=self.delays + sign * other.delays,
            latest=np.maximum(self.latest, other.latest),
            last_click_ms=max(self.last_click_ms, other.last_click_ms),
            level=max(self.level, other.level),
        )
        both.widen(max(self.counts.shape[2], other.counts.shape[2]))
        both._regroup(np.append(self.starts, other.starts))
        for history, factor in ((self, 1), (other, sign)):
            into = both._periods_of(history.starts)
            np.add.at(both.counts[:, :, : history.counts.shape[2]], into, factor * history.counts)
            for kind, part in history.parts.items():
                both.with_part(kind).include(part, factor, into, both.periods)
        both._drop_empty_periods()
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
        return {name: table for part in parts for name, table in part.saved().items()}

    def take_tables(self, tables: Mapping[str, Counts], places: Counts | None = None) -> None:
        """Raises ValueError for tables that are unknown or do not fit. `places` says where each of their ads goes."""
        left = dict(tables)
        for kind in PARTS:
            part = kind.take(left, self.periods, places, self.counts.shape[2])
            if part:
                self.parts[kind] = part
        if left:
            raise ValueError(f"the table {next(iter(left))}")

    @property
    def days(self) -> Days:
        """For reading."""
        return self.part(Days) or Days(self.periods)

    def sales_by_ad(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return (self.part(Sales) or Sales(self.periods)).by_ad(self.counts.shape[2])

    def totals(self) -> Counts:
        """By kind of count, all five, and then by ad."""
        return np.vstack([self.counts.sum(axis=0), self.sales_by_ad()])

    def since(self, time_ms: int) -> Counts:
        """Impressions and clicks by ad, in the periods that end after that time."""
        return self.counts[self.period_bounds_ms()[1] > time_ms].sum(axis=0)

    @cached_property
    def lengths(self) -> Counts:
        """Of the periods, in ticks."""
        return 1 << self._levels(self.starts)

    def period_bounds_ms(self) -> tuple[Counts, Counts]:
        """Nothing is later than the newest event."""
        ends_ms = np.minimum((self.starts + self.lengths) * TICK_MS, self.latest[-1] + 1)
        return self.starts * TICK_MS, np.maximum(ends_ms, self.starts * TICK_MS + 1)

    def timeline(
        self, ads: Counts | slice, features: Collection[int] = (), windows: Windows = DEFAULT_WINDOWS
    ) -> Timeline:
        """It has the segments of the features in these places."""
        # Each ad's column is contiguous, which is the direction that policies sum in.
        impressions, clicks = self.counts.transpose(1, 2, 0)[:, ads].astype(np.float64, order="C")
        all_ads, draw_counts = self.counts.shape[2], self.part(DrawCounts)
        funnel, late_clicks = self._funnel(windows), self._by_ad(self._late_clicks(), "clicks", windows.click_ms)
        return Timeline(
            impressions.T,
            clicks.T,
            delays=late_clicks and late_clicks.of_ads(ads),
            draws=draw_counts.draws(all_ads).of_ads(ads) if draw_counts else Draws(),
            undated=int(len(self.starts) > 0 and self.starts[0] == 0),
            funnel=funnel and funnel.of_ads(ads),
            segments=self._of_segments(ads, {*features, PAGE_SLOT}),
            absences=self._absences(ads, funnel),
            calendar=Calendar(
                *self.period_bounds_ms(),
                shown=self.counts[:, IMPRESSIONS],
                now_ms=int(self.latest[0]),
                windows=windows,
                days=self.days,
                switches=self.part(Switches),
                ads=np.arange(all_ads)[ads],
            ),
        )

    def _funnel(self, windows: Windows) -> Funnel | None:
        sales, ad_delays = self.part(Sales), self.part(AdDelays)
        if not sales:
            return None
        shown, ages_ms = self.counts[:, IMPRESSIONS], self._ages_ms(sales.latest_ms)
        funnel = sales.funnel(shown, ages_ms, self.starts > 0, has_view_window=windows.view_ms > 0)
        return funnel._replace(
            delays=self._by_ad(funnel.delays, "conversions", windows.order_ms),
            has_refunds=bool(ad_delays and ad_delays.to_read("refunds").any()),
        )

    def _by_ad(self, delays: Delays | None, name: str, window_ms: int) -> Delays | None:
        """The same, with each ad's own."""
        ad_delays, ads = self.part(AdDelays), self.counts.shape[2]
        if not (delays and ad_delays):
            return delays
        by_ad, errors_ms = ad_delays.to_read(name, ads), self.lengths.astype(np.float64) * (TICK_MS / 2)
        return delays._replace(by_ad=by_ad, ads=np.arange(ads), window_ms=window_ms, age_errors_ms=errors_ms)

    def _absences(self, ads: Counts | slice, funnel: Funnel | None) -> Absences | None:
        part = self.part(AbsenceCounts)
        if not part or not len(part.shown):
            return None
        shown, together = part.rows()
        is_unlisted = shown.firsts == shown.seconds
        unlisted = np.zeros((len(self.starts), self.counts.shape[2]))
        if is_unlisted.any():
            unlisted[shown.periods[is_unlisted], shown.firsts[is_unlisted]] = shown.counts[is_unlisted, IMPRESSIONS]
            shown = PairRows(*(column[~is_unlisted] for column in shown))
        totals = np.zeros((len(self.starts), REVENUE + 1, self.counts.shape[2]))
        totals[:, : CLICKS + 1] = self.counts
        if funnel:
            totals[:, CONVERSIONS], totals[:, REVENUE] = funnel.conversions, funnel.revenue * THOUSANDTHS
        return Absences(shown, together, totals, np.arange(self.counts.shape[2])[ads], unlisted)

    def _of_segments(self, ads: Counts | slice, places: set[int]) -> Segmented | None:
        segments = self.part(Segments)
        if not segments:
            return None
        by_epoch, mix = segments.by_epoch, segments.mix.tables
        if not (tables := {term: table for term, table in sorted(by_epoch.tables.items()) if places.issuperset(term)}):
            return None
        traffic = np.maximum(self.counts[:, 0].sum(axis=1, keepdims=True), 1)
        shares = {term: table[:, 0, :, 0] / traffic for term, table in mix.items() if term in tables}
        all_ads, slots = self.counts.shape[2], self.part(Slots)
        return Segmented(
            tables,
            by_epoch.spans_of(self.starts),
            np.arange(all_ads)[ads],
            shares,
            absent=segments.absent.tables,
            slots=slots.by_kind(all_ads) if slots else None,
        )

    def _late_clicks(self) -> Delays | None:
        if not self.delays[1:].any():
            return None
        return Delays(self.delays, self._ages_ms(self.last_click_ms), self.starts > 0, self.counts)

    def _ages_ms(self, last_ms: int) -> Floats:
        """Of the periods. Time stands still at the last click or conversion, in case those have stopped."""
        return min(self.latest[0], last_ms) - (self.starts + self.lengths / 2) * TICK_MS

    @property
    def _now(self) -> int:
        return int(self.latest[0]) // TICK_MS

    def _advance_clock(self, times_ms: Counts) -> None:
        times_ms = np.concatenate([self.latest, times_ms])
        times_ms.sort()
        self.latest = times_ms[-CLOCK_QUORUM:].copy()

    def _periods_of(self, ticks: Counts) -> Counts:
        """The last period that starts at or before each tick, or -1."""
        return self.starts.searchsorted(ticks, "right") - 1

    def _covers(self, periods: Counts, ticks: Counts) -> bool:
        return bool(periods.min() >= 0 and (ticks - self.starts[periods] < self.lengths[periods]).all())

    def _levels(self, ticks: Counts) -> Counts:
        """Each tick belongs in a period of 2 ** level ticks, which starts at a multiple of that length.

        A tick takes a length once it is more than PERIODS_PER_DOUBLING periods of that length behind the clock.
        Whatever is old enough for one length is old enough for all shorter ones, so counting them gives the level.
        """
        levels = np.arange(1, self.level + 1)
        periods_behind = (self._now >> levels) - (ticks[:, None] >> levels)
        return (periods_behind > PERIODS_PER_DOUBLING).sum(axis=1)

    def _regroup(self, ticks: Counts) -> None:
        """Merges the periods that have aged, and opens those that the ticks need."""
        occupied = _distinct(np.sort(np.concatenate([self.starts, ticks])))
        while len(_distinct(occupied >> self.level)) > MAX_LONGEST_PERIODS:
            self.level += 1
        levels = self._levels(occupied)
        starts = _distinct(occupied >> levels << levels)  # Each rounded down to a multiple of its length.
        into = np.searchsorted(starts, self.starts, "right") - 1
        self._set_periods(starts, regrouped(self.counts, into, len(starts)))
        for part in self.parts.values():
            part.regroup(into, self.periods)

    def _set_periods(self, starts: Counts, counts: Counts) -> None:
        self.starts, self.counts = starts, counts
        self.__dict__.pop("lengths", None)  # Clears the cached property.


def _distinct(rising: Counts) -> Counts:
    keep = np.ones(len(rising), np.bool_)
    keep[1:] = rising[1:] != rising[:-1]
    return rising[keep]
