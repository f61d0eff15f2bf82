"""Finds the stretches in which an ad had next to no clicks, and weighs the evidence for each.

With m clicks due at an ad's own rate, its clicks are Poisson with a mean of at least WORKING * m while they are being
reported, and of about BROKEN * m while they are not. A cell's score is the log likelihood ratio of the second to the
first. A dip is a run of cells with the highest sum of scores (Page's CUSUM). The scores break even at a fifth of what
is due, so a trickle counts as a dip, and a bad night or a rate that has halved does not.

The time before an ad's first click is judged apart, since the ad has no rate yet to fall from.
"""

from functools import cached_property
from math import log, log1p, sqrt
from statistics import median_low
from typing import NamedTuple

import numpy as np

from policies.counts.calendar import Calendar
from policies.counts.delays import share_of_bin_passed
from policies.counts.evidence import TINY, Counts, Delays, Flags, Floats, Timeline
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
BUNCHING = 2.0  # It must fall further, by this times the logarithm of the clicks that trickled in during the dip.
WITNESS = 3.0  # The other ads are working once their score is this far below 0, which takes two clicks or more.

SHORTEST_MS = 120_000  # Clicks that are read a little after their impressions make no dip sure.
RATE_SIGMAS = 2.0  # A dip is sure only if it is so at a rate this many standard deviations lower.
REACHED_SIGMAS = 3.0  # The same for the highest rate that an ad has had, since that is the best of many.
TRICKLE, TRICKLE_SIGMAS = 0.1, 2.5  # With clearly more than this share of its clicks, an ad has only become worse.
MOST_TIMES_OTHERS = 3.0  # No ad is expected to beat the others by more, so that a burst of clicks sets no standard.
LEVEL_PRIOR = 5.0  # In clicks: the worth of the belief that the other ads were at their usual rates.
THIN = 0.5  # A cell beside a dip's edge was hit too, if it has less than this share of its clicks.

# Before an ad's first click. These are in clicks due, so such a wait has a chance of about exp(-due).
LAUNCH_SUSPECT, LAUNCH_SURE = 4.0, 10.0
# While it has had none, they are due at the other ads' rate. Two can starve it, and a poor ad may miss many.
NEVER_CLICKED_SUSPECT, NEVER_CLICKED_SURE = 1.5, 20.0
LAUNCH_MS = HOUR_MS  # Most ads that are only unlucky have their first click sooner, at no cost in probing.
LAUNCH_IMPRESSIONS = 50  # A poor ad often has no click in fewer, however well the others do.

# So many dips are the ad's own pattern, if they span that long and each comes within so many lengths of the last.
PATTERN_DIPS, PATTERN_MS, PATTERN_LENGTHS = 3, 36 * HOUR_MS, 12
UNLIKE_TIMES = 3  # A dip that is so many times longer than the pattern's usual one is no part of it.


class Dip(NamedTuple):
    ad: int  # Its column in the timeline.
    cells: slice
    with_edges: slice  # A dip begins and ends within a cell, so those beside it lack some of their clicks.
    lasts: bool
    is_clear: bool  # Whether too many clicks are missing for chance.
    is_sure: bool  # And for too long to be only late.
    clicks_due: float
    others_work: bool  # Whether the other ads have shown that their clicks still came.
    others_due: float
    recovery: float  # For one that lasts: the evidence since its highest score that the clicks are back.
    never_clicked: bool = False  # The clicks are then due at the other ads' rate, and the ad may just be very poor.


class _Others(NamedTuple):
    """What the other ads did during one ad's dip."""

    factors: Floats  # By cell, on the clicks due. It is 0 where they had a dip too.
    due: float  # Outside those cells,
    clicks: float  # as are these.


def can_have_dips(calendar: Calendar) -> bool:
    """They are looked for only in clicks."""
    return calendar.wins[0] == CLICKS


def find_dips(timeline: Timeline, cells: Cells) -> list[Dip]:
    """By ad, and oldest first. It leaves out those that all ads share, and those that keep recurring."""
    calendar = timeline.calendar
    if not calendar or not can_have_dips(calendar) or not cells.clicks.any():
        return []
    exposure = cells.shown
    if timeline.worth is not None:
        exposure = exposure * timeline.worth.T[:, cells.periods]
    if timeline.delays:
        exposure = exposure * _share_arrived(timeline.delays, calendar)[:, cells.periods]
    if timeline.undated:
        exposure = exposure * (cells.starts_ms > 0)
    search = _Search(timeline, cells, exposure)
    dips = {ad: _without_patterns(search.dips_of(ad), cells) for ad in search.candidates}
    for launch in search.launches():
        dips[launch.ad] = _with_launch(dips.get(launch.ad, []), launch)
    return [dip for ad in sorted(dips) for dip in dips[ad]]


def _with_launch(dips: list[Dip], launch: Dip) -> list[Dip]:
    """Takes one ad's dips, the first of which may be the same time."""
    if not dips or dips[0].cells.start >= launch.cells.stop:
        return [launch, *dips]
    return [launch, *dips[1:]] if launch.is_sure and not dips[0].is_sure else dips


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


def _sums(due: Floats, clicks: Floats) -> Floats:
    """Of the scores before each cell, and then of them all."""
    return np.append(0, _score(due, clicks).cumsum())


def _deepest_fall(sums: Floats) -> float:
    return float((np.maximum.accumulate(sums) - sums).max())


class _Usual(NamedTuple):
    """One ad outside its dips."""

    clicks: Floats  # By cell.
    exposure: Floats
    highest_rate: float  # That is expected of it.


class _Scan(NamedTuple):
    """One ad's runs of high scores, before the other ads are heard."""

    highest_rate: float
    due: Floats  # By cell.
    clicks: Floats
    runs: list[slice]

    def recovery(self, run: slice) -> float:
        """The most that the score has fallen since. The clicks of a trickle sooner or later come in a bunch."""
        trickled = max(float(self.clicks[run].sum()), 1)
        return max(_deepest_fall(self._sums_since(run, self._bar(run))) - BUNCHING * log(trickled), 0)

    def until_repair(self, run: slice) -> slice:
        """The run and what followed it, but for the latest cells if they look like a repair."""
        return slice(run.start, run.stop + int(self._sums_since(run, self._bar(run)).argmax()))

    def is_part_of_a_fall(self, run: slice) -> bool:
        """Whether the ad has not been near its rate since, and the run does not stand out from what came after."""
        if _deepest_fall(self._sums_since(run, 1 / WORKING)) >= RECOVERED:
            return False
        level = self.clicks[run.stop :].sum() / (self.due[run.stop :].sum() + TINY)
        return bool(_score(level * self.due[run].sum(), self.clicks[run].sum()) < SUSPECT)

    def _bar(self, run: slice) -> float:
        """After a trickle, so many times the clicks are due, lest more of the same pass for a repair."""
        return float(min(max(self.clicks[run].sum() / self.due[run].sum() / BROKEN, 1), 1 / WORKING))

    def _sums_since(self, run: slice, times_due: float) -> Floats:
        return _sums(times_due * self.due[run.stop :], self.clicks[run.stop :])


class _Search:
    def __init__(self, timeline: Timeline, cells: Cells, exposure: Floats) -> None:
        self._timeline, self._cells, self._exposure = timeline, cells, exposure
        self._clicks = cells.clicks * (cells.starts_ms > 0) if timeline.undated else cells.clicks
        clicks, exposure = self._clicks.cumsum(axis=1), exposure.cumsum(axis=1) + TINY

        # A long dip drags down the rate of the ad's whole life, so the rate that it had surely reached counts too.
        surely_reached = ((clicks - REACHED_SIGMAS * np.sqrt(clicks)) / exposure).max(axis=1)
        self._rates = np.maximum(clicks[:, -1] / exposure[:, -1], surely_reached)

        sums = _score(exposure * self._rates[:, None], clicks)
        rises = sums - np.minimum(np.minimum.accumulate(sums, axis=1), 0)
        self.candidates: list[int] = np.flatnonzero(rises.max(axis=1) >= SUSPECT).tolist()

    def dips_of(self, ad: int) -> list[Dip]:
        scan = self._scans[ad]
        highest_rate, runs = scan.highest_rate, scan.runs
        outside = self._outside(runs, margin=1)
        if not self._clicks[ad] @ outside:
            outside = self._outside(runs, margin=0)
        usual = _Usual(self._clicks[ad, outside], self._exposure[ad, outside], highest_rate)
        dips: list[Dip] = []
        for run in runs:
            dip = self._weighed(ad, run, scan.recovery(run), usual)
            if dip and dip.lasts and (dip.is_clear or run == runs[-1]):
                # It takes in any later runs, which undo the signs of a repair before them.
                return [*dips, dip._replace(recovery=min(dip.recovery, scan.recovery(runs[-1])))]
            if dip and dip.lasts:  # A mere suspicion must not hide those.
                dip = self._weighed(ad, run, np.inf, usual)
            if dip and not scan.is_part_of_a_fall(run):
                dips.append(dip)
        return dips

    @cached_property
    def _scans(self) -> dict[int, _Scan]:
        scans = {}
        for ad in self.candidates:
            highest_rate = MOST_TIMES_OTHERS * self._rate_of_others(ad)
            due, clicks = self._exposure[ad] * min(self._rates[ad], highest_rate), self._clicks[ad]
            scans[ad] = _Scan(highest_rate, due, clicks, _highest_runs(_sums(due, clicks)))
        return scans

    @cached_property
    def _is_dipping(self) -> Flags:
        """By ad and cell. A run that the ad has not recovered from goes on until now."""
        flags = np.zeros(self._clicks.shape, np.bool_)
        for ad, scan in self._scans.items():
            for run in scan.runs:
                lasts = run == scan.runs[-1] and scan.recovery(run) < RECOVERED
                flags[ad, run.start : None if lasts else run.stop] = True
        return flags

    def launches(self) -> list[Dip]:
        """The ads that waited suspiciously long for their first click, or still do."""
        is_waiting = self._cells.clicks.cumsum(axis=1) == 0
        waited = self._exposure * is_waiting
        has_waited = waited.sum(axis=1) >= LAUNCH_IMPRESSIONS
        # The other ads' clicks, scaled to this one's exposure. Their nights and outages make none due.
        others_exposure = self._exposure.sum(axis=0) - self._exposure
        beside = np.minimum(waited / (others_exposure + TINY), 1) @ self._clicks.sum(axis=0)
        ads = np.flatnonzero(has_waited & (beside >= NEVER_CLICKED_SUSPECT)).tolist()
        found = (self._launch(ad, int(is_waiting[ad].sum()), float(beside[ad])) for ad in ads)
        return [dip for dip in found if dip]

    def _launch(self, ad: int, first_click: int, clicks_beside: float) -> Dip | None:
        """`first_click` is the number of its cell, or of all the cells if there is none."""
        exposure, clicks = self._exposure[ad], float(self._clicks[ad].sum())
        before, after = float(exposure[:first_click].sum()), float(exposure[first_click:].sum())
        # The other ads' rate is worth one click, so the ad's own soon takes over.
        due = before * (clicks + 1) / (after + before / clicks_beside)
        never_clicked = not clicks
        suspect = NEVER_CLICKED_SUSPECT if never_clicked else LAUNCH_SUSPECT
        if due < suspect:
            return None
        cells = slice(int(exposure.nonzero()[0][0]), first_click)
        if self._cells.ends_ms[first_click - 1] - self._cells.starts_ms[cells.start] < LAUNCH_MS:
            return None
        if never_clicked:
            due = min(due, before * float(np.median(self._rates[self._rates > 0])))
            evidence, needed = due, NEVER_CLICKED_SURE
        else:
            # With a steady rate, each click would have come after that time with the chance after / (before + after).
            heard = min(float(exposure[cells] @ self._others(ad, cells).factors), before)
            evidence, needed = clicks * log1p(heard / (after + TINY)), LAUNCH_SURE
            due = min(due, MOST_TIMES_OTHERS * clicks_beside)
            evidence = min(evidence, due)
        if due < suspect:
            return None
        is_sure = bool(evidence >= needed and evidence >= needed * self._launch_dispersion(ad))
        return Dip(
            ad,
            cells,
            with_edges=slice(cells.start, first_click + 1),
            lasts=never_clicked,
            is_clear=is_sure,
            is_sure=is_sure,
            clicks_due=due,
            others_work=True,
            others_due=clicks_beside,
            recovery=0 if never_clicked else np.inf,
            never_clicked=never_clicked,
        )

    def _launch_dispersion(self, ad: int) -> float:
        """An ad with few clicks cannot show that they come in clusters, but the whole campaign does."""
        of_campaign = _roughness(self._clicks.sum(axis=0), self._rates @ self._exposure)
        return max(of_campaign, float(self._least_dispersions[ad]))

    def _rate_of_others(self, ad: int) -> float:
        """As far as they ran beside this one. It is infinite if they never did."""
        is_other = np.arange(len(self._rates)) != ad
        exposure = is_other @ self._exposure
        beside = np.minimum(self._exposure[ad] / (exposure + TINY), 1)
        due, shared = (self._rates * is_other) @ self._exposure @ beside, exposure @ beside
        return float((due + 1) / shared) if shared else np.inf

    def _outside(self, runs: list[slice], margin: int) -> Flags:
        flags = np.ones(self._clicks.shape[1], np.bool_)
        for run in runs:
            flags[max(run.start - margin, 0) : run.stop + margin] = False
        return flags

    def _weighed(self, ad: int, run: slice, recovery: float, usual: _Usual) -> Dip | None:
        usual_clicks, clicks = usual.clicks.sum(), self._clicks[ad, run].sum()
        rate = usual_clicks / (usual.exposure.sum() + TINY)
        lasts = recovery < RECOVERED
        cells = slice(run.start, self._clicks.shape[1]) if lasts else run
        if not self._is_trickle(ad, run, rate):
            return None
        if lasts and not self._is_trickle(ad, self._scans[ad].until_repair(run), rate):
            return None

        others = self._others(ad, cells)
        exposure = self._exposure[ad, cells] * others.factors
        due = exposure[: run.stop - run.start].sum() * min(rate, usual.highest_rate)
        if _score(due, clicks) < SUSPECT:
            return None
        is_clear = self._is_clear(ad, due, clicks, usual)
        if not is_clear and due > usual_clicks:  # Leaving out so much on a mere suspicion could double the ad's rate.
            return None
        with_edges = self._with_edges(ad, cells, min(rate, usual.highest_rate))
        if with_edges is None:
            return None
        return Dip(
            ad,
            cells,
            with_edges=with_edges,
            lasts=lasts,
            is_clear=is_clear,
            is_sure=is_clear and self._length_ms(cells) >= SHORTEST_MS,
            clicks_due=float(exposure.sum() * rate),
            others_work=bool(_score(others.due, others.clicks) <= -WITNESS),
            others_due=others.due,
            recovery=recovery,
        )

    def _is_trickle(self, ad: int, cells: slice, rate: float) -> bool:
        most = TRICKLE * rate * self._exposure[ad, cells].sum()
        return bool(self._clicks[ad, cells].sum() <= most + TRICKLE_SIGMAS * sqrt(most))

    def _is_clear(self, ad: int, due: float, clicks: float, usual: _Usual) -> bool:
        """Allows for the error in the ad's rate, and for clicks that come in clusters."""
        if _score(due, clicks) < SURE:
            return False
        dispersion = max(_roughness(usual.clicks, usual.exposure), self._least_dispersions[ad])
        # The square root of a Poisson count has a standard deviation of one half.
        lowest = max(1 - RATE_SIGMAS / 2 * sqrt(dispersion / usual.clicks.sum()), 0) ** 2
        return bool(_score(due * lowest, clicks) >= SURE * dispersion)

    @cached_property
    def _least_dispersions(self) -> Floats:
        """An ad's few cells can be smooth by chance, so it varies at least as much as a typical ad does."""
        by_ad = (_roughness(*counts) for counts in zip(self._clicks, self._exposure, strict=True))
        measured = [roughness for roughness in by_ad if roughness > 0]
        typical = median_low(measured) if measured else 1
        return np.maximum(Observations.of(self._timeline).dispersion, typical)

    def _others(self, ad: int, cells: slice) -> _Others:
        """Ads with dips of their own are passed over, if the rest show that clicks still came, or may yet show it."""
        is_other = np.arange(len(self._rates)) != ad
        due_by_ad, clicks_by_ad = (
            self._rates[is_other, None] * self._exposure[is_other, cells],
            self._clicks[is_other, cells],
        )
        is_dipping = self._is_dipping[is_other, cells]
        is_witness = ~is_dipping & is_dipping.any(axis=0)
        witness_due = due_by_ad[is_witness].sum()
        score = _score(witness_due, clicks_by_ad[is_witness].sum())
        is_open = cells.stop == self._clicks.shape[1] and witness_due > 0 and score < SUSPECT
        if score <= -WITNESS or is_open:
            due_by_ad, clicks_by_ad = due_by_ad * ~is_dipping, clicks_by_ad * ~is_dipping
        due, clicks = due_by_ad.sum(axis=0), clicks_by_ad.sum(axis=0)
        is_heard = np.ones(len(due))
        for run in _highest_runs(_sums(due, clicks)):
            is_heard[run] = 0
        all_due, all_clicks = float(due @ is_heard), float(clicks @ is_heard)
        level = min(1, (all_clicks + LEVEL_PRIOR) / (all_due + LEVEL_PRIOR))
        return _Others(is_heard * level, all_due, all_clicks)

    def _length_ms(self, cells: slice) -> int:
        """From the end of the cell before them, or from the start of the first."""
        starts_ms, ends_ms = self._cells.starts_ms, self._cells.ends_ms
        return int(ends_ms[cells.stop - 1] - (ends_ms[cells.start - 1] if cells.start else starts_ms[0]))

    def _with_edges(self, ad: int, cells: slice, rate: float) -> slice | None:
        """Thin cells with more than a trickle are no edge: the ad was worse then, and that must count against it.

        It is None if the dip does not stand out from those, and so is only the unluckiest part of that time.
        """
        clicks, exposure = self._clicks[ad], self._exposure[ad]
        is_thin = clicks < THIN * rate * exposure
        first, last = near_first, near_last = max(cells.start - 1, 0), min(cells.stop, len(is_thin) - 1)
        while first > 0 and is_thin[first] and is_thin[first - 1]:
            first -= 1
        while last + 1 < len(is_thin) and is_thin[last] and is_thin[last + 1]:
            last += 1

        before, after = slice(first, near_first), slice(near_last + 1, last + 1)
        worse = [side for side in (before, after) if not self._is_trickle(ad, side, rate)]
        for side in worse:
            due = exposure[cells].sum() * clicks[side].sum() / exposure[side].sum()
            if _score(due, clicks[cells].sum()) < SUSPECT:
                return None
        first, last = near_first if before in worse else first, near_last if after in worse else last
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
