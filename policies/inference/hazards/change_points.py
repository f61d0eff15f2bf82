"""Finds the moments at which the ads changed against each other. A change common to all of them is none."""

import numpy as np
from scipy.special import chdtri

from policies.counts.evidence import Floats
from policies.inference.fit import fit, shared_out
from policies.inference.hazards.falls import find_fall
from policies.inference.observations import Observations
from policies.inference.reuse import reusable

FALSE_ALARM = 1e-5  # For one moment at one look. All moments and looks together stay under 1%.
MOST_DEPTH = 4
LEAST_CLICKS = 1e-100  # Keeps a logarithm finite.


def stretches(observed: Observations, depth: int = MOST_DEPTH) -> list[slice]:
    """Runs of strata within which no change is seen, oldest first. Split at the clearest change, and so on."""
    whole = slice(0, len(observed.clicks))
    if not depth:
        return [whole]
    # A fall comes first. While the rivals are starved, their counts cannot say when a change came.
    at = fall.at if (fall := find_fall(observed)) else _clearest_change(observed)
    if at is None:
        return [whole]
    before, after = (stretches(observed.strata(side), depth - 1) for side in (slice(at), slice(at, None)))
    return [*before, *(slice(at + each.start, at + each.stop) for each in after)]


@reusable
def _clearest_change(observed: Observations) -> int | None:
    """The first stratum after it. Each ad's clicks should fall before and after a moment as one fit expects."""
    clicks, ads = observed.clicks, int(observed.impressions.any(axis=0).sum())
    boundaries = np.diff(observed.periods) > 0
    if not boundaries.any() or ads < 2 or not clicks.any():
        return None
    expected = shared_out(observed.impressions * fit(observed, strength=1).quality, clicks.sum(axis=1))
    expected_in_all = expected.sum(axis=0)
    due = expected * (clicks.sum(axis=0) / np.where(expected_in_all > 0, expected_in_all, 1))
    deviance = _deviance(_before(clicks), _before(due)) + _deviance(_after(clicks), _after(due))
    deviance /= observed.dispersion
    # One ad may have changed much, or many a little.
    surprise = boundaries * np.maximum(
        deviance.max(axis=1) / chdtri(1, FALSE_ALARM / ads), deviance.sum(axis=1) / chdtri(ads - 1, FALSE_ALARM)
    )
    return int(surprise.argmax()) + 1 if surprise.max() > 1 else None


def _deviance(clicks: Floats, due: Floats) -> Floats:
    return 2 * clicks * np.log((clicks + LEAST_CLICKS) / (due + LEAST_CLICKS))


def _before(amounts: Floats) -> Floats:
    """For each boundary between two strata, the sum of those before it."""
    return amounts[:-1].cumsum(axis=0)


def _after(amounts: Floats) -> Floats:
    """Summed from the end. The total less what came before can be rounded to below zero, which reads as a change."""
    return amounts[:0:-1].cumsum(axis=0)[::-1]
