"""An ad's chance of being the best, and what keeping it is expected to cost.

Both rest on a verdict's own pairs, and so allow for whatever those do. The pairs are first restated as one plain count
for each ad, which has the same lifts and the same noise.

The ads' rates are taken to be Gamma around a common mean. How alike they are is not known, so the answer is averaged
over several strengths of that prior, each by how well it explains the counts. The cube root of a Gamma variable is
nearly normal (Wilson and Hilferty, 1931), so the integrals are cheap sums over a grid, and nothing is drawn.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from policies.counts.evidence import TINY, Counts, Floats
from policies.inference.gamma_poisson import log_evidence
from policies.inference.verdict import Verdict

# The prior's worth in clicks, and the odds on each. The ads differ by about 1 / sqrt of it.
STRENGTHS = np.array([3, 6, 12, 25, 50, 200, 2000])
STRENGTH_ODDS = np.array([0.2, 0.3, 0.28, 0.13, 0.05, 0.03, 0.01])
# The ads may also not differ at all. If that were ruled out, one of two such ads would be given 95% in a tenth of all
# large campaigns. So a chance passes SURE only as far as it does with this strength among the others. Below that, and
# for the loss, it is left out: real ads do differ, and it would understate both.
SURE, SAME_STRENGTH = 0.9, 1e9
SAME_ODDS = 0.3  # For two ads. They fall with the square of the number of rivals.
# However alike the rest are, one ad may be unlike them. Otherwise a crowd of equal ads would explain away a winner.
ODD_STRENGTH, ODD_ADS = 3.0, 0.03  # The second is how many a campaign is expected to have.
STEPS = np.linspace(-4.8, 4.8, 25)  # Of the grid, in standard deviations.
MEAN_ROUNDS = 3
ADS_AT_ONCE = 100
NEGLIGIBLE = 1e-4  # A strength with a smaller chance is not worked out.
LEAST_CLICKS = 0.5  # For a leader that has none beside some rival.


class Choice(NamedTuple):
    chance_best: float
    expected_loss: float  # The best ad's rate less this one's, as a share of this one's.

    def hedged(self, other: "Choice", trust: float) -> "Choice":
        """For when this one holds only with the chance `trust`, and otherwise the other does."""
        return Choice(*(trust * mine + (1 - trust) * theirs for mine, theirs in zip(self, other, strict=True)))


def choose(verdict: Verdict | None, ad: int, rivals: int) -> Choice:
    """Of keeping this ad, given by its column. Nothing is known of those rivals that the verdict lacks."""
    clicks, exposure = np.zeros((2, rivals + 1))
    place = 0
    if verdict:
        columns = [verdict.leader, *verdict.rivals.tolist()]
        clicks[: len(columns)], exposure[: len(columns)] = _plain_counts(verdict)
        place = columns.index(ad) if ad in columns else rivals
    chances, beliefs = _posterior(clicks, exposure)
    (chance_best, cautious_chance), (shortfall, _), (rate, _) = _integrals(beliefs, place) @ chances.T
    if chance_best > SURE:
        chance_best = max(SURE, cautious_chance)
    return Choice(float(chance_best), float(shortfall / rate))


def _plain_counts(verdict: Verdict) -> tuple[Floats, Floats]:
    """Poisson clicks, and those that the leader's rate would have given. The leader is first, then its rivals.

    The leader's noise is common to all the pairs. It is taken from the pair that knows the leader best, and the rest
    of each pair's noise goes to the rival.
    """
    pairs, share = verdict.pairs, verdict.pairs.own_share.clip(TINY, 1 - TINY)
    misses = 1 - share * pairs.own_rate - (1 - share) * pairs.rival_rate
    least_misses = share * (1 - share) / (pairs.shared + 1)  # One in all their impressions.
    worth = pairs.shared / (pairs.dispersion * np.maximum(misses, least_misses))
    own_shown, rival_shown = worth / (1 - share), worth / share
    own_clicks = pairs.own_rate * own_shown
    fullest = own_clicks.argmax()
    if not own_clicks[fullest]:
        return np.append(0, pairs.rival_rate * rival_shown), np.append(own_shown.max(), rival_shown)

    own_rate = np.maximum(pairs.own_rate, np.minimum(pairs.own_rate[fullest], LEAST_CLICKS / (own_shown + TINY)))
    common = np.minimum(own_rate * own_shown / own_clicks[fullest], 1) * (1 - share)
    shown = worth / (1 - common)
    return np.append(own_clicks[fullest], pairs.rival_rate * shown), np.append(own_clicks[fullest], own_rate * shown)


class _Beliefs(NamedTuple):
    """The cube root of each ad's rate, as a mixture of two normals: if it is like the rest, and if it is not.

    The axes are those two, the strength and the ad.
    """

    weights: Floats
    centres: Floats
    widths: Floats

    def all_below(self, ads: Counts, grid: Floats) -> Floats:
        """By strength and point of the grid: the chance that all these ads lie below it."""
        chances = np.ones_like(grid)
        for first in range(0, len(ads), ADS_AT_ONCE):
            weights, centres, widths = (each[..., ads[first : first + ADS_AT_ONCE], None] for each in self)
            chances *= (weights * ndtr((grid[:, None] - centres) / widths)).sum(axis=0).prod(axis=1)
        return chances


def _posterior(clicks: Floats, exposure: Floats) -> tuple[Floats, _Beliefs]:
    """The chance of each strength that matters, and what it makes of the ads.

    The chances have two rows: if the ads are known to differ, and if they may be the same.
    """
    strengths = np.append(STRENGTHS, SAME_STRENGTH)[:, None]
    odds = np.append(STRENGTH_ODDS, SAME_ODDS / (len(clicks) - 1) ** 2)
    means = np.full_like(strengths, (clicks.sum() + TINY) / (exposure.sum() + TINY))
    for _ in range(MEAN_ROUNDS):
        trust = strengths / (strengths + means * exposure)
        means = ((trust @ clicks + TINY) / (trust @ exposure + TINY))[:, None]
    expected = means * exposure  # From here on, rates are in units of the mean.

    priors = np.array([strengths, np.full_like(strengths, ODD_STRENGTH)])
    shapes, sizes = priors + clicks, priors + expected
    odd_share = ODD_ADS / len(clicks)
    by_kind = log_evidence(priors, priors, shapes, sizes) + np.log([1 - odd_share, odd_share])[:, None, None]
    by_ad = np.logaddexp(*by_kind)
    # The mean was fitted, which flatters a strong prior. Laplace's method integrates it out.
    precision = (strengths * expected / (strengths + expected)).sum(axis=1) + 1
    evidence = by_ad.sum(axis=1) + clicks.sum() * np.log(means[:, 0]) - np.log(precision) / 2
    scores = evidence + np.log(odds)
    chances = softmax([np.append(scores[:-1], -np.inf), scores], axis=1)

    kept = chances.max(axis=0) > NEGLIGIBLE
    roots = np.cbrt(means * shapes / sizes)
    beliefs = np.exp(by_kind - by_ad), roots * (1 - 1 / (9 * shapes)), roots / (3 * np.sqrt(shapes))
    return chances[:, kept], _Beliefs(*(each[:, kept] for each in beliefs))


def _integrals(beliefs: _Beliefs, ad: int) -> Floats:
    """A row each, by strength: the ad's chance of being the best, its mean shortfall, and its mean rate."""
    weights, centres, widths = beliefs
    grid = _grid(beliefs, ad)
    own_below = beliefs.all_below(np.array([ad]), grid)
    rivals_below = beliefs.all_below(np.delete(np.arange(centres.shape[2]), ad), grid)
    chance = np.trapezoid(rivals_below, own_below)
    # The shortfall is the length of the stretch of rates that lie above the ad's own and below the best rival's.
    shortfall = np.trapezoid(own_below * (1 - rivals_below), grid**3)
    rate = (weights * centres * (centres**2 + 3 * widths**2))[..., ad].sum(axis=0)
    return np.array([chance, shortfall, rate])


def _grid(beliefs: _Beliefs, ad: int) -> Floats:
    """By strength. It is fine wherever the ad may lie, or the rival with the highest centre, or the highest reach."""
    _, centres, widths = beliefs
    rival_centres = np.where(np.arange(centres.shape[2]) == ad, -np.inf, centres)
    highest, furthest = rival_centres.argmax(axis=2), (rival_centres + STEPS[-1] * widths).argmax(axis=2)
    chosen = np.stack([np.full_like(highest, ad), highest, furthest], axis=2)
    centres, widths = (np.take_along_axis(each, chosen, axis=2)[..., None] for each in (centres, widths))
    points = (centres + widths * STEPS).swapaxes(0, 1)
    return np.sort(points.reshape(len(points), -1)).clip(0)
