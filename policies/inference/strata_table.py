"""Makes strata out of a campaign's counts by hour or by day. strata.py says when that is done, and why."""

from typing import NamedTuple

import numpy as np

from policies.counts.calendar import Calendar, Rows
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.zone import DAY_MS
from policies.inference.sums import cell_sums

LEAST_IMPRESSIONS = 16  # Quieter hours are joined, since a stratum of n impressions loses one nth of its evidence.
FITTING_ROUNDS = 5


class StrataTable(NamedTuple):
    """Each has a row for each stratum."""

    starts_ms: Counts
    ends_ms: Counts
    traffic: Floats
    shown: Floats  # These three have a column for each ad.
    wins: Floats
    worth: Floats
    held_out: Floats  # Impressions and wins, of all ads together.


class _Times(NamedTuple):
    """The hours or days that some rows have, oldest first, and the strata that they go to."""

    starts_ms: Counts
    of_row: Counts
    traffic: Floats
    periods: Counts  # The period of the history that stands for each.
    fine: Counts  # Its stratum if there could be any number of them,
    strata: Counts  # and the one that it has.

    @classmethod
    def of(cls, timeline: Timeline, calendar: Calendar, rows: Rows, length_ms: int, most_strata: int) -> "_Times":
        starts_ms, of_row = rows.times()
        traffic = np.bincount(of_row, rows.shown).astype(np.float64)
        periods = calendar.periods_of(starts_ms + length_ms // 2)
        if lists_tell(timeline):
            fine = _numbered(periods)
        else:
            gaps_before = (np.diff(starts_ms, prepend=starts_ms[:1]) > DAY_MS).cumsum()
            fine = _numbered((traffic.cumsum() - traffic) // LEAST_IMPRESSIONS + gaps_before)
        joined_at_once = int(fine.max(initial=0)) // most_strata + 1
        return cls(starts_ms, of_row, traffic, periods, fine, fine // joined_at_once)

    @property
    def strata_count(self) -> int:
        return int(self.strata.max(initial=-1)) + 1


def lists_tell(timeline: Timeline) -> bool:
    """Eligibility is counted by period, and allows for an ad's hours already. That must not be done twice."""
    return timeline.overlap is not None and bool(timeline.overlap.telling[timeline.overlap.ads].any())


def before_the_hours(timeline: Timeline, calendar: Calendar) -> StrataTable | None:
    """What the hours lack is taken to be each ad's oldest counts."""
    hours = calendar.days.hourly()
    lacking = calendar.shown.sum(axis=0) - np.bincount(hours.ads, hours.counts[:, IMPRESSIONS], calendar.all_ads)
    if not lacking[calendar.ads].any():
        return None
    shown = calendar.shown[:, calendar.ads]
    older = np.diff(np.minimum(shown.cumsum(axis=0), lacking[calendar.ads]), axis=0, prepend=0)
    at, shares = older.any(axis=1), older / np.maximum(shown, 1)
    is_kept = ~calendar.is_void(calendar.starts_ms, calendar.ends_ms)
    shares = shares * is_kept
    held_out = np.zeros((len(at), 2)) if timeline.draws.held_out is None else timeline.draws.held_out
    held_out = held_out * is_kept.all(axis=1, keepdims=True)
    return StrataTable(
        calendar.starts_ms[at],
        calendar.ends_ms[at],
        older[at].sum(axis=1),
        (timeline.impressions * shares)[at],
        (timeline.clicks * shares)[at],
        np.ones_like(older[at]) if timeline.worth is None else timeline.worth[at],
        (held_out * (older.sum(axis=1) / np.maximum(shown.sum(axis=1), 1))[:, None])[at],
    )


def from_rows(
    timeline: Timeline, calendar: Calendar, rows: Rows, length_ms: int, most_strata: int, with_holdout: bool = False
) -> StrataTable:
    """Each row is of an hour or a day, as `length_ms` says."""
    if not rows.shown.all():
        rows = rows.pick(rows.shown > 0)
    times = _Times.of(timeline, calendar, rows, length_ms, most_strata)
    is_kept = ~calendar.is_void(times.starts_ms, times.starts_ms + length_ms)
    if calendar.void:
        rows = rows.only(is_kept[times.of_row, rows.columns])

    ads, count = len(calendar.ads), times.strata_count
    cells = rows.columns * count + times.strata[times.of_row]

    def by_stratum_and_ad(by_row: Floats) -> Floats:
        """Each ad's column is contiguous, as in a history's timeline."""
        return cell_sums(cells, by_row, (ads, count)).T

    shown, worth_by_row = by_stratum_and_ad(rows.shown), _worth_by_row(timeline, rows, times)
    if worth_by_row is None:
        worth = np.ones((count, ads), order="F")
    else:
        worth = np.where(shown > 0, by_stratum_and_ad(rows.shown * worth_by_row) / np.maximum(shown, 1), 1)
    if calendar.heard is not None:
        shown = by_stratum_and_ad(rows.shown * calendar.heard[times.periods][times.of_row])

    firsts, ends = (times.strata.searchsorted(np.arange(count), side) for side in ("left", "right"))
    return StrataTable(
        starts_ms=times.starts_ms[firsts],
        ends_ms=np.minimum(times.starts_ms[ends - 1] + length_ms, calendar.ends_ms.max(initial=0)),
        traffic=np.bincount(times.strata, times.traffic, count).astype(float),
        shown=shown,
        wins=by_stratum_and_ad(rows.wins),
        worth=worth,
        held_out=_held_out(calendar, times, is_kept) if with_holdout else np.zeros((count, 2)),
    )


def _worth_by_row(timeline: Timeline, rows: Rows, times: _Times) -> Floats | None:
    """From the row's audience, and from its hour where that shares a stratum with unlike ones. None if all are 1."""
    worth, fine = None, times.fine[times.of_row]
    if timeline.worth is not None:
        periods = times.periods[times.of_row]
        worth = timeline.worth[periods, rows.columns]
        if timeline.segments and not lists_tell(timeline):
            worth = worth / _due_to_the_hours(rows, fine, worth, timeline.segments.epochs[periods])
    if times.strata_count <= times.fine.max(initial=-1):
        rates = _base_rates(rows, fine)
        rates /= np.maximum(_means(rates, rows.shown, times.strata[times.of_row]), TINY)
        worth = rates if worth is None else worth * rates
    return worth


def _held_out(calendar: Calendar, times: _Times, is_kept: Flags) -> Floats:
    """The times must be hours. It is counted for all ads together, so a stratum has none if any ad's are void."""
    held_out = np.zeros((times.strata_count, 2))
    if not (calendar.days.held_out and len(held_out)):
        return held_out
    held_ms, _, counts = calendar.held_out_hours().between(times.starts_ms[0], times.starts_ms[-1])
    at = times.starts_ms.searchsorted(held_ms)
    heard = 1.0 if calendar.heard is None else calendar.heard[times.periods[at]]
    np.add.at(held_out, times.strata[at], np.column_stack([counts[:, IMPRESSIONS] * heard, calendar.wins_in(counts)]))
    held_out[times.strata[~is_kept.all(axis=1)]] = 0
    return np.maximum(held_out, 0)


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
    shown = cell_sums(cells, rows.shown, shape)

    def log_gaps(values: Floats) -> Floats:
        """By epoch and ad: the ad's mean beside that of all ads."""
        totals = cell_sums(cells, values * rows.shown, shape)
        of_all = totals.sum(axis=1, keepdims=True) / (shown.sum(axis=1, keepdims=True) + TINY)
        return np.log((totals / (shown + TINY) + TINY) / (of_all + TINY))

    by_hours, by_audience = log_gaps(_base_rates(rows, strata)), log_gaps(worth)
    return np.exp(np.clip(by_hours, np.minimum(by_audience, 0), np.maximum(by_audience, 0))).take(cells)
