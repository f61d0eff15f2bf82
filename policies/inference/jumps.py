"""The evidence that a rate jumped at some moment."""

import numpy as np

from policies.counts.evidence import TINY, Floats


def jump_log_ratios(clicks: Floats, exposure: Floats, variance: Floats | float) -> Floats:
    """For each period but the last: the evidence for a jump after it, against none.

    It takes running totals, with periods along the first axis. `variance` is that of the jump in the log rate. The
    ratios of independent rates add up.

    With no jump, the clicks by then are binomial: n in all, each with the share s of the exposure that had passed by
    then. Their excess U over n * s has variance V = n * s * (1 - s). A step d in the log rate makes U about
    Normal(d * V, V), so d ~ Normal(0, v) makes it Normal(0, V * (1 + v * V)). The log ratio of the two densities is
    (U ** 2 * v / (1 + v * V) - log(1 + v * V)) / 2.
    """
    share = exposure[:-1] / (exposure[-1] + TINY)
    expected = share * clicks[-1]
    excess, noise = clicks[:-1] - expected, expected * (1 - share)
    widening = 1 + variance * noise
    return (excess**2 * variance / widening - np.log(widening)) / 2
