"""Leaves out the times when clicks were not being reported, which say nothing about any ad.

Arrays have a row per period and a column per ad. A silence is a run of periods with no click. Where m clicks are
expected, a Poisson count is zero with chance exp(-m), so the thresholds on m are levels of significance.
"""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import TINY, Floats


def without_outages(clicks: Floats, exposure: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
    """Drops the silences in which many clicks were expected, and the thin periods beside them."""
    observed = clicks.sum(axis=1)
    heard = observed > 0
    if heard.all():
        return clicks, exposure

    # A silence that lasts until now must not lower the rates by which it is judged.
    until_last_click = slice(heard.nonzero()[0][-1] + 1)
    rates = clicks.sum(axis=0) / (exposure[until_last_click].sum(axis=0) + TINY)
    expected_by_ad = exposure * rates
    expected = expected_by_ad.sum(axis=1)

    silence_of = heard.cumsum()  # The periods of one silence have the same number of heard periods before them.
    missing = np.bincount(silence_of, expected * ~heard)
    suspect = missing > parameters.past_silence_clicks
    suspect[-1] = missing[-1] > parameters.silence_clicks
    if not suspect.any():
        return clicks, exposure

    keep, thin = np.ones(len(clicks), np.bool_), observed < parameters.thin_share * expected
    for silence in np.flatnonzero(suspect):
        first, last = np.flatnonzero((silence_of == silence) & ~heard)[[0, -1]]
        is_over = silence < silence_of[-1]
        if is_over and _is_the_leaders_own(expected_by_ad[first : last + 1], clicks[last:], parameters):
            continue
        while first > 0 and thin[first - 1]:
            first -= 1
        while last + 1 < len(clicks) and thin[last + 1]:
            last += 1
        keep[first : last + 1] = False
    if not observed[keep].any():  # Every click was in a thin period, and the later steps need one.
        keep = heard
    return clicks[keep], exposure[keep]


def _is_the_leaders_own(expected_during: Floats, clicks_since: Floats, parameters: Parameters) -> bool:
    """Whether one ad was due most of the missing clicks and has had none since, as when its link is broken."""
    missing = expected_during.sum(axis=0)
    leader = missing.argmax()
    return missing[leader] > parameters.leader_share * missing.sum() and not clicks_since[:, leader].any()
