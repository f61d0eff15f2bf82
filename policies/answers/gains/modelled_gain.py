"""The gain by a model, in which the ads' rates keep their ratios for a while."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from policies.answers.estimate import Estimate, Z
from policies.counts.evidence import TINY, BySlot, Counts, Floats
from policies.inference.drifting_fit import DriftingFit, Stages, fit_drifting
from policies.inference.fit import Fit, fit
from policies.inference.hazards.change_points import stretches
from policies.inference.hazards.falls import find_fall
from policies.inference.observations import Observations
from policies.inference.rates import ALPHA
from policies.inference.sums import column_sums, row_sums

# How alike the ads may be, as the worth in clicks of their prior. They differ by about 1 / sqrt of this.
STRENGTHS = (1.0, 4.0, 16.0, 64.0, 256.0)
ODDS_OF_NO_DIFFERENCE = 5  # Before any click.
STAGES, FEWER_STAGES, MANY_ADS = 21, 8, 50
LEAST_FOR_DRIFT = 100  # Clicks. With fewer, their noise is more than any drift.
SPREAD, JUMP = 0.7, 0.4  # Of the ads' log rates, and of a sudden change in one.
# How far a log rate may wander over the campaign's life, and how much it may differ in one stage.
NO_DRIFT, MILD_DRIFT, STRONG_DRIFT = (0.0, 0.01), (0.15, 0.03), (0.8, 0.05)
SUSPECT_ODDS = 1.5  # On some drift against none.
MOST_LOG_FACTOR = 5  # Keeps the interval finite where nothing is known of the control.


class Served(NamedTuple):
    """What the gain is about, by stratum."""

    observed: Observations  # What the model is fitted to.
    clicks: Floats  # Those that the split brought. 0 where the gain is measured.
    shares: Floats  # Of each ad,
    baseline: Floats  # and under what the gain is against: an even split, or always showing the control.
    by_slot: BySlot | None = None
    has_control: bool = False

    def strata(self, chosen: slice) -> "Served":
        by_slot = self.by_slot and self.by_slot._replace(shares=self.by_slot.shares[:, chosen])
        tables = self.clicks[chosen], self.shares[chosen], self.baseline[chosen]
        return Served(self.observed.strata(chosen), *tables, by_slot, self.has_control)

    def within_slots(self) -> "Served":
        """Makes a stratum of each slot in each period.

        An ad that starts well gets the first slot. An estimate of what that slot is worth then gives the ad some of the
        credit, and the same error would be in every period.
        """
        if not self.by_slot:
            return self
        observed, (of_exposure, of_clicks) = self.observed, self.by_slot.shares
        slots, ads = of_exposure.shape[1:]
        exposure, clicks = of_exposure * observed.impressions[:, None], of_clicks * observed.clicks[:, None]
        served = of_exposure * self.shares[:, None]
        counted = clicks.sum(axis=(1, 2))[:, None]
        by_slot = np.where(counted > 0, clicks.sum(axis=2) / (counted + TINY), served.sum(axis=2))
        dispersion = observed.dispersion / self.by_slot.inflation
        counts = np.maximum(exposure, clicks).reshape(-1, ads), clicks.reshape(-1, ads)
        return Served(
            Observations(*counts, dispersion, observed.periods.repeat(slots)),
            (self.clicks[:, None] * by_slot * served.any(axis=2)).ravel(),
            (served / (served.sum(axis=2, keepdims=True) + TINY)).reshape(-1, ads),
            self.baseline.repeat(slots, axis=0),
            has_control=self.has_control,
        )

    def estimate(self, amount: float, variance: float) -> Estimate:
        """A starved control's clicks rest on a few of its own, so their error is a factor, and not an amount."""
        clicks, own_variance = float(self.clicks.sum()), _own_variance(amount, self)
        of_control = clicks - amount
        if not self.has_control or of_control <= 0:
            return Estimate.around(amount, variance)
        factor = float(np.exp(min(Z * max(variance - own_variance, 0) ** 0.5 / of_control, MOST_LOG_FACTOR)))
        by_control = Estimate(amount, clicks - of_control * factor, clicks - of_control / factor)
        whole = Estimate.total([by_control, Estimate.around(0, own_variance)])
        return whole._replace(high=min(whole.high, clicks))


def modelled(served: Served) -> Estimate:
    """An ad that gets next to no traffic can drift unseen. So the interval always takes in that of a model with mild
    drift, and at any sign of drift that of a model with much more.
    """
    parts = stretches(served.observed)
    steady = Estimate.total([_steady(served.strata(part).within_slots()) for part in parts])
    if served.observed.clicks.sum() < LEAST_FOR_DRIFT or not served.clicks.any():
        return steady
    changes = served.observed.periods[[part.start for part in parts[1:]]]
    fall = find_fall(served.observed)
    fell_in = served.observed.periods[fall.at] if fall else 0
    served = served.within_slots()
    observed, fallen = served.observed, np.ones(served.shares.shape[1])
    if fall:  # Its rivals' few clicks may be unable to show that it was the ad's own.
        fallen = np.where((observed.periods >= fell_in)[:, None] & (np.arange(len(fallen)) == fall.ad), fall.factor, 1)
        observed = replace(observed, impressions=observed.impressions * fallen)
    stages, (none, mild, strong) = _fit_drifts(observed, changes)
    with_mild = _under_drift(mild, stages, served, fallen)
    if not len(changes) and max(mild.log_evidence, strong.log_evidence) - none.log_evidence < np.log(SUSPECT_ODDS):
        return steady.taking_in(with_mild)
    with_strong = _under_drift(strong, stages, served, fallen)
    likelier = with_mild if mild.log_evidence > strong.log_evidence else with_strong
    return likelier.taking_in(steady).taking_in(with_mild).taking_in(with_strong)


def _fit_drifts(observed: Observations, changes: Counts) -> tuple[Stages, list[DriftingFit]]:
    """Under each of the three. `changes` are the periods with which a sudden change began."""
    periods = observed.periods
    clicks, ads = row_sums(observed.clicks), observed.clicks.shape[1]
    passed = (clicks.cumsum() - clicks)[periods.searchsorted(periods)] / (clicks.sum() + TINY)
    stretch_of = changes.searchsorted(periods, "right")
    steps = (passed * (STAGES if ads < MANY_ADS else FEWER_STAGES)).astype(np.intp) + stretch_of
    _, firsts, stage_of = np.unique(steps, return_index=True, return_inverse=True)
    stages = Stages(stage_of, firsts)
    walk, jumps = (np.minimum.outer(each[firsts], each[firsts]) for each in (passed, stretch_of))
    covariances = [
        SPREAD**2 + JUMP**2 * jumps + wander**2 * walk + wobble**2 * np.eye(len(firsts))
        for wander, wobble in (NO_DRIFT, MILD_DRIFT, STRONG_DRIFT)
    ]
    return stages, list(fit_drifting(observed, stages, covariances))


def _under_drift(model: DriftingFit, stages: Stages, served: Served, fallen: Floats) -> Estimate:
    """`fallen` has the factors on the qualities that the model was given as known."""
    amount, gradient = _gain_at(stages.repeated(np.exp(model.logs)) * fallen, served)
    return served.estimate(amount, model.variance(stages.summed(gradient)) + _own_variance(amount, served))


def _steady(served: Served) -> Estimate:
    """A bandit drops the ads that start unluckily, so their rates run low and a plain fit finds a gain among equals.

    A posterior is not misled by how the traffic was split, as long as its prior allows for ads that are alike. So the
    estimate is averaged over how alike they may be. The interval takes in 0 until the evidence for a difference is 20
    to 1, which by Ville's inequality happens to at most one campaign of equal ads in 20. It also takes in the interval
    of the loosest prior, in case a real difference is shrunk too far.
    """
    if not served.clicks.any():
        return Estimate(0, 0, 0)
    fits: list[Fit] = []
    for strength in STRENGTHS:
        fits.append(fit(served.observed, strength, fits[-1].quality if fits else None))
    means, variances = np.array([_gain_under(each, served) for each in fits]).T

    log_evidence = np.array([each.log_evidence for each in fits])
    belief = softmax(log_evidence)
    mean = float(belief @ means)
    averaged = served.estimate(mean, belief @ (variances + (means - mean) ** 2))
    loosest = served.estimate(means[0], variances[0])
    low, high = min(averaged.low, loosest.low), max(averaged.high, loosest.high)
    odds = np.exp(min(np.logaddexp.reduce(log_evidence) - np.log(len(fits)), 100))  # That the ads differ at all.
    if odds < 1 / ALPHA:
        low, high = min(low, 0), max(high, 0)
    return Estimate(float(np.clip(mean * odds / (odds + ODDS_OF_NO_DIFFERENCE), low, high)), low, high)


def _gain_under(model: Fit, served: Served) -> tuple[float, float]:
    """With its variance."""
    amount, gradient = _gain_at(model.quality, served)
    return amount, model.variance(column_sums(gradient)) + _own_variance(amount, served)


def _gain_at(qualities: Floats, served: Served) -> tuple[float, Floats]:
    """What the gain is against would have had a stratum's clicks times its ratio of mean qualities.

    Also returns the gradient in the log qualities, by stratum and ad.
    """
    as_served, otherwise = served.shares * qualities, served.baseline * qualities
    totals = row_sums(as_served) + TINY
    ratios, weights = row_sums(otherwise) / totals, served.clicks / totals
    gained = weights @ row_sums(as_served - otherwise)
    return float(gained), weights[:, None] * (ratios[:, None] * as_served - otherwise)


def _own_variance(amount: float, served: Served) -> float:
    """The clicks that it is a share of vary too."""
    return amount**2 * served.observed.usual_dispersion / (float(served.clicks.sum()) + TINY)
