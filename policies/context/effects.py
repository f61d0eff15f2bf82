"""Whether a table of segments by ads shows that the ads compare differently from one segment to another.

A cell's wins are Poisson around what the rest of the model expects, times exp(segment + ad + effect). The first two
are free, and the effects have a normal prior. Near the present estimate, a cell with m expected wins tells its log
factor with variance 1 / m, so all that follows is the algebra of normal distributions.
"""

from math import log
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Floats
from policies.inference.sums import column_sums, row_sums

# The hypotheses: the variance of the effects, and the share of the segments that have any.
VARIANCES = np.array([0.1, 0.2, 0.4, 0.8, 0.6]) ** 2
SHARES = np.array([1, 1, 1, 1, 0.08])
LOG_SHARES, LOG_OTHER_SHARES = np.log(SHARES)[:, None], np.log1p(TINY - SHARES)[:, None]
FEW_SEGMENTS = 10  # With no more than this, the last hypothesis is left out.
LONGEST_STEP, ROUNDS = 0.8, 2
AD_PRIOR_WINS = 8  # What the belief that an ad is like the others is worth.


class Weighing(NamedTuple):
    log_factor: float  # The Bayes factor of effects against none.
    belief: Floats  # In each hypothesis, if there are any effects.
    log_affected: Floats  # By hypothesis and segment: the log chance that the segment has some.

    @property
    def variances(self) -> Floats:
        """Of each segment's effects, if there are any."""
        return (self.belief * VARIANCES[: len(self.belief)]) @ np.exp(self.log_affected)


def weigh(scores: Floats, expected: Floats) -> Weighing:
    """A cell's score is its expected wins times its observed log factor.

    With the variance v and kept = 1 / (1 + v * m), integrating a cell's effect out gives the log ratio
    (v * score ** 2 * kept + log(kept)) / 2. Integrating the segment's own factor out, with and without effects, gives
    the other terms. A cell that holds most of its ad's wins cannot differ from that ad, so it is charged only for the
    rest of a degree of freedom, and likewise a segment that holds most of the wins.
    """
    hypotheses = len(VARIANCES) - (len(scores) <= FEW_SEGMENTS)
    variances = VARIANCES[:hypotheses, None]
    in_segment, of_ad = row_sums(expected) + TINY, column_sums(expected) + TINY

    kept = 1 / (1 + variances[:, None] * expected)  # By hypothesis, segment and ad.
    by_cell = variances[:, None] * kept * scores**2 + np.log(kept) * (1 - expected / of_ad)
    information = np.vecdot(kept, expected) + TINY  # By hypothesis and segment, from here on.
    fit = np.vecdot(kept, scores) ** 2 / information - row_sums(scores) ** 2 / in_segment
    cost = (1 - in_segment / in_segment.sum()) * np.log(information / in_segment)
    if_affected = (row_sums(by_cell) + fit - cost) / 2 + LOG_SHARES[:hypotheses]
    either_way = np.logaddexp(if_affected, LOG_OTHER_SHARES[:hypotheses])

    by_hypothesis = row_sums(either_way)
    log_total = float(np.logaddexp.reduce(by_hypothesis))
    return Weighing(log_total - log(hypotheses), np.exp(by_hypothesis - log_total), if_affected - either_way)


def scores_of(wins: Floats, expected: Floats, effects: Floats) -> Floats:
    """`expected` includes the effects. What an ad's own factor explains is taken out."""
    scores = expected * effects + wins - expected
    scores -= expected * (row_sums(scores) / (row_sums(expected) + TINY))[:, None]
    return scores - expected * (column_sums(scores) / (column_sums(expected) + AD_PRIOR_WINS))


def improve(wins: Floats, expected: Floats, effects: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """One Newton step. Returns the effects and their posterior variances."""
    scores = expected * effects + wins - expected
    kept = 1 / (1 + variances[:, None] * expected)
    information = expected * kept
    for _ in range(ROUNDS):  # The free factors, each a mean weighted by what the effects leave of a cell's information.
        scores = scores - expected * ((scores * kept).sum(axis=1) / (information.sum(axis=1) + TINY))[:, None]
        scores = scores - expected * (scores * kept).sum(axis=0) / (information.sum(axis=0) + AD_PRIOR_WINS)
    posterior = variances[:, None] * kept
    return effects + (posterior * scores - effects).clip(-LONGEST_STEP, LONGEST_STEP), posterior
