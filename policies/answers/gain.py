"""The clicks gained over an even split of the same impressions between the ads that were running and eligible.

Periods with a holdout measure it. For the others it is modelled, and if the impressions carry their probabilities,
the model is checked against an estimate that needs none.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from policies.bandits.adaptive.click_delay import share_due
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.context.audience import Earned
from policies.counts.evidence import BySlot, Counts, Flags, Floats, Timeline
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tags import BAND_PROBABILITIES
from policies.eligibility.doubts import inflation
from policies.eligibility.even_split import even_split
from policies.inference.change_points import stretches
from policies.inference.fit import Fit, fit
from policies.inference.observations import Observations
from policies.inference.rates import ALPHA

Z = 2.1  # A little over 1.96, since all three estimates are skewed where clicks are few.
LEAST_CLICKS = 10  # With fewer, nothing is said.
# How alike the ads may be, as the worth in clicks of their prior. They differ by about 1 / sqrt of this.
STRENGTHS = (1.0, 4.0, 16.0, 64.0, 256.0)
ODDS_OF_NO_DIFFERENCE = 5  # Before any click.
ROUNDING = 1e-12  # A share of the traffic that is none.

Method = Literal["holdout", "model", "probabilities"]


class Estimate(NamedTuple):
    amount: float
    low: float
    high: float

    @classmethod
    def around(cls, amount: float, variance: float) -> "Estimate":
        return cls(amount, amount - Z * variance**0.5, amount + Z * variance**0.5)

    @classmethod
    def total(cls, parts: list["Estimate"]) -> "Estimate":
        """Of independent parts."""
        amounts, lows, highs = np.array(parts).T
        total = float(amounts.sum())
        return cls(total, total - float(np.linalg.norm(amounts - lows)), total + float(np.linalg.norm(highs - amounts)))


class Gain(NamedTuple):
    estimate: Estimate
    method: Method  # The one that covers most of the traffic.


def gain(
    timeline: Timeline, running: Flags, adjusted: Timeline | None = None, earned: Earned | None = None
) -> Gain | None:
    """The timeline has every ad that the campaign ever had. None if the data cannot say.

    It may also take the same timeline adjusted for each ad's audience, and what context earned.
    """
    served = slice(timeline.undated, None)  # Counts that were imported without a history were split by others.
    observed = Observations.of(timeline).strata(served)
    fair = Observations.of(adjusted).strata(served) if adjusted else observed
    if observed.clicks.sum() < LEAST_CLICKS:
        return None
    if fair.overlap:
        fair = replace(
            fair, dispersion=fair.dispersion * inflation(fair.overlap, fair.clicks.sum(axis=0) / fair.dispersion)
        )
    traffic = observed.impressions.sum(axis=1)
    even = even_split(_taking_part(observed.impressions, running), fair.overlap)
    held_out = np.zeros((len(traffic), 2)) if timeline.draws.held_out is None else timeline.draws.held_out[served]
    measured = held_out[:, 0] > 0
    by_slot = adjusted.by_slot if adjusted else None
    parts = []
    for part in stretches(fair):
        strata = fair.strata(part), even[part], ~measured[part]
        if by_slot:
            strata = _within_slots(*strata, by_slot._replace(shares=by_slot.shares[:, served][:, part]))
        parts.append(_modelled(*strata))
    estimate = Estimate.total(parts)
    if earned and (clicks_modelled := observed.clicks.sum(axis=1) * ~measured).any():
        estimate = _with_context(estimate, clicks_modelled, earned, served)
    estimate = Estimate.total([estimate, _measured(observed, held_out, measured)])
    method: Method = "holdout" if traffic[measured].sum() > traffic.sum() / 2 else "model"
    # On a page a probability depends on the slots before it, and among eligible ads on which those are. Its weight
    # would then not stand for all the traffic.
    on_pages = timeline.segments is not None and (PAGE_SLOT,) in timeline.segments.tables
    if method == "model" and timeline.draws.by_probability is not None and not on_pages and not fair.overlap:
        weighed = _weighed(observed, even, timeline.draws.by_probability)
        if weighed and (weighed.low > estimate.high or weighed.high < estimate.low):
            estimate, method = weighed, "probabilities"
    if timeline.delays:  # The clicks that are still on their way will add to it, or take from it.
        arrived = traffic @ share_due(timeline.delays, DEFAULTS)[served] / traffic.sum()
        clicks, low, high = estimate
        estimate = Estimate(clicks, min(low, low / arrived), max(high, high / arrived))
    return Gain(Estimate(*map(float, estimate)), method)


def _taking_part(impressions: Floats, running: Flags) -> Flags:
    """By period and ad. An ad takes part from its first impression to its last, or to now if it runs."""
    shown = impressions > 0
    return np.logical_or.accumulate(shown) & (running | np.logical_or.accumulate(shown[::-1])[::-1])


def _within_slots(
    observed: Observations, even: Floats, periods: Flags, by_slot: BySlot
) -> tuple[Observations, Floats, Flags]:
    """Makes a stratum of each slot in each period.

    An ad that starts well gets the first slot. An estimate of what that slot is worth then gives the ad some of the
    credit, and the same error would be in every period.
    """
    slots, ads = by_slot.shares.shape[2:]
    exposure, clicks = (by_slot.shares * np.array([observed.impressions, observed.clicks])[:, :, None]).reshape(
        2, -1, ads
    )
    dispersion = observed.dispersion / by_slot.inflation
    strata = Observations(np.maximum(exposure, clicks), clicks, dispersion, observed.periods.repeat(slots))
    return strata, even.repeat(slots, axis=0), periods.repeat(slots)


def _measured(observed: Observations, held_out: Floats | Counts, periods: Flags) -> Estimate:
    """In each period, the other traffic's clicks less what it would have had at the holdout's rate."""
    if not periods.any():
        return Estimate(0, 0, 0)
    shown, clicked = held_out[periods].T
    traffic, clicks = observed.impressions[periods].sum(axis=1), observed.clicks[periods].sum(axis=1)
    others = traffic - shown
    # A period's holdout has too few clicks to give its own variance, so it gets its part of all the holdout's.
    rates = (clicks + 0.01) / traffic
    holdout_rates = rates * (clicked.sum() + 2) / (shown @ rates)
    # Revenue is rounded in the holdout, and refunds can leave the other traffic with less than none.
    others_clicks = np.where(others > traffic * ROUNDING, clicks - clicked, 0)
    variance = others**2 @ (holdout_rates / shown) + np.abs(others_clicks).sum()
    gained = others_clicks.sum() - others @ (clicked / shown)
    return Estimate.around(gained, variance * observed.usual_dispersion)


def _modelled(observed: Observations, even: Floats, periods: Flags) -> Estimate:
    """A bandit drops the ads that start unluckily, so their rates run low and a plain fit finds a gain among equals.

    A posterior is not misled by how the traffic was split, as long as its prior allows for ads that are alike. So the
    estimate is averaged over how alike they may be. The interval takes in 0 until the evidence for a difference is 20
    to 1, which by Ville's inequality happens to at most one campaign of equal ads in 20. It also takes in the interval
    of the loosest prior, in case a real difference is shrunk too far.
    """
    clicks = observed.clicks.sum(axis=1) * periods
    if not clicks.any():
        return Estimate(0, 0, 0)
    shares = observed.impressions / np.maximum(observed.impressions.sum(axis=1, keepdims=True), 1)
    fits: list[Fit] = []
    for strength in STRENGTHS:
        fits.append(fit(observed, strength, fits[-1].quality if fits else None))
    telling = clicks > 0
    means, variances = np.array([_gain_under(each, clicks[telling], shares[telling], even[telling]) for each in fits]).T
    variances += means**2 * observed.usual_dispersion / clicks.sum()  # The clicks that it is a share of vary too.

    log_evidence = np.array([each.log_evidence for each in fits])
    belief = softmax(log_evidence)
    mean = float(belief @ means)
    averaged = Estimate.around(mean, belief @ (variances + (means - mean) ** 2))
    loosest = Estimate.around(means[0], variances[0])
    low, high = min(averaged.low, loosest.low), max(averaged.high, loosest.high)
    odds = np.exp(min(logsumexp(log_evidence) - np.log(len(fits)), 100))  # That the ads differ at all.
    if odds < 1 / ALPHA:
        low, high = min(low, 0), max(high, 0)
    return Estimate(float(np.clip(mean * odds / (odds + ODDS_OF_NO_DIFFERENCE), low, high)), low, high)


def _with_context(by_ads: Estimate, clicks: Floats, earned: Earned, periods: slice) -> Estimate:
    """Context multiplies the clicks that the choice of ads alone would have brought, and so that gain as well."""
    total = clicks.sum()
    without, least = (float((clicks / ratios[periods]).sum()) for ratios in (earned.shown, earned.at_most))
    by_ads = Estimate(*(each * without / total for each in by_ads))
    by_context = Estimate.around(total - without, (without - by_ads.amount) ** 2 * earned.variance)
    return Estimate.total([by_ads, by_context._replace(high=by_context.high + max(without - least, 0))])


def _gain_under(model: Fit, clicks: Floats, shares: Floats, even: Floats) -> tuple[float, float]:
    """The gain and its variance. An even split would have had a period's clicks times its ratio of mean qualities."""
    served, evenly = shares @ model.quality, even @ model.quality
    gradient = ((clicks * evenly / served**2) @ shares - (clicks / served) @ even) * model.quality
    return float(clicks @ (1 - evenly / served)), model.variance(gradient)


def _weighed(observed: Observations, even: Floats, by_probability: Counts) -> Estimate | None:
    """Weighing each impression by 1 / probability gives an ad's rate over all the traffic (Horvitz and Thompson, 1952).

    None unless each ad's weights add up to about the traffic that it could have had. They do not if probabilities
    are missing, or if an ad had next to no chance for a while.
    """
    traffic = observed.impressions.sum(axis=1)
    took_part, offered = even.any(axis=0), traffic @ (even > 0)
    shown, clicked = by_probability[:, took_part, 1:]
    weights = 1 / BAND_PROBABILITIES
    total = shown @ weights
    if (np.abs(total / offered[took_part] - 1) > 1 / 3).any():
        return None
    rates, worth = clicked @ weights / total, total**2 / (shown @ weights**2) / observed.dispersion[took_part]
    slices, clicks = (traffic @ even)[took_part], observed.clicks.sum()
    variance = slices**2 @ ((rates + 2 / worth) / worth) + clicks * observed.usual_dispersion
    return Estimate.around(float(clicks - slices @ rates), float(variance))
