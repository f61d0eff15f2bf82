"""Revenue per impression is the click rate, times the conversions per click, times the value of an order.

Clicks are plentiful and come at once, so they guide the choice for as long as the ads look alike in the other two.
Each stage allows for context. The first two also allow for delays, outages and rates that change.
"""

import numpy as np

from policies.bandits.adaptive.drift import Belief, current_belief
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.bandits.adaptive.policy import corrected_counts, posterior, split, with_held
from policies.bandits.policy import Advice, Beliefs
from policies.context.advice import departures, fair, fit_clicks
from policies.context.eligible import fit_stage
from policies.context.fit import SegmentFit
from policies.context.margins import Margins
from policies.context.skews import skews_of
from policies.counts.evidence import TINY, Floats, Funnel, Timeline
from policies.counts.kinds import CLICKS, CONVERSIONS
from policies.counts.orders import THOUSANDTHS
from policies.eligibility.doubts import trust, with_doubts
from policies.funnel.order_values import LEAST_SPREAD, capped_values
from policies.funnel.pooling import Factor, pooled
from policies.inference.as_clicks import sum_of_squares
from policies.rewards.reward import Reward

SHARPNESS = 2.0
FAINT_PRIOR = 0.5  # In conversions. It lets drift be followed, and is taken out again before the ads are pooled.
LEAST_FOR_CONTEXT = 20  # Conversions.


def advise(timeline: Timeline, reward: Reward) -> Advice:
    """The timeline must hold a click."""
    fits = [fit_clicks(timeline)]
    timeline = fair(timeline, fits[0])
    overlaps = [timeline.overlap]
    a, b, sharpness, on_trial, held = posterior(timeline)
    stages = [Factor(appeal := np.log(a / (a + b)), sharpness * b / (a + b) / a)]
    funnel, none = timeline.funnel, np.zeros(len(a))
    if funnel and funnel.conversions.any():
        fits += _fit_sales(timeline, funnel, reward)
        clicks, overlap = fit_stage(
            timeline, fits[1], CLICKS, funnel.clicks * _worth(timeline, fits[1]), funnel.conversions
        )
        stages.append(pooled(*_conversions(clicks, funnel), appeal))
        overlaps.append(overlap)
    else:
        stages.append(pooled(none, none, appeal))
    if reward.is_money and funnel and (values := capped_values(funnel)):
        orders = funnel.conversions * _worth(timeline, fits[2])
        orders, overlap = fit_stage(timeline, fits[2], CONVERSIONS, orders, _as_counts(funnel))
        stages.append(pooled(values.revenue / values.spread, orders.sum(axis=0) / values.spread))
        overlaps.append(overlap)
    elif reward.is_money:
        stages.append(pooled(none, none))
    if reward.is_money and funnel and _only_loses(funnel):  # More orders would mean more loss, so no ad is favoured.
        fits, stages, overlaps = [], [pooled(none, none)], []
    means, variances = np.sum(stages, axis=0) / [[1], [SHARPNESS]]
    beliefs = with_doubts(Beliefs(means, variances, DEFAULTS.even_share, on_trial), overlaps, SHARPNESS)
    variances = variances / trust(beliefs)
    # A Beta distribution with a tiny mean has about that mean and variance of its log.
    weights = split(1 / variances, 1000 / variances * np.exp(means.max() - means), on_trial, held)
    return Advice(weights, with_held(beliefs, held), departures(fits, SHARPNESS))


def _only_loses(funnel: Funnel) -> bool:
    by_ad = funnel.revenue.sum(axis=0)
    return bool(by_ad.max() <= 0 and by_ad.min() < 0)


def _as_counts(funnel: Funnel) -> Floats:
    """The revenue in a unit that gives it about the variance of a count, so that one huge order shows nothing."""
    revenue = np.maximum(funnel.revenue, 0)
    return revenue * revenue.sum() / (sum_of_squares(funnel.by_size).sum() + TINY)


def _conversions(clicks: Floats, funnel: Funnel) -> tuple[Floats, Floats]:
    """Each ad's conversions and the clicks that they are due from, as far as they still tell of the present."""
    wins, exposure = corrected_counts(Timeline(clicks, funnel.conversions, funnel.delays), DEFAULTS)
    strengths = np.full(wins.shape[1], FAINT_PRIOR)
    prior = Belief(strengths, strengths * (exposure.sum() + TINY) / wins.sum())
    belief, _ = current_belief(wins, exposure, prior, DEFAULTS)
    return np.maximum(belief.clicks - prior.clicks, 0), np.maximum(belief.exposure - prior.exposure, 0)


def _fit_sales(timeline: Timeline, funnel: Funnel, reward: Reward) -> list[SegmentFit | None]:
    """The segments' conversions per click, and their revenue per conversion."""
    if not (segments := timeline.segments) or (orders := funnel.conversions.sum()) < LEAST_FOR_CONTEXT:
        return [None, None]

    def fit(tried: int, unit: float, tries: Floats, wins: Floats, spread: float = 1) -> SegmentFit:
        """The wins are the kind of count that follows the tries."""
        margins = Margins.of(segments._replace(wins=(tried + 1, unit)), tries, wins, tried)
        absences = timeline.absences and timeline.absences._replace(wins=tried + 1)
        skews = skews_of(absences, segments, margins, tried, tries / spread, np.maximum(wins, 0) / spread)
        return SegmentFit(margins.divided(spread), skews)

    converting = fit(CLICKS, 1, timeline.clicks, funnel.conversions)
    if not reward.is_money or (revenue := funnel.revenue.sum()) <= 0:
        return [converting, None]
    mean = revenue / orders
    spread = max(sum_of_squares(funnel.by_size).sum() / orders / mean**2 - 1, LEAST_SPREAD)
    return [converting, fit(CONVERSIONS, mean * THOUSANDTHS, funnel.conversions, funnel.revenue / mean, spread)]


def _worth(timeline: Timeline, fit: SegmentFit | None) -> Floats | float:
    return fit.worth(fit.open)[timeline.segments.epochs] if fit and timeline.segments else 1.0
