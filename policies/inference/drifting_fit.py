"""How the ads compare with each other in each stage of a campaign, when that may drift.

It is the model of fit.py, but each ad has a quality for each stage, and their logarithms have a normal prior with a
given covariance. The posterior is again approximated at its mode.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats
from policies.inference.fit import CLOSE_ENOUGH, LONGEST_STEP, MOST_STEPS, RIDGE, shared_out
from policies.inference.observations import Observations


class Curvature:
    """The negative Hessian is a block for each ad, less a term of rank one for each stage (Woodbury)."""

    def __init__(self, precision: Floats, expected: Floats) -> None:
        """Takes the prior's, and the clicks that are expected by stage and ad."""
        stages = np.eye(len(precision))
        self._blocks = precision + expected.T[:, None] * stages
        self._inverses, self._rows = (
            np.linalg.inv(self._blocks),
            expected / np.sqrt(expected.sum(axis=1) + TINY)[:, None],
        )
        self._inner = stages * (1 + RIDGE) - np.einsum("sa,ast,ta->st", self._rows, self._inverses, self._rows)

    def solve(self, by_stage_and_ad: Floats) -> Floats:
        def within_blocks(values: Floats) -> Floats:
            return np.einsum("ast,ta->sa", self._inverses, values)

        first = within_blocks(by_stage_and_ad)
        across = np.linalg.solve(self._inner, (self._rows * first).sum(axis=1))
        return first + within_blocks(self._rows * across[:, None])

    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self._blocks)[1].sum() + np.linalg.slogdet(self._inner)[1])


class DriftingFit(NamedTuple):
    logs: Floats  # Of the qualities, by stage and ad.
    curvature: Curvature
    log_evidence: float  # Up to a term that is the same for every covariance.

    def variance(self, gradient: Floats) -> float:
        return max(float(np.vdot(gradient, self.curvature.solve(gradient))), 0)


def fit_drifting(observed: Observations, stages: Counts, covariance: Floats, start: Floats | None) -> DriftingFit:
    """`stages` has each stratum's, and rises from 0 by steps of one."""
    impressions, clicks = observed.impressions / observed.dispersion, observed.clicks / observed.dispersion
    firsts, by_stratum, precision = (
        np.flatnonzero(np.diff(stages, prepend=-1)),
        clicks.sum(axis=1),
        np.linalg.inv(covariance).astype(np.float64),
    )
    by_stage = np.add.reduceat(clicks, firsts)
    logs = np.zeros_like(by_stage) if start is None else start
    for _ in range(MOST_STEPS):
        expected = np.add.reduceat(shared_out(impressions * np.exp(logs)[stages], by_stratum), firsts)
        curvature = Curvature(precision, expected)
        step = curvature.solve(by_stage - expected - precision @ logs)
        longest = np.abs(step).max()
        logs = logs + step * LONGEST_STEP / max(longest, LONGEST_STEP)
        if longest < 10 * CLOSE_ENOUGH:
            break
    likelihood = np.vdot(by_stage, logs) - by_stratum @ np.log((impressions * np.exp(logs)[stages]).sum(axis=1) + TINY)
    prior = -(np.vdot(logs, precision @ logs) + logs.shape[1] * np.linalg.slogdet(covariance)[1]) / 2
    return DriftingFit(logs, curvature, float(likelihood + prior - curvature.log_determinant() / 2))
