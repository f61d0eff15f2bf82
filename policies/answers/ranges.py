"""Narrows the evidence to a range of days.

The history's periods are finer than days for as long as a campaign is young, or the range is recent. Those that lie
within the range are then used, and what the days have beyond them is one more stratum. How much the clicks vary, and
what each ad's mix of segments was worth, are taken from the campaign's whole life.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts, Draws, Flags, Floats, Timeline
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.inference.observations import Observations


class Strata(NamedTuple):
    """The rows within which a range's ads are compared: either its days, or periods and a first row for the rest."""

    periods: Counts  # For each row, the period of the history that stands for it.
    are_periods: bool

    def narrow(self, timeline: Timeline, shown_by_day: Floats, wins_by_day: Floats) -> Timeline:
        """Takes a timeline of the campaign's whole life, and the range's impressions and wins by day and ad."""
        shown, wins, held_out = shown_by_day, wins_by_day, None
        if self.are_periods:
            inside = self.periods[1:]
            shown = _with_the_rest_first(timeline.impressions[inside], shown_by_day)
            wins = _with_the_rest_first(timeline.clicks[inside], wins_by_day)
            if timeline.draws.held_out is not None:
                held_out = np.vstack([[0, 0], timeline.draws.held_out[inside]])
        return Timeline(
            shown,
            np.minimum(wins, shown),
            draws=Draws(held_out),
            worth=None if timeline.worth is None else timeline.worth[self.periods],
            inflation=Observations.of(timeline).dispersion,
            by_slot=timeline.by_slot and timeline.by_slot._replace(shares=timeline.by_slot.shares[:, self.periods]),
            overlap=timeline.overlap and timeline.overlap.of_periods(self.periods),
        )


def _with_the_rest_first(by_period: Floats, by_day: Floats) -> Floats:
    rest = np.maximum(by_day.sum(axis=0) - by_period.sum(axis=0), 0)
    return np.vstack([rest, by_period])


class Range(NamedTuple):
    """It has the days on which an ad ran, oldest first."""

    counts: Counts  # By day, kind of count and ad.
    day_starts_ms: Counts
    day_ends_ms: Counts
    period_starts_ms: Counts
    period_ends_ms: Counts

    @classmethod
    def of(cls, history: History, first_day: int, last_day: int) -> "Range":
        days, ads, counts = history.days.daily().between(first_day, last_day)
        distinct, rows = np.unique(days, return_inverse=True)
        table = np.zeros((len(distinct), counts.shape[1], history.counts.shape[2]), np.int64)
        table[rows, :, ads] = counts
        zone = history.days.zone
        starts_ms = np.array([zone.start_ms(day) for day in distinct.tolist()], np.int64)
        ends_ms = np.array([zone.start_ms(day + 1) for day in distinct.tolist()], np.int64)
        return cls(table, starts_ms, ends_ms, *history.period_bounds_ms())

    @property
    def impressions(self) -> Floats:
        """By day and ad."""
        return self.counts[:, IMPRESSIONS].astype(np.float64)

    def impressions_heard(self, timeline: Timeline, of_reward: Timeline) -> Floats:
        """Those for which the reward was being read. Each day has the share that the periods which touch it have."""
        first = self.period_ends_ms.searchsorted(self.day_starts_ms, "right").clip(timeline.undated)
        end = self.period_starts_ms.searchsorted(self.day_ends_ms)

        def around_each_day(by_period: Floats) -> Floats:
            running = np.pad(by_period.cumsum(axis=0), ((1, 0), (0, 0)))
            return running[end] - running[first]

        shown, heard = around_each_day(timeline.impressions), around_each_day(of_reward.impressions)
        return self.impressions * np.where(shown > 0, heard / np.maximum(shown, 1), 1.0)

    def strata(self, undated: int) -> Strata:
        """Whichever are finer. So many of the history's first periods have no date."""
        inside = np.flatnonzero(self._holds(self.period_starts_ms) & self._holds(self.period_ends_ms - 1))
        if len(inside) > len(self.counts):
            return Strata(np.append(inside[0], inside), are_periods=True)
        at_noon = self.period_starts_ms.searchsorted((self.day_starts_ms + self.day_ends_ms) // 2, "right") - 1
        return Strata(at_noon.clip(undated), are_periods=False)

    def _holds(self, times_ms: Counts) -> Flags:
        """A time is in one of the days if more of them have begun by then than have ended."""
        return self.day_starts_ms.searchsorted(times_ms, "right") > self.day_ends_ms.searchsorted(times_ms, "right")
