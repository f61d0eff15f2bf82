"""Finds the factor by which all of a campaign's rates rise and fall together, as they do over a day.

The model is clicks[t, i] ~ Poisson(rate[i] * swing[t] * exposure[t, i]), for period t and ad i. A swing has a
Gamma prior with mean 1 that is worth k clicks, so its posterior mean is (clicks + k) / (expected clicks + k). Both
are summed over a window of periods. Arrays named `near_` hold such sums, with a row per ad.
"""

import numpy as np
from scipy.special import expit

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import TINY, Counts, Floats


def common_swing(clicks: Floats, exposure: Floats, parameters: Parameters) -> Floats:
    """The factor in each period, as far as the ads bear each other out.

    The leader has most of the traffic, so its own rise or fall would look like everyone's. The swing is believed
    only to the degree that each ad's clicks are better predicted by what the other ads did at the time.
    """
    window, prior = parameters.swing_window_clicks, parameters.swing_prior_clicks
    total_clicks, total_exposure = clicks.sum(axis=0), exposure.sum(axis=0) + TINY
    rates = total_clicks / total_exposure

    # Time is measured in expected clicks, so that every window is about equally precise.
    expected = exposure @ rates
    middles = expected.cumsum() - expected / 2
    if middles[-1] - middles[0] < window:  # Every period would be averaged with all the others.
        return np.ones(len(clicks))
    starts, ends = middles.searchsorted(middles - window), middles.searchsorted(middles + window)
    near_clicks, near_exposure = _window_sums(clicks, exposure, starts, ends)

    # Fit the swing given the rates, and the rates given the swing, in turn: iterative proportional fitting.
    all_clicks, all_expected = near_clicks.sum(axis=0) + prior, rates @ near_exposure + prior
    for _ in range(parameters.swing_fit_rounds):
        swing = all_clicks / all_expected
        rates = total_clicks / (swing @ exposure + TINY)
        all_expected = rates @ near_exposure + prior
    swing = all_clicks / all_expected

    # The same estimate once for each ad, from the other ads alone.
    others_clicks = all_clicks - near_clicks
    others_expected = np.maximum(all_expected - near_exposure * rates[:, None], prior)
    swing_of_others = others_clicks / others_expected

    # With its best rate put in, an ad's Poisson log likelihood under factors h is, up to a constant,
    # sum(clicks * log h) - total clicks * log(mean of h over its exposure). That is 0 for h = 1.
    mean_swing = ((exposure.T * swing_of_others).sum(axis=1) + TINY) / total_exposure
    log_ratios = (clicks.T * np.log(swing_of_others)).sum(axis=1) - total_clicks * np.log(mean_swing)

    swing = _with_floors(swing, swing_of_others, others_clicks, parameters)
    return swing ** _chance_common(log_ratios, parameters)


def _chance_common(log_ratios: Floats, parameters: Parameters) -> float:
    """That all the ads swing, and not none or only one. Takes each ad's evidence that it follows the others.

    An ad that swings alone seems to follow whatever the others happen to do the same way. So only their evidence
    tells its own swing from a common one.
    """
    log_ratio = log_ratios.sum()
    log_odds_of_none = parameters.swing_log_odds - log_ratio
    log_odds_of_one = log_ratios.max() - log_ratio
    return float(expit(-np.logaddexp(log_odds_of_none, log_odds_of_one)))


def _with_floors(swing: Floats, swing_of_others: Floats, others_clicks: Floats, parameters: Parameters) -> Floats:
    """No ad alone takes the swing far below what the others show, or past swings would excuse any fall of the leader.

    A leader that falls further loses its traffic. If the others then show the same fall, that holds for the whole
    trough, so they need to show it only once.
    """
    is_low = swing < parameters.swing_trough
    if not is_low.any():
        return swing
    # The logarithm of an estimate from c clicks has a standard deviation of 1 / sqrt(c).
    floors = (swing_of_others * np.exp(-parameters.swing_sigmas / np.sqrt(others_clicks))).max(axis=0)
    starts_a_run = np.append(True, is_low[1:] != is_low[:-1])
    floor_of_run = np.minimum.reduceat(floors, np.flatnonzero(starts_a_run))
    floors = floor_of_run[starts_a_run.cumsum() - 1]
    return np.where(is_low, np.maximum(swing, floors), swing)


def _window_sums(clicks: Floats, exposure: Floats, starts: Counts, ends: Counts) -> Floats:
    """Clicks and exposure, by ad and period, each summed from that period's start up to but not including its end."""
    periods, ads = clicks.shape
    running = np.zeros((2, ads, periods + 1))
    running[0, :, 1:], running[1, :, 1:] = clicks.T, exposure.T
    running = running.cumsum(axis=2)
    return running.take(ends, axis=2) - running.take(starts, axis=2)
