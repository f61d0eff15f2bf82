"""Whether visitors tire of what they keep seeing.

If they do, an ad that gains weight meets people who are fresh to it, and looks better for that alone. Only each
visitor's first view is then a fair trial. Under a split that has always been even, every view is.
"""

import numpy as np
from scipy.special import chdtri

from policies.counts.evidence import TINY, Floats, Timeline
from policies.counts.kinds import CLICKS, IMPRESSIONS
from policies.inference.observations import Observations
from policies.inference.strata import Span, stratified
from policies.inference.visitors import visitors_are_known

SURE_Z = 3.5
MOST_KEPT = 0.9  # Later views that have more than this share of the first views' rate show no wear.
UNEVEN, BLOCKS = 1e-4, 12


def wear_misleads(timeline: Timeline, span: Span | None = None) -> bool:
    """Takes a timeline of clicks. Only what came before the end of the span is looked at."""
    calendar = timeline.calendar
    if not calendar or not calendar.days.first_views:
        return False
    if not visitors_are_known(timeline.impressions, timeline.draws.by_visitor):
        return False
    so_far = Span(end_ms=span.end_ms) if span else Span()
    if not _later_views_do_worse(timeline, so_far):
        return False
    return not _is_even(stratified(timeline, so_far, first_views=True).timeline.impressions)


def _later_views_do_worse(timeline: Timeline, span: Span) -> bool:
    """They are compared within each hour and ad."""
    assert timeline.calendar
    days = timeline.calendar.days
    times_ms, ads, first = days.hourly(table=days.first_views)
    rows = np.flatnonzero((times_ms < span.end_ms) & np.isin(ads, timeline.calendar.ads))
    at = days.by_hour.keys.searchsorted(days.first_views.keys[rows]).clip(max=len(days.by_hour) - 1)
    whole, first = days.by_hour.counts[at], first[rows]
    shares = first[:, IMPRESSIONS] / np.maximum(whole[:, IMPRESSIONS], 1)
    of_first, of_later = first[:, CLICKS] @ (1 - shares), (whole[:, CLICKS] - first[:, CLICKS]) @ shares
    variance = whole[:, CLICKS] @ (shares * (1 - shares)) * Observations.of(timeline).usual_dispersion
    return bool(of_first - of_later > SURE_Z * np.sqrt(max(variance, 1)) and of_later < MOST_KEPT * of_first)


def _is_even(shown: Floats) -> bool:
    """Takes first views by stratum and ad."""
    shown, passed = shown[:, shown.any(axis=0)], shown.sum(axis=1).cumsum()
    blocks = np.add.reduceat(shown, np.unique(passed.searchsorted(np.arange(BLOCKS) / BLOCKS * passed[-1])))
    even = blocks.mean(axis=1, keepdims=True)
    freedom = max(blocks.size - len(blocks), 1)
    return bool(((blocks - even) ** 2 / (even + TINY)).sum() < chdtri(freedom, UNEVEN))
