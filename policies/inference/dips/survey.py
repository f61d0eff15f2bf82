"""What every step of the search needs to know of the whole campaign."""

from functools import cached_property
from statistics import median_low

import numpy as np

from policies.counts.evidence import TINY, Flags, Floats, Timeline
from policies.inference.cells import Cells
from policies.inference.dips.exposure import exposure_of
from policies.inference.dips.scores import RECOVERED, SUSPECT, Scan, highest_runs, score
from policies.inference.observations import Observations

REACHED_SIGMAS = 3.0  # An ad has surely had a rate this many standard deviations below its highest, the best of many.
MOST_TIMES_OTHERS = 3.0  # No ad is expected to beat the others by more, so that a burst of clicks sets no standard.


class Survey:
    """`clicks` and `exposure` are by ad and cell, and leave out counts without a date.

    `scans` has only the ads that may have had a dip. In a healthy campaign there are usually none.
    """

    def __init__(self, timeline: Timeline, cells: Cells) -> None:
        self._timeline, self.cells = timeline, cells
        self.clicks, self.exposure = cells.clicks, exposure_of(timeline, cells)
        if timeline.undated:
            is_dated = cells.starts_ms > 0
            self.clicks, self.exposure = self.clicks * is_dated, self.exposure * is_dated
        running_clicks, running_exposure = self.clicks.cumsum(axis=1), self.exposure.cumsum(axis=1) + TINY

        # A long dip drags down the rate of the ad's whole life, so the rate that it had surely reached counts too.
        surely_reached = ((running_clicks - REACHED_SIGMAS * np.sqrt(running_clicks)) / running_exposure).max(axis=1)
        self.rates: Floats = np.maximum(running_clicks[:, -1] / running_exposure[:, -1], surely_reached)

        sums = score(running_exposure * self.rates[:, None], running_clicks)
        rises = sums - np.minimum(np.minimum.accumulate(sums, axis=1), 0)
        suspects: list[int] = np.flatnonzero(rises.max(axis=1) >= SUSPECT).tolist()
        self.scans = {ad: self._scan(ad) for ad in suspects}

    @property
    def cell_count(self) -> int:
        return len(self.cells.starts_ms)

    def all_but(self, ad: int) -> Flags:
        return np.arange(len(self.rates)) != ad

    @cached_property
    def is_dipping(self) -> Flags:
        """By ad and cell. A run that the ad has not recovered from goes on until now."""
        flags = np.zeros(self.clicks.shape, np.bool_)
        for ad, scan in self.scans.items():
            for run in scan.runs:
                lasts = run == scan.runs[-1] and scan.recovery(run) < RECOVERED
                flags[ad, run.start : None if lasts else run.stop] = True
        return flags

    def dispersion(self, ad: int, clicks: Floats, exposure: Floats) -> float:
        """How many times the variance of a Poisson count the ad's clicks have, going by these cells."""
        return max(_roughness(clicks, exposure), float(self._least_dispersions[ad]))

    @cached_property
    def _least_dispersions(self) -> Floats:
        """An ad's few cells can be smooth by chance, so it varies at least as much as a typical ad does."""
        by_ad = (_roughness(*counts) for counts in zip(self.clicks, self.exposure, strict=True))
        measured = [roughness for roughness in by_ad if roughness > 0]
        typical = median_low(measured) if measured else 1
        return np.maximum(Observations.of(self._timeline).dispersion, typical)

    def _scan(self, ad: int) -> Scan:
        highest_rate = MOST_TIMES_OTHERS * self._rate_of_others(ad)
        due = self.exposure[ad] * min(self.rates[ad], highest_rate)
        return Scan(highest_rate, due, self.clicks[ad], highest_runs(due, self.clicks[ad]))

    def _rate_of_others(self, ad: int) -> float:
        """As far as they ran beside this one. It is infinite if they never did."""
        is_other = self.all_but(ad)
        exposure = is_other @ self.exposure
        share_beside = np.minimum(self.exposure[ad] / (exposure + TINY), 1)
        due = (self.rates * is_other) @ self.exposure @ share_beside
        shared = exposure @ share_beside
        return float((due + 1) / shared) if shared else np.inf


def _roughness(clicks: Floats, exposure: Floats) -> float:
    """How many times the variance of a Poisson count the clicks have, as when one visitor clicks again and again.

    It is measured by how they divide between neighbouring cells, so a slow swing adds next to nothing.
    """
    clicks, exposure = clicks[exposure > 0], exposure[exposure > 0]
    both = clicks[:-1] + clicks[1:]
    shares = exposure[:-1] / (exposure[:-1] + exposure[1:])
    excess = clicks[:-1] - both * shares
    return float(excess @ excess / (both @ (shares * (1 - shares)) + 1))
