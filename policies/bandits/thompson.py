"""Thompson sampling (Thompson, 1933): show each ad as often as it is likely to be the best.

The textbook loop draws from each ad's Beta posterior and shows the highest. Here that chance is computed,
so one recommendation can serve any number of impressions.

>>> weights(Evidence(impressions=np.array([1, 1]), clicks=np.array([1, 0]))).round(2)
array([0.83, 0.17])
"""

import numpy as np
from scipy.special import betainc, expit

from policies.bandits.policy import Beliefs, Policy
from policies.counts.evidence import Evidence, Floats
from policies.counts.kinds import CLICKS, CONVERSIONS

# Where the integral is sampled, in standard deviations of one ad's log-odds.
STEPS = np.sinh(np.linspace(-2.1, 2.1, 33)) * 2
SHARED_KNOTS = 160


def weights(evidence: Evidence) -> Floats:
    return chance_of_highest(*_posterior(evidence))


def beliefs(evidence: Evidence) -> Beliefs:
    return Beliefs.from_beta(*_posterior(evidence))


def _posterior(evidence: Evidence) -> tuple[Floats, Floats]:
    clicks = evidence.clicks.astype(np.float64)
    return clicks + 1, evidence.impressions - clicks + 1


def chance_of_highest(a: Floats, b: Floats) -> Floats:
    """Each ad's chance of being the highest of independent Beta(a, b) draws, to 0.001."""
    centre, spread = np.log(a / b), np.sqrt(1 / a + 1 / b)
    own = centre[:, None] + spread[:, None] * STEPS
    floor = own[:, 0].max()
    [contenders] = (own[:, -1] > floor).nonzero()
    result = np.zeros(len(a))
    if len(contenders) == 1:
        result[contenders] = 1
        return result
    a, b = a[contenders], b[contenders]
    knots = _knots(own[contenders], (centre - 2 * spread)[contenders], floor)

    # Each ad's mass in each cell, by Simpson's rule on the log-odds scale, where no density has a pole.
    cells = len(knots) - 1
    points = np.concatenate([knots, (knots[1:] + knots[:-1]) / 2])
    log_density = a[:, None] * points - (a + b)[:, None] * np.logaddexp(0, points)
    density = np.exp(np.maximum(log_density - log_density.max(axis=1, keepdims=True), -100))
    mass = (density[:, :cells] + density[:, 1 : cells + 1] + 4 * density[:, -cells:]) * (knots[1:] - knots[:-1])
    below = betainc(a, b, expit(floor))[:, None]
    cdf = np.concatenate([below, mass * ((1 - below) / mass.sum(axis=1, keepdims=True))], axis=1).cumsum(axis=1)

    # The maximum falls in a cell with a known chance, which the ads share by how fast their log CDFs rise.
    log_cdf = np.log(np.maximum(cdf, 1e-300))
    rise, highest = log_cdf[:, 1:] - log_cdf[:, :-1], np.exp(log_cdf.sum(axis=0))
    result[contenders] = np.maximum(rise @ ((highest[1:] - highest[:-1]) / np.maximum(rise.sum(axis=0), 1e-300)), 0)
    return result / result.sum()


def _knots(own: Floats, standing: Floats, floor: float) -> Floats:
    """A grid that is fine wherever an ad's density is, at a cost that grows only linearly with the ads."""
    pooled = own[own > floor]
    pooled.sort()
    leaders = own[standing.argsort(kind="stable")[-2:]]
    knots = np.concatenate([[floor], pooled[:: -(len(pooled) // SHARED_KNOTS + 1)], leaders[leaders > floor]])
    knots.sort()
    return knots


POLICY = Policy("thompson", weights, rewards=(CLICKS, CONVERSIONS), beliefs=beliefs)
