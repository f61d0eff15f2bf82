"""Finds the moments at which the ads' rates changed suddenly."""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import Floats
from policies.inference.jumps import jump_log_ratios


def find_jumps(clicks: Floats, exposure: Floats, parameters: Parameters) -> dict[int, float]:
    """The clearest jump, the clearest after that one, and so on, from running totals by period and ad.

    Returns each jump's variance, by the last period before it.
    """
    variances = np.array(parameters.jump_variances)
    found, first = {}, 0
    while len(clicks) > 1:
        log_ratios = jump_log_ratios(clicks, exposure, variances[:, None, None]).sum(axis=2)  # By variance and period.
        size, period = divmod(int(log_ratios.argmax()), log_ratios.shape[1])
        if log_ratios[size, period] < parameters.jump_log_odds:
            break
        found[first + period] = float(variances[size])
        first += period + 1
        clicks, exposure = clicks[period + 1 :] - clicks[period], exposure[period + 1 :] - exposure[period]
    return found
