"""Follows each ad's rate as it drifts or jumps, forgetting only as fast as the campaign is seen to change.

The campaign's life is cut into stages. A rate is steady within a stage, and its logarithm takes a random step
between stages. A hypothesis gives the variance of every step. Each is followed through the stages, and they are
then averaged by how well they predicted the clicks.

Belief in a rate is a Gamma distribution. Its shape and rate are the clicks and the exposure that it is worth.
"""

from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.jumps import find_jumps
from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import TINY, Floats
from policies.inference.gamma_poisson import log_evidence


class Belief(NamedTuple):
    clicks: Floats
    exposure: Floats


class Hypotheses(NamedTuple):
    drifts: Floats
    prior_odds: Floats
    step_variances: Floats  # A row per step between stages, and a column per hypothesis.


def current_belief(clicks: Floats, exposure: Floats, prior: Belief, parameters: Parameters) -> tuple[Belief, float]:
    """Takes counts by period and ad. Returns the belief in each ad's rate now, and the expected drift."""
    running_clicks, running_exposure = clicks.cumsum(axis=0), exposure.cumsum(axis=0)
    life = running_exposure.sum(axis=1) / (running_exposure[-1].sum() + TINY)  # The share lived by each period's end.
    jumps = find_jumps(running_clicks, running_exposure, parameters)
    regular_ends = life[:-1].searchsorted(np.arange(1, parameters.stages) / parameters.stages)
    ends = np.array(sorted({*regular_ends.tolist(), *jumps, len(life) - 1}))  # The last period of each stage.

    hypotheses = _hypotheses(_per_stage(life[ends]), [jumps.get(end, 0) for end in ends[:-1].tolist()], parameters)
    seen = np.empty((len(ends), 2, 1, clicks.shape[1]))  # By stage, clicks or exposure, any hypothesis, and ad.
    seen[:, 0, 0], seen[:, 1, 0] = running_clicks[ends], running_exposure[ends]
    before, after = _follow(prior, _per_stage(seen), hypotheses.step_variances)

    fit = _log_likelihood(before, after)
    chances = hypotheses.prior_odds * np.exp(fit - fit.max())
    chances /= chances.sum()

    # One Gamma stands for the mixture, with the hypotheses' average mean and average relative variance, 1 / clicks.
    rate = chances @ (after.clicks[-1] / after.exposure[-1])
    worth = 1 / (chances @ (1 / after.clicks[-1]))
    return Belief(worth, worth / rate), float(chances @ hypotheses.drifts)


def _per_stage(running: Floats) -> Floats:
    amounts = running.copy()
    amounts[1:] -= running[:-1]
    return amounts


def _hypotheses(lengths: Floats, jump_variances: list[float], parameters: Parameters) -> Hypotheses:
    """Takes each stage's share of the campaign's life, and the variance of the jump, or 0, at each step."""
    drifts, odds = np.array(parameters.drifts, np.float64), np.array(parameters.drift_prior, np.float64)
    between_middles = (lengths[1:] + lengths[:-1]) / 2
    gradual = between_middles[:, None] * drifts  # A random walk's variance grows in proportion to time.
    jumps = len(jump_variances) - jump_variances.count(0)
    if not jumps:
        return Hypotheses(drifts, odds, gradual)
    # Enough drift also looks like a jump, so each drift is tried with and without the jumps.
    return Hypotheses(
        np.concatenate([drifts, drifts]),
        np.concatenate([odds, odds * np.exp(-parameters.jump_log_odds * jumps)]),
        np.concatenate([gradual, gradual + np.array(jump_variances)[:, None]], axis=1),
    )


def _follow(prior: Belief, seen: Floats, step_variances: Floats) -> tuple[Belief, Belief]:
    """The belief before and after each stage's counts, by stage, hypothesis and ad.

    The logarithm of a Gamma worth a clicks has a variance of about 1 / a, and a step adds v. So the belief is then
    worth 1 / (1 / a + v) = a / (1 + v * a) clicks. Its exposure is divided by the same, which keeps its mean.
    """
    before = np.empty((len(seen), 2, step_variances.shape[1], len(prior.clicks)))
    before[0, 0], before[0, 1] = prior
    for start, counts, variance, next_start in zip(before, seen, step_variances[:, :, None], before[1:], strict=False):
        known = start + counts
        known_clicks = known[0]
        np.divide(known, 1.0 + variance * known_clicks, out=next_start)
    after = before + seen
    return Belief(before[:, 0], before[:, 1]), Belief(after[:, 0], after[:, 1])


def _log_likelihood(before: Belief, after: Belief) -> Floats:
    """Of all the clicks under each hypothesis, up to a term that is the same for all."""
    return log_evidence(before.clicks, before.exposure, after.clicks, after.exposure).sum(axis=(0, 2))
