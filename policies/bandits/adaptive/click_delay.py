"""Counts an impression only for the share of its clicks that should have arrived by now."""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.delays import DELAY_EDGES_MS, DELAY_SPANS_MS
from policies.counts.evidence import Counts, Delays, Floats


def share_due(delays: Delays, parameters: Parameters) -> Floats:
    """For each period, the distribution function of the click delay at that period's age.

    The delays seen so far are truncated: a long one can only have been seen on an old impression. The clicks in
    a bin of delays are Poisson, with a mean proportional to the bin's chance times the impressions old enough to
    have shown it. So the chance is estimated as those clicks over those impressions, scaled to sum to 1.
    """
    [bins] = delays.clicks.nonzero()
    passed = _share_of_bin_passed(bins, delays.ages_ms)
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


def _share_of_bin_passed(bins: Counts, ages_ms: Floats) -> Floats:
    """By bin and period, with delays spread evenly within a bin. The first bin, under a second, is always past."""
    into_bin = (ages_ms - DELAY_EDGES_MS[bins, None]) / DELAY_SPANS_MS[bins, None]
    passed = np.minimum(np.maximum(into_bin, 0), 1)
    if bins[0] == 0:
        passed[0] = 1
    return passed
