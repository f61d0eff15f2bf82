"""A young campaign's counts, joined into hours.

Its strata last seconds or minutes. That is safe when rates move, but wasteful under a policy whose weights swing,
since an ad is then compared only with what little its rival had in the same moment.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts
from policies.counts.zone import HOUR_MS
from policies.inference.observations import Observations
from policies.inference.spread import spread_over_time


class Hours(NamedTuple):
    observed: Observations
    is_steady: bool  # If the rates moved within the hours, the dispersion has grown to match.


def by_hour(observed: Observations, starts_ms: Counts) -> Hours | None:
    """None if there is nothing to join, or if eligibility ties the counts to their periods."""
    hour_of = (starts_ms - starts_ms[starts_ms > 0].min(initial=starts_ms.max())) // HOUR_MS
    is_first = np.append(True, np.diff(hour_of) > 0)
    if is_first.all() or observed.overlap:
        return None
    shown, clicks = (
        np.add.reduceat(each, np.flatnonzero(is_first)) for each in (observed.impressions, observed.clicks)
    )

    rates = (clicks / (shown + TINY))[is_first.cumsum() - 1]
    expected = observed.impressions * rates
    excess = (observed.clicks - expected).sum(axis=1, keepdims=True)
    variances = (expected * np.maximum(1 - rates, 0)) @ observed.dispersion[:, None]
    [spread] = spread_over_time(excess, variances, observed.periods, np.ones(1))
    return Hours(Observations(shown, clicks, spread * observed.dispersion, np.arange(len(shown))), bool(spread == 1))
