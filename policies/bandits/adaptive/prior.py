"""What to believe of an ad before its own clicks, learned from all the campaign's ads (empirical Bayes).

The model is rate ~ Gamma(shape k, rate k / m) and clicks ~ Poisson(rate * exposure), for mean m and strength k.
"""

from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import TINY, Floats
from policies.inference.gamma_poisson import log_evidence


class Prior(NamedTuple):
    rate: float
    strength: float  # Its worth in clicks.


FLAT = Prior(rate=0.5, strength=1.0)  # One click in two impressions, which is `thompson`'s Beta(1, 1).


def pooled_prior(clicks: Floats, exposure: Floats, parameters: Parameters) -> Prior:
    """Takes each ad's totals. The rate is hopeful: an ad is taken to be as good as the best so far."""
    mean, strength = _fit(clicks, exposure, parameters)
    best = float(((clicks + strength) / (exposure + strength / mean)).max())  # The highest posterior mean.
    hope = min(1, parameters.hopeful_ads / len(clicks))
    return Prior(mean + hope * (best - mean), strength)


def _fit(clicks: Floats, exposure: Floats, parameters: Parameters) -> tuple[float, float]:
    """The mean and the strength, averaged over the candidate strengths by how well each explains the clicks."""
    candidates = np.array(parameters.strengths, np.float64)
    strengths = candidates[:, None]  # Arrays have a row per candidate and a column per ad.

    # The likeliest m solves sum((clicks - m * exposure) / (k + m * exposure)) = 0. Holding the divisors fixed
    # makes that a weighted mean, which is iterated from the plain one.
    means = (clicks.sum() + TINY) / (exposure.sum() + TINY)
    for _ in range(parameters.prior_fit_rounds):
        trust = 1 / (strengths + means * exposure)
        means = ((trust @ clicks + TINY) / (trust @ exposure + TINY))[:, None]

    prior_exposure = strengths / means
    log_likelihood = log_evidence(strengths, prior_exposure, strengths + clicks, prior_exposure + exposure).sum(axis=1)
    belief = np.exp(log_likelihood - log_likelihood.max())
    belief /= belief.sum()
    # 1 / k is the rates' relative variance, and it is variances that average.
    return float(belief @ means[:, 0]), 1 / float(belief @ (1 / candidates))
