"""Names the winner soonest, and then serves it.

`adaptive` starves the losers, so it rarely proves them worse. An even split proves it, but goes on paying for ads that
are already beaten. This policy gives most of the traffic to the leader and to those rivals that it has yet to beat or
tie, and the rest to `adaptive`. Once the verdict is in, it is `adaptive`, until the rates change.

The first ad is beaten, and the second is not:

>>> weights(Evidence(np.array([2000, 2000, 2000]), np.array([100, 360, 420]))).round(2)
array([0. , 0.4, 0.6])
"""

import numpy as np

from policies.bandits import adaptive
from policies.counts.calendar import with_void
from policies.counts.evidence import Evidence, Floats, Timeline
from policies.inference.hazards.silences import Silences
from policies.inference.hazards.wear import wear_misleads
from policies.inference.observations import Observations
from policies.inference.strata import for_verdict
from policies.inference.verdict import Verdict, judge

PROVING_SHARE = 0.8


def weights(evidence: Evidence) -> Floats:
    earning = adaptive.weights(evidence)
    timeline = evidence.timeline()
    return proving(timeline, earning, wear_misleads(timeline), Silences.of(timeline))


def proving(timeline: Timeline, earning: Floats, worn: bool, silences: Silences) -> Floats:
    """It does not wait for late clicks or orders. If those unsettle the verdict, it starts proving again.

    Nothing can be proved of an ad whose clicks have stopped, so that keeps the share which probes it.
    """
    strata = for_verdict(with_void(timeline, silences.void), first_views=worn)
    observed = Observations.of(strata.timeline)
    heard = np.delete(np.arange(len(earning)), silences.silent_now)
    if len(heard) == len(earning):
        return _among(observed, earning, worn)
    result, rest = earning.copy(), earning[heard].sum()
    if rest > 0:
        result[heard] = rest * _among(observed.ads(heard), earning[heard] / rest, worn)
    return result


def _among(observed: Observations, earning: Floats, worn: bool) -> Floats:
    return split(judge(observed, None if worn else int(earning.argmax())), earning)


def split(verdict: Verdict | None, earning: Floats) -> Floats:
    if not verdict or verdict.outcome != "open":
        return earning
    # If the latest clicks speak against the verdict, the ad that they favour has to be compared again.
    doubters = [earning.argmax()] if verdict.doubted else []
    rivals = np.append(verdict.rivals[verdict.unsettled & ~verdict.pairs.apart], doubters).astype(np.intp)
    if not len(rivals):  # No traffic can compare ads that are never eligible together.
        return earning
    proving = np.zeros(len(earning))
    proving[rivals] = 1
    proving[verdict.leader] = np.sqrt(proving.sum())  # The best split for comparing many with one (Dunnett, 1955).
    return (1 - PROVING_SHARE) * earning + PROVING_SHARE * proving / proving.sum()
