"""Each ad's own click rate, over all the impressions that it has had."""

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from policies.counts.evidence import TINY, Counts, Floats

ALPHA = 0.05


def estimated_rates(impressions: Counts, clicks: Counts) -> Floats:
    """Each ad starts from one click's worth of the campaign's rate. Bandits drop unlucky ads, so raw rates run low."""
    overall = clicks.sum() / max(impressions.sum(), 1)
    return (clicks + 1) / (impressions + 1 / overall) if overall else np.zeros(len(clicks))


def intervals(impressions: Floats, clicks: Floats) -> tuple[Floats, Floats]:
    """For each ad, the rates that a Beta(1/2, 1/2) mixture has not ruled out (Robbins, 1970).

    They hold however often one looks. For repeat visitors, divide both counts by the ad's dispersion first.
    """
    misses = impressions - clicks
    limit = betaln(clicks + 0.5, misses + 0.5) - betaln(0.5, 0.5) + np.log(ALPHA)
    inside = np.tile(clicks / np.where(impressions > 0, impressions, 1), (2, 1))
    outside = np.zeros_like(inside) + np.array([[0], [1]])
    for _ in range(50):  # Bisection, towards 0 and towards 1 at once.
        middle = (inside + outside) / 2
        plausible = xlogy(clicks, middle) + xlog1py(misses, -middle) >= limit
        inside, outside = np.where(plausible, middle, inside), np.where(plausible, outside, middle)
    return outside[0], outside[1]


def rates_with_intervals(shown: Floats, net: Floats, dispersion: Floats) -> Floats:
    """A row each of rates, low ends and high ends. `net` is in units with the variance of a count, of either sign."""
    wins, losses = np.maximum(net, 0), np.maximum(-net, 0)
    means = wins / np.maximum(shown, 1)
    low, high = intervals(shown / dispersion, np.minimum(wins, shown) / dispersion)
    rates = np.array([means, low, np.maximum(high, means)])  # An impression may earn more than one unit.
    return less_losses(rates, shown / dispersion, losses / dispersion)


def less_losses(rates: Floats, impressions: Floats, losses: Floats) -> Floats:
    """Takes a row each of rates, low ends and high ends, and subtracts those of the refunds beyond the orders.

    The impressions and the losses are divided by the dispersion, as for `intervals`.
    """
    if not losses.any():
        return rates
    lost = losses / np.maximum(impressions, TINY)
    low, high = intervals(impressions, np.minimum(losses, impressions))
    beyond = np.maximum(lost, 1)  # An impression may lose more than one unit.
    return rates - np.where(losses > 0, [lost, high * beyond, low * beyond], 0)
