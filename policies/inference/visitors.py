"""Repeat visitors: one person's 45 impressions tell less than those of 45 people.

Visitors are hashed into groups, and each group is an independent sample however alike one person's impressions
are. So the spread between the groups measures the true variance of an ad's clicks (a cluster-robust variance; Liang
and Zeger, 1986). Its ratio to the binomial variance is the dispersion, by which evidence is then divided.
"""

import numpy as np

from policies.counts.evidence import Counts, Flags, Floats

KNOWN_SHARE = 0.9  # Of the impressions. With fewer visitors given, the answers say that they take people for new.
FEWEST_GROUPS = 10  # The spread between fewer says too little: between one and itself there is none.


def dispersion(impressions: Floats, clicks: Floats, by_visitor: Counts | None) -> Floats:
    """For each ad. `by_visitor` has impressions and clicks, then a row per ad, then a column per group."""
    if by_visitor is None or not clicks.any():
        return np.ones(len(impressions))
    shown, clicked = by_visitor[:, :, 1:]
    total = np.maximum(impressions, 1)
    # An ad with hardly a click has no spread to measure, so it starts from a click's worth of the campaign's rate.
    rates = (clicks + 1) / (total + 1 + impressions.sum() / clicks.sum())
    per_impression = rates * (1 - rates)
    # A large group pulls the rate towards its own, which hides that share of its variance.
    hidden = np.minimum(shown / total[:, None], 0.9)
    between_groups = ((clicked - rates[:, None] * shown) ** 2 / (1 - hidden)).sum(axis=1)
    variance = between_groups + (impressions - shown.sum(axis=1)) * per_impression
    binomial = total * per_impression
    # An ad that has yet to meet a heavy clicker is as likely to as the others, so none gets less than the average.
    average = variance.sum() / binomial.sum()
    return np.maximum(np.maximum(variance / binomial, average), least_dispersion(impressions, by_visitor))


def least_dispersion(impressions: Floats, by_visitor: Counts | None) -> Floats:
    """For each ad: 1, unless only a handful of people have seen it. Each of them then counts as one impression."""
    if by_visitor is None:
        return np.ones(len(impressions))
    shown = by_visitor[0, :, 1:].astype(np.float64)
    repeats = (shown * (shown - 1)).sum(axis=1) / np.maximum(impressions, 1)
    return 1 + np.where((shown > 0).sum(axis=1) < FEWEST_GROUPS, repeats, 0)


def seen_by_few(impressions: Floats, by_visitor: Counts | None) -> Flags:
    """The ads that lose most of their evidence that way."""
    return least_dispersion(impressions, by_visitor) > 2


def visitors_are_known(impressions: Floats, by_visitor: Counts | None) -> bool:
    return by_visitor is not None and bool(by_visitor[0, :, 1:].sum() >= KNOWN_SHARE * impressions.sum())
