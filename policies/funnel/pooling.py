"""Pools one stage of the funnel across the ads, by how alike they prove to be.

Under a hypothesis, an ad's factor is Gamma distributed with a given strength, around the campaign's mean times
exp(slope * appeal). A negative slope says that the ads which are clicked most sell least. The hypotheses are averaged
by how well they explain the wins, which are Poisson; gamma_poisson.py has that likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from policies.counts.evidence import TINY, Flags, Floats
from policies.inference.gamma_poisson import log_evidence

STRENGTHS = np.array([1.0, 3, 8, 25, 100, 1000])  # The ads differ by about 1 / sqrt of this.
STRENGTH_ODDS = np.array([0.3, 1, 1, 1, 1, 1.5])
SLOPES, SLOPE_ODDS = np.array([0, -0.7, -1.4, 0.7]), np.array([6, 1, 1, 0.5])


class Factor(NamedTuple):
    """The mean and the variance of its log, for each ad. A part that all ads share is left out."""

    means: Floats
    variances: Floats

    def of_ads(self, chosen: Flags) -> "Factor":
        return Factor(self.means[chosen], self.variances[chosen])


def pooled(wins: Floats, exposure: Floats, appeal: Floats | None = None) -> Factor:
    """`appeal` is each ad's log click rate."""
    tilts = np.zeros((1, 1, len(wins))) if appeal is None else SLOPES[:, None, None] * (appeal - appeal.mean())
    strengths, exposure = STRENGTHS[:, None], exposure * np.exp(tilts)  # By slope, strength and ad.
    mean = (wins.sum() + TINY) / (exposure.sum(axis=2, keepdims=True) + TINY)
    for _ in range(2):
        trust = 1 / (strengths + mean * exposure)
        mean = ((trust * wins).sum(2, keepdims=True) + TINY) / ((trust * exposure).sum(2, keepdims=True) + TINY)
    shapes, rates = strengths + wins, strengths + mean * exposure
    fit = log_evidence(strengths, strengths, shapes, rates)
    fit = (fit + wins * (np.log(mean) + tilts)).sum(axis=2) + np.log(np.outer(SLOPE_ODDS[: len(tilts)], STRENGTH_ODDS))
    belief, means = softmax(fit), tilts + np.log(shapes / rates)
    means -= means.mean(axis=2, keepdims=True)
    average = np.tensordot(belief, means)
    return Factor(average, np.tensordot(belief, 1 / shapes + (means - average) ** 2))
