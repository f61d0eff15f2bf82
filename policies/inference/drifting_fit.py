"""How the ads compare with each other in each stage of a campaign, when that may drift.

It is the model of fit.py, but each ad has a quality for each stage, and their logarithms have a normal prior with a
given covariance. The posterior is again approximated at its mode.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats
from policies.inference.fit import CLOSE_ENOUGH, LONGEST_STEP, MOST_STEPS, RIDGE, shared_out
from policies.inference.observations import Observations
from policies.inference.sums import row_sums


class StagedCurvature:
    """The negative Hessian is a block for each ad, less a term of rank one for each stage (Woodbury)."""

    def __init__(self, precision: Floats, expected: Floats) -> None:
        """Takes the prior's, and the clicks that are expected by stage and ad."""
        stages = np.eye(len(precision))
        self._blocks = precision + expected.T[:, None] * stages
        self._inverses = np.linalg.inv(self._blocks)
        self._rows = expected.T / np.sqrt(row_sums(expected) + TINY)  # By ad and stage.
        across = (self._rows[:, :, None] * self._inverses * self._rows[:, None, :]).sum(axis=0)
        self._inner = stages * (1 + RIDGE) - across

    def solve(self, by_stage_and_ad: Floats) -> Floats:
        first = self._within_blocks(by_stage_and_ad.T)
        across = np.linalg.solve(self._inner, (self._rows * first).sum(axis=0))
        return (first + self._within_blocks(self._rows * across)).T

    def _within_blocks(self, by_ad_and_stage: Floats) -> Floats:
        return (self._inverses @ by_ad_and_stage[..., None])[..., 0]

    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self._blocks)[1].sum() + np.linalg.slogdet(self._inner)[1])


class DriftingFit(NamedTuple):
    logs: Floats  # Of the qualities, by stage and ad.
    curvature: StagedCurvature
    log_evidence: float  # Up to a term that is the same for every covariance.

    def variance(self, gradient: Floats) -> float:
        return max(float(np.vdot(gradient, self.curvature.solve(gradient))), 0)


class Stages(NamedTuple):
    """Runs of strata."""

    of_stratum: Counts  # It rises from 0 by steps of one.
    firsts: Counts  # The first stratum of each.

    def summed(self, by_stratum_and_ad: Floats) -> Floats:
        return np.add.reduceat(by_stratum_and_ad, self.firsts)

    def repeated(self, by_stage_and_ad: Floats) -> Floats:
        """By stratum and ad, with each ad's column contiguous as in a timeline."""
        return by_stage_and_ad.T.take(self.of_stratum, axis=1).T


def fit_drifting(observed: Observations, stages: Stages, covariances: Iterable[Floats]) -> Iterator[DriftingFit]:
    """Under each covariance. A fit starts from the one before it."""
    impressions, clicks = observed.impressions / observed.dispersion, observed.clicks / observed.dispersion
    by_stratum, by_stage = row_sums(clicks), stages.summed(clicks)
    logs, pull = np.zeros_like(by_stage), impressions
    for covariance in covariances:
        precision = np.linalg.inv(covariance).astype(np.float64)
        for _ in range(MOST_STEPS):
            expected = stages.summed(shared_out(pull, by_stratum))
            curvature = StagedCurvature(precision, expected)
            step = curvature.solve(by_stage - expected - precision @ logs)
            longest = np.abs(step).max()
            logs = logs + step * (LONGEST_STEP / max(longest, LONGEST_STEP))
            pull = impressions * stages.repeated(np.exp(logs))
            if longest < 10 * CLOSE_ENOUGH:
                break
        likelihood = np.vdot(by_stage, logs) - by_stratum @ np.log(row_sums(pull) + TINY)
        prior = -(np.vdot(logs, precision @ logs) + logs.shape[1] * np.linalg.slogdet(covariance)[1]) / 2
        yield DriftingFit(logs, curvature, float(likelihood + prior - curvature.log_determinant() / 2))
