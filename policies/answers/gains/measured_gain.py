"""The gain as a holdout measures it: the other traffic's clicks, less what it would have had at the holdout's rate."""

from typing import NamedTuple

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.gains.holdout_sample import Sample
from policies.counts.evidence import Counts, Flags
from policies.counts.zone import DAY_MS
from policies.inference.strata import Strata

ROUNDING = 1e-12  # A share of the traffic that is none.
THIN_HOLDOUT = 5  # Impressions in a stratum, on average. With fewer, whole days are measured.


class Measured(NamedTuple):
    estimate: Estimate
    strata: Flags  # Those that it covers.


def measured(strata: Strata, sample: Sample | None, sample_dispersion: float, dispersion: float) -> Measured:
    nothing = Measured(Estimate(0, 0, 0), np.zeros(len(strata.periods), np.bool_))
    if sample is None or not (sample.shown * sample.is_fair).any():
        return nothing
    groups = _groups(strata, sample)
    columns = sample.shown, sample.clicked, sample.traffic, sample.clicks
    shown, clicked, traffic, clicks = (np.bincount(groups, column * sample.is_fair) for column in columns)
    is_measured = (shown > 0) & (traffic > 0)
    if not is_measured.any():
        return nothing
    shown, clicked, traffic, clicks = (column[is_measured] for column in (shown, clicked, traffic, clicks))
    others = traffic - shown
    # A group's holdout has too few clicks to give its own variance, so it gets its part of all the holdout's.
    rates = (clicks + 0.01) / traffic
    holdout_rates = rates * (clicked.sum() + 2) / (shown @ rates)
    # Revenue is rounded in the holdout, and refunds can leave the other traffic with less than none.
    others_clicks = np.where(others > traffic * ROUNDING, clicks - clicked, 0)
    variance = sample_dispersion * (others**2 @ (holdout_rates / shown)) + dispersion * np.abs(others_clicks).sum()
    gained = others_clicks.sum() - others @ (clicked / shown)
    return Measured(Estimate.around(gained, variance), is_measured[groups] & sample.is_fair)


def _groups(strata: Strata, sample: Sample) -> Counts:
    """Numbers the strata, so that those which are measured together have the same number."""
    numbers, held_out = np.arange(len(strata.periods)), sample.shown * sample.is_fair
    first, last = np.flatnonzero(held_out)[[0, -1]]
    if held_out.sum() >= THIN_HOLDOUT * sample.is_fair[first : last + 1].sum():
        return numbers
    phases = np.digitize(numbers, [first, last + 1])  # Before the holdout began, during it, and after it.
    return np.unique(strata.starts_ms // DAY_MS * 3 + phases, return_inverse=True)[1]
