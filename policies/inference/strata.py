"""The stretches of time within which ads are compared.

A history's periods merge as they age, and a merged period hides the hour. An ad that had more of the good hours would
then look better. So once the periods are long, the strata are the hours. What was fitted by period, such as the worth
of an ad's audience, is carried over to them.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.calendar import FOREVER, Calendar, Rows
from policies.counts.evidence import TINY, Counts, Draws, Flags, Floats, Timeline
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.observations import Observations
from policies.inference.reuse import reusable

LONGEST_PERIOD_MS = HOUR_MS // 2
LEAST_IMPRESSIONS = 16  # Quieter hours are joined, since a stratum of n impressions loses one nth of its evidence.
MOST_CELLS, LEAST_STRATA = 60_000, 150  # Beyond that, hours are joined and their differences become a worth.
FITTING_ROUNDS = 5


class Span(NamedTuple):
    """Whole days. The end is not in it."""

    start_ms: int = -FOREVER
    end_ms: int = FOREVER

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
    if is_whole and not first_views and (_is_young(calendar) or _lists_tell(timeline)):
        strata = Strata(timeline, calendar.starts_ms, calendar.ends_ms, periods, calendar.shown.sum(axis=1) * 1.0)
        return strata.only(~calendar.is_void(calendar.starts_ms, calendar.ends_ms)) if calendar.void else strata

    days = calendar.days
    hours = calendar.rows(days.hourly(table=days.first_views if first_views else None)).between(*span or Span())
    parts = [_from_rows(timeline, calendar, hours, HOUR_MS, with_holdout=not first_views)]
    if span and not first_views and days.by_day:
        parts.insert(0, _from_rows(timeline, calendar, calendar.rows(days.whole_days()).between(*span), DAY_MS))
    elif not (span or first_views) and (older := _before_the_hours(timeline, calendar)):
        parts.insert(0, older)
    table = _Table._make(map(np.concatenate, zip(*parts, strict=True)))

    at = calendar.periods_of((table.starts_ms + table.ends_ms) // 2)
    has_worth = timeline.worth is not None or (table.worth != 1).any()
    own = Timeline(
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
    return Strata(own, table.starts_ms, table.ends_ms, at, table.traffic, len(at) - len(parts[-1].traffic))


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


def _lists_tell(timeline: Timeline) -> bool:
    """Eligibility is counted by period, and allows for an ad's hours already. That must not be done twice."""
    return timeline.overlap is not None and bool(timeline.overlap.telling[timeline.overlap.ads].any())


class _Table(NamedTuple):
    starts_ms: Counts
    ends_ms: Counts
    traffic: Floats
    shown: Floats
    wins: Floats
    worth: Floats
    held_out: Floats


def _before_the_hours(timeline: Timeline, calendar: Calendar) -> _Table | None:
    """What the hours lack is taken to be each ad's oldest counts."""
    hours = calendar.days.hourly()
    lacking = calendar.shown.sum(axis=0) - np.bincount(hours.ads, hours.counts[:, 0], calendar.all_ads)
    if not lacking[calendar.ads].any():
        return None
    shown = calendar.shown[:, calendar.ads]
    older = np.diff(np.minimum(shown.cumsum(axis=0), lacking[calendar.ads]), axis=0, prepend=0)
    at, shares = older.any(axis=1), older / np.maximum(shown, 1)
    is_kept = ~calendar.is_void(calendar.starts_ms, calendar.ends_ms)
    shares = shares * is_kept
    held_out = np.zeros((len(at), 2)) if timeline.draws.held_out is None else timeline.draws.held_out
    held_out = held_out * is_kept.all(axis=1, keepdims=True)
    return _Table(
        calendar.starts_ms[at],
        calendar.ends_ms[at],
        older[at].sum(axis=1),
        (timeline.impressions * shares)[at],
        (timeline.clicks * shares)[at],
        np.ones_like(older[at]) if timeline.worth is None else timeline.worth[at],
        (held_out * (older.sum(axis=1) / np.maximum(shown.sum(axis=1), 1))[:, None])[at],
    )


def _from_rows(
    timeline: Timeline, calendar: Calendar, rows: Rows, length_ms: int, with_holdout: bool = False
) -> _Table:
    rows = rows if rows.shown.all() else Rows._make(column[rows.shown > 0] for column in rows)
    ads, (times_ms, time_of) = len(calendar.ads), rows.times()
    traffic, periods = np.bincount(time_of, rows.shown), calendar.periods_of(times_ms + length_ms // 2)
    after_gaps = (np.diff(times_ms, prepend=times_ms[:1]) > DAY_MS).cumsum()
    by_traffic = (traffic.cumsum() - traffic) // LEAST_IMPRESSIONS + after_gaps
    fine = _numbered(periods if _lists_tell(timeline) else by_traffic)
    most = max(MOST_CELLS // max(ads, 1), LEAST_STRATA)
    joined = fine // -(-(int(fine.max(initial=0)) + 1) // most)
    count = int(joined.max(initial=-1)) + 1
    is_kept = ~calendar.is_void(times_ms, times_ms + length_ms)
    if calendar.void:
        rows = rows.only(is_kept[time_of, rows.columns])

    cells = rows.columns * count + joined[time_of]

    def summed(amounts: Floats) -> Floats:
        """Each ad's column is contiguous, as in a history's timeline."""
        return np.bincount(cells, amounts, ads * count).reshape(ads, count).astype(float, copy=False).T

    shown, worth = summed(rows.shown), np.ones((count, ads), order="F")
    by_row = None if timeline.worth is None else timeline.worth[periods[time_of], rows.columns]
    if by_row is not None and timeline.segments and not _lists_tell(timeline):
        by_row = by_row / _due_to_the_hours(rows, fine[time_of], by_row, timeline.segments.epochs[periods][time_of])
    if count < fine.max(initial=-1) + 1:
        rates = _base_rates(rows, fine[time_of])
        rates /= np.maximum(_means(rates, rows.shown, joined[time_of]), TINY)
        by_row = rates if by_row is None else by_row * rates
    if by_row is not None:
        worth = np.where(shown > 0, summed(rows.shown * by_row) / np.maximum(shown, 1), 1)

    firsts, lasts = (joined.searchsorted(np.arange(count), side) for side in ("left", "right"))
    heard = np.ones(len(times_ms)) if calendar.heard is None else calendar.heard[periods]
    held_out = np.zeros((count, 2))
    if with_holdout and calendar.days.held_out and count:
        held_ms, _, counts = calendar.held_out_hours().between(times_ms[0], times_ms[-1])
        at = times_ms.searchsorted(held_ms)
        by_hour = np.column_stack([counts[:, 0] * heard[at], calendar.wins_in(counts)])
        np.add.at(held_out, joined[at], by_hour)
        held_out[joined[~is_kept.all(axis=1)]] = 0  # It is counted for all ads together.
    return _Table(
        times_ms[firsts],
        np.minimum(times_ms[lasts - 1] + length_ms, calendar.ends_ms.max(initial=0)),
        np.bincount(joined, traffic, count).astype(float),
        shown if calendar.heard is None else summed(rows.shown * heard[time_of]),
        summed(rows.wins),
        worth,
        np.maximum(held_out, 0),
    )


def _numbered(rising: Floats | Counts) -> Counts:
    """Equal values get the same number, from 0."""
    return (np.diff(rising, prepend=rising[:1]) > 0).cumsum()


def _base_rates(rows: Rows, strata: Counts) -> Floats:
    """For each row: the rate of its stratum, whichever ads were shown in it."""
    wins = np.maximum(rows.wins, 0)
    by_stratum, by_ad, rates = np.bincount(strata, wins), np.bincount(rows.columns, wins) + TINY, np.ones(len(wins))
    for _ in range(FITTING_ROUNDS):
        qualities = by_ad / (np.bincount(rows.columns, rows.shown * rates) + TINY)
        rates = ((by_stratum + TINY) / (np.bincount(strata, rows.shown * qualities[rows.columns]) + TINY))[strata]
    return rates


def _means(values: Floats, weights: Floats, groups: Counts) -> Floats:
    """For each row, that of its group."""
    return (np.bincount(groups, values * weights) / (np.bincount(groups, weights) + TINY))[groups]


def _due_to_the_hours(rows: Rows, strata: Counts, worth: Floats, epochs: Counts) -> Floats:
    """For each row, the part of its audience's worth that comparing within hours takes out already.

    An evening ad meets the evening's audience. Where an ad's hours and its audience are both better than the others',
    or both worse, the smaller of the two gaps is taken to be part of the larger.
    """
    shape = int(epochs.max(initial=0)) + 1, int(rows.columns.max(initial=0)) + 1
    cells = epochs * shape[1] + rows.columns

    def summed(amounts: Floats) -> Floats:
        return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)

    def log_gaps(values: Floats) -> Floats:
        """By epoch and ad: the ad's mean beside that of all ads."""
        totals = summed(values * rows.shown)
        of_all = totals.sum(axis=1, keepdims=True) / (shown.sum(axis=1, keepdims=True) + TINY)
        return np.log((totals / (shown + TINY) + TINY) / (of_all + TINY))

    shown = summed(rows.shown)
    by_hours, by_audience = log_gaps(_base_rates(rows, strata)), log_gaps(worth)
    return np.exp(np.clip(by_hours, np.minimum(by_audience, 0), np.maximum(by_audience, 0))).take(cells)
