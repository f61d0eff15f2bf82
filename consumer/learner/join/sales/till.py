"""Takes refunds from orders in the book one by one, and adds them to the counts together."""

from typing import NamedTuple

import numpy as np

from consumer.journal.hashing import currency_code
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.sales.exchange import worth_of_part
from consumer.learner.join.sales.held import WAITING
from consumer.learner.join.sales.keepsakes import picked
from consumer.learner.join.sales.order_book import OrderBook
from consumer.learner.join.sales.order_keys import order_keys, refund_keys
from consumer.learner.join.sales.sales_ledger import Outcome
from consumer.learner.tables.columns import Indices, Keys
from consumer.learner.tables.id_store import Origin

LEAST_LEFT = -(2**62)

RefundId = tuple[int, int]  # Its key in the book, and its campaign.


class Refund(NamedTuple):
    campaign: int
    time: int
    order: int  # These two are hashes of ids, or 0.
    refund: int
    micros: int
    currency: int
    flag: int
    lender: int


Pair = tuple[Refund, int]  # With the row of an order that it may be taken from.


class Till:
    def __init__(self, catalog: Catalog, counts: ShardCounts, book: OrderBook, pairs: list[Pair]) -> None:
        """It can later be asked about these pairs only."""
        self._catalog, self._counts, self._book, self._rows = catalog, counts, book, book.rows
        keys, campaigns = self._keys_and_campaigns(pairs)
        ids: list[RefundId] = list(zip(keys.tolist(), campaigns.tolist(), strict=True))
        self._ids = dict(zip(pairs, ids, strict=True))
        asked, at = book.find(keys, campaigns)
        self._taken_before = {ids[place]: row for place, row in zip(asked.tolist(), at.tolist(), strict=True)}
        self._taken: dict[RefundId, None] = {}  # In the order of taking.
        self._amounts: list[tuple[int, int, bool]] = []  # The order's row, the change, and whether it is in the ledger.

    def best_fit(self, refund: Refund, rows: list[int]) -> int:
        """The smallest order that covers it, or else the largest. Those that are dated after it come last."""
        left, times = self._rows["left"], self._rows["time"]

        def misfit(row: int) -> tuple[bool, bool, int, int]:
            return times[row] > refund.time, left[row] < -refund.micros, abs(int(left[row]) + refund.micros), times[row]

        return min(rows, key=misfit)

    def obstacle(self, refund: Refund, row: int) -> Outcome | None:
        campaign = self._catalog.by_number[self._rows["campaign"][row]]
        if refund.time - self._rows["time"][row] > 1000 * campaign.spec.refund_window_seconds:
            return Outcome.LATE
        currency = self._rows["currency"][row] or currency_code(self._counts.currency(campaign))
        return Outcome.OTHER_CURRENCY if refund.currency and currency not in (0, refund.currency) else None

    def take(self, refund: Refund, row: int) -> tuple[Outcome, bool]:
        """Also returns whether it was new."""
        order = {name: self._rows[name][row] for name in ("campaign", "era")}
        id = self._ids[refund, row]
        is_new = id not in self._taken and id not in self._taken_before
        if is_new:
            self._taken[id] = None
            self._change(row, refund.micros, in_ledger=refund.flag == WAITING)
        outcome = Outcome.COUNTED if is_new else Outcome.DUPLICATE
        return outcome if self._book.is_current(order) else Outcome.LATE, is_new

    def give_back(self, refund: Refund, rows: list[int]) -> None:
        """To the order that it was lent to, which is among these rows unless it has been forgotten."""
        lenders = [row for row in rows if self._rows["key"][row] == refund.lender]
        if not lenders:
            return
        self._change(lenders[-1], -refund.micros, in_ledger=False)
        row_of_refund = self._taken_before.pop(self._ids[refund, lenders[-1]], None)
        if row_of_refund is not None:
            self._book.void(np.array([row_of_refund]))

    def close(self, origin: Origin) -> None:
        rows, changes, in_ledger = np.array(self._amounts, np.int64).reshape(-1, 3).T
        orders, has_changed = self._rows.pick(rows), changes != 0
        changes = changes[has_changed]
        self._book.count(picked(orders, has_changed), -np.abs(changes), taken_back=changes > 0)
        self._book.note_if_set_aside(orders, in_ledger > 0)
        self._counts.note_heard(orders["campaign"], origin.stamp)
        keys, campaigns = np.array(list(self._taken), np.uint64).reshape(-1, 2).T
        self._book.note_ids(origin, keys, campaigns.astype(np.intp))

    def _keys_and_campaigns(self, pairs: list[Pair]) -> tuple[Keys, Indices]:
        rows = np.array([row for _, row in pairs], np.intp)
        order_ids = np.array([refund.order for refund, _ in pairs], np.uint64)
        refund_ids = np.array([refund.refund for refund, _ in pairs], np.uint64)
        micros = np.array([refund.micros for refund, _ in pairs], np.int64)
        campaigns = self._rows["campaign"][rows].astype(np.intp)
        orders = order_keys(order_ids, self._catalog.index.campaign_targets[campaigns], self._rows["impression"][rows])
        return refund_keys(orders, refund_ids, micros), campaigns

    def _change(self, row: int, amount: int, in_ledger: bool) -> None:
        left, whole, worth = (int(self._rows[name][row]) for name in ("left", "micros", "worth"))
        self._rows["left"][row] = max(left + amount, LEAST_LEFT)
        change = worth_of_part(left + amount, whole, worth) - worth_of_part(left, whole, worth)
        self._amounts.append((row, change, in_ledger))
