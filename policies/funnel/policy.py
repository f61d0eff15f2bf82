"""Revenue per impression is the conversions per impression, times the value of an order.

Clicks are plentiful and come at once, so they guide the choice for as long as the ads look alike in what follows them.
Each stage allows for context. All but the value also allow for delays, outages and rates that change.
"""

import numpy as np

from policies.bandits.adaptive.parameters import DEFAULTS
from policies.bandits.adaptive.policy import split, with_held
from policies.bandits.policy import Advice, Beliefs
from policies.context.advice import departures
from policies.context.eligible import fit_stage
from policies.context.fit import SegmentFit
from policies.counts.evidence import TINY, Floats, Funnel, Timeline
from policies.counts.kinds import CONVERSIONS
from policies.counts.orders import THOUSANDTHS
from policies.eligibility.doubts import trust, with_doubts
from policies.funnel import after_clicks, after_views
from policies.funnel.order_values import LEAST_SPREAD, capped_values
from policies.funnel.pooling import pooled
from policies.funnel.stages import Stage, fit_segments, has_enough_for_context, worth
from policies.inference.as_clicks import sum_of_squares
from policies.rewards.reward import Reward

SHARPNESS = 2.0


def advise(timeline: Timeline, reward: Reward) -> Advice:
    """The timeline must hold a click, or a conversion after a view."""
    funnel = timeline.funnel
    converting = after_views.converting if funnel and funnel.views else after_clicks.converting
    stages, on_trial, held = converting(timeline)
    if reward.is_money and funnel and _only_loses(funnel):  # More orders would mean more loss, so no ad is favoured.
        stages = [_all_alike(timeline)]
    elif reward.is_money:
        stages = [*stages, _per_order(timeline)]
    factors, fits, overlaps = zip(*stages, strict=True)
    means, variances = np.sum(factors, axis=0) / [[1], [SHARPNESS]]
    beliefs = with_doubts(Beliefs(means, variances, DEFAULTS.even_share, on_trial), overlaps, SHARPNESS)
    variances = variances / trust(beliefs)
    # A Beta distribution with a tiny mean has about that mean and variance of its log.
    weights = split(1 / variances, 1000 / variances * np.exp(means.max() - means), on_trial, held)
    return Advice(weights, with_held(beliefs, held), departures(fits, SHARPNESS))


def _only_loses(funnel: Funnel) -> bool:
    by_ad = funnel.revenue.sum(axis=0)
    return bool(by_ad.max() <= 0 and by_ad.min() < 0)


def _all_alike(timeline: Timeline) -> Stage:
    none = np.zeros(timeline.clicks.shape[1])
    return Stage(pooled(none, none))


def _per_order(timeline: Timeline) -> Stage:
    funnel = timeline.funnel
    if not funnel:
        return _all_alike(timeline)
    fit, values = _fit_values(timeline, funnel), capped_values(funnel)
    if not values:
        return _all_alike(timeline)._replace(fit=fit)
    orders = funnel.conversions * worth(timeline, fit)
    orders, overlap = fit_stage(timeline, fit, CONVERSIONS, orders, _as_counts(funnel))
    return Stage(pooled(values.revenue / values.spread, orders.sum(axis=0) / values.spread), fit, overlap)


def _as_counts(funnel: Funnel) -> Floats:
    """The revenue in a unit that gives it about the variance of a count, so that one huge order shows nothing."""
    revenue = np.maximum(funnel.revenue, 0)
    return revenue * revenue.sum() / (sum_of_squares(funnel.by_size).sum() + TINY)


def _fit_values(timeline: Timeline, funnel: Funnel) -> SegmentFit | None:
    """The segments' revenue per conversion."""
    orders, revenue = funnel.conversions.sum(), funnel.revenue.sum()
    if not has_enough_for_context(timeline) or revenue <= 0:
        return None
    mean = revenue / orders
    spread = max(sum_of_squares(funnel.by_size).sum() / orders / mean**2 - 1, LEAST_SPREAD)
    return fit_segments(timeline, CONVERSIONS, funnel.conversions, funnel.revenue / mean, mean * THOUSANDTHS, spread)
