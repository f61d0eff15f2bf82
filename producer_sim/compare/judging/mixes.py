"""Whether the ads were shown to different mixes of periods and segments, or only seem so by chance."""

import numpy as np
from scipy.special import ndtri

from policies.counts.evidence import Counts, Floats

FALSE_ALARMS = 0.01  # The share of evenly randomised tests that may be said to have different mixes.


def mixes_differ(impressions: Counts, base_rates: Floats, by_visitor: Counts | None) -> bool:
    """Whether some ad had better or worse groups than a random split of the same impressions would give it.

    `impressions` has a row per group and a column per ad, and each group has a base rate.
    """
    traffic = impressions.sum(axis=1)
    shares = impressions.sum(axis=0) / traffic.sum()
    gaps = base_rates - np.average(base_rates, weights=traffic)
    advantages = gaps @ impressions
    variances = shares * (1 - shares) * (traffic @ gaps**2)
    if by_visitor is not None:
        variances *= impressions_per_draw(by_visitor[0])
    limit = -ndtri(FALSE_ALARMS / 2 / len(shares))
    return bool((advantages**2 > limit**2 * variances).any())


def impressions_per_draw(impressions: Counts) -> float:
    """A visitor who keeps their ad brings all their impressions to it at once, which makes chance gaps larger.

    `impressions` has a column for each group of visitors. The first is of the rows without a visitor.
    """
    known = impressions[:, 1:]
    return max(1.0, float(known.var(axis=1, ddof=1).sum() / max(known.mean(axis=1).sum(), 1e-9)))
