"""Weighs the runs in which an ad's clicks seem to have stopped, at the rate that it has outside them."""

from math import sqrt

import numpy as np

from policies.counts.evidence import TINY, Flags
from policies.inference.cells import Cells
from policies.inference.dips.dip import Dip
from policies.inference.dips.scores import RECOVERED, SURE, SUSPECT, score
from policies.inference.dips.survey import Survey
from policies.inference.dips.witnesses import hear_others

SHORTEST_MS = 120_000  # Clicks that are read a little after their impressions make no dip sure.
RATE_SIGMAS = 2.0  # A dip is clear only if it is so at a rate this many standard deviations lower.
TRICKLE, TRICKLE_SIGMAS = 0.1, 2.5  # With clearly more than this share of its clicks, an ad has only become worse.
THIN = 0.5  # A cell beside a dip's edge was hit too, if it has less than this share of its clicks.


def find_stops(survey: Survey, ad: int) -> list[Dip]:
    """Oldest first. The survey must have a scan of the ad."""
    scan, suspect = survey.scans[ad], _Suspect(survey, ad)
    dips: list[Dip] = []
    for run in scan.runs:
        dip = suspect.weigh(run, scan.recovery(run))
        if dip and dip.lasts:
            if dip.is_clear or run == scan.runs[-1]:
                # It takes in any later runs, which undo the signs of a repair before them.
                recovery = min(dip.recovery, scan.recovery(scan.runs[-1]))
                return [*dips, dip._replace(recovery=recovery)]
            dip = suspect.weigh(run, recovery=np.inf)  # A mere suspicion must not hide those, so it counts as over.
        if dip and not scan.is_part_of_a_fall(run):
            dips.append(dip)
    return dips


class _Suspect:
    """An ad with runs of high scores. What is usual for it comes from the cells outside them."""

    def __init__(self, survey: Survey, ad: int) -> None:
        self._survey, self._ad, self._scan = survey, ad, survey.scans[ad]
        self._clicks, self._exposure = survey.clicks[ad], survey.exposure[ad]
        is_usual = self._outside_runs(margin=1)
        if not self._clicks @ is_usual:
            is_usual = self._outside_runs(margin=0)
        self._usual_clicks, self._usual_exposure = self._clicks[is_usual], self._exposure[is_usual]
        self._usual_rate = self._usual_clicks.sum() / (self._usual_exposure.sum() + TINY)
        self._expected_rate = min(self._usual_rate, self._scan.highest_rate)

    def weigh(self, run: slice, recovery: float) -> Dip | None:
        """None if the run is no dip after all."""
        lasts = recovery < RECOVERED
        if not self._is_trickle(run, self._usual_rate):
            return None
        if lasts and not self._is_trickle(self._scan.until_repair(run), self._usual_rate):
            return None

        cells = slice(run.start, self._survey.cell_count) if lasts else run
        others = hear_others(self._survey, self._ad, cells)
        exposure = self._exposure[cells] * others.factors
        due, clicks = exposure[: run.stop - run.start].sum() * self._expected_rate, self._clicks[run].sum()
        if score(due, clicks) < SUSPECT:
            return None
        is_clear = self._is_clear(due, clicks)
        if not is_clear and due > self._usual_clicks.sum():
            return None  # Leaving out so much on a mere suspicion could double the ad's rate.
        with_edges = self._with_edges(cells)
        if with_edges is None:
            return None
        return Dip(
            self._ad,
            cells,
            with_edges=with_edges,
            lasts=lasts,
            is_clear=is_clear,
            is_sure=is_clear and _length_ms(cells, self._survey.cells) >= SHORTEST_MS,
            clicks_due=float(exposure.sum() * self._usual_rate),
            others_work=others.are_working,
            others_due=others.due,
            recovery=recovery,
        )

    def _outside_runs(self, margin: int) -> Flags:
        flags = np.ones(len(self._clicks), np.bool_)
        for run in self._scan.runs:
            flags[max(run.start - margin, 0) : run.stop + margin] = False
        return flags

    def _is_trickle(self, cells: slice, rate: float) -> bool:
        most = TRICKLE * rate * self._exposure[cells].sum()
        return bool(self._clicks[cells].sum() <= most + TRICKLE_SIGMAS * sqrt(most))

    def _is_clear(self, due: float, clicks: float) -> bool:
        """Allows for the error in the ad's rate, and for clicks that come in clusters."""
        if score(due, clicks) < SURE:
            return False
        dispersion = self._survey.dispersion(self._ad, self._usual_clicks, self._usual_exposure)
        # The square root of a Poisson count has a standard deviation of one half.
        lowest = max(1 - RATE_SIGMAS / 2 * sqrt(dispersion / self._usual_clicks.sum()), 0) ** 2
        return bool(score(due * lowest, clicks) >= SURE * dispersion)

    def _with_edges(self, cells: slice) -> slice | None:
        """Takes in the cell on each side, and the thin cells beyond it.

        Thin cells with more than a trickle are no edge: the ad was worse then, and that must count against it.
        It is None if the dip does not stand out from those, and so is only the unluckiest part of that time.
        """
        near = slice(max(cells.start - 1, 0), min(cells.stop + 1, len(self._clicks)))
        far = _widened(near, is_thin=self._clicks < THIN * self._expected_rate * self._exposure)
        before, after = slice(far.start, near.start), slice(near.stop, far.stop)
        worse = [side for side in (before, after) if not self._is_trickle(side, self._expected_rate)]
        if not all(self._stands_out(cells, side) for side in worse):
            return None

        start = near.start if before in worse else far.start
        stop = near.stop if after in worse else far.stop
        is_undated = self._survey.cells.starts_ms[start] == 0
        return slice(start + 1 if is_undated and cells.start > 0 else start, stop)

    def _stands_out(self, cells: slice, side: slice) -> bool:
        due = self._exposure[cells].sum() * self._clicks[side].sum() / self._exposure[side].sum()
        return bool(score(due, self._clicks[cells].sum()) >= SUSPECT)


def _widened(cells: slice, is_thin: Flags) -> slice:
    """On each side that ends in a thin cell, for as long as the cells are thin."""
    start, stop = cells.start, cells.stop
    while start > 0 and is_thin[start] and is_thin[start - 1]:
        start -= 1
    while stop < len(is_thin) and is_thin[stop - 1] and is_thin[stop]:
        stop += 1
    return slice(start, stop)


def _length_ms(run: slice, cells: Cells) -> int:
    """From the end of the cell before it, or from the start of the first."""
    start_ms = cells.ends_ms[run.start - 1] if run.start else cells.starts_ms[0]
    return int(cells.ends_ms[run.stop - 1] - start_ms)
