"""Finds the moments at which the ads' rates changed suddenly."""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import TINY, Floats


def find_jumps(clicks: Floats, exposure: Floats, parameters: Parameters) -> dict[int, float]:
    """The clearest jump, the clearest after that one, and so on, from running totals by period and ad.

    Returns each jump's variance, by the last period before it.
    """
    variances = np.array(parameters.jump_variances)
    found, first = {}, 0
    while len(clicks) > 1:
        log_ratios = _log_bayes_factors(clicks, exposure, variances)
        size, period = divmod(int(log_ratios.argmax()), log_ratios.shape[1])
        if log_ratios[size, period] < parameters.jump_log_odds:
            break
        found[first + period] = float(variances[size])
        first += period + 1
        clicks, exposure = clicks[period + 1 :] - clicks[period], exposure[period + 1 :] - exposure[period]
    return found


def _log_bayes_factors(clicks: Floats, exposure: Floats, variances: Floats) -> Floats:
    """For each variance and period: the evidence for a jump after that period, against none.

    With no jump, the clicks that an ad had by then are binomial: n in all, each with the share s of its exposure
    that it had by then. Their excess U over n * s has variance V = n * s * (1 - s). A step d in the log rate makes
    U about Normal(d * V, V), so d ~ Normal(0, v) makes it Normal(0, V * (1 + v * V)). The log ratio of the two
    densities is (U ** 2 * v / (1 + v * V) - log(1 + v * V)) / 2, and the ads' log ratios add up.
    """
    share = exposure[:-1] / (exposure[-1] + TINY)
    expected = share * clicks[-1]
    excess, noise = (clicks[:-1] - expected).T, (expected * (1 - share)).T  # By ad and period.
    jump = variances[:, None, None]
    widening = 1 + jump * noise
    return (excess**2 * jump / widening - np.log(widening)).sum(axis=1) / 2
