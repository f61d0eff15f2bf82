"""What was gained among the ads that a history has pooled.

The rest of the gain takes the pool for one ad, which an even split gives the shares of all its members. That leaves out
the gain from dividing the pool's traffic unevenly. Here it is modelled from each member's counts by hour:

    rate = a level for the hour * the ad's quality

As in modelled_gain.py, the qualities have a prior that allows for ads that are alike, so that luck is not taken for a
gain. Each is drawn towards those of the ads that ran beside it. The work grows with the rows of counts, and not with
the ads times the hours.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, logsumexp

from policies.answers.estimate import Estimate
from policies.answers.modelled_gain import ODDS_OF_NO_DIFFERENCE
from policies.context.audience import Earned
from policies.counts.calendar import Calendar
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.former import Former
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.parts.switches import ON, STATE, TIME
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.rates import ALPHA
from policies.inference.strata import Strata

STRENGTHS = 2.0 ** np.arange(0, 11)  # How alike the ads may be, as the worth in clicks of their prior.
FIRST_STRENGTH, LOOSEST_STRENGTH = 4.0, 0.1
ROUNDS, PEER_ROUNDS = 4, 3
MODEL_ERROR = 0.07  # Of the gain. The model knows nothing of drift within an ad's life.
UNDATED_ERROR = 0.25  # In taking the time that has no counts by day to be like the rest.


class Members(NamedTuple):
    """A cell for each stratum and member that took part in it."""

    strata: Counts
    ads: Counts
    presence: Floats  # The share of the stratum's traffic for which it could have been shown.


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

        own = np.flatnonzero(former.is_pooled[rows.ads] & (rows.counts[:, IMPRESSIONS] > 0))
        self._row_ads, counts = rows.ads[own], rows.counts.take(own, axis=0)
        self._row_times = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(rows.times)))[own]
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

    def gain(self, baseline: Floats, measured: Flags, dispersions: Floats, earned: Earned | None) -> Estimate:
        """For the strata that no holdout has measured. Takes the even split by stratum and column."""
        own, pool = self._strata.timeline, self._former.pool
        shown = own.impressions[:, pool]
        scales = baseline[:, pool] * own.impressions.sum(axis=1) / np.where(shown > 0, shown, np.inf) * ~measured
        dispersion = float(np.average(dispersions[:pool], weights=own.impressions[:, :pool].sum(axis=0) + 1))
        estimate = self._by_ads(scales, dispersion)
        if own.by_slot:  # The ads that led had the better slots, which may be all that set them apart.
            estimate = Estimate(estimate.amount / 2, min(estimate.low, 0), max(estimate.high, 0))
        if earned:
            by_context = self._by_context(earned.of_periods(self._strata.periods), ~measured)
            estimate = Estimate.total([estimate, by_context])
        return estimate

    def _by_context(self, earned: Earned, is_modelled: Flags) -> Estimate:
        """A pool shows no effects of segments, so it is taken to have earned about as much by them as the other ads."""
        own, pool = self._strata.timeline, self._former.pool
        pooled, others = own.clicks[:, pool], own.clicks[:, :pool].sum(axis=1)
        weights = others * others / (others + pooled + TINY)  # What the others earned, they earned in the whole.
        shown, at_most = (float(others @ (1 - 1 / each) / (weights.sum() + TINY)) for each in earned[:2])
        lacking = float(pooled @ is_modelled)
        amount = max(shown, 0) * lacking
        return Estimate(amount, 0, 2 * max(amount, at_most * lacking))

    def _by_ads(self, scales: Floats, dispersion: float) -> Estimate:
        """`scales` has, by stratum, the pool's traffic under an even split over the traffic that it had."""
        own, members, ads = self._strata.timeline, self._members, self._row_ads
        wins = np.maximum(self._wins, 0) / dispersion
        if not wins.any():
            return Estimate(0, 0, 0)
        strata = (self._strata.starts_ms.searchsorted(self._times_ms, "right") - 1).clip(0)[self._row_times]
        running = np.bincount(members.strata, members.presence, self._count)
        model = _fit(self._row_times, ads, self._shown, wins, members)

        scales, all_scales = scales * (running > 0), scales
        by_stratum = np.bincount(strata, model.exposure, self._count) * scales / (running + TINY)
        evenly = np.bincount(members.ads, members.presence * by_stratum[members.strata], len(model.qualities))
        surplus = dispersion * (np.bincount(ads, model.exposure * scales[strata], len(evenly)) - evenly)
        odds = np.exp(min(model.log_odds, 100))
        amount = float(surplus @ model.qualities * odds / (odds + ODDS_OF_NO_DIFFERENCE))
        variance = surplus**2 @ model.variances + (surplus @ model.by_strength) ** 2 + (MODEL_ERROR * amount) ** 2
        estimate = Estimate.around(amount, float(variance))
        loosest = Estimate.around(float(surplus @ model.own_qualities), float(surplus**2 @ model.own_variances))
        estimate = estimate.taking_in(loosest)  # In case a real difference is shrunk too far.
        if odds < 1 / ALPHA:
            estimate = estimate.taking_in(Estimate(0, 0, 0))

        clicks = own.clicks[:, self._former.pool]
        undated = float(clicks @ (all_scales - scales) / (clicks @ scales + TINY))
        estimate = Estimate(*((1 + undated) * each for each in estimate))
        return Estimate.total([estimate, Estimate.around(0, (UNDATED_ERROR * undated * amount) ** 2)])


class _Model(NamedTuple):
    exposure: Floats  # By row: its impressions times the level of its hour.
    qualities: Floats  # By place.
    variances: Floats
    by_strength: Floats  # The error that each quality has from not knowing how alike the ads are.
    own_qualities: Floats  # With next to no prior.
    own_variances: Floats
    log_odds: float  # That the ads differ at all.


def _fit(times: Counts, ads: Counts, shown: Floats, wins: Floats, members: Members) -> _Model:
    """Takes rows of counts."""
    by_time, by_ad = np.bincount(times, wins), np.bincount(ads, wins)
    running = np.bincount(members.strata, members.presence) + TINY
    presence = np.bincount(members.ads, members.presence, len(by_ad))

    def peers_of(qualities: Floats) -> Floats:
        means = np.bincount(members.strata, members.presence * qualities[members.ads]) / running
        sums = np.bincount(members.ads, members.presence * means[members.strata], len(by_ad))
        return (sums + TINY) / (presence + TINY)

    group_sizes = np.bincount(members.ads, members.presence * running[members.strata], len(by_ad)) / (presence + TINY)
    group_sizes = np.maximum(group_sizes, 1)
    qualities, peers, strength = np.ones(len(by_ad)), np.ones(len(by_ad)), FIRST_STRENGTH
    clicked = by_ad[by_ad > 0]
    of_wins = np.array([(gammaln(clicked + each) - gammaln(each)).sum() for each in STRENGTHS])
    for _ in range(ROUNDS):
        exposure = shown * (by_time / (np.bincount(times, shown * qualities[ads]) + TINY))[times]
        exposed = np.bincount(ads, exposure)
        for _ in range(PEER_ROUNDS):
            peers = peers_of((by_ad + strength) / (exposed + strength / peers))
        # Against all ads being like their peers, with a gamma prior on each one's factor.
        due, strengths = exposed * peers, STRENGTHS[:, None]
        log_evidence = of_wins - by_ad.sum() * np.log(STRENGTHS) + due.sum()
        log_evidence -= ((by_ad + strengths) * np.log1p(due / strengths)).sum(axis=1)
        # The levels were fitted to the same clicks, which hides one ad's worth of each group's spread.
        informed = np.array([peers_of(due / (1 + due / each)) for each in STRENGTHS]) / peers_of(due)
        log_evidence -= np.log(informed) @ (1 / group_sizes) / 2
        strength = _likeliest_strength(log_evidence)
        qualities = (by_ad + strength) / (exposed + strength / peers)
    log_odds = float(logsumexp(log_evidence) - np.log(len(STRENGTHS)))
    trust = due / (due + strength)
    log_strength_error = min(float(np.sqrt(2 / (trust**2 @ (1 - 1 / group_sizes) + TINY))), 1.0)
    by_strength = (qualities - peers) * (1 - trust) * log_strength_error
    loose_exposure = exposed + LOOSEST_STRENGTH / peers
    own = (by_ad + LOOSEST_STRENGTH) / loose_exposure, qualities / loose_exposure
    return _Model(exposure, qualities, qualities**2 / (by_ad + strength), by_strength, *own, log_odds)


def _likeliest_strength(log_evidence: Floats) -> float:
    """The top of a parabola through the best three. Thousands of ads tell it more finely than STRENGTHS are spaced."""
    best = int(log_evidence.argmax())
    if best in (0, len(STRENGTHS) - 1):
        return float(STRENGTHS[best])
    below, top, above = log_evidence[best - 1 : best + 2]
    return float(STRENGTHS[best] * 2 ** ((above - below) / (2 * (2 * top - below - above) + TINY)))
