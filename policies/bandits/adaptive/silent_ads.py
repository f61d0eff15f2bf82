"""Keeps a broken tracker from ruining an ad's record, and a dead link from keeping its traffic.

The two look alike while they last. So once a dip is beyond doubt, its time is left out of what is believed of the ad,
and the ad is held to a share that only probes whether its clicks are back. A dip that is merely suspected counts
against the ad until it is over. It may be taken for a jump, so the ad keeps enough traffic to settle the matter.

An ad that has never been clicked is probed too, but keeps its record until a click shows that it can have any.
"""

from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.bandits.adaptive.probing import Limits, held_shares, limits_in_doubt
from policies.counts.calendar import with_void
from policies.counts.evidence import Floats, Timeline
from policies.inference.cells import Cells
from policies.inference.dips import Dip, can_have_dips, find_dips
from policies.inference.hazards.silences import void_of


class Suspicion(NamedTuple):
    """Of the dips that last, and are still in doubt."""

    excused: Timeline  # Less those dips too.
    limits: Limits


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

    never_clicked = [dip for dip in dips if dip.never_clicked]
    stopped = [dip for dip in dips if not dip.never_clicked]
    doubted = [dip for dip in stopped if _is_in_doubt(dip)]
    settled = [dip for dip in stopped if not _is_in_doubt(dip)]
    silent = [dip for dip in settled if dip.lasts]

    heard = _less_dips(timeline, settled, cells)
    held = held_shares(silent, never_clicked, cells, parameters)
    if not doubted:
        return Heard(heard, held)
    excused = _less_dips(timeline, stopped, cells)
    return Heard(heard, held, Suspicion(excused, limits_in_doubt(doubted, cells, parameters)))


def _is_in_doubt(dip: Dip) -> bool:
    """A short dip may be clicks that are read late, unless the other ads' clicks of the same time have come."""
    return dip.lasts and not (dip.is_sure or (dip.is_clear and dip.others_work))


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
