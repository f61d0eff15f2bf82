"""Ads that join a running campaign: which they are, and how much traffic they may take before their clicks are in."""

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import Flags, Floats


def find_newcomers(impressions: Floats, clicks: Floats, parameters: Parameters) -> Flags:
    """The ads that had not been shown by the end of the period in which the campaign became established."""
    established_in = clicks.sum(axis=1).cumsum().searchsorted(parameters.newcomer_after_clicks, "right")
    if established_in == len(impressions):
        return np.zeros(impressions.shape[1], np.bool_)
    return impressions[: established_in + 1].sum(axis=0) == 0


def cap_trials(weights: Floats, on_trial: Flags) -> Floats:
    """Ads on trial get at most an even share. The others share the rest, in their own proportions."""
    if not on_trial.any() or on_trial.all():
        return weights
    capped = np.minimum(weights, 1 / len(weights))
    scale = (1 - capped[on_trial].sum()) / weights[~on_trial].sum()
    return np.where(on_trial, capped, weights * scale)
