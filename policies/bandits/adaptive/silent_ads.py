"""Keeps a broken tracker from ruining an ad's record, and a dead link from keeping its traffic.

The two look alike while they last. So the time of a dip is left out of what is believed of the ad, and once the dip is
sure, the ad is held to a share that only probes whether its clicks are back. A dip that is merely suspected is left out
too. It would otherwise be taken for a jump, and the ad would lose the traffic that it takes to settle the matter.
"""

from math import exp

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.calendar import with_void
from policies.counts.evidence import Floats, Timeline
from policies.inference.cells import Cells
from policies.inference.dips import Dip, find_dips
from policies.inference.silences import void_of


def without_silences(timeline: Timeline, parameters: Parameters) -> tuple[Timeline, Floats]:
    """The timeline less its dips and whatever else is void, and the share that each ad is held to, or 0."""
    calendar, held = timeline.calendar, np.zeros(timeline.clicks.shape[1])
    if not calendar or not (parameters.drop_silences or calendar.void):
        return timeline, held
    cells = Cells.of(timeline)
    dips = find_dips(timeline, cells) if parameters.drop_silences else []
    if not (dips or calendar.void):
        return timeline, held

    lasting = [dip for dip in dips if dip.lasts and dip.is_sure]
    for dip in lasting:
        held[dip.ad] = _share(dip, cells, parameters) / len(lasting)
    if held.all():
        held[:] = 0
    marked = with_void(timeline, (void_of(dip, cells, calendar) for dip in dips))
    return _less_void(marked, cells) or timeline, held


def _share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """The cost of probing a dead link grows with the logarithm of the time, and the wait for a repair with the time."""
    if not dip.others_work and dip.others_due < parameters.witness_share * dip.clicks_due:
        return 1 - parameters.witness_share  # Only the other ads can show whether all clicks have stopped.
    clicks_since = cells.clicks[:, dip.cells].sum()
    share = min(parameters.probing_share, parameters.probing_clicks / (clicks_since + 1))
    return min(share * exp(dip.recovery), parameters.recovering_share)


def _less_void(timeline: Timeline, cells: Cells) -> Timeline | None:
    """None if that leaves no click, since the later steps need one."""
    assert timeline.calendar
    is_kept = ~timeline.calendar.is_void(cells.starts_ms, cells.ends_ms).T
    shown, clicks = (cells.by_period(counts * is_kept, len(timeline.clicks)) for counts in (cells.shown, cells.clicks))
    if not (clicks.any() and shown.any()):
        return None
    return timeline._replace(impressions=shown, clicks=clicks)
