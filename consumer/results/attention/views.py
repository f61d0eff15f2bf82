"""An ad that sells after views need not be clicked, so the clicks that it lacks are no sign of a fault."""

import numpy as np

from policies.counts.evidence import Flags
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.sales import Sales


def sell_after_views(history: History) -> Flags:
    """By ad."""
    sales = history.part(Sales) or Sales(history.periods)
    return sales.after_view_by_ad(history.counts.shape[2])[0] > 0


def click_rate_of_ads_shown(history: History) -> float:
    """What the ads that have been shown since the last click would get, each at its own rate."""
    impressions, clicks = history.counts.sum(axis=0)
    lately = history.since(history.last_click_ms)[IMPRESSIONS]
    return float(lately @ (clicks / np.maximum(impressions, 1)) / max(lately.sum(), 1))
