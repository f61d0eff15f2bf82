"""Two ads that both log nearly all the probability, turn about, for a long time.

A cache may replace a clear leader by a rare ad, and keep the leader's probability. Weights of 1 / probability hardly
show that, since the rare ad's are so noisy. But where every request is drawn from the same weights, and those change
gradually, only one ad at a time can be nearly certain. A real change of leader mixes two only for a moment.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats
from policies.counts.parts.splits import ONE

LEAST_PERIODS, LEAST_MS = 6, 30 * 60_000  # In which both were drawn. Ad servers can disagree for a while.
LEAST_DRAWS = 50  # Of each.
LONGEST_GAP = 200  # In draws. After so many without both, it is over.
SAME_ODDS = 0.25  # By how much the odds against the two may differ, since they are copies of the same numbers.


class TwoLeaders(NamedTuple):
    leader: int  # The places of the ad that was drawn,
    other: int  # and of the one that took its place.
    first: int  # The first period, and the one after the last.
    end: int
    lasts: bool
    replaced: float  # How many draws.


def two_leaders(leading: Counts, draws: Floats, starts_ms: Counts) -> Iterator[TwoLeaders]:
    """`leading` has, by period and ad, the nearly certain draws and their weights. `draws` has all, by period."""
    counts, odds = leading[:, 0], (leading[:, 1] / ONE / np.maximum(leading[:, 0], 1) - 1)
    candidates = np.flatnonzero(counts.sum(axis=0) >= LEAST_DRAWS).tolist()
    before = np.append(0, draws.cumsum())
    for place, one in enumerate(candidates):
        for another in candidates[:place]:
            pair = np.array([one, another])
            mixed = np.flatnonzero(counts[:, pair].all(axis=1))
            gaps = before[mixed[1:]] - before[mixed[:-1] + 1]
            for run in np.split(mixed, np.flatnonzero(gaps > LONGEST_GAP) + 1):
                if len(run) < LEAST_PERIODS or starts_ms[run[-1]] - starts_ms[run[1]] < LEAST_MS:
                    continue
                both = counts[run][:, pair].min(axis=1)
                low, high = np.sort(both @ odds[run][:, pair])
                # A change of leader may fill any one period.
                if both.sum() - both.max() >= LEAST_DRAWS and high / (low + TINY) < 1 + SAME_ODDS:
                    first, end = int(run[0]), int(run[-1]) + 1
                    leader, other = _leader_first(counts, pair, first, end)
                    lasts = bool(draws[end:].sum() <= LONGEST_GAP)
                    yield TwoLeaders(leader, other, first, end, lasts, float(counts[first:end, other].sum()))


def _leader_first(counts: Counts, pair: Counts, first: int, end: int) -> list[int]:
    """The leader is the one that led just before, or else the commoner."""
    earlier = np.flatnonzero(counts[:first, pair].any(axis=1))
    telling = counts[earlier[-1], pair] if len(earlier) else counts[first:end, pair].sum(axis=0)
    return list(map(int, pair[np.argsort(-telling, kind="stable")]))
