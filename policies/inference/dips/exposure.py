"""How many of each cell's impressions count towards the clicks that are due by now."""

import numpy as np

from policies.counts.calendar import Calendar
from policies.counts.delays import share_of_bin_passed
from policies.counts.evidence import TINY, Counts, Delays, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.inference.cells import Cells
from policies.inference.hazards.ad_delays import PADDING


def exposure_of(timeline: Timeline, cells: Cells) -> Floats:
    """By ad and cell. The timeline must have a calendar."""
    assert timeline.calendar
    exposure = cells.shown
    if timeline.worth is not None:
        exposure = exposure * timeline.worth.T[:, cells.periods]
    if timeline.delays:
        exposure = exposure * _share_arrived(timeline.delays, timeline.calendar)[:, cells.periods]
    return exposure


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
