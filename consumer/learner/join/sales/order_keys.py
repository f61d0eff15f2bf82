"""The keys by which the order book knows orders and refunds. Snapshots and exports hold them."""

import numpy as np

from consumer.learner.tables.columns import Keys, Values

ODD = np.uint64(0x9E3779B97F4A7C15)  # Spreads a number over all 64 bits.


def order_keys(order_ids: Keys, campaign_targets: Keys, impressions: Keys) -> Keys:
    """The ids are hashes, or 0. Without an id, an impression converts once."""
    return np.where(order_ids, order_ids ^ campaign_targets, ~impressions)


def refund_keys(of_orders: Keys, refund_ids: Keys, micros: Values) -> Keys:
    """Without an id, two refunds are the same if their orders and their amounts are.

    An amount that is not negative is no refund, and keeps the key of its order.
    """
    amounts = np.maximum(-micros, 0).astype(np.uint64)
    distinctions: Keys = np.where(refund_ids, refund_ids, amounts)
    return of_orders + distinctions * ODD


def customer_event_keys(customers: Keys, *details: Keys | Values) -> Keys:
    """A hash of all that an order by customer says. It stands in for an id, and for the key of an impression."""
    keys = customers
    for column in details:
        keys = (keys ^ keys >> 29) * ODD + column.astype(np.uint64)
    return keys
