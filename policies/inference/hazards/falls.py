"""Finds the moment at which the busiest ad fell behind a rival that was hardly shown beside it.

A bandit starves the rivals before such a fall, and the fallen ad after it. So few strata hold both, and comparing
within strata cannot tell the fall from one of the whole campaign. The ads' own rates can: the rival that takes over
stays well above the fallen ad's new rate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from policies.counts.evidence import TINY, Floats
from policies.inference.observations import Observations
from policies.inference.reuse import reusable

CLEAR_FALL = 4.5  # In standard errors. It is looked for at every moment, and at every look.
CLEAR_GAP = 2.0  # In standard errors, between the rival's rate and each of the fallen ad's two.
BEYOND_SWINGS = 2.0  # In standard deviations of the usual swings, such as nights, and of chance together.
MOST_LOG_ODDS_AGAINST = 3.0  # From the strata that hold both ads.
STARVED = 0.25


class Fall(NamedTuple):
    at: int  # The first stratum after it.
    ad: int
    rival: int
    factor: float  # The ad's rate after it, over that before.

    def starved_its_rival(self, observed: Observations) -> bool:
        """Then comparing the two side by side says little of the time before it."""
        shown = observed.impressions[: self.at].sum(axis=0)
        return bool(shown[self.rival] < STARVED * shown[self.ad])


class _Sample(NamedTuple):
    """One ad's counts, divided by its dispersion, with an entry for each boundary between two strata."""

    shown: Floats
    clicks: Floats

    @property
    def rate(self) -> Floats:
        return self.clicks / (self.shown + TINY)

    def above(self, other: "_Sample") -> Floats:
        """By how many standard errors: the signed root of the deviance from one common rate."""
        clicks, shown = self.clicks + other.clicks, self.shown + other.shown
        apart = xlogy(self.clicks, self.rate) + xlogy(other.clicks, other.rate)
        deviance = 2 * (apart - xlogy(clicks, clicks / (shown + TINY)))
        return np.sign(self.rate - other.rate) * np.sqrt(np.maximum(deviance, 0))


@reusable
def find_fall(observed: Observations) -> Fall | None:
    """The clearest one, if there are several."""
    [cuts] = (np.diff(observed.periods) > 0).nonzero()
    if not len(cuts) or observed.impressions.shape[1] < 2:
        return None
    shown, clicks = observed.impressions, observed.clicks * (observed.impressions > 0)
    before = [counts.cumsum(axis=0)[cuts] for counts in (shown, clicks)]
    after = [counts[::-1].cumsum(axis=0)[::-1][cuts + 1] for counts in (shown, clicks)]

    each, ads = np.arange(len(cuts)), (before[0] * (after[0] > 0)).argmax(axis=1)
    contending = after[0] * (before[0] > 0)
    contending[each, ads] = -1
    rivals = contending.argmax(axis=1)
    earlier, later, rival = (
        _Sample(*(counts[each, chosen] / observed.dispersion[chosen] for counts in side))
        for side, chosen in ((before, ads), (after, ads), (after, rivals))
    )
    gaps = np.minimum(earlier.above(rival), rival.above(later)) * (contending[each, rivals] > 0)
    depths = earlier.above(later) * (gaps > CLEAR_GAP)
    best = int(depths.argmax())
    clearness = min(depths[best] / CLEAR_FALL, gaps[best] / CLEAR_GAP)
    if clearness < 1 or clearness**2 < _burstiness(observed, int(ads[best]), slice(cuts[best] + 1)):
        return None

    clicks_since = float(later.clicks[best]) + 0.5
    factor = float(clicks_since / later.shown[best] / earlier.rate[best])
    fall = Fall(int(cuts[best]) + 1, int(ads[best]), int(rivals[best]), factor)
    if not _is_beyond_swings(observed, fall, clicks_since):
        return None
    lead = float(earlier.rate[best] / rival.rate[best])
    return fall if _log_odds_against(observed, fall, lead) < MOST_LOG_ODDS_AGAINST else None


def _burstiness(observed: Observations, ad: int, strata: slice) -> float:
    """How many times as much as expected its clicks vary between neighbouring strata, as when people click repeatedly.

    Each stratum is compared with the mean of the two beside it, which a smooth swing hardly affects.
    """
    shown, clicks = observed.impressions[strata, ad], observed.clicks[strata, ad]
    shown, clicks = shown[shown > 0], clicks[shown > 0]
    if len(shown) < 3:
        return 1
    variances = observed.dispersion[ad] * clicks.sum() / shown.sum() / shown
    return float(np.mean(np.diff(clicks / shown, 2) ** 2 / np.convolve(variances, [1, 4, 1], "valid")))


def _is_beyond_swings(observed: Observations, fall: Fall, clicks_since: float) -> bool:
    """An ad that was last shown at night has not fallen."""
    before, after = slice(fall.at), slice(fall.at, None)
    variance = max(_swing_variance(observed, fall.ad, before), _swing_variance(observed, fall.rival, after))
    return bool(np.log(fall.factor) < -BEYOND_SWINGS * np.sqrt(variance + 1 / clicks_since))


def _swing_variance(observed: Observations, ad: int, strata: slice) -> float:
    """Of its log rate from one stratum to another, beyond chance."""
    shown, clicks = observed.impressions[strata, ad], observed.clicks[strata, ad]
    due = shown * clicks.sum() / shown.sum()
    beyond_chance = ((clicks - due) ** 2 - due * observed.dispersion[ad]).sum()
    return float(np.log1p(max(beyond_chance / (due @ due), 0)))


def _log_odds_against(observed: Observations, fall: Fall, lead: float) -> float:
    """How much better one steady ratio of the two ads' rates explains which of them got each stratum's clicks.

    `lead` is that ratio before the fall, if the rival's rate has not changed.
    """
    (n1, k1), (n2, k2) = observed.beside(fall.ad, np.array([fall.rival]))[..., 0]
    is_shared = (n1 > 0) & (n2 > 0)
    with_fall = lead * np.where(np.arange(len(n1)) < fall.at, 1, fall.factor)[is_shared]
    n1, k1, n2, k2 = (counts[is_shared] for counts in (n1, k1, n2, k2))
    steady = ((k1 * n2 / (n1 + n2)).sum() + TINY) / ((k2 * n1 / (n1 + n2)).sum() + TINY)

    def log_likelihood(ratio: Floats | float) -> float:
        return float((k1 * np.log(ratio) - (k1 + k2) * np.log(n1 * ratio + n2)).sum())

    return (log_likelihood(steady) - log_likelihood(with_fall)) / observed.dispersion[[fall.ad, fall.rival]].max()
