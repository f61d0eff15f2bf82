"""One ad against each of its rivals, with intervals that stay valid however often one looks.

In each stratum the two ads' clicks and misses make a 2 by 2 table. Given its margins, the first ad's clicks have a
distribution that depends only on x, the log of the odds ratio. A value of x is ruled out once the likelihood,
averaged over a prior, exceeds its own by 1 / alpha. By Ville's inequality, that ever happens to the true value with a
chance of at most alpha.

Strata in which the two ads were split alike are first pooled. That loses nothing, and bounds the work.

Throughout, n1 and k1 are the first ad's impressions and clicks, and n2 and k2 are the rival's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from policies.counts.evidence import TINY, Counts, Flags, Floats
from policies.inference.observations import Observations
from policies.inference.spread import spread_over_time
from policies.inference.sums import cell_sums

PRIOR_SCALE = 0.2  # Of a Cauchy distribution: half of all pairs are taken to differ by less than about 20%.
STEPS = np.linspace(-7, 7, 25)  # Where the likelihood is computed, in standard errors from its peak.
FURTHEST = 12.0  # No larger log odds ratio is told from this one.
LEAST_CELL = 1e-100  # Keeps a logarithm finite.
CELLS_AT_ONCE = 1 << 18
BAND_WIDTH, BANDS = 0.25, 97  # Of the log of the ratio of two ads' impressions. The middle one is for an even split.


class Pairs(NamedTuple):
    """An entry for each rival. A lift is the first ad's rate over the rival's, less 1."""

    lift: Floats  # NaN where the two have no click in a stratum that they share.
    low: Floats
    high: Floats  # May be infinite.
    shared: Floats  # What their shared impressions are worth: the sum over strata of 1 / (1 / n1 + 1 / n2).
    variance: Floats  # Of the log of their rates' ratio, times `shared`.
    apart: Flags  # They ran at the same time, but were never shown where both were eligible.
    both_eligible: Floats  # About what share of the traffic may see either.
    own_rate: Floats  # The two rates that the lift compares: each ad's, over the strata that they share.
    rival_rate: Floats
    own_share: Floats  # The first ad's part of the two's impressions, weighted as in `shared`.
    dispersion: Floats  # With what repeat visitors and the spread over time add.


def compare_pairs(observed: Observations, first: int, rivals: Counts, alpha: float) -> Pairs:
    size = max(1, CELLS_AT_ONCE // max(len(STEPS) * min(len(observed.clicks), BANDS), len(observed.clicks), 1))
    parts = [_compare(observed, first, rivals[at : at + size], alpha) for at in range(0, len(rivals), size)]
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _compare(observed: Observations, first: int, rivals: Counts, alpha: float) -> Pairs:
    sides = observed.beside(first, rivals)
    n1, k1, n2, k2 = _pooled(sides)
    size = np.maximum(n1 + n2, 1)
    worth = n1 * n2 / size
    shared = worth.sum(axis=0)
    share = _mean(n1 / size, worth, 0.5)
    rate = _mean((k1 + k2) / size, worth, 0)
    own_rate, rival_rate = ((k * n / size).sum(axis=0) / (shared + TINY) for k, n in ((k1, n2), (k2, n1)))
    # The smaller of the two samples makes most of the noise.
    dispersion = (1 - share) * observed.dispersion[first] + share * observed.dispersion[rivals]
    dispersion = spread_over_time(*_residuals(sides, own_rate, rival_rate), observed.periods, dispersion)

    low, high = _log_odds_interval(n1, k1, n2, k2, dispersion, alpha)

    with np.errstate(divide="ignore", invalid="ignore"):
        lift = own_rate / rival_rate - 1
        variance = dispersion * (1 - rate) / rate
    eligible = observed.eligible_shares
    both_eligible = np.minimum(eligible[first], eligible[rivals])
    apart = (shared == 0) & (observed.impressions[:, first] @ observed.impressions[:, rivals] > 0)
    # Where the strata's rates lie far apart, one odds ratio does not give quite the ratio of the rates.
    low, high = np.fmin(_as_lift(low, share, rate), lift), np.fmax(_as_lift(high, share, rate), lift)
    return Pairs(lift, low, high, shared, variance, apart, both_eligible, own_rate, rival_rate, share, dispersion)


def _log_odds_interval(
    n1: Floats, k1: Floats, n2: Floats, k2: Floats, dispersion: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """For each rival, the lowest and the highest x that are not ruled out."""
    size = np.maximum(n1 + n2, 1)

    # Mantel and Haenszel's estimate places the grid. A quarter keeps it finite where an ad has no clicks.
    ahead, behind = (k1 * (n2 - k2) / size).sum(axis=0), (k2 * (n1 - k1) / size).sum(axis=0)
    error = np.sqrt(dispersion * (1 / (ahead + 0.25) + 1 / (behind + 0.25)) / 2)
    grid = np.clip(np.log((ahead + 0.25) / (behind + 0.25))[:, None] + error[:, None] * STEPS, -FURTHEST, FURTHEST)

    likelihood = np.zeros_like(grid)
    strata, pairs = ((n1 * n2 > 0) & (k1 + k2 > 0) & (k1 + k2 < size)).nonzero()
    tables = (counts[strata, pairs][:, None] for counts in (n1, n2, k1, k2))
    np.add.at(likelihood, pairs, log_likelihood(*tables, x=grid[pairs]))
    likelihood /= dispersion[:, None]

    edges = np.hstack([grid[:, :1], (grid[:, 1:] + grid[:, :-1]) / 2, grid[:, -1:]])
    prior = np.diff(np.arctan(edges / PRIOR_SCALE)) / np.pi
    least = _log_mean(likelihood, prior) + np.log(alpha)
    return _crossing(grid, likelihood, least), -_crossing(-grid[:, ::-1], likelihood[:, ::-1], least)


def _log_mean(logs: Floats, weights: Floats) -> Floats:
    """Of each row's exponentials. It is scipy's logsumexp, which takes ten times as long for so few values."""
    with np.errstate(divide="ignore"):
        return np.logaddexp.reduce(logs + np.log(weights), axis=1)


def _pooled(sides: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each side's impressions and clicks, by band and rival.

    A band's impressions are divided as its strata's were, weighted by their clicks. So the clicks that two equal ads
    can expect stay exactly as they were.
    """
    (n1, k1), (n2, k2) = sides
    is_shared = ((n1 > 0) & (n2 > 0)).T
    rivals = np.arange(len(is_shared)).repeat(is_shared.sum(axis=1))
    n1, k1, n2, k2 = (counts.T[is_shared] for counts in (n1, k1, n2, k2))
    bands = np.clip(np.rint(np.log(n1 / n2) / BAND_WIDTH), -(BANDS // 2), BANDS // 2).astype(np.intp)
    bands -= bands.min(initial=0)
    shape = int(bands.max(initial=0)) + 1, sides.shape[-1]
    cells = bands * shape[1] + rivals

    def summed(amounts: Floats) -> Floats:
        return cell_sums(cells, amounts, shape)

    size, weights = summed(n1 + n2), k1 + k2 + TINY * (n1 + n2)
    of_first = size * summed(weights * n1 / (n1 + n2)) / np.maximum(summed(weights), LEAST_CELL)
    of_rival = size - of_first
    return of_first, np.minimum(summed(k1), of_first), of_rival, np.minimum(summed(k2), of_rival)


def _residuals(sides: Floats, own_rate: Floats, rival_rate: Floats) -> tuple[Floats, Floats]:
    """By stratum and rival: the first ad's clicks beyond those that the two rates give it, and their variance."""
    (n1, k1), (n2, k2) = sides
    chances = n1 * own_rate / (n1 * own_rate + n2 * rival_rate + LEAST_CELL)
    excess = (k1 - (k1 + k2) * chances) * (n1 * n2 > 0)
    return excess, (k1 + k2) * chances * (1 - chances) * (1 - np.minimum(own_rate, rival_rate))


def log_likelihood(n1: Floats, n2: Floats, k1: Floats, k2: Floats, *, x: Floats) -> Floats:
    """Of a table at the log odds ratio x, less that at 0.

    The exact one needs the cumulant generating function of the hypergeometric distribution. Its saddlepoint
    approximation has the right variance when multiplied by n / (n - 1). With 1.5 in place of 1, it overstates
    no table's evidence by more than 1% for odds ratios from 1/4 to 4, where the prior has nine tenths of its weight.

    In a table of a few impressions it understates the evidence for a large x, which would pull the interval towards
    0. There a binomial distribution with the same range and mean is closer. Its function is never below the true one
    (Hoeffding, 1956), and equals it where a margin is 1.
    """
    size = n1 + n2
    # Counting the misses in place of the clicks only turns x round. The rarer of the two keeps more digits.
    turned = k1 + k2 > size / 2
    k1, k2, x = np.where(turned, n1 - k1, k1), np.where(turned, n2 - k2, k2), np.where(turned, -x, x)
    clicks = k1 + k2
    fitted, level = _first_ads_clicks(n1, n2, clicks, np.exp(x)), clicks * n1 / size
    fitted_cells = (fitted, n1 - fitted, clicks - fitted, n2 - clicks + fitted)
    level_cells = (level, (size - clicks) * n1 / size, clicks * n2 / size, (size - clicks) * n2 / size)
    divergence = sum(
        rel_entr(np.maximum(cell, 0), np.maximum(at_level, LEAST_CELL))
        for cell, at_level in zip(fitted_cells, level_cells, strict=True)
    )
    correction = np.maximum(size, 2) / (np.maximum(size, 2) - 1.5)  # Weighted impressions can add up to less than 2.
    saddlepoint = correction * (x * (fitted - level) - divergence)
    trials = np.minimum(np.minimum(n1, n2), clicks)
    chance = np.clip((level - np.maximum(clicks - n2, 0)) / np.maximum(trials, LEAST_CELL), 0, 1)
    binomial = trials * (np.log1p(chance * np.expm1(x)) - chance * x)
    return x * (k1 - level) - np.minimum(saddlepoint, binomial)


def _first_ads_clicks(n1: Floats, n2: Floats, clicks: Floats, odds_ratio: Floats) -> Floats:
    """For these margins and the odds ratio r, the root of a (n2 - clicks + a) = r (n1 - a) (clicks - a)."""
    linear, constant = n2 - clicks + odds_ratio * (n1 + clicks), odds_ratio * n1 * clicks
    return 2 * constant / (linear + np.sqrt(np.maximum(linear**2 + 4 * (1 - odds_ratio) * constant, 0)))


def _as_lift(x: Floats, share: Floats, rate: Floats) -> Floats:
    """The lift that a log odds ratio means for two ads with this split and this common rate."""
    rate = np.clip(rate, 1e-12, 1 - 1e-9)
    first = _first_ads_clicks(share, 1 - share, rate, np.exp(np.clip(x, -FURTHEST, FURTHEST)))
    ratio = (first / share) / (np.maximum(rate - first, 1e-300) / (1 - share))
    return np.where(np.isfinite(x), ratio - 1, np.maximum(x, -1))


def _crossing(grid: Floats, likelihood: Floats, least: Floats) -> Floats:
    """Where each row first rises to its least, or minus infinity if it starts above."""
    rows, inside = np.arange(len(grid)), (likelihood >= least[:, None]).argmax(axis=1)
    outside = np.maximum(inside - 1, 0)
    rise = np.maximum(likelihood[rows, inside] - likelihood[rows, outside], 1e-300)
    part = np.clip((least - likelihood[rows, outside]) / rise, 0, 1)
    return np.where(inside > 0, grid[rows, outside] + part * (grid[rows, inside] - grid[rows, outside]), -np.inf)


def _mean(values: Floats, weights: Floats, default: float) -> Floats:
    totals = weights.sum(axis=0)
    return np.where(totals > 0, (values * weights).sum(axis=0) / np.where(totals > 0, totals, 1), default)
