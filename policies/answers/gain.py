"""The clicks gained over a baseline for the same impressions.

That is to show the control wherever it was eligible, or without one, to split the traffic evenly between the ads that
were running and eligible.

Periods with a holdout measure it. For the others it is modelled, and if the impressions carry their probabilities,
the model is checked against an estimate that needs none.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from policies.answers import holdout_sample
from policies.answers.estimate import Estimate
from policies.answers.former_gain import PooledAds
from policies.answers.holdout_sample import Control, Sample
from policies.answers.modelled_gain import Served, modelled
from policies.answers.question import PLAIN, Question
from policies.answers.taking_part import even_shares, less_void
from policies.bandits.adaptive.click_delay import share_due
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.context.audience import Earned
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tags import BAND_PROBABILITIES
from policies.counts.zone import DAY_MS
from policies.eligibility.doubts import inflation
from policies.eligibility.even_split import even_split
from policies.inference.observations import Observations
from policies.inference.strata import Strata, stratified

LEAST_CLICKS = 10  # With fewer, nothing is said.
ROUNDING = 1e-12  # A share of the traffic that is none.
THIN_HOLDOUT = 5  # Impressions in a stratum, on average. With fewer, whole days are measured.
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
    strata = stratified(adjusted or timeline, question.span)
    if strata.timeline.undated:  # Counts that were imported without a history were split by others.
        strata = strata.only(np.arange(len(strata.periods)) >= strata.timeline.undated)
    own = strata.timeline
    if own.clicks.sum() < LEAST_CLICKS:
        return "too_few"
    is_open = np.count_nonzero(~question.closed(timeline, strata), axis=1) > 0
    unfit = is_open & question.open_counts_mislead(timeline)
    known = strata.only(~unfit) if unfit.any() else strata
    if known.timeline.clicks.sum() < LEAST_CLICKS:
        return "late"
    if control and not known.timeline.impressions[:, control.place].any():
        return "late" if own.impressions[:, control.place].any() else "control"

    fair, dispersion = Observations.of(known.timeline), Observations.of(timeline).dispersion
    if fair.overlap:
        more = inflation(fair.overlap, fair.clicks.sum(axis=0) / fair.dispersion)
        fair = replace(fair, dispersion=fair.dispersion * more)
    observed, traffic = Observations(own.impressions, own.clicks, dispersion, fair.periods), own.impressions.sum(axis=1)
    pooled = None if control else PooledAds.of(timeline, strata)
    if control:
        baseline = np.zeros(own.impressions.shape)
        baseline[:, control.place] = 1
        kept_impressions, kept_clicks = holdout_sample.where_eligible(own, control.place)
        sample = holdout_sample.of_control(timeline, known, control, question.worn)
        sample_dispersion = float(observed.dispersion[control.place])
    else:
        in_pool = pooled.running() if pooled else None
        evenly = even_shares(timeline, strata, running, question.span, in_pool)
        taking_part = less_void(evenly, timeline, strata)
        baseline = even_split(taking_part, fair.overlap)
        kept_impressions = kept_clicks = np.ones(own.impressions.shape)
        sample = holdout_sample.of_even_split(timeline, known, baseline, in_pool)
        sample_dispersion = observed.usual_dispersion
    by_holdout, measured = _measured(known, sample, sample_dispersion, observed.usual_dispersion)
    if question.worn:
        is_enough = traffic[measured].sum() >= LEAST_MEASURED * known.timeline.impressions.sum()
        return Gain(by_holdout, "holdout") if is_enough else "wear"

    rates = known.timeline.clicks.sum(axis=0) / np.maximum(known.timeline.impressions.sum(axis=0), 1)
    expected, counted = (own.impressions * kept_impressions) @ rates, (own.clicks * kept_clicks).sum(axis=1)
    clicks, exposure = np.where(unfit, expected, counted) * ~measured, own.exposure * kept_impressions
    shares = exposure / (exposure.sum(axis=1, keepdims=True) + TINY)
    served = Served(fair, clicks * exposure.any(axis=1), shares, baseline, own.by_slot, has_control=control is not None)
    estimate = modelled(served)
    if earned and clicks.any():
        estimate = _with_context(estimate, clicks, earned.of_periods(strata.periods))
    if pooled:
        estimate = Estimate.total([estimate, pooled.gain(baseline, measured, dispersion, earned)])
    level = Estimate.around(0, (LEVEL_ERROR * estimate.amount * traffic[unfit].sum() / traffic.sum()) ** 2)
    estimate = Estimate.total(
        [estimate, by_holdout, level, _luck_of_the_draw(shares, baseline, rates, traffic * ~measured)]
    )

    method: Method = "holdout" if traffic[measured].sum() > traffic.sum() / 2 else "model"
    # On a page a probability depends on the slots before it, and among eligible ads on which those are. Its weight
    # would then not stand for all the traffic.
    on_pages = timeline.segments is not None and (PAGE_SLOT,) in timeline.segments.tables
    is_partial = question.span or pooled or unfit.any() or (timeline.calendar and timeline.calendar.void)
    switches = timeline.calendar and timeline.calendar.switches
    was_off = control and switches and control.place in switches.switched_ads()
    by_probability = None if is_partial or on_pages or was_off or fair.overlap else timeline.draws.by_probability
    weighed = _weighed(observed, baseline, by_probability) if method == "model" and by_probability is not None else None
    if weighed and (weighed.low > estimate.high or weighed.high < estimate.low):
        estimate, method = weighed, "probabilities"
    if timeline.delays and not unfit.any():  # The clicks that are still on their way will add to it, or take from it.
        is_complete = strata.ends_ms + timeline.delays.window_ms <= question.now_ms(timeline)
        arrived = (
            traffic @ np.maximum(share_due(timeline.delays, DEFAULTS)[strata.periods], is_complete) / traffic.sum()
        )
        estimate = estimate.taking_in(Estimate(*(each / arrived for each in estimate)))
    return Gain(Estimate(*map(float, estimate)), method)


def _luck_of_the_draw(shares: Floats, even: Floats, rates: Floats, traffic: Floats) -> Estimate:
    """An even split is drawn at random too, and gives the better ads a few impressions more or less."""
    if np.isclose(shares, even).all(where=traffic[:, None] > 0):
        return Estimate(0, 0, 0)
    return Estimate.around(0, float(traffic @ np.maximum(even @ rates**2 - (even @ rates) ** 2, 0)))


def _measured(
    strata: Strata, sample: Sample | None, sample_dispersion: float, dispersion: float
) -> tuple[Estimate, Flags]:
    """In each period, the other traffic's clicks less what it would have had at the holdout's rate.

    Also returns the strata that this covers.
    """
    groups = np.arange(len(strata.periods))
    if sample is None or not (held_out := sample.shown * sample.is_fair).any():
        return Estimate(0, 0, 0), groups < 0
    first, last = np.flatnonzero(held_out)[[0, -1]]
    if held_out.sum() < THIN_HOLDOUT * sample.is_fair[first : last + 1].sum():
        groups = np.unique(strata.starts_ms // DAY_MS * 3 + (groups >= first) + (groups > last), return_inverse=True)[1]
    columns = sample.shown, sample.clicked, sample.traffic, sample.clicks
    sums = np.array([np.bincount(groups, column * sample.is_fair) for column in columns])
    is_measured = (sums[0] > 0) & (sums[2] > 0)
    shown, clicked, traffic, clicks = sums[:, is_measured]
    if not len(shown):
        return Estimate(0, 0, 0), groups < 0
    others = traffic - shown
    # A period's holdout has too few clicks to give its own variance, so it gets its part of all the holdout's.
    rates = (clicks + 0.01) / traffic
    holdout_rates = rates * (clicked.sum() + 2) / (shown @ rates)
    # Revenue is rounded in the holdout, and refunds can leave the other traffic with less than none.
    others_clicks = np.where(others > traffic * ROUNDING, clicks - clicked, 0)
    variance = sample_dispersion * (others**2 @ (holdout_rates / shown)) + dispersion * np.abs(others_clicks).sum()
    gained = others_clicks.sum() - others @ (clicked / shown)
    return Estimate.around(gained, variance), is_measured[groups] & sample.is_fair


def _with_context(by_ads: Estimate, clicks: Floats, earned: Earned) -> Estimate:
    """Context multiplies the clicks that the choice of ads alone would have brought, and so that gain as well."""
    total = clicks.sum()
    without, least = (float((clicks / ratios).sum()) for ratios in (earned.shown, earned.at_most))
    by_ads = Estimate(*(each * without / total for each in by_ads))
    by_context = Estimate.around(total - without, (without - by_ads.amount) ** 2 * earned.variance)
    return Estimate.total([by_ads, by_context._replace(high=by_context.high + max(without - least, 0))])


def _weighed(observed: Observations, baseline: Floats, by_probability: Counts) -> Estimate | None:
    """Weighing each impression by 1 / probability gives an ad's rate over all the traffic (Horvitz and Thompson, 1952).

    None unless each ad's weights add up to about the traffic that it could have had. They do not if probabilities
    are missing, or if an ad had next to no chance for a while.
    """
    traffic = observed.impressions.sum(axis=1)
    took_part, offered = baseline.any(axis=0), traffic @ (baseline > 0)
    shown, clicked = by_probability[:, took_part, 1:]
    weights = 1 / BAND_PROBABILITIES
    total = shown @ weights
    if (np.abs(total / offered[took_part] - 1) > 1 / 3).any():
        return None
    rates, worth = clicked @ weights / total, total**2 / (shown @ weights**2) / observed.dispersion[took_part]
    slices, clicks = (traffic @ baseline)[took_part], observed.clicks.sum()
    variance = slices**2 @ ((rates + 2 / worth) / worth) + clicks * observed.usual_dispersion
    return Estimate.around(float(clicks - slices @ rates), float(variance))
