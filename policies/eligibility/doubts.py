"""An ad that had another audience than the leader is compared with it less surely than their counts suggest."""

from collections.abc import Sequence

import numpy as np

from policies.bandits.policy import Beliefs
from policies.counts.evidence import Floats, Overlap


def with_doubts(beliefs: Beliefs, overlaps: Sequence[Overlap | None], sharpness: float) -> Beliefs:
    """Takes an overlap for each of the rates that the reward is the product of."""
    errors = [overlap.errors for overlap in overlaps if overlap]
    if not errors:
        return beliefs
    by_ad = np.hstack(errors)
    return beliefs._replace(doubts=np.linalg.norm(by_ad - by_ad[beliefs.means.argmax()], axis=1) / np.sqrt(sharpness))


def trust(beliefs: Beliefs) -> Floats | float:
    """The share of each ad's counts that would give it its variance and its doubt together."""
    return 1.0 if beliefs.doubts is None else beliefs.variances / (beliefs.variances + beliefs.doubts**2)


def inflation(overlap: Overlap, wins: Floats) -> Floats:
    """The factor on the variance of each ad's log rate, when it is compared with a typical ad."""
    return 1 + wins * ((overlap.errors - np.median(overlap.errors, axis=0)) ** 2).sum(axis=1)
