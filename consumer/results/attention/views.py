"""An ad that sells after views need not be clicked, so the clicks that it lacks are no sign of a fault."""

import numpy as np

from policies.counts.evidence import Flags
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.sales import Sales


def sell_after_views(history: History) -> Flags:
    """By column."""
    sales = history.part(Sales) or Sales(history.periods)
    return sales.after_view_by_ad(history.counts.shape[2])[0] > 0


def clicks_missed(history: History) -> float:
    """Those that were due in the periods since the last click, at each ad's own rate before that."""
    is_later = history.period_bounds_ms()[0] > history.last_click_ms
    impressions, clicks = history.counts[~is_later].sum(axis=0)
    return float(history.counts[is_later, IMPRESSIONS].sum(axis=0) @ (clicks / np.maximum(impressions, 1)))
