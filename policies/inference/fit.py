"""How the ads compare with each other, whatever happened to all of them at once.

Ad a's rate in stratum t is taken to be base(t) * quality(a). Given a stratum's clicks, each one falls to ad a with a
chance in proportion to impressions(t, a) * quality(a), and the base drops out. The qualities have a Gamma prior with
mean 1, whose strength is its worth in clicks. The posterior of their logarithms is approximated by a normal
distribution at its mode (Laplace's method).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from policies.counts.evidence import Floats
from policies.inference.observations import Observations

MOST_STEPS, LONGEST_STEP, CLOSE_ENOUGH = 40, 1.0, 1e-3
RIDGE = 1e-12  # Only the prior keeps the Hessian from being singular, and beside huge counts it is rounded away.


class Curvature:
    """The negative Hessian, diag(diagonal) - rows.T @ rows, worked with in the smaller of its two dimensions."""

    def __init__(self, diagonal: Floats, rows: Floats) -> None:
        self._root = np.sqrt(diagonal)
        self._rows = rows / self._root
        self._by_ad = rows.shape[1] <= rows.shape[0]
        inner = self._rows.T @ self._rows if self._by_ad else self._rows @ self._rows.T
        self._inner = np.eye(len(inner)) * (1 + RIDGE) - inner

    def solve(self, vector: Floats) -> Floats:
        scaled = vector / self._root
        if self._by_ad:
            return np.linalg.solve(self._inner, scaled) / self._root
        return (scaled + np.linalg.solve(self._inner, self._rows @ scaled) @ self._rows) / self._root  # Woodbury

    def variances(self) -> Floats:
        """The diagonal of its inverse."""
        if self._by_ad:
            return np.diag(np.linalg.inv(self._inner)) / self._root**2
        return (1 + (self._rows * np.linalg.solve(self._inner, self._rows)).sum(axis=0)) / self._root**2

    def log_determinant(self) -> float:
        return float(2 * np.log(self._root).sum() + np.linalg.slogdet(self._inner)[1])


class Fit(NamedTuple):
    quality: Floats
    curvature: Curvature
    log_evidence: float  # Against all ads being the same.

    def variance(self, gradient: Floats) -> float:
        """Of a function of the log qualities that has this gradient."""
        return max(float(gradient @ self.curvature.solve(gradient)), 0)


def fit(observed: Observations, strength: float, start: Floats | None = None) -> Fit:
    """By Newton's method, which a start from a similar fit shortens."""
    telling = observed.clicks.any(axis=1)
    impressions = observed.impressions[telling] / observed.dispersion
    clicks = observed.clicks[telling] / observed.dispersion
    by_stratum, by_ad = clicks.sum(axis=1), clicks.sum(axis=0)
    if start is None:
        start = (by_ad + strength) / (shared_out(impressions, by_stratum).sum(axis=0) + strength)
    quality = start
    for _ in range(MOST_STEPS):
        expected = shared_out(impressions * quality, by_stratum)
        pull = expected.sum(axis=0) + strength * quality
        curvature = Curvature(pull, expected / np.sqrt(by_stratum)[:, None])
        step = curvature.solve(by_ad + strength - pull)
        longest = np.abs(step).max()
        quality = quality * np.exp(step * LONGEST_STEP / max(longest, LONGEST_STEP))
        if longest < CLOSE_ENOUGH:
            break
    likelihood = by_ad @ np.log(quality) - by_stratum @ np.log(impressions @ quality / impressions.sum(axis=1))
    prior = (strength * (np.log(strength * quality) - quality) - gammaln(strength)).sum()
    volume = (len(quality) * np.log(2 * np.pi) - curvature.log_determinant()) / 2
    return Fit(quality, curvature, float(likelihood + prior + volume))


def shared_out(pull: Floats, by_stratum: Floats) -> Floats:
    """Each stratum's clicks, divided among its ads in proportion to their pull."""
    totals = pull.sum(axis=1)
    return pull * (by_stratum / np.where(totals > 0, totals, 1))[:, None]
