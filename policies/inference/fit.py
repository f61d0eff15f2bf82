"""How the ads compare with each other, whatever happened to all of them at once.

Ad a's rate in stratum t is taken to be base(t) * quality(a). Given a stratum's clicks, each one falls to ad a with a
chance in proportion to impressions(t, a) * quality(a), and the base drops out. The qualities have a Gamma prior with
mean 1, whose strength is its worth in clicks. The posterior of their logarithms is approximated by a normal
distribution at its mode (Laplace's method).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from policies.counts.evidence import Floats
from policies.inference.observations import Observations, Telling
from policies.inference.sums import row_sums

MOST_STEPS, LONGEST_STEP, CLOSE_ENOUGH = 40, 1.0, 1e-3
RIDGE = 1e-12  # Only the prior keeps the Hessian from being singular, and beside huge counts it is rounded away.


class Curvature:
    """The negative Hessian, diag(diagonal) - rows.T @ rows, worked with in the smaller of its two dimensions."""

    def __init__(self, diagonal: Floats, rows: Floats) -> None:
        self._root = np.sqrt(diagonal)
        self._rows = rows / self._root
        self._by_ad = rows.shape[1] <= rows.shape[0]
        inner = self._rows.T @ self._rows if self._by_ad else self._rows @ self._rows.T
        self._inner = -inner
        self._inner.flat[:: len(inner) + 1] += 1 + RIDGE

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
    counts: Telling
    strength: float

    @property
    def log_evidence(self) -> float:
        """Against all ads being the same."""
        (impressions, by_stratum, by_ad), quality, strength = self.counts, self.quality, self.strength
        likelihood = by_ad @ np.log(quality) - by_stratum @ np.log(impressions @ quality / row_sums(impressions))
        prior = (strength * (np.log(strength * quality) - quality) - gammaln(strength)).sum()
        volume = (len(quality) * np.log(2 * np.pi) - self.curvature.log_determinant()) / 2
        return float(likelihood + prior + volume)

    def variance(self, gradient: Floats) -> float:
        """Of a function of the log qualities that has this gradient."""
        return max(float(gradient @ self.curvature.solve(gradient)), 0)


def fit(observed: Observations, strength: float, start: Floats | None = None) -> Fit:
    """By Newton's method, which a start from a similar fit shortens."""
    counts = _with_impressions(observed).telling
    impressions, by_stratum, by_ad = counts
    if start is None:
        start = (by_ad + strength) / (_per(by_stratum, row_sums(impressions)) @ impressions + strength)
    quality, roots = start, np.sqrt(by_stratum)
    for _ in range(MOST_STEPS):
        bases = _per(by_stratum, impressions @ quality)
        pull = quality * (bases @ impressions + strength)
        curvature = Curvature(pull, impressions * quality * (bases / roots)[:, None])
        step = curvature.solve(by_ad + strength - pull)
        longest = np.abs(step).max()
        quality = quality * np.exp(step * (LONGEST_STEP / max(longest, LONGEST_STEP)))
        if longest < CLOSE_ENOUGH:
            break
    return Fit(quality, curvature, counts, strength)


def _with_impressions(observed: Observations) -> Observations:
    """A click says nothing of a rate where its ad has no impression, as when that was imported without its date."""
    is_stray = (observed.impressions == 0) & (observed.clicks > 0)
    return replace(observed, clicks=observed.clicks * ~is_stray) if is_stray.any() else observed


def shared_out(pull: Floats, by_stratum: Floats) -> Floats:
    """Each stratum's clicks, divided among its ads in proportion to their pull."""
    return pull * _per(by_stratum, row_sums(pull))[:, None]


def _per(clicks: Floats, totals: Floats) -> Floats:
    return clicks / np.where(totals > 0, totals, 1)
