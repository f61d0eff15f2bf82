"""Each ad's own click rate, over all the impressions that it has had."""

import numpy as np
from scipy.special import betaln, expit, log_expit

from policies.counts.evidence import TINY, Counts, Floats

ALPHA = 0.05
MOST_STEPS, CLOSE_ENOUGH = 50, 1e-8
LEAST_COUNT = 1e-100  # Keeps a logarithm finite.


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
    counts = np.maximum([clicks, misses], LEAST_COUNT)
    # The highest rate of clicks goes with the lowest rate of misses.
    of_clicks, of_misses = _lowest_log_odds(counts, counts[::-1], limit)
    return expit(of_clicks), expit(-of_misses)


def _lowest_log_odds(wins: Floats, losses: Floats, limit: Floats) -> Floats:
    """Where the log likelihood rises to the limit. It is concave, so Newton's method gets there from below its peak."""
    near_peak, error = np.log(wins / (losses + 0.5)), np.sqrt(1 / wins + 1 / (losses + 0.5))
    log_odds, highest = near_peak - 3 * error, near_peak - error / 4
    for _ in range(MOST_STEPS):
        shortfall = limit - wins * log_expit(log_odds) - losses * log_expit(-log_odds)
        step = shortfall / (wins * expit(-log_odds) - losses * expit(log_odds))
        log_odds = np.minimum(log_odds + step, highest)  # With huge counts, rounding could carry it over the peak.
        if (np.abs(step) < CLOSE_ENOUGH * (1 + np.abs(log_odds))).all():
            break
    return log_odds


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
