"""A campaign's counts by period of event time, and its click delays.

Everything here is a sum or a maximum over events, and the periods depend only on those. So the result is the same
in whatever order and batches the events are added, and a backlog teaches what live traffic would have.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from policies.counts.days import DAY_MS, SALES, Days
from policies.counts.evidence import Counts, Delays, Draws, Floats, Segmented, Timeline
from policies.counts.sales import Orders, Sales
from policies.counts.segments import CONVERSIONS, PAGE_SLOT, REVENUE, Codes, Segments, Tables
from policies.counts.tables import grown, regrouped
from policies.counts.tags import SLOTS, TRACKED, Tags, band_of, group_of, is_held_out

TICK_MS = 30_000
NO_CLICK = -1
CLOCK_QUORUM = 8  # The clock is the time that this many events have reached, so a few cannot move it.
PERIODS_PER_DOUBLING = 4  # Periods double in length as they age,
MAX_LONGEST_PERIODS = 96  # up to the shortest length that covers the campaign in this many.
DELAY_BINS_PER_DOUBLING = 2  # The first bin of click delays ends at 1 s, and the later ones grow geometrically,
DELAY_DOUBLINGS = 23  # up to 2 ** 23 s, which is 97 days.
DELAY_EDGES_MS = np.append(
    0, 1000 * 2 ** (np.arange(DELAY_DOUBLINGS * DELAY_BINS_PER_DOUBLING + 1) / DELAY_BINS_PER_DOUBLING)
)
DELAY_SPANS_MS = np.diff(DELAY_EDGES_MS)


@dataclass
class History:
    starts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # Of the periods, in ticks, rising.
    # By period, then impressions or clicks, then ad. A click goes to the period of its impression.
    counts: Counts = field(default_factory=lambda: np.zeros((0, 2, 0), np.int64))
    delays: Counts = field(default_factory=lambda: np.zeros(len(DELAY_SPANS_MS), np.int64))
    latest: Counts = field(default_factory=lambda: np.zeros(CLOCK_QUORUM, np.int64))  # Event times, rising.
    last_click_ms: int = 0
    level: int = 0  # The longest period is 2 ** level ticks.
    draws: Draws = field(default_factory=Draws)
    segments: Segments | None = None  # None until an event has had a context.
    sales: Sales | None = None  # None until a click has been able to convert.
    days: Days = field(default_factory=Days)

    def widen(self, ads: int) -> None:
        if (more := ads - self.counts.shape[2]) > 0:
            self.counts = np.pad(self.counts, ((0, 0), (0, 0), (0, more)))
            held_out, *by_ad = self.draws
            self.draws = Draws(held_out, *(t if t is None else np.pad(t, ((0, 0), (0, more), (0, 0))) for t in by_ad))

    def add(
        self,
        ads: Counts,
        shown_ms: Counts,
        delays_ms: Counts,
        repeats: Counts | None = None,
        tags: Tags | None = None,
        codes: Codes | None = None,
    ) -> None:
        """Adds impressions, whose delay is NO_CLICK, and clicks. Each entry stands for `repeats` events."""
        if not len(ads):
            return
        each = np.ones(len(ads), np.int64) if repeats is None else repeats
        is_click, times = delays_ms >= 0, shown_ms + np.maximum(delays_ms, 0)
        if len(clicks := is_click.nonzero()[0]):
            np.add.at(self.delays, _delay_bins(delays_ms[clicks]), each[clicks])
            self.last_click_ms = max(self.last_click_ms, int(times[clicks].max()))
        periods = self._make_room(
            ads, shown_ms, times if repeats is None else times.repeat(repeats.clip(0, CLOCK_QUORUM))
        )
        kinds = is_click.astype(np.intp)
        np.add.at(self.counts.reshape(-1), (2 * periods + kinds) * self.counts.shape[2] + ads, each)
        self._add_to_days(shown_ms, ads, kinds, each)
        if tags is not None and tags.any():
            self._add_draws(periods, kinds, ads, tags, each)
            if len(tracked := np.flatnonzero(tags & TRACKED)):
                self.with_sales().add_clicks(periods[tracked], ads[tracked], each[tracked])
        if codes is not None and codes.any():
            self._segmented().add(periods, kinds, ads, codes, each)

    def add_orders(
        self, ads: Counts, shown_ms: Counts, delays_ms: Counts, orders: Orders, tags: Tags, codes: Codes | None = None
    ) -> None:
        """Each goes to the period of its impression."""
        periods, sales = self._make_room(ads, shown_ms, shown_ms + delays_ms), self.with_sales()
        sales.add_orders(periods, ads, orders, is_held_out(tags))
        kinds = np.repeat(SALES, len(ads))
        self._add_to_days(np.tile(shown_ms, 3), np.tile(ads, 3), kinds, orders.exact.ravel())
        if (bought := orders.micros >= 0).any():
            np.add.at(sales.delays, _delay_bins(delays_ms[bought]), 1)
            sales.latest = np.maximum(sales.latest, (shown_ms + delays_ms)[bought].max())
        if codes is not None and codes.any():
            kinds = np.repeat([CONVERSIONS, REVENUE], len(ads))
            self._segmented().add(
                np.tile(periods, 2), kinds, np.tile(ads, 2), np.tile(codes, (2, 1)), orders.rough.ravel()
            )

    def _add_to_days(self, shown_ms: Counts, ads: Counts, kinds: Counts, amounts: Counts) -> None:
        self.days.add(shown_ms // DAY_MS, ads, kinds, amounts)
        self.days.forget_old(int(self.latest[0]))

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

    def sales_by_ad(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return grown(self.sales.by_period.sum(axis=0)[1:] if self.sales else None, (3, self.counts.shape[2]))

    def with_sales(self) -> Sales:
        self.sales = self.sales or Sales.empty(len(self.starts), len(DELAY_SPANS_MS))
        return self.sales

    def _segmented(self) -> Segments:
        if not self.segments:
            self.segments = Segments()
            self.segments.regroup(self.starts, self.level, self._now)
        return self.segments

    def plus(self, other: "History", sign: int = 1) -> "History":
        """With a sign of -1, the difference. Its counts may be negative until the other is added back."""
        ads = max(self.counts.shape[2], other.counts.shape[2])
        latest, level = np.maximum(self.latest, other.latest), max(self.level, other.level)
        delays, last_click_ms = self.delays + sign * other.delays, max(self.last_click_ms, other.last_click_ms)
        both = History(delays=delays, latest=latest, last_click_ms=last_click_ms, level=level)
        both.widen(ads)
        if segmented := [part.segments for part in (self, other) if part.segments]:
            starts = np.unique(np.concatenate([each.by_epoch.starts for each in segmented]))
            both.segments = Segments(max(each.level for each in segmented), Tables(starts))
        both._regroup(np.append(self.starts, other.starts))
        tables = list(both.draws)
        for part, factor in ((self, 1), (other, sign)):
            periods, own = both._periods_of(part.starts), slice(part.counts.shape[2])
            np.add.at(both.counts[:, :, own], periods, factor * part.counts)
            both.days.include(part.days, factor)
            if part.sales:
                both.with_sales().include(part.sales, periods, factor)
            if part.segments:
                both._segmented().include(part.segments, factor)
            for place, table in enumerate(part.draws):
                if table is not None:
                    if (total := tables[place]) is None:
                        total = tables[place] = np.zeros(both.draw_shapes[place], np.int64)
                    if table.ndim == 3:
                        total[:, own] += factor * table
                    else:
                        np.add.at(total, periods, factor * table)
        both.days.forget_old(int(latest[0]))
        held_out, *by_ad = tables
        used = both.counts.any(axis=(1, 2)) | (False if held_out is None else held_out.any(axis=1))
        if both.sales:
            used |= both.sales.by_period.any(axis=(1, 2)) | both.sales.held_out.any(axis=1)
        if both.segments:
            mix = both.segments.mix.tables
            used |= np.any([used, *(table.any(axis=(1, 2, 3)) for table in mix.values())], axis=0)
            both.segments.mix = Tables(both.starts[used], {term: table[used] for term, table in mix.items()})
        if both.sales:
            both.sales.by_period, both.sales.held_out = both.sales.by_period[used], both.sales.held_out[used]
        draws = Draws(None if held_out is None else held_out[used], *by_ad)
        return replace(both, starts=both.starts[used], counts=both.counts[used], draws=draws)

    def tables(self) -> dict[str, Counts]:
        """Its days, segments and sales, by name."""
        named = {name: table for part in (self.segments, self.sales) if part for name, table in part.named().items()}
        return {"days": self.days.table(), **named} if len(self.starts) or len(self.days.keys) else named

    def take_tables(self, tables: Mapping[str, Counts], places: Counts | None = None) -> None:
        """Raises ValueError for tables that are unknown or do not fit. `places` says where each of their ads goes."""
        left, ads = dict(tables), self.counts.shape[2]
        if "days" in left:
            self.days = Days.from_table(left.pop("days"), places)
        else:
            self.days = Days.from_periods(*self.period_bounds_ms(), self.counts)
            self.days.forget_old(int(self.latest[0]))
        self.segments = Segments.from_named(left, self.starts, places, ads)
        if any(name.startswith("sales.") for name in left):
            self.with_sales().take_named(left, places, ads)
        if left:
            raise ValueError(f"the table {next(iter(left))}")

    @property
    def draw_shapes(self) -> list[tuple[int, ...]]:
        """Of the tables in `draws`."""
        periods, kinds, ads = self.counts.shape
        return [(periods, kinds), (kinds, ads, SLOTS), (kinds, ads, SLOTS)]

    def _add_draws(self, periods: Counts, kinds: Counts, ads: Counts, tags: Tags, each: Counts) -> None:
        groups, bands, tables = group_of(tags), band_of(tags), list(self.draws)
        givens = (is_held_out(tags), groups > 0, bands > 0)
        cells = ((periods, kinds), (kinds, ads, groups), (kinds, ads, bands))
        for place, (given, cell, shape) in enumerate(zip(givens, cells, self.draw_shapes, strict=True)):
            if given.any():
                if (table := tables[place]) is None:
                    table = tables[place] = np.zeros(shape, np.int64)
                np.add.at(table.reshape(-1), np.ravel_multi_index(cell, shape)[given], each[given])
        self.draws = Draws(*tables)

    @cached_property
    def lengths(self) -> Counts:
        """Of the periods, in ticks."""
        return 1 << self._levels(self.starts)

    def period_bounds_ms(self) -> tuple[Counts, Counts]:
        """Nothing is later than the newest event."""
        ends_ms = np.minimum((self.starts + self.lengths) * TICK_MS, self.latest[-1] + 1)
        return self.starts * TICK_MS, np.maximum(ends_ms, self.starts * TICK_MS + 1)

    def timeline(self, ads: Counts | slice, features: Collection[int] = ()) -> Timeline:
        """It has the segments of the features in these places."""
        # Each ad's column is contiguous, which is the direction that policies sum in.
        impressions, clicks = self.counts.transpose(1, 2, 0)[:, ads].astype(np.float64, order="C")
        undated = int(len(self.starts) > 0 and self.starts[0] == 0)
        funnel = None
        if self.sales:
            funnel = self.sales.funnel(
                self.counts.shape[2], self._ages_ms(self.sales.latest[0]), self.starts > 0
            ).of_ads(ads)
        delays, segments = self._late_clicks(), self._of_segments(ads, {*features, PAGE_SLOT})
        return Timeline(impressions.T, clicks.T, delays, self.draws.of_ads(ads), undated, funnel, segments)

    def _of_segments(self, ads: Counts | slice, places: set[int]) -> Segmented | None:
        if not self.segments:
            return None
        by_epoch, mix = self.segments.by_epoch, self.segments.mix.tables
        if not (tables := {term: table for term, table in sorted(by_epoch.tables.items()) if places.issuperset(term)}):
            return None
        traffic = np.maximum(self.counts[:, 0].sum(axis=1, keepdims=True), 1)
        shares = {term: table[:, 0, :, 0] / traffic for term, table in mix.items() if term in tables}
        return Segmented(tables, by_epoch.spans_of(self.starts), np.arange(self.counts.shape[2])[ads], shares)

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
        if self.draws.held_out is not None:
            self.draws = self.draws._replace(held_out=regrouped(self.draws.held_out, into, len(starts)))
        if self.sales:
            self.sales.regroup(into, len(starts))
        if self.segments:
            self.segments.regroup(starts, self.level, self._now)
        self.starts, self.counts = starts, regrouped(self.counts, into, len(starts))
        self.__dict__.pop("lengths", None)  # Clears the cached property.


def _delay_bins(delays_ms: Counts) -> Counts:
    return DELAY_EDGES_MS[1:-1].searchsorted(delays_ms, "right")


def _distinct(rising: Counts) -> Counts:
    keep = np.ones(len(rising), np.bool_)
    keep[1:] = rising[1:] != rising[:-1]
    return rising[keep]
