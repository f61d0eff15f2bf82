"""How much the counts of a span of days vary, from those days alone. So what comes later cannot change its answers."""

import numpy as np

from policies.counts.evidence import Draws, Funnel, Timeline
from policies.counts.kinds import CLICKS, CONVERSIONS, IMPRESSIONS, REVENUE
from policies.counts.orders import THOUSANDTHS, amounts_of
from policies.inference.strata import Span


def totals_within(timeline: Timeline, span: Span | None) -> Timeline:
    """A timeline of one period, with the span's groups of visitors. It is the whole one if those are not known."""
    calendar = timeline.calendar
    if not (span and calendar) or len(calendar.rows(calendar.days.whole_days()).between(*span).shown):
        return timeline
    _, ads, counts = calendar.days.hourly().between(span.start_ms, span.end_ms - 1)
    totals = np.zeros((calendar.all_ads, counts.shape[1]))
    np.add.at(totals, ads, counts)
    totals = totals[calendar.ads].T[:, None]
    by_group = calendar.days.groups_between(*span, calendar.all_ads)[:, calendar.ads]
    by_visitor = by_group[: CLICKS + 1]
    own = Timeline(
        totals[IMPRESSIONS], totals[CLICKS], draws=Draws(by_visitor=by_visitor if by_visitor.any() else None)
    )
    if not timeline.funnel:
        return own
    orders, revenue = totals[CONVERSIONS], amounts_of(REVENUE, totals)
    sales = by_group[CONVERSIONS:].swapaxes(1, 2) / np.array([1, THOUSANDTHS])[:, None, None]
    return own._replace(
        funnel=Funnel(own.clicks, orders, revenue, sales, np.array([orders, revenue]), np.zeros((1, 2)), None)
    )
