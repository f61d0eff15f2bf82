"""Counts an impression only for the share of its clicks that should have arrived by now."""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.delays import BINS_PER_DOUBLING, DELAY_EDGES_MS, share_of_bin_passed
from policies.counts.evidence import TINY, Delays, Floats
from policies.inference.hazards.ad_delays import OwnDelays


def share_due(delays: Delays, parameters: Parameters) -> Floats:
    """For each period, the distribution function of the click delay at that period's age.

    The delays seen so far are truncated: a long one can only have been seen on an old impression. The clicks in
    a bin of delays are Poisson, with a mean proportional to the bin's chance times the impressions old enough to
    have shown it. So the chance is estimated as those clicks over those impressions, scaled to sum to 1.
    """
    [bins] = delays.clicks.nonzero()
    passed = share_of_bin_passed(bins, delays.ages_ms)
    shown, clicked = np.einsum("pka->kp", delays.counts).astype(np.float64)
    dated = shown * delays.dated
    # The padding keeps one click with a barely reached delay from outweighing the rest.
    old_enough = passed @ dated + (dated.sum() * parameters.delay_padding + 1)
    chances = delays.clicks[bins] / old_enough
    due = np.maximum(chances @ passed / chances.sum(), parameters.least_due)

    # A period that clearly has more clicks than that is further along. A Poisson count's deviation is its root.
    final_rate = clicked.sum() / (shown @ due)
    at_least = (clicked - parameters.ahead_sigmas * np.sqrt(clicked)) / (shown * final_rate + 1)
    return np.minimum(np.maximum(at_least, due), 1)


def delay_factors(clicks: Floats, exposure: Floats, delays: Delays, parameters: Parameters) -> tuple[Floats, Floats]:
    """By period and ad: the share of the counts to keep, and the share of the clicks that is due.

    Where the ads' delays differ, each has its own share due. That is a guess for a slow ad, the more so while its
    delays are not yet seen to end. So its recent counts are cut until their noise is as large as that doubt.
    """
    by_ad = OwnDelays.if_different(delays)
    if not by_ad:
        return np.ones((len(clicks), 1)), share_due(delays, parameters)[:, None]
    common, prior = by_ad.common()[:, None], parameters.common_delay_clicks
    in_the_end = by_ad.seen.sum(axis=0) / (common * by_ad.old_enough).sum(axis=0)  # Clicks for each try.
    chances = (by_ad.seen + prior * common) / (by_ad.old_enough * in_the_end + prior)
    due = by_ad.passed.T @ chances / (chances.sum(axis=0) + _unseen(by_ad, chances, delays.window_ms, parameters))
    due = np.maximum(due, parameters.least_due)
    doubts = parameters.delay_doubt * np.log(due.max(axis=1, keepdims=True) / due)
    expected = exposure * due * clicks.sum() / (np.vdot(exposure, due) + TINY)
    kept = 1 / (1 + expected[::-1].cumsum(axis=0)[::-1] * doubts**2)
    return kept, due


def _unseen(by_ad: OwnDelays, chances: Floats, window_ms: float, parameters: Parameters) -> Floats:
    """By ad, the further chance of delays that it has not had time to show. Its last doubling is taken to go on."""
    reached = (by_ad.old_enough > parameters.reaching_share * by_ad.old_enough[0]).sum(axis=0)
    beyond = np.arange(len(chances))[:, None] - reached
    doublings = np.clip(np.log2(window_ms / DELAY_EDGES_MS[reached]), 0, parameters.unseen_doublings)
    last = (chances * ((beyond >= -BINS_PER_DOUBLING) & (beyond < 0))).sum(axis=0)
    return np.maximum(doublings * last - (chances * (beyond >= 0)).sum(axis=0), 0)
