"""A campaign's counts by period of event time, and its click delays.

Everything here is a sum or a maximum over events, and the periods depend only on those. So the result is the same
in whatever order and batches the events are added, and a backlog teaches what live traffic would have.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from policies.evidence import Counts, Floats, Timeline

TICK_MS = 30_000
NO_CLICK = -1
CLOCK_QUORUM = 8  # The clock is the time that this many events have reached, so a few cannot move it.
PERIODS_PER_DOUBLING = 4  # Periods double in length as they age,
MAX_LONGEST_PERIODS = 96  # up to the shortest length that covers the campaign in this many.
DELAY_EDGES_MS = np.append(0, 1000 * 2 ** np.arange(0, 23.5, 0.5))  # Up to 97 days.
DELAY_SPANS_MS = np.diff(DELAY_EDGES_MS)


@dataclass
class History:
    starts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # Of the periods, in ticks, rising.
    # By period, then impressions or clicks, then ad. A click goes to the period of its impression.
    counts: Counts = field(default_factory=lambda: np.zeros((0, 2, 0), np.int64))
    delays: Counts = field(default_factory=lambda: np.zeros(len(DELAY_SPANS_MS), np.int64))
    latest: Counts = field(default_factory=lambda: np.zeros(CLOCK_QUORUM, np.int64))  # Event times, rising.
    last_click_ms: int = 0
    level: int = 0  # The longest period is 2 ** level ticks.

    def widen(self, ads: int) -> None:
        if ads > self.counts.shape[2]:
            self.counts = np.pad(self.counts, ((0, 0), (0, 0), (0, ads - self.counts.shape[2])))

    def add(self, ads: Counts, shown_ms: Counts, delays_ms: Counts, repeats: Counts | None = None) -> None:
        """Adds impressions, whose delay is NO_CLICK, and clicks. Each entry stands for `repeats` events."""
        if not len(ads):
            return
        each = np.ones(len(ads), np.int64) if repeats is None else repeats
        is_click, times = delays_ms >= 0, shown_ms + np.maximum(delays_ms, 0)
        if len(clicks := is_click.nonzero()[0]):
            np.add.at(self.delays, DELAY_EDGES_MS[1:-1].searchsorted(delays_ms[clicks], "right"), each[clicks])
            self.last_click_ms = max(self.last_click_ms, int(times[clicks].max()))
        was = self._now
        times = np.concatenate([self.latest, times if repeats is None else times.repeat(repeats.clip(0, CLOCK_QUORUM))])
        times.sort()
        self.latest = times[-CLOCK_QUORUM:].copy()

        ticks = shown_ms // TICK_MS
        periods = self.starts.searchsorted(ticks, "right") - 1
        if self._now != was or periods.min() < 0 or (ticks - self.starts[periods] >= self.lengths[periods]).any():
            self._regroup(ticks)
            periods = self.starts.searchsorted(ticks, "right") - 1
        self.widen(int(ads.max()) + 1)
        np.add.at(self.counts, (periods, is_click.astype(np.intp), ads), each)

    @cached_property
    def lengths(self) -> Counts:
        """Of the periods, in ticks."""
        return 1 << self._levels(self.starts)

    def timeline(self, ads: Counts | slice) -> Timeline:
        # Each ad's column is contiguous, which is the direction that policies sum in.
        impressions, clicks = self.counts.transpose(1, 2, 0)[:, ads].astype(np.float64, order="C")
        return Timeline(impressions.T, clicks.T, self._due() if self.delays[1:].any() else np.ones(len(self.starts)))

    def _due(self) -> Floats:
        """How much of each period's clicks is due by now, from the delays seen so far.

        Long delays have had fewer chances to be seen, so each delay's clicks are divided by the impressions
        old enough to have shown it. Time stands still after the last click, in case clicks have stopped.
        """
        [seen] = self.delays.nonzero()
        ages = min(self.latest[0], self.last_click_ms) - (self.starts + self.lengths / 2) * TICK_MS
        passed = np.minimum(np.maximum((ages - DELAY_EDGES_MS[seen, None]) / DELAY_SPANS_MS[seen, None], 0), 1)
        if seen[0] == 0:
            passed[0] = 1
        shown, clicked = np.einsum("pka->kp", self.counts).astype(np.float64)
        dated = shown * (self.starts > 0)
        # The constant keeps one click with a barely reached delay from outweighing the rest.
        per_impression = self.delays[seen] / (passed @ dated + (dated.sum() * 0.02 + 1))
        due = np.maximum(per_impression @ passed / per_impression.sum(), 0.001)
        # A period that clearly has more clicks than that is further along.
        if_all_due = shown * (clicked.sum() / (shown @ due)) + 1
        return np.minimum(np.maximum((clicked - 2 * np.sqrt(clicked)) / if_all_due, due), 1)

    @property
    def _now(self) -> int:
        return int(self.latest[0]) // TICK_MS

    def _levels(self, ticks: Counts) -> Counts:
        shifts = np.arange(1, self.level + 1)
        return ((self._now >> shifts) - (ticks[:, None] >> shifts) > PERIODS_PER_DOUBLING).sum(axis=1)

    def _regroup(self, ticks: Counts) -> None:
        """Merges the periods that have aged, and opens those that the ticks need."""
        occupied = _distinct(np.sort(np.concatenate([self.starts, ticks])))
        while len(_distinct(occupied >> self.level)) > MAX_LONGEST_PERIODS:
            self.level += 1
        levels = self._levels(occupied)
        starts = _distinct(occupied >> levels << levels)
        counts = np.zeros((len(starts), *self.counts.shape[1:]), np.int64)
        into = np.searchsorted(starts, self.starts, "right") - 1
        counts[into] = self.counts
        for period in np.flatnonzero(into[:-1] == into[1:]):  # Those that the line above overwrote.
            counts[into[period]] += self.counts[period]
        self.starts, self.counts = starts, counts
        self.__dict__.pop("lengths", None)


def _distinct(rising: Counts) -> Counts:
    keep = np.ones(len(rising), np.bool_)
    keep[1:] = rising[1:] != rising[:-1]
    return rising[keep]
