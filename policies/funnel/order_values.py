"""What each ad's orders are worth, told so that no single order decides it."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Floats, Funnel
from policies.inference.as_clicks import sum_of_squares

LEAST_WITNESSES = 3
LEAST_SPREAD, FIRST_SPREAD, FIRST_ORDERS = 0.05, 1.0, 5  # Relative variances, and what the first is worth in orders.


class OrderValues(NamedTuple):
    revenue: Floats  # By ad, in mean orders.
    orders: Floats
    spread: float  # The variance of an order over its mean squared.


def capped_values(funnel: Funnel) -> OrderValues | None:
    """A size counts in full once a few orders have reached it. Larger ones count as that. None without revenue."""
    (net_orders, revenue), orders = funnel.by_size, funnel.conversions.sum(axis=0)
    at_least = np.maximum(net_orders.sum(axis=1), 0)[:0:-1].cumsum()[::-1]  # From size 1: size 0 has no value.
    if not len(witnessed := np.flatnonzero(at_least >= max(LEAST_WITNESSES, np.sqrt(orders.sum()) / 4))):
        return None
    top = witnessed[-1] + 1
    cap = revenue[top].sum() / net_orders[top].sum()
    revenue = np.where(np.arange(len(revenue))[:, None] > top, net_orders * cap, revenue)
    totals = np.maximum(revenue.sum(axis=0), 0)
    if not totals.any() or not orders.any():
        return None
    mean = totals.sum() / orders.sum()
    # A refund of another size than its order is no further order. It is taken to come off all the ad's orders alike.
    sold = np.where(revenue > 0, np.array([net_orders, revenue]), 0)
    kept = totals / np.maximum(sold[1].sum(axis=0), TINY)
    within_ads = (sum_of_squares(sold) * kept**2 - totals**2 / np.maximum(orders, 1)).sum() / mean**2
    freedom = orders.sum() - np.count_nonzero(orders)
    spread = (within_ads + FIRST_SPREAD * FIRST_ORDERS) / (freedom + FIRST_ORDERS)
    return OrderValues(totals / mean, orders, max(float(spread), LEAST_SPREAD))
