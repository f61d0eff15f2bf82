"""Finds the stretches in which an ad had next to no clicks, and weighs the evidence for each.

With m clicks due at an ad's own rate, its clicks are Poisson with a mean of at least WORKING * m while they are being
reported, and of about BROKEN * m while they are not. A cell's score is the log likelihood ratio of the second to the
first. A dip is a run of cells with the highest sum of scores (Page's CUSUM). The scores break even at a fifth of what
is due, so a trickle counts as a dip, and a bad night or a rate that has halved does not.
"""

from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np

from policies.counts.calendar import Calendar
from policies.counts.delays import share_of_bin_passed
from policies.counts.evidence import TINY, Counts, Delays, Floats, Timeline
from policies.counts.kinds import CLICKS, IMPRESSIONS
from policies.counts.zone import HOUR_MS
from policies.inference.ad_delays import PADDING
from policies.inference.cells import Cells
from policies.inference.observations import Observations

WORKING, BROKEN = 0.5, 0.05
PER_DUE, PER_CLICK = WORKING - BROKEN, log(WORKING / BROKEN)

# Scores. With no click at all, they take 8 and 24 clicks due.
SUSPECT, SURE = 3.6, 11.0
RECOVERED = 6.0  # A dip is over once its score has fallen by this, which takes three clicks or more.
WITNESS = 3.0  # The score at which the other ads are taken to be silent too. At its negative, they are working.

SHORTEST_MS = 120_000  # Clicks that are read a little after their impressions make no dip sure.
RATE_SIGMAS = 2.0  # A dip is sure only if it is so at a rate this many standard deviations lower.
MOST_TIMES_OTHERS = 3.0  # No ad is expected to beat the others by more, so that a burst of clicks sets no standard.
MOST_SUSPECTED = 0.5  # Of an ad's other clicks. A larger dip is either sure, or none.
LEVEL_PRIOR = 5.0  # In clicks: the worth of the belief that the other ads were at their usual rates.
THIN = 0.5  # A cell beside a dip's edge was hit too, if it has less than this share of its clicks.

# So many dips are the ad's own pattern, if they span that long and each comes within so many lengths of the last.
PATTERN_DIPS, PATTERN_MS, PATTERN_LENGTHS = 3, 36 * HOUR_MS, 12
UNLIKE_TIMES = 3  # A dip that is so many times longer than the pattern's usual one is no part of it.

Others = Literal["working", "silent", "unknown"]


class Dip(NamedTuple):
    ad: int  # Its column in the timeline.
    cells: slice
    with_edges: slice  # A dip begins and ends within a cell, so those beside it lack some of their clicks.
    lasts: bool
    is_sure: bool
    others: Others  # What the other ads' clicks were doing at the time.
    clicks_due: float
    others_due: float
    recovery: float  # For one that lasts: how far its score has fallen from its highest.


def find_dips(timeline: Timeline, cells: Cells) -> list[Dip]:
    """By ad, and oldest first. It leaves out those that all ads share, and those that keep recurring."""
    calendar = timeline.calendar
    if not calendar or calendar.wins[0] != CLICKS or not cells.clicks.any():
        return []
    exposure = cells.shown
    if timeline.delays:
        exposure = exposure * _share_arrived(timeline.delays, calendar)[:, cells.periods]
    if timeline.undated:
        exposure = exposure * (cells.starts_ms > 0)
    search = _Search(timeline, cells, exposure)
    return [dip for ad in search.candidates() for dip in _without_patterns(search.dips_of(ad), cells)]


def _share_arrived(delays: Delays, calendar: Calendar) -> Floats:
    """Of the clicks, by ad and period. An ad's own delays count where they are longer than those of all the ads.

    Time does not stand still at the last click here, as it does for the policy, since the clicks may have stopped.
    """
    [bins] = delays.clicks.nonzero()
    passed = share_of_bin_passed(bins, calendar.now_ms - (calendar.starts_ms + calendar.ends_ms) / 2)

    def arrived(seen: Counts, shown: Counts) -> Floats:
        chances = seen / (passed @ shown + PADDING * shown.sum(axis=0) + 1)
        return (chances / (chances.sum(axis=0) + TINY)).T @ passed

    shown = delays.counts[:, IMPRESSIONS]
    common = arrived(delays.clicks[bins, None], shown.sum(axis=1, keepdims=True))
    if delays.by_ad is None or len(delays.by_ad) <= bins[-1]:
        return common
    return np.minimum(common, arrived(delays.by_ad[bins][:, calendar.ads], shown[:, calendar.ads]))


def _score(due: Floats | float, clicks: Floats | float) -> Floats:
    return np.subtract(PER_DUE * due, PER_CLICK * clicks)


class _Search:
    def __init__(self, timeline: Timeline, cells: Cells, exposure: Floats) -> None:
        self._timeline, self._cells, self._exposure = timeline, cells, exposure
        self._clicks = cells.clicks * (cells.starts_ms > 0) if timeline.undated else cells.clicks
        clicks, exposure = self._clicks.cumsum(axis=1), exposure.cumsum(axis=1) + TINY

        # A long dip drags down the rate of the ad's whole life, so the rate that it had surely reached counts too.
        surely_reached = ((clicks - (RATE_SIGMAS + 1) * np.sqrt(clicks)) / exposure).max(axis=1)
        all_clicks, all_exposure = clicks[:, -1], exposure[:, -1]
        self._rates = np.maximum(all_clicks / all_exposure, surely_reached)
        of_others = (all_clicks.sum() - all_clicks + 1) / (all_exposure.sum() - all_exposure + TINY)
        self._highest_rates = MOST_TIMES_OTHERS * of_others

        # By ad: the sum of the scores before each cell, and then of them all.
        self._sums = np.zeros((len(clicks), clicks.shape[1] + 1))
        self._sums[:, 1:] = _score(exposure * np.minimum(self._rates, self._highest_rates)[:, None], clicks)

    def candidates(self) -> list[int]:
        rises = self._sums - np.minimum.accumulate(self._sums, axis=1)
        return np.flatnonzero(rises.max(axis=1) >= SUSPECT).tolist()

    def dips_of(self, ad: int) -> list[Dip]:
        runs = _highest_runs(self._sums[ad])
        outside = np.ones(self._clicks.shape[1], np.bool_)
        for run in runs:
            outside[max(run.start - 1, 0) : run.stop + 1] = False
        if not self._clicks[ad] @ outside:  # It has no other counts, so the edges must give its rate.
            outside[:] = True
            for run in runs:
                outside[run] = False
        clicks, exposure = self._clicks[ad, outside], self._exposure[ad, outside]
        dips = (self._weighed(ad, run, run is runs[-1], clicks, exposure) for run in runs)
        return [dip for dip in dips if dip]

    def _weighed(self, ad: int, run: slice, is_last: bool, usual_clicks: Floats, usual_exposure: Floats) -> Dip | None:
        """Takes the ad's counts outside its dips."""
        usual = usual_clicks.sum()
        rate = usual / (usual_exposure.sum() + TINY)
        exposure, clicks = self._exposure[ad, run].sum(), self._clicks[ad, run].sum()
        due = exposure * min(rate, self._highest_rates[ad])
        if _score(due, clicks) < SUSPECT:
            return None

        recovery = float(self._sums[ad, run.stop] - self._sums[ad, run.stop :].min())
        lasts = is_last and recovery < RECOVERED
        cells = slice(run.start, self._clicks.shape[1]) if lasts else run
        others_due, others_clicks = self._of_others(ad, cells)
        others = _what_others_did(_score(others_due, others_clicks), lasts)
        if others == "silent":
            return None
        level = min(1, (others_clicks.sum() + LEVEL_PRIOR) / (others_due.sum() + LEVEL_PRIOR))

        is_sure = False
        if _score(due, clicks) >= SURE and self._length_ms(cells) >= SHORTEST_MS:
            dispersion = max(_roughness(usual_clicks, usual_exposure), Observations.of(self._timeline).dispersion[ad])
            # The square root of a Poisson count has a standard deviation of one half.
            lowest = max(1 - RATE_SIGMAS / 2 * sqrt(dispersion / usual), 0) ** 2
            is_sure = bool(_score(due * level * lowest, clicks) >= SURE * dispersion)
        if not is_sure and due > MOST_SUSPECTED * usual:
            return None
        clicks_due = float(self._exposure[ad, cells].sum() * rate * level)
        edges = self._with_edges(ad, cells, rate)
        return Dip(ad, cells, edges, lasts, is_sure, others, clicks_due, float(others_due.sum()), recovery)

    def _of_others(self, ad: int, cells: slice) -> tuple[Floats, Floats]:
        """By cell, the clicks that the other ads were due and those that they had."""
        is_other = np.arange(len(self._rates)) != ad
        return (self._rates * is_other) @ self._exposure[:, cells], is_other @ self._clicks[:, cells]

    def _length_ms(self, cells: slice) -> int:
        return int(self._cells.ends_ms[cells.stop - 1] - self._cells.starts_ms[cells.start])

    def _with_edges(self, ad: int, cells: slice, rate: float) -> slice:
        is_thin = self._clicks[ad] < THIN * rate * self._exposure[ad]
        first, last = max(cells.start - 1, 0), min(cells.stop, len(is_thin) - 1)
        while first > 0 and is_thin[first] and is_thin[first - 1]:
            first -= 1
        while last + 1 < len(is_thin) and is_thin[last] and is_thin[last + 1]:
            last += 1
        return slice(first + int(self._cells.starts_ms[first] == 0 < cells.start), last + 1)


def _highest_runs(sums: Floats) -> list[slice]:
    """The run with the highest score, and so on among the cells on each side of it. They come oldest first."""
    runs, left = [], [(0, len(sums))]
    while left:
        first, end = left.pop()
        part = sums[first:end]
        rises = part - np.minimum.accumulate(part)
        stop = int(rises.argmax())
        if rises[stop] >= SUSPECT:
            start = stop - int(part[stop::-1].argmin())
            runs.append(slice(first + start, first + stop))
            left += [(first, first + start + 1), (first + stop, end)]
    return sorted(runs, key=lambda run: run.start)


def _what_others_did(scores: Floats, lasts: bool) -> Others:
    """Takes their scores by cell. The other ads may have come back from an outage that this one has not."""
    lowest = scores[::-1].cumsum().min() if lasts else scores.sum()
    if lowest <= -WITNESS:
        return "working"
    return "silent" if scores.sum() >= WITNESS else "unknown"


def _roughness(clicks: Floats, exposure: Floats) -> float:
    """How many times the variance of a Poisson count the clicks have, as when one visitor clicks again and again.

    It is measured by how they divide between neighbouring cells, so a slow swing adds next to nothing.
    """
    clicks, exposure = clicks[exposure > 0], exposure[exposure > 0]
    both = clicks[:-1] + clicks[1:]
    shares = exposure[:-1] / (exposure[:-1] + exposure[1:])
    excess = clicks[:-1] - both * shares
    return float(excess @ excess / (both @ (shares * (1 - shares)) + 1))


def _without_patterns(dips: list[Dip], cells: Cells) -> list[Dip]:
    """Takes one ad's dips. An ad that is never clicked at night has a low rate, and no outages."""
    if len(dips) < PATTERN_DIPS:
        return dips
    starts_ms = cells.starts_ms[[dip.cells.start for dip in dips]]
    ends_ms = cells.ends_ms[[dip.cells.stop - 1 for dip in dips]]
    lengths_ms = ends_ms - starts_ms
    is_apart = starts_ms[1:] - ends_ms[:-1] > PATTERN_LENGTHS * lengths_ms[:-1]
    recurs = np.zeros(len(dips), np.bool_)
    for chain in np.split(np.arange(len(dips)), np.flatnonzero(is_apart) + 1):
        is_alike = lengths_ms[chain] <= UNLIKE_TIMES * np.median(lengths_ms[chain])
        alike = chain[is_alike]
        recurs[alike] = len(alike) >= PATTERN_DIPS and ends_ms[alike[-1]] - starts_ms[alike[0]] >= PATTERN_MS
    return [dip for dip, is_pattern in zip(dips, recurs, strict=True) if not is_pattern]
