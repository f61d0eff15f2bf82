"""The clicks gained over a baseline for the same impressions.

That is to show the control wherever it was eligible, or without one, to split the traffic evenly between the ads that
were running and eligible.

Periods with a holdout measure it. For the others it is modelled, and if the impressions carry their probabilities,
the model is checked against an estimate that needs none.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.gains import holdout_sample
from policies.answers.gains.context_gain import Targeting
from policies.answers.gains.former_gain import PooledAds
from policies.answers.gains.holdout_sample import Control, Sample
from policies.answers.gains.measured_gain import measured
from policies.answers.gains.modelled_gain import Served, modelled
from policies.answers.gains.taking_part import even_shares, less_void
from policies.answers.gains.weighed_gain import weighed
from policies.answers.question import PLAIN, Question
from policies.bandits.adaptive.click_delay import share_due
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.context.audience import Earned
from policies.counts.evidence import TINY, Flags, Floats, Timeline
from policies.eligibility.doubts import inflation
from policies.eligibility.even_split import even_split
from policies.inference.observations import Observations
from policies.inference.strata import Strata, stratified

LEAST_CLICKS = 10  # With fewer, nothing is said.
LEAST_MEASURED = 0.9  # Of the traffic, for a gain while visitors tire of the ads.
LEVEL_ERROR = 0.1  # In taking the rates of closed periods for those that are still open.

Method = Literal["holdout", "model", "probabilities"]
NoGain = Literal["too_few", "wear", "late", "split", "control"]  # Why the data cannot say.


class Gain(NamedTuple):
    estimate: Estimate
    method: Method  # The one that covers most of the traffic.


def gain(
    timeline: Timeline,
    running: Flags,
    adjusted: Timeline | None = None,
    earned: Earned | None = None,
    question: Question = PLAIN,
    control: Control | None = None,
) -> Gain | NoGain:
    """The timeline has every ad that the campaign ever had.

    It may also take the same timeline adjusted for each ad's audience, and what context earned.
    """
    adjusted = adjusted or timeline
    targeting = Targeting.of(timeline, adjusted, earned)
    if not targeting:
        return _gain(timeline, adjusted, running, question, control)
    found = _gain(timeline, targeting.timeline, running, question, control, targeting)
    if targeting.is_shown or not isinstance(found, Gain):
        return found
    # The segments may well be alike, so the interval must hold the gain that there would then be.
    if_alike = _gain(timeline, adjusted, running, question, control)
    assert isinstance(if_alike, Gain)
    return found._replace(estimate=found.estimate.taking_in(if_alike.estimate))


def _gain(
    timeline: Timeline,
    adjusted: Timeline,
    running: Flags,
    question: Question,
    control: Control | None,
    targeting: Targeting | None = None,
) -> Gain | NoGain:
    strata = _without_imported(stratified(adjusted, question.span))
    if strata.timeline.clicks.sum() < LEAST_CLICKS:
        return "too_few"
    counts = _Counts.of(timeline, strata, question)
    known = counts.known.timeline
    if known.clicks.sum() < LEAST_CLICKS:
        return "late"
    if control and not known.impressions[:, control.place].any():
        return "late" if strata.timeline.impressions[:, control.place].any() else "control"

    baseline = _control(counts, control, question) if control else _even_split(counts, running, question)
    by_holdout = measured(counts.known, baseline.sample, baseline.sample_dispersion, counts.observed.usual_dispersion)
    measured_traffic = counts.traffic[by_holdout.strata].sum()
    if question.worn:
        is_enough = measured_traffic >= LEAST_MEASURED * known.impressions.sum()
        return Gain(by_holdout.estimate, "holdout") if is_enough else "wear"

    by_model = _by_model(counts, baseline, ~by_holdout.strata, targeting)
    estimate = Estimate.total([by_model, by_holdout.estimate])
    method: Method = "holdout" if measured_traffic > counts.traffic.sum() / 2 else "model"
    if method == "model" and not (question.span or baseline.pooled or counts.leaves_some_out):
        by_probabilities = weighed(timeline, counts.observed, baseline.shares, control)
        if by_probabilities and (by_probabilities.low > estimate.high or by_probabilities.high < estimate.low):
            estimate, method = by_probabilities, "probabilities"
    estimate = _with_clicks_to_come(estimate, counts, question)
    return Gain(Estimate(*map(float, estimate)), method)


def _without_imported(strata: Strata) -> Strata:
    """Counts that were imported without a history were split by others.

    Their late clicks are left out too, which fall in times without impressions.
    """
    counts = strata.timeline
    is_imported = (counts.impressions == 0) & (counts.clicks > 0)
    is_imported[: counts.undated] = True
    return strata.only(~is_imported) if is_imported.any() else strata


class _Counts(NamedTuple):
    timeline: Timeline
    strata: Strata
    observed: Observations  # Of all the strata, as they were counted.
    is_unfit: Flags  # By stratum: whether what is still to come will change how the ads compare.
    known: Strata  # Without those,
    fair: Observations  # and with each ad's impressions weighted by their audience.

    @classmethod
    def of(cls, timeline: Timeline, strata: Strata, question: Question) -> Self:
        is_open = np.count_nonzero(~question.closed(timeline, strata), axis=1) > 0
        is_unfit = is_open & question.open_counts_mislead(timeline)
        known = strata.only(~is_unfit) if is_unfit.any() else strata
        fair = Observations.of(known.timeline)
        if fair.overlap:
            more = inflation(fair.overlap, fair.clicks.sum(axis=0) / fair.dispersion)
            fair = replace(fair, dispersion=fair.dispersion * more)
        dispersion = Observations.of(timeline).dispersion
        observed = Observations(strata.timeline.impressions, strata.timeline.clicks, dispersion, fair.periods)
        return cls(timeline, strata, observed, is_unfit, known, fair)

    @property
    def traffic(self) -> Floats:
        """By stratum."""
        return self.observed.impressions.sum(axis=1)

    @property
    def leaves_some_out(self) -> bool:
        """Whether some impressions are not compared, or only with the ads that were eligible for them."""
        calendar = self.timeline.calendar
        return bool(self.is_unfit.any() or (calendar and calendar.void) or self.fair.overlap)


class _Baseline(NamedTuple):
    """What the gain is against."""

    shares: Floats  # Of each ad, by stratum.
    sample: Sample | None  # The holdout that was served that way.
    sample_dispersion: float
    has_control: bool = False
    # By stratum and ad, the shares of the impressions and of the clicks that it applies to.
    kept_impressions: Floats | float = 1.0
    kept_clicks: Floats | float = 1.0
    pooled: PooledAds | None = None


def _control(counts: _Counts, control: Control, question: Question) -> _Baseline:
    shares = np.zeros(counts.observed.impressions.shape)
    shares[:, control.place] = 1
    sample = holdout_sample.of_control(counts.timeline, counts.known, control, question.worn)
    kept_impressions, kept_clicks = holdout_sample.where_eligible(counts.strata.timeline, control.place)
    dispersion = float(counts.observed.dispersion[control.place])
    return _Baseline(
        shares, sample, dispersion, has_control=True, kept_impressions=kept_impressions, kept_clicks=kept_clicks
    )


def _even_split(counts: _Counts, running: Flags, question: Question) -> _Baseline:
    timeline, strata = counts.timeline, counts.strata
    pooled = PooledAds.of(timeline, strata)
    in_pool = pooled.running() if pooled else None
    if_all_eligible = less_void(even_shares(timeline, strata, running, question.span, in_pool), timeline, strata)
    shares = even_split(if_all_eligible, counts.fair.overlap)
    sample = holdout_sample.of_even_split(timeline, counts.known, shares, in_pool)
    return _Baseline(shares, sample, counts.observed.usual_dispersion, pooled=pooled)


def _by_model(counts: _Counts, baseline: _Baseline, is_modelled: Flags, targeting: Targeting | None) -> Estimate:
    """The flags are by stratum. One that is unfit gets the clicks that the known rates give."""
    whole, known, traffic = counts.strata.timeline, counts.known.timeline, counts.traffic
    rates = known.clicks.sum(axis=0) / np.maximum(known.impressions.sum(axis=0), 1)
    expected = (whole.impressions * baseline.kept_impressions) @ rates
    counted = (whole.clicks * baseline.kept_clicks).sum(axis=1)
    exposure = whole.exposure * baseline.kept_impressions
    clicks = np.where(counts.is_unfit, expected, counted) * (is_modelled & exposure.any(axis=1))
    shares = exposure / (exposure.sum(axis=1, keepdims=True) + TINY)

    served = Served(counts.fair, clicks, shares, baseline.shares, whole.by_slot, baseline.has_control)
    if targeting and clicks.any():
        periods = counts.strata.periods
        estimate = targeting.added_to(modelled(targeting.taken_out(served, periods)), served, periods)
    else:
        estimate = modelled(served)
    if baseline.pooled:
        earned = targeting.earned if targeting else None
        among_pooled = baseline.pooled.gain(baseline.shares, is_modelled, counts.observed.dispersion, earned)
        estimate = Estimate.total([estimate, among_pooled])
    level_error = LEVEL_ERROR * estimate.amount * traffic[counts.is_unfit].sum() / traffic.sum()
    luck = _luck_of_the_draw(shares, baseline.shares, rates, traffic * is_modelled)
    return Estimate.total([estimate, Estimate.around(0, level_error**2), luck])


def _luck_of_the_draw(shares: Floats, even: Floats, rates: Floats, traffic: Floats) -> Estimate:
    """An even split is drawn at random too, and gives the better ads a few impressions more or less."""
    if np.isclose(shares, even).all(where=traffic[:, None] > 0):
        return Estimate(0, 0, 0)
    return Estimate.around(0, float(traffic @ np.maximum(even @ rates**2 - (even @ rates) ** 2, 0)))


def _with_clicks_to_come(estimate: Estimate, counts: _Counts, question: Question) -> Estimate:
    """Those that are still on their way will add to the gain, or take from it."""
    delays, strata, traffic = counts.timeline.delays, counts.strata, counts.traffic
    if not delays or counts.is_unfit.any():
        return estimate
    is_complete = strata.ends_ms + delays.window_ms <= question.now_ms(counts.timeline)
    arrived = traffic @ np.maximum(share_due(delays, DEFAULTS)[strata.periods], is_complete) / traffic.sum()
    return estimate.taking_in(Estimate(*(each / arrived for each in estimate)))
