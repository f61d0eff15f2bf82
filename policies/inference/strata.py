"""The stretches of time within which ads are compared.

A history's periods merge as they age, and a merged period hides the hour. An ad that had more of the good hours would
then look better. So once the periods are long, the strata are the hours. What was fitted by period, such as the worth
of an ad's audience, is carried over to them.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.calendar import FOREVER, Calendar
from policies.counts.evidence import Counts, Draws, Flags, Floats, Timeline
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.observations import Observations
from policies.inference.reuse import reusable
from policies.inference.strata_table import StrataTable, before_the_hours, from_rows, lists_tell

LONGEST_PERIOD_MS = HOUR_MS // 2
MOST_CELLS, LEAST_STRATA = 60_000, 150  # Beyond that, hours are joined and their differences become a worth.


class Span(NamedTuple):
    """Whole days. The end is not in it."""

    start_ms: int = -FOREVER
    end_ms: int = FOREVER

    def overlaps(self, start_ms: int, end_ms: int | None) -> bool:
        """With a stretch of time, whose end is None while it lasts."""
        return start_ms < self.end_ms and (end_ms is None or self.start_ms < end_ms)

    def holds_all(self, calendar: Calendar) -> bool:
        return bool(
            len(calendar.starts_ms)
            and max(self.start_ms, 1) <= calendar.starts_ms[0]
            and calendar.ends_ms[-1] <= self.end_ms
        )


class Strata(NamedTuple):
    timeline: Timeline  # With a row for each stratum.
    starts_ms: Counts  # 0 for counts without a date.
    ends_ms: Counts
    periods: Counts  # The period of the history that stands for each.
    traffic: Floats  # Its impressions, whether or not the reward was being read.
    coarse: int = 0  # So many at the start are from a time for which no hours are kept.

    def only(self, kept: Flags) -> "Strata":
        """The other counts become zero. It takes a flag for each stratum, or for each stratum and ad."""
        kept, timeline = kept.reshape(len(kept), -1), self.timeline
        held_out = timeline.draws.held_out
        draws = Draws(None if held_out is None else held_out * kept.min(axis=1, keepdims=True))
        inflation = Observations.of(timeline).dispersion
        shown, wins = timeline.impressions * kept, timeline.clicks * kept
        return self._replace(
            timeline=timeline._replace(impressions=shown, clicks=wins, draws=draws, inflation=inflation)
        )


def stratified(timeline: Timeline, span: Span | None = None, first_views: bool = False) -> Strata:
    """Of the campaign's whole life, unless a span is given. What the calendar has as void counts as zero."""
    return _stratified(timeline, span, first_views)


@reusable
def _stratified(timeline: Timeline, span: Span | None, first_views: bool) -> Strata:
    calendar, periods = timeline.calendar, np.arange(len(timeline.clicks))
    if not calendar:
        return Strata(timeline, 0 * periods, 0 * periods, periods, timeline.impressions.sum(axis=1))
    is_whole = span is None or span.holds_all(calendar)
    if is_whole and not first_views and (_is_young(calendar) or lists_tell(timeline)):
        strata = Strata(timeline, calendar.starts_ms, calendar.ends_ms, periods, calendar.shown.sum(axis=1) * 1.0)
        return strata.only(~calendar.is_void(calendar.starts_ms, calendar.ends_ms)) if calendar.void else strata

    table, coarse = _by_hour(timeline, calendar, span, first_views)
    at = calendar.periods_of((table.starts_ms + table.ends_ms) // 2)
    has_worth = timeline.worth is not None or (table.worth != 1).any()
    by_stratum = Timeline(
        table.shown,
        np.maximum(table.wins, 0) * (table.shown > 0),
        draws=Draws(table.held_out if table.held_out.any() else None),
        undated=int(len(at) > 0 and table.starts_ms[0] == 0),
        worth=table.worth if has_worth else None,
        # Each person has one first view, so those have no repeat visitors.
        inflation=timeline.inflation if first_views else Observations.of(timeline).dispersion,
        by_slot=timeline.by_slot and timeline.by_slot._replace(shares=timeline.by_slot.shares[:, at]),
        overlap=timeline.overlap and timeline.overlap.of_periods(at),
    )
    return Strata(by_stratum, table.starts_ms, table.ends_ms, at, table.traffic, coarse)


def _by_hour(timeline: Timeline, calendar: Calendar, span: Span | None, first_views: bool) -> tuple[StrataTable, int]:
    """Also returns how many strata at the start are from a time for which no hours are kept."""
    days, most_strata = calendar.days, max(MOST_CELLS // max(len(calendar.ads), 1), LEAST_STRATA)
    rows = calendar.rows(days.hourly(table=days.first_views if first_views else None)).between(*span or Span())
    hours = from_rows(timeline, calendar, rows, HOUR_MS, most_strata, with_holdout=not first_views)
    if first_views:  # They are counted only by hour.
        older = None
    elif not span:
        older = before_the_hours(timeline, calendar)
    elif days.by_day:
        older = from_rows(timeline, calendar, calendar.rows(days.whole_days()).between(*span), DAY_MS, most_strata)
    else:
        older = None
    tables = [older, hours] if older else [hours]
    return StrataTable._make(map(np.concatenate, zip(*tables, strict=True))), len(older.traffic) if older else 0


def for_verdict(timeline: Timeline, span: Span | None = None, first_views: bool = False) -> Strata:
    """Once hours have had to be given up, there are enough of them to do without what is left of the older ones."""
    strata = stratified(timeline, span, first_views)
    if span or not strata.coarse or not (timeline.calendar and timeline.calendar.days.is_full):
        return strata
    return strata.only(np.arange(len(strata.periods)) >= strata.coarse)


def shown_within(timeline: Timeline, span: Span) -> Floats:
    """Each ad's impressions, void or not."""
    whole = timeline._replace(calendar=timeline.calendar and timeline.calendar._replace(void=()))
    return stratified(whole, span).timeline.impressions.sum(axis=0)


def _is_young(calendar: Calendar) -> bool:
    return bool((calendar.ends_ms - calendar.starts_ms)[calendar.starts_ms > 0].max(initial=0) <= LONGEST_PERIOD_MS)
