"""The evidence that clicks have stopped, and the runs of cells that have the most of it.

With m clicks due at an ad's own rate, its clicks are Poisson with a mean of at least WORKING * m while they are being
reported, and of about BROKEN * m while they are not. A cell's score is the log likelihood ratio of the second to the
first. A dip is a run of cells with the highest sum of scores (Page's CUSUM). The scores break even at a fifth of what
is due, so a trickle counts as a dip, and a bad night or a rate that has halved does not.
"""

from math import log
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Floats

WORKING, BROKEN = 0.5, 0.05
PER_DUE, PER_CLICK = WORKING - BROKEN, log(WORKING / BROKEN)

# Scores. With no click at all, they take 8 and 24 clicks due.
SUSPECT, SURE = 3.6, 11.0
RECOVERED = 6.0  # A dip is over once its score has fallen by this, which takes three clicks or more.
BUNCHING = 2.0  # It must fall further, by this times the logarithm of the clicks that trickled in during the dip.


def score(due: Floats | float, clicks: Floats | float) -> Floats:
    return np.subtract(PER_DUE * due, PER_CLICK * clicks)


def highest_runs(due: Floats, clicks: Floats) -> list[slice]:
    """The run with the highest score, and so on among the cells on each side of it. They come oldest first."""
    sums = _running_scores(due, clicks)
    runs, unsearched = [], [(0, len(sums))]
    while unsearched:
        first, end = unsearched.pop()
        part = sums[first:end]
        rises = part - np.minimum.accumulate(part)
        stop = int(rises.argmax())
        if rises[stop] >= SUSPECT:
            start = stop - int(part[stop::-1].argmin())
            runs.append(slice(first + start, first + stop))
            unsearched += [(first, first + start + 1), (first + stop, end)]
    return sorted(runs, key=lambda run: run.start)


class Scan(NamedTuple):
    """One ad's runs of high scores, before the other ads are heard."""

    highest_rate: float  # That is expected of it.
    due: Floats  # By cell.
    clicks: Floats
    runs: list[slice]

    def recovery(self, run: slice) -> float:
        """The most that the score has fallen since. The clicks of a trickle sooner or later come in a bunch."""
        trickled = max(float(self.clicks[run].sum()), 1)
        fall = _deepest_fall(self._scores_since(run, self._times_due_after(run)))
        return max(fall - BUNCHING * log(trickled), 0)

    def until_repair(self, run: slice) -> slice:
        """The run and what followed it, but for the latest cells if they look like a repair."""
        cells_after = int(self._scores_since(run, self._times_due_after(run)).argmax())
        return slice(run.start, run.stop + cells_after)

    def is_part_of_a_fall(self, run: slice) -> bool:
        """Whether the ad has not been near its rate since, and the run does not stand out from what came after."""
        if _deepest_fall(self._scores_since(run, 1 / WORKING)) >= RECOVERED:
            return False
        level = self.clicks[run.stop :].sum() / (self.due[run.stop :].sum() + TINY)
        return bool(score(level * self.due[run].sum(), self.clicks[run].sum()) < SUSPECT)

    def _times_due_after(self, run: slice) -> float:
        """After a trickle, so many times the clicks are due, lest more of the same pass for a repair."""
        level = self.clicks[run].sum() / self.due[run].sum()
        return float(min(max(level / BROKEN, 1), 1 / WORKING))

    def _scores_since(self, run: slice, times_due: float) -> Floats:
        return _running_scores(times_due * self.due[run.stop :], self.clicks[run.stop :])


def _running_scores(due: Floats, clicks: Floats) -> Floats:
    """The sum of the scores before each cell, and then of them all."""
    return np.append(0, score(due, clicks).cumsum())


def _deepest_fall(sums: Floats) -> float:
    return float((np.maximum.accumulate(sums) - sums).max())
