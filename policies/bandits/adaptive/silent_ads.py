"""Keeps a broken tracker from ruining an ad's record, and a dead link from keeping its traffic.

The two look alike while they last. So the time of a dip is left out of what is believed of the ad, and once the dip is
sure, the ad is held to a share that only probes whether its clicks are back. A dip that is merely suspected is left out
too. It would otherwise be taken for a jump, and the ad would lose the traffic that it takes to settle the matter.

An ad that has never been clicked is probed too, but keeps its record until a click shows that it can have any.
"""

from math import exp

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.calendar import with_void
from policies.counts.evidence import Floats, Timeline
from policies.inference.cells import Cells
from policies.inference.dips import Dip, can_have_dips, find_dips
from policies.inference.silences import void_of


def without_silences(timeline: Timeline, parameters: Parameters) -> tuple[Timeline, Floats]:
    """The timeline less its dips and whatever else is void, and the share that each ad is held to, or 0."""
    calendar, held = timeline.calendar, np.zeros(timeline.clicks.shape[1])
    if not calendar or not ((parameters.drop_silences and can_have_dips(calendar)) or calendar.void):
        return timeline, held
    cells = Cells.of(timeline)
    dips = find_dips(timeline, cells) if parameters.drop_silences else []
    if not (dips or calendar.void):
        return timeline, held

    stopped = [dip for dip in dips if not dip.never_clicked]
    held = _held(stopped, [dip for dip in dips if dip.never_clicked], cells, parameters)
    if not (stopped or calendar.void):
        return timeline, held
    marked = with_void(timeline, (void_of(dip, cells, calendar) for dip in stopped))
    return _less_void(marked, cells) or timeline, held


def _held(stopped: list[Dip], never_clicked: list[Dip], cells: Cells, parameters: Parameters) -> Floats:
    """It leaves at least one ad free, to take the rest."""
    held = np.zeros(len(cells.clicks))
    lasting = [dip for dip in stopped if dip.lasts and dip.is_sure]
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


def _share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """The cost of probing a dead link grows with the logarithm of the time, and the wait for a repair with the time."""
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
