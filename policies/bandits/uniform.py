"""An even split: the A/B test that the other policies are measured against.

>>> weights(Evidence(impressions=np.array([100, 4]), clicks=np.array([30, 0])))
array([0.5, 0.5])
"""

import numpy as np

from policies.bandits.policy import Policy
from policies.counts.evidence import Evidence, Floats
from policies.counts.kinds import CLICKS, CONVERSIONS, REVENUE


def weights(evidence: Evidence) -> Floats:
    ads = len(evidence.impressions)
    return np.full(ads, 1 / ads)


POLICY = Policy("uniform", weights, rewards=(CLICKS, CONVERSIONS, REVENUE))
