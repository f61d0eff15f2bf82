"""What was gained by showing each segment the ads that suit it.

Context multiplies the clicks that the same ads would have had on a random part of the audience. So the rest of the
gain is modelled on the clicks without that factor, and what the factor brought is added here.

It rests on the cells of a segment and an ad that the policy has starved, since the baseline would have shown them.
Their rates are uncertain in three ways, and the interval allows for each:

- They have few clicks.
- Those are counted by epoch, and not by hour. A cell is tried for a few hours, and is then compared with cells that ran
  day and night.
- The prior draws them towards the ad's other cells. That is right for a policy that knows only the counts, but too kind
  if the ad server starved them because it knew better.
"""

from typing import NamedTuple, Self

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.gains.modelled_gain import Served
from policies.context.advice import fair, fit_clicks
from policies.context.audience import Earned
from policies.context.fit import SegmentFit
from policies.counts.evidence import TINY, Counts, Floats, Term, Timeline
from policies.inference.observations import Observations

MODEL_ERROR = 0.1  # The share by which the model may misjudge what context earned.
LOOSEST_STRENGTH = 0.1  # The worth in clicks of a prior that hardly draws a cell towards the others.
BALANCING_ROUNDS = 10


class Targeting(NamedTuple):
    """Of a campaign whose policy tells segments apart, whether or not they are shown to differ."""

    fit: SegmentFit
    timeline: Timeline  # Adjusted for all the effects that the policy acts on.
    earned: Earned

    @classmethod
    def of(cls, timeline: Timeline, adjusted: Timeline, earned: Earned | None) -> Self | None:
        """`adjusted` allows only for the effects that are shown."""
        fit = fit_clicks(timeline) if earned else None
        if not (earned and fit and fit.open):
            return None
        if not np.array_equal(earned.shown, earned.at_most):
            adjusted = fair(timeline, fit)._replace(by_slot=adjusted.by_slot)
        return cls(fit, adjusted, earned)

    @property
    def is_shown(self) -> bool:
        """For at least one feature or pair."""
        return bool((self.earned.shown != 1).any())

    def taken_out(self, served: Served, periods: Counts) -> Served:
        """With the clicks that the choice of ads alone would have brought. `periods` has each stratum's."""
        return served._replace(clicks=served.clicks / self.earned.at_most[periods])

    def added_to(self, by_ads: Estimate, served: Served, periods: Counts) -> Estimate:
        """`by_ads` is the gain with context taken out. There must be a click."""
        assert self.timeline.segments
        total, without = float(served.clicks.sum()), float(self.taken_out(served, periods).clicks.sum())
        of_baseline = max(without - by_ads.amount, 0)
        by_ad = served.clicks @ served.baseline / total
        doubts = _Doubts(*np.sum([_doubts_about(term, self.fit, by_ad) for term in self.fit.open], axis=0))
        by_hours = doubts.starved * _swing(served.observed, self.timeline.segments.epochs[periods])
        variance = doubts.variance + by_hours**2 + (MODEL_ERROR * np.log(total / without)) ** 2
        amount, low, high = Estimate.total([by_ads, Estimate.around(total - without, of_baseline**2 * variance)])
        if self.is_shown:  # The further effects, which the policy only suspects, may have earned nothing.
            low -= max(float(served.clicks @ (1 / self.earned.shown[periods])) - without, 0)
        return Estimate(amount, low, high + of_baseline * max(doubts.overrated, 0))


class _Doubts(NamedTuple):
    """About the baseline's clicks, as shares of them."""

    variance: float  # From that of the effects.
    starved: float  # What it has in cells beyond their part of their ad's traffic.
    overrated: float  # What it would lose if every cell were taken at its own rate.


def _doubts_about(term: Term, fit: SegmentFit, by_ad: Floats) -> _Doubts:
    """`by_ad` has each ad's share of the baseline. The tables are by segment and ad."""
    part = fit.parts[term]
    assert part.variances is not None
    factors = np.exp(part.in_rows(part.effects))
    for_everyone = fit.audience(term).reshape(-1, 1) * factors
    as_served = part.in_rows(part.exposure * part.factors)
    # Of the baseline's log in each effect, given the clicks that each ad did have.
    gradient = by_ad * (for_everyone - as_served / (as_served.sum(axis=0) + TINY))

    wins, without_effects = fit.without_effects(term)
    expected = without_effects * factors
    for _ in range(BALANCING_ROUNDS):
        expected *= wins.sum(axis=1, keepdims=True) / (expected.sum(axis=1, keepdims=True) + TINY)
        expected *= wins.sum(axis=0) / (expected.sum(axis=0) + TINY)
    return _Doubts(
        variance=float(np.vdot(gradient**2, part.variances)),
        starved=float(np.maximum(gradient, 0).sum()),
        overrated=float(np.vdot(gradient, (expected - wins) / (expected + LOOSEST_STRENGTH))),
    )


def _swing(observed: Observations, epochs: Counts) -> float:
    """How far a stratum's rate strays from its epoch's by more than chance, as a share of that."""
    exposure, clicks = observed.impressions.sum(axis=1), observed.clicks.sum(axis=1)
    expected = exposure * (np.bincount(epochs, clicks) / (np.bincount(epochs, exposure) + TINY))[epochs]
    is_used = expected > 0
    chi_square = ((clicks - expected)[is_used] ** 2 / expected[is_used]).sum()
    by_chance = observed.usual_dispersion * (is_used.sum() - len(np.unique(epochs[is_used])))
    return float(np.sqrt(max(chi_square - by_chance, 0) / (clicks.sum() + TINY)))
