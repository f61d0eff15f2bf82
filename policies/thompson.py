"""Thompson sampling (Thompson, 1933): show each ad as often as it is likely to be the best.

The textbook loop draws from each ad's Beta posterior and shows the highest. Here that chance is computed,
so one recommendation can serve any number of impressions.

>>> weights(Evidence(impressions=np.array([1, 1]), clicks=np.array([1, 0]))).round(2)
array([0.83, 0.17])
"""

import numpy as np
from scipy.special import betainc, expit

from policies.evidence import Evidence, Floats

# Where the integral is sampled, in standard deviations of one ad's log-odds.
STEPS = np.sinh(np.linspace(-2.1, 2.1, 33)) * 2
SHARED_KNOTS = 160


def weights(evidence: Evidence) -> Floats:
    clicks = evidence.clicks.astype(np.float64)
    return chance_of_highest(clicks + 1, evidence.impressions - clicks + 1)


def chance_of_highest(a: Floats, b: Floats) -> Floats:
    """Each ad's chance of being the highest of independent Beta(a, b) draws, to 0.001."""
    centre, spread = np.log(a / b), np.sqrt(1 / a + 1 / b)
    floors = centre + STEPS[0] * spread
    contenders = np.flatnonzero(centre + STEPS[-1] * spread > floors.max())
    result = np.zeros(len(a))
    if len(contenders) == 1:
        result[contenders] = 1
        return result
    a, b = a[contenders], b[contenders]
    knots = _knots(centre[contenders], spread[contenders], floors.max())

    # Each ad's mass in each cell, by Simpson's rule on the log-odds scale, where no density has a pole.
    points = np.empty(2 * len(knots) - 1)
    points[::2], points[1::2] = knots, (knots[1:] + knots[:-1]) / 2
    log_density = np.outer(points, a) - np.outer(np.logaddexp(0, points), a + b)
    density = np.exp(np.maximum(log_density - log_density.max(axis=0), -100))
    mass = (density[:-1:2] + 4 * density[1::2] + density[2::2]) * np.diff(knots)[:, None]
    below = betainc(a, b, expit(knots[0]))
    cdf = np.vstack([below, mass * ((1 - below) / mass.sum(axis=0))]).cumsum(axis=0)

    # The maximum falls in a cell with a known chance, which the ads share by how fast their log CDFs rise.
    log_cdf = np.log(np.maximum(cdf, 1e-300))
    rise = np.diff(log_cdf, axis=0)
    chances = (np.diff(np.exp(log_cdf.sum(axis=1))) / np.maximum(rise.sum(axis=1), 1e-300)) @ rise
    result[contenders] = np.maximum(chances, 0)
    return result / result.sum()


def _knots(centre: Floats, spread: Floats, floor: float) -> Floats:
    """A grid that is fine wherever an ad's density is, at a cost that grows only linearly with the ads."""
    own = centre[:, None] + spread[:, None] * STEPS
    pooled = np.sort(own[own > floor])
    shared = pooled[:: -(len(pooled) // SHARED_KNOTS + 1)]
    leaders = own[np.argsort(centre - 2 * spread, kind="stable")[-2:]]
    return np.unique(np.concatenate([[floor], shared, leaders[leaders > floor]]))
