"""A campaign's counts by period of event time, and its click delays.

Everything here is a sum or a maximum over events, and the periods depend only on those. So the result is the same
in whatever order and batches the events are added, and a backlog teaches what live traffic would have.
"""

from dataclasses import dataclass, field

import numpy as np

from policies.evidence import Counts, Timeline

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
        repeats = np.ones(len(ads), np.int64) if repeats is None else repeats
        is_click = delays_ms >= 0
        np.add.at(
            self.delays,
            np.searchsorted(DELAY_EDGES_MS[1:-1], delays_ms[is_click], "right"),
            repeats[is_click],
        )
        times = shown_ms + np.maximum(delays_ms, 0)
        self.last_click_ms = int(times[is_click].max(initial=self.last_click_ms))
        times = np.repeat(times, np.minimum(repeats, CLOCK_QUORUM))
        self.latest = np.sort(np.concatenate([self.latest, times]))[-CLOCK_QUORUM:].copy()

        ticks = shown_ms // TICK_MS
        occupied = _distinct(np.sort(np.concatenate([self.starts, ticks])))
        while len(_distinct(occupied >> self.level)) > MAX_LONGEST_PERIODS:
            self.level += 1
        levels = self._levels(occupied)
        starts = _distinct(occupied >> levels << levels)
        if not np.array_equal(starts, self.starts):
            self._regroup(starts)
        self.widen(int(ads.max()) + 1)
        periods = np.searchsorted(starts, ticks, "right") - 1
        np.add.at(self.counts, (periods, is_click.astype(np.intp), ads), repeats)

    def timeline(self, ads: Counts | slice) -> Timeline:
        """How much of each period's clicks is due by now comes from the delays seen so far.

        Long delays have had fewer chances to be seen, so each delay's clicks are divided by the impressions
        old enough to have shown it. Time stands still after the last click, in case clicks have stopped.
        """
        counts = self.counts[:, :, ads].astype(np.float64)
        due = np.ones(len(self.starts))
        if self.delays[1:].any():
            seen = np.flatnonzero(self.delays)
            now = min(self.latest[0], self.last_click_ms)
            ages = now - (self.starts + 2.0 ** self._levels(self.starts) / 2) * TICK_MS
            passed = np.clip((ages[:, None] - DELAY_EDGES_MS[seen]) / DELAY_SPANS_MS[seen], 0, 1)
            passed[:, seen == 0] = 1
            impressions = self.counts[:, 0].sum(axis=1) * (self.starts > 0)
            # The constant keeps one click with a barely reached delay from outweighing the rest.
            per_impression = self.delays[seen] / (impressions @ passed + impressions.sum() * 0.02 + 1)
            due = np.maximum(passed @ per_impression / per_impression.sum(), 0.001)
            # A period that clearly has more clicks than that is further along.
            shown, clicked = self.counts.sum(axis=2).T
            if_all_due = shown * clicked.sum() / (shown @ due) + 1
            due = np.clip((clicked - 2 * np.sqrt(clicked)) / if_all_due, due, 1)
        return Timeline(counts[:, 0], counts[:, 1], due)

    def _levels(self, ticks: Counts) -> Counts:
        shifts = np.arange(1, self.level + 1)
        now = int(self.latest[0]) // TICK_MS
        return ((now >> shifts) - (ticks[:, None] >> shifts) > PERIODS_PER_DOUBLING).sum(axis=1)

    def _regroup(self, starts: Counts) -> None:
        counts = np.zeros((len(starts), *self.counts.shape[1:]), np.int64)
        into = np.searchsorted(starts, self.starts, "right") - 1
        counts[into] = self.counts
        for period in np.flatnonzero(into[:-1] == into[1:]):  # Those that the line above overwrote.
            counts[into[period]] += self.counts[period]
        self.starts, self.counts = starts, counts


def _distinct(rising: Counts) -> Counts:
    keep = np.ones(len(rising), np.bool_)
    keep[1:] = rising[1:] != rising[:-1]
    return rising[keep]
