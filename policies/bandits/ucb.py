"""Upper confidence bound: show the ad whose click rate could plausibly be the highest.

This is UCB1 (Auer, Cesa-Bianchi and Fischer, 2002) with the textbook constant 1.5 in place of 2.

>>> weights(Evidence(impressions=np.array([100, 4]), clicks=np.array([30, 0])))
array([0., 1.])
"""

import math

import numpy as np

from policies.bandits.policy import Beliefs, Policy
from policies.counts.evidence import Evidence, Floats
from policies.counts.kinds import CLICKS, CONVERSIONS


def weights(evidence: Evidence) -> Floats:
    result = np.zeros(len(evidence.impressions))
    result[_bounds(evidence).argmax()] = 1
    return result


def beliefs(evidence: Evidence) -> Beliefs:
    return Beliefs.from_ranks((-_bounds(evidence)).argsort(kind="stable").argsort())


def _bounds(evidence: Evidence) -> Floats:
    shown = np.maximum(evidence.impressions, 1)
    next_round = int(evidence.impressions.sum()) + 1
    bounds = evidence.clicks / shown + np.sqrt(1.5 * math.log(next_round) / shown)
    return np.where(evidence.impressions > 0, bounds, np.inf)


POLICY = Policy(
    "ucb", weights, rewards=(CLICKS, CONVERSIONS), beliefs=beliefs, weights_last=False, holds_through_silence=False
)
