"""Keeps a broken tracker from ruining an ad's record, and a dead link from keeping its traffic.

The two look alike while they last. So once a dip is beyond doubt, its time is left out of what is believed of the ad,
and the ad is held to a share that only probes whether its clicks are back. A dip that is merely suspected counts
against the ad until it is over. It may be taken for a jump, so the ad keeps enough traffic to settle the matter.

An ad that has never been clicked is probed too, but keeps its record until a click shows that it can have any.
"""

from math import exp
from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.calendar import with_void
from policies.counts.evidence import Floats, Timeline
from policies.inference.cells import Cells
from policies.inference.dips import Dip, can_have_dips, find_dips
from policies.inference.silences import void_of


class Suspicion(NamedTuple):
    """Of the dips that last, and are still in doubt. The shares are by ad."""

    excused: Timeline  # Less those dips too.
    least: Floats  # What an ad keeps, if it would have that much but for its dip.
    most: Floats


class Heard(NamedTuple):
    timeline: Timeline  # Less the dips that are over or beyond doubt, and whatever else is void.
    held: Floats  # The share that each ad is held to, or 0.
    suspicion: Suspicion | None = None


def without_silences(timeline: Timeline, parameters: Parameters) -> Heard:
    calendar, held = timeline.calendar, np.zeros(timeline.clicks.shape[1])
    if not calendar or not ((parameters.drop_silences and can_have_dips(calendar)) or calendar.void):
        return Heard(timeline, held)
    cells = Cells.of(timeline)
    dips = find_dips(timeline, cells) if parameters.drop_silences else []
    if not (dips or calendar.void):
        return Heard(timeline, held)

    stopped = [dip for dip in dips if not dip.never_clicked]
    settled, doubted = [dip for dip in stopped if not _is_in_doubt(dip)], list(filter(_is_in_doubt, stopped))
    held = _held(settled, [dip for dip in dips if dip.never_clicked], cells, parameters)
    heard = _less_dips(timeline, settled, cells)
    if not doubted:
        return Heard(heard, held)
    return Heard(heard, held, Suspicion(_less_dips(timeline, stopped, cells), *_limits(doubted, cells, parameters)))


def held_on_suspicion(held: Floats, suspicion: Suspicion, counted: Floats, excused: Floats) -> Floats:
    """Takes the weights with the doubted dips and without them, and holds each ad that is outside its limits."""
    rest = 1 - held.sum()
    least, most = np.minimum(rest * suspicion.least, excused), rest * suspicion.most
    is_starved = counted < least / 2  # Holding an ad takes it out of its segments, which a small gap is not worth.
    shares = np.select([held > 0, is_starved, (suspicion.most < 1) & (counted > most)], [held, least, most], 0)
    return held if shares.all() else shares


def _is_in_doubt(dip: Dip) -> bool:
    """A short dip may be clicks that are read late, unless the other ads' clicks of the same time have come."""
    return dip.lasts and not (dip.is_sure or (dip.is_clear and dip.others_work))


def _limits(doubted: list[Dip], cells: Cells, parameters: Parameters) -> tuple[Floats, Floats]:
    """A leader whose clicks are clearly missing leaves the other ads enough to show whether theirs still come."""
    least, most = np.zeros(len(cells.clicks)), np.ones(len(cells.clicks))
    for dip in doubted:
        least[dip.ad] = _probing_share(dip, cells, parameters) / len(doubted)
        if dip.is_clear and cells.ends_ms[-1] - cells.starts_ms[dip.cells.start] >= parameters.witness_after_ms:
            most[dip.ad] = 1 - parameters.witness_share
    return least, most


def _held(settled: list[Dip], never_clicked: list[Dip], cells: Cells, parameters: Parameters) -> Floats:
    """It leaves at least one ad free, to take the rest."""
    held = np.zeros(len(cells.clicks))
    lasting = [dip for dip in settled if dip.lasts]
    for dip in lasting:
        if _awaits_witnesses(dip, parameters):
            part = dip.clicks_due / sum(each.clicks_due for each in lasting)
            held[dip.ad] = (1 - parameters.witness_share) * part
        else:
            held[dip.ad] = _share(dip, cells, parameters) / len(lasting)
    if held.all():
        return np.zeros(len(held))
    rest, free = 1 - held.sum(), np.flatnonzero(held == 0)
    if lasting and not any(dip.others_work for dip in lasting):
        # The next best ad may be broken too, so each of the others gets its turn to show a click.
        held[free] = rest / len(free)
        held[free[cells.clicks[free].sum(axis=1).argmax()]] = 0
    elif len(never_clicked) < len(free):
        for dip in never_clicked:
            share = _launch_share(dip, cells, parameters) / len(never_clicked)
            held[dip.ad] = rest * np.clip(share, parameters.even_share / len(held), 1 / len(held))
    return held


def _launch_share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """It is probed as a silent ad is until it can be flagged. After that it gets less, since one click is enough."""
    clicks = parameters.launch_probing_clicks if dip.is_sure else parameters.probing_clicks
    return min(parameters.probing_share, clicks / float(cells.clicks[:, dip.cells].sum() + 1))


def _awaits_witnesses(dip: Dip, parameters: Parameters) -> bool:
    """Only the other ads can show whether all clicks have stopped. Until they do, the silent ones keep most traffic."""
    return not dip.others_work and dip.others_due < parameters.witness_share * dip.clicks_due


def _probing_share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """The cost of probing a dead link grows with the logarithm of the time, and the wait for a repair with the time."""
    clicks_since = float(cells.clicks[:, dip.cells].sum())
    return min(parameters.probing_share, parameters.probing_clicks / (clicks_since + 1))


def _share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    return min(exp(dip.recovery) * _probing_share(dip, cells, parameters), parameters.recovering_share)


def _less_dips(timeline: Timeline, dips: list[Dip], cells: Cells) -> Timeline:
    calendar = timeline.calendar
    if not (calendar and (dips or calendar.void)):
        return timeline
    return _less_void(with_void(timeline, (void_of(dip, cells, calendar) for dip in dips)), cells) or timeline


def _less_void(timeline: Timeline, cells: Cells) -> Timeline | None:
    """None if that leaves no click, since the later steps need one."""
    assert timeline.calendar
    is_kept = ~timeline.calendar.is_void(cells.starts_ms, cells.ends_ms).T
    shown, clicks = (cells.by_period(counts * is_kept, len(timeline.clicks)) for counts in (cells.shown, cells.clicks))
    if not (clicks.any() and shown.any()):
        return None
    return timeline._replace(impressions=shown, clicks=clicks)
