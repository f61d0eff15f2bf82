"""A timeline's counts in the shortest stretches of time that are known.

The latest periods are shorter than an hour, and the older ones are longer. Both the periods and the hours give exactly
what has come since each of their starts. The differences between those sums, in the order of the starts, are the
counts of cells that lie within one period and one hour.
"""

from typing import NamedTuple, Self

import numpy as np

from policies.counts.calendar import Calendar
from policies.counts.evidence import Counts, Floats, Timeline
from policies.counts.zone import HOUR_MS
from policies.inference.reuse import reusable

MOST_CELLS, LEAST_HOURS = 30_000, 15 * 24  # Only so many of the latest hours are read.
ROUNDING = 1e-6


class Cells(NamedTuple):
    """Oldest first. The counts have a row per ad, since they are summed along time."""

    starts_ms: Counts  # 0 for counts without a date.
    ends_ms: Counts
    periods: Counts  # The period that each lies in.
    shown: Floats
    clicks: Floats

    @classmethod
    @reusable
    def of(cls, timeline: Timeline) -> Self:
        """The timeline must have a calendar. If its counts are no longer those of the hours, its periods must do."""
        calendar = timeline.calendar
        assert calendar
        periods = np.arange(len(calendar.starts_ms))
        plain = cls(calendar.starts_ms, calendar.ends_ms, periods, timeline.impressions.T, timeline.clicks.T)
        if (calendar.ends_ms - calendar.starts_ms).max(initial=0) <= HOUR_MS:
            return plain
        hours_ms, by_hour = _hours(calendar)
        if not len(hours_ms) or (timeline.impressions != calendar.shown[:, calendar.ads]).any():
            return plain

        starts_ms = np.concatenate([calendar.starts_ms, hours_ms])
        order = starts_ms.argsort(kind="stable")
        sums = np.concatenate([_since(np.array([plain.shown, plain.clicks])), _since(by_hour)], axis=2)
        counts = sums.take(order, axis=2)
        counts[..., :-1] -= counts[..., 1:].copy()
        if counts.min() < -ROUNDING:
            return plain

        starts_ms = starts_ms[order]
        periods = calendar.periods_of(starts_ms)
        ends_ms = np.minimum(np.append(starts_ms[1:], calendar.ends_ms[-1]), calendar.ends_ms[periods])
        used = np.flatnonzero(counts.any(axis=(0, 1)))
        shown, clicks = counts.take(used, axis=2)
        return cls(starts_ms[used], ends_ms[used], periods[used], shown, clicks)

    def by_period(self, amounts: Floats, periods: int) -> Floats:
        """Takes amounts by ad and cell, and returns them by period and ad."""
        return np.array([np.bincount(self.periods, row, periods) for row in amounts], np.float64).T


def _hours(calendar: Calendar) -> tuple[Counts, Floats]:
    """Their starts, and their impressions and clicks by ad. The first is left out, since it may be incomplete."""
    ads = len(calendar.ads)
    since_ms = calendar.now_ms - max(MOST_CELLS // max(ads, 1), LEAST_HOURS) * HOUR_MS
    rows = calendar.rows(calendar.days.hourly(since_ms))
    times_ms, hour_of = rows.times()
    counts = np.zeros((2, ads * len(times_ms)))
    places = rows.columns * len(times_ms) + hour_of
    counts[0, places] = rows.shown
    counts[1, places] = rows.wins
    return times_ms[1:], counts.reshape(2, ads, len(times_ms))[..., 1:]


def _since(counts: Floats) -> Floats:
    """Each count plus all those after it, along the last axis."""
    return counts[..., ::-1].cumsum(axis=-1)[..., ::-1]
