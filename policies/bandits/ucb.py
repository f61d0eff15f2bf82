"""Upper confidence bound: show the ad whose click rate could plausibly be the highest.

This is UCB1 (Auer, Cesa-Bianchi and Fischer, 2002) with the textbook constant 1.5 in place of 2.

>>> weights(Evidence(impressions=np.array([100, 4]), clicks=np.array([30, 0])))
array([0., 1.])
"""

import math

import numpy as np

from policies.bandits.policy import Policy
from policies.counts.evidence import Evidence, Floats
from policies.counts.kinds import CLICKS, CONVERSIONS


def weights(evidence: Evidence) -> Floats:
    shown = evidence.impressions
    if shown.all():
        next_round = int(shown.sum()) + 1
        choice = np.argmax(evidence.clicks / shown + np.sqrt(1.5 * math.log(next_round) / shown))
    else:
        choice = np.argmin(shown)
    result = np.zeros(len(shown))
    result[choice] = 1
    return result


POLICY = Policy("ucb", weights, rewards=(CLICKS, CONVERSIONS), weights_last=False, holds_through_silence=False)
