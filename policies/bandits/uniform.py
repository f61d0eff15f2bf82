"""An even split: the A/B test that the other policies are measured against.

>>> weights(Evidence(impressions=np.array([100, 4]), clicks=np.array([30, 0])))
array([0.5, 0.5])
"""

import numpy as np

from policies.counts.evidence import Evidence, Floats


def weights(evidence: Evidence) -> Floats:
    ads = len(evidence.impressions)
    return np.full(ads, 1 / ads)
