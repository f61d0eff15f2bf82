"""What was gained among the ads that a history has pooled.

The rest of the gain takes the pool for one ad, which an even split gives the shares of all its members. That leaves out
the gain from dividing the pool's traffic unevenly. Here it is worked out from the fit in former_fit.py.
"""

from typing import Self

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.gains.former_fit import Members, fit_former
from policies.answers.gains.modelled_gain import ODDS_OF_NO_DIFFERENCE
from policies.context.audience import Earned
from policies.counts.calendar import Calendar
from policies.counts.churn.former import Former
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.parts.switches import ON, STATE, TIME
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.rates import ALPHA
from policies.inference.strata import Strata

MODEL_ERROR = 0.07  # Of the gain. The model knows nothing of drift within an ad's life.
UNDATED_ERROR = 0.25  # In taking the time that has no counts by day to be like the rest.


class PooledAds:
    def __init__(self, former: Former, calendar: Calendar, strata: Strata) -> None:
        self._former, self._strata = former, strata
        self._count, self._ads = len(strata.periods), former.shelf.ads
        days, hours = former.days.whole_days(), former.days.hourly()
        rows = Dated._make(map(np.concatenate, zip(days, hours, strict=True))) if len(days.times) else hours

        # Moments are measured in the campaign's impressions so far, as in taking_part.py.
        firsts = np.flatnonzero(np.diff(rows.times, prepend=-1))
        self._times_ms = rows.times[firsts]
        self._ends_ms = self._times_ms + np.where(firsts < len(days.times), DAY_MS, HOUR_MS)
        self._ends_ms[:-1] = np.minimum(self._ends_ms[:-1], self._times_ms[1:])
        self._passed = np.append(0, np.add.reduceat(rows.counts[:, IMPRESSIONS], firsts).cumsum())

        pooled = np.flatnonzero(former.is_pooled[rows.ads] & (rows.counts[:, IMPRESSIONS] > 0))
        self._row_ads, counts = rows.ads[pooled], rows.counts.take(pooled, axis=0)
        self._row_times = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(rows.times)))[pooled]
        self._shown, self._wins = counts[:, IMPRESSIONS].astype(np.float64), calendar.wins_in(counts)
        self._members = self._taking_part()

    @classmethod
    def of(cls, timeline: Timeline, strata: Strata) -> Self | None:
        """None unless a pool had impressions in those strata."""
        calendar = timeline.calendar
        if not (calendar and calendar.former and strata.timeline.impressions[:, calendar.former.pool].any()):
            return None
        return cls(calendar.former, calendar, strata)

    def _moments(self, times_ms: Counts) -> Floats:
        if not len(self._times_ms):
            return np.zeros(times_ms.shape)
        curve = np.column_stack([self._times_ms, self._ends_ms]).ravel(), self._passed.repeat(2)[1:-1]
        return np.interp(times_ms, *curve)

    def _runs(self) -> tuple[Counts, Floats, Floats]:
        """Each run's ad, and the moments at which it began and ended. None begins before its ad's first impression."""
        first_times = np.full(self._ads, len(self._times_ms))
        first_times[self._row_ads[::-1]] = self._row_times[::-1]
        if not (switches := self._former.switches):
            return np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        is_pooled = self._former.is_pooled[switches.ads]
        ads, rows = switches.ads[is_pooled], switches.rows[is_pooled]
        ends = self._moments(rows[:, TIME])
        starts = np.where(np.diff(ads, prepend=-1) == 0, np.roll(ends, 1), 0)
        starts = np.maximum(starts, self._passed[first_times[ads]])
        ran = (rows[:, STATE] != ON) & (starts < ends)
        return ads[ran], starts[ran], ends[ran]

    def _taking_part(self) -> Members:
        ads, starts, ends = self._runs()
        edges = self._moments(np.append(self._strata.starts_ms, self._strata.ends_ms[-1]))
        firsts = (edges.searchsorted(starts, "right") - 1).clip(0)
        lengths = np.maximum(np.minimum(edges.searchsorted(ends), self._count) - firsts, 0)
        run_of = np.repeat(np.arange(len(ads)), lengths)
        strata = np.arange(len(run_of)) - (lengths.cumsum() - lengths - firsts)[run_of]
        overlaps = np.minimum(ends[run_of], edges[strata + 1]) - np.maximum(starts[run_of], edges[strata])
        presence = np.maximum(overlaps, 0) / np.maximum(np.diff(edges)[strata], 1)
        if absences := self._former.absences:
            offered = np.bincount(ads, ends - starts, self._ads)
            eligible = 1 - absences.impressions_without(0, self._ads) / np.maximum(offered, 1)
            presence *= eligible.clip(0)[ads[run_of]]
        return Members(strata, ads[run_of], presence)

    def running(self) -> Floats:
        """By stratum, how many of them an even split would have been among. Without dates, it is the usual number."""
        running = np.bincount(self._members.strata, self._members.presence, self._count)
        return np.where(running > 0, running, np.median(running[running > 0]) if running.any() else 1)

    def gain(self, baseline: Floats, is_modelled: Flags, dispersions: Floats, earned: Earned | None) -> Estimate:
        """For the strata that no holdout has measured. Takes the even split by stratum and column."""
        timeline, pool = self._strata.timeline, self._former.pool
        shown = timeline.impressions[:, pool]
        scales = baseline[:, pool] * timeline.impressions.sum(axis=1) / np.where(shown > 0, shown, np.inf) * is_modelled
        dispersion = float(np.average(dispersions[:pool], weights=timeline.impressions[:, :pool].sum(axis=0) + 1))
        estimate = self._by_ads(scales, dispersion)
        if timeline.by_slot:  # The ads that led had the better slots, which may be all that set them apart.
            estimate = Estimate(estimate.amount / 2, min(estimate.low, 0), max(estimate.high, 0))
        if earned:
            by_context = self._by_context(earned.of_periods(self._strata.periods), is_modelled)
            estimate = Estimate.total([estimate, by_context])
        return estimate

    def _by_context(self, earned: Earned, is_modelled: Flags) -> Estimate:
        """A pool shows no effects of segments, so it is taken to have earned about as much by them as the other ads."""
        clicks, pool = self._strata.timeline.clicks, self._former.pool
        pooled, others = clicks[:, pool], clicks[:, :pool].sum(axis=1)
        weights = others * others / (others + pooled + TINY)  # What the others earned, they earned in the whole.
        factors = earned.shown, earned.at_most
        shown, at_most = (float(others @ (1 - 1 / each) / (weights.sum() + TINY)) for each in factors)
        lacking = float(pooled @ is_modelled)
        amount = max(shown, 0) * lacking
        return Estimate(amount, 0, 2 * max(amount, at_most * lacking))

    def _by_ads(self, scales: Floats, dispersion: float) -> Estimate:
        """`scales` has, by stratum, the pool's traffic under an even split over the traffic that it had."""
        members, ads = self._members, self._row_ads
        wins = np.maximum(self._wins, 0) / dispersion
        if not wins.any():
            return Estimate(0, 0, 0)
        strata = (self._strata.starts_ms.searchsorted(self._times_ms, "right") - 1).clip(0)[self._row_times]
        running = np.bincount(members.strata, members.presence, self._count)
        model = fit_former(self._row_times, ads, self._shown, wins, members)

        dated_scales = scales * (running > 0)
        of_each_member = np.bincount(strata, model.exposure, self._count) * dated_scales / (running + TINY)
        evenly = np.bincount(members.ads, members.presence * of_each_member[members.strata], len(model.qualities))
        as_served = np.bincount(ads, model.exposure * dated_scales[strata], len(evenly))
        surplus = dispersion * (as_served - evenly)
        odds = np.exp(min(model.log_odds, 100))
        amount = float(surplus @ model.qualities * odds / (odds + ODDS_OF_NO_DIFFERENCE))
        variance = surplus**2 @ model.variances + (surplus @ model.by_strength) ** 2 + (MODEL_ERROR * amount) ** 2
        estimate = Estimate.around(amount, float(variance))
        loosest = Estimate.around(float(surplus @ model.loose_qualities), float(surplus**2 @ model.loose_variances))
        estimate = estimate.taking_in(loosest)  # In case a real difference is shrunk too far.
        if odds < 1 / ALPHA:
            estimate = estimate.taking_in(Estimate(0, 0, 0))

        clicks = self._strata.timeline.clicks[:, self._former.pool]
        undated = float(clicks @ (scales - dated_scales) / (clicks @ dated_scales + TINY))
        estimate = Estimate(*((1 + undated) * each for each in estimate))
        return Estimate.total([estimate, Estimate.around(0, (UNDATED_ERROR * undated * amount) ** 2)])
