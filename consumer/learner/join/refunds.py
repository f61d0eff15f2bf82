"""The rules of counting refunds: each belongs to an order that has counted, and takes no more than is left of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from consumer.journal.hashing import currency_code
from consumer.journal.rows import ORDER_FIELDS, Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.exchange import worth_of_part
from consumer.learner.join.held import DONE, OPEN, WAITING, Held
from consumer.learner.join.keepsakes import EVERY_CAMPAIGN, picked
from consumer.learner.join.order_book import ODD, Entry, OrderBook
from consumer.learner.join.sales_ledger import Outcome, SalesLedger
from consumer.learner.tables.columns import Arrays, Indices, Keys
from consumer.learner.tables.id_store import Origin

MOST_MATCHES = 4096  # Of orders with one id or of one impression, and of refunds that wait for one.
LEAST_LEFT = -(2**62)
FIELDS = {"refund": "customer", "lender": "alias"}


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


class Refunds:
    """A refund may have no `conversion_id`, or one of its own. So one that finds no order by that id goes to an order
    of its impression. It is only lent to that one, the `lender`, in case the order that it is for is yet to come.
    """

    def __init__(self, catalog: Catalog, counts: ShardCounts, book: OrderBook, ledger: SalesLedger) -> None:
        self._catalog, self._counts, self._book, self._ledger = catalog, counts, book, ledger
        columns = ORDER_FIELDS | {"refund": "<u8", "lender": "<u8"}
        self.held = Held(Kind.REFUND, Kind.SHARED_REFUND, "no_order", ledger, **columns)

    def take(self, origin: Origin, rows: Rows, campaigns: Indices) -> None:
        given = {name: rows[name] for name in ("key", "time", *ORDER_FIELDS, "refund")}
        self._match(origin, self.held.hold(origin, given | {"campaign": campaigns}))

    def meet(self, origin: Origin, orders: Arrays) -> None:
        """Takes orders that have just been entered in the book, whether they counted or not."""
        if not len(self.held):
            return
        ids = orders["key"] ^ self._catalog.index.campaign_targets[orders["campaign"]]
        impressions = np.setdiff1d(np.append(orders["impression"], orders["alias"]), np.zeros(1, np.uint64))
        found = [self.held.newest(name, keys, MOST_MATCHES)[1] for name, keys in (("order", ids), ("key", impressions))]
        at = np.union1d(*found)
        self._match(origin, at[self.held["flag"][at] != DONE])

    def departing(self, now: int) -> Iterator[Rows]:
        return self.held.departing(self._book.keeper, FIELDS, now)

    def arrive(self, rows: Rows) -> None:
        self.held.arrive(self._book.keeper, FIELDS, rows)

    def _match(self, origin: Origin, at: Indices) -> None:
        if not len(at):
            return
        held = self.held
        by_id, refused = (self._in_book(at, "order", keys) for keys in (held["order"][at], ~held["order"][at]))
        of_impression = self._in_book(at, "impression", held["key"][at])
        for place, rows in self._in_book(at, "alias", held["key"][at]).items():
            of_impression[place] = rows
        columns = zip(*(held[name][at].tolist() for name in Refund._fields), strict=True)
        refunds = dict(zip(at.tolist(), map(Refund._make, columns), strict=True))
        pairs = [(refund, row) for place, refund in refunds.items() for row in by_id[place] + of_impression[place]]
        till = Till(self._catalog, self._counts, self._book, pairs)
        entries, settled = self._book.rows["entry"], []
        for place, refund in refunds.items():
            orders = [row for row in by_id[place] if entries[row] != Entry.ID]
            is_known = bool(orders or refused[place])
            if refund.lender:
                till.give_back(refund, of_impression[place])
                held["lender"][place] = 0
            if not is_known and not (refund.order and refund.refund) and of_impression[place]:
                orders = [till.best_fit(refund, of_impression[place])]
            for row in orders:
                obstacle = till.obstacle(refund, row)
                if obstacle and refund.order and not is_known:
                    continue
                outcome, is_taken = (obstacle, False) if obstacle else till.take(refund, row)
                if is_taken and not is_known:
                    held["lender"][place] = self._book.rows["key"][row]
                if refund.campaign != EVERY_CAMPAIGN:
                    held["flag"][place] = OPEN if held["lender"][place] else DONE
                if refund.flag == WAITING:
                    settled.append((outcome, refund.campaign))
        till.close(origin)
        outcomes, campaigns = np.array(settled, np.int64).reshape(-1, 2).T
        self._ledger.wait(-len(settled))
        self._ledger.enter(outcomes, campaigns)

    def _in_book(self, at: Indices, column: str, keys: Keys) -> dict[int, list[int]]:
        """For each refund, the rows with its key that are in its campaign."""
        [given] = ((keys != 0) & (~keys != 0)).nonzero()
        asked, rows = self._book.rows.newest(column, keys[given], MOST_MATCHES)
        places, found = at[given[asked]], defaultdict[int, list[int]](list)
        own = self.held["campaign"][places]
        fits = (own == EVERY_CAMPAIGN) | (own == self._book.rows["campaign"][rows])
        for place, row in sorted(zip(places[fits].tolist(), rows[fits].tolist(), strict=True)):
            found[place].append(row)
        return found


class Till:
    """Takes refunds from orders in the book one by one, and adds them to the counts together."""

    def __init__(self, catalog: Catalog, counts: ShardCounts, book: OrderBook, pairs: list[tuple[Refund, int]]) -> None:
        """Takes each refund with each row that it may be taken from."""
        self._catalog, self._counts, self._book, self._rows = catalog, counts, book, book.rows
        ids = [self._id(*pair) for pair in pairs]
        asked, at = book.find(*_as_columns(ids))
        self._noted = {ids[place]: row for place, row in zip(asked.tolist(), at.tolist(), strict=True)}  # Earlier.
        self._ids: dict[RefundId, None] = {}  # Those that it has taken.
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
        id = self._id(refund, row)
        is_new = id not in self._ids and id not in self._noted
        if is_new:
            self._ids[id] = None
            self._change(row, refund.micros, in_ledger=refund.flag == WAITING)
        outcome = Outcome.COUNTED if is_new else Outcome.DUPLICATE
        return outcome if self._book.is_current(order) else Outcome.LATE, is_new

    def give_back(self, refund: Refund, rows: list[int]) -> None:
        """Takes the orders of its impression."""
        for row in [row for row in rows if self._rows["key"][row] == refund.lender][-1:]:
            self._change(row, -refund.micros, in_ledger=False)
            if (noted := self._noted.pop(self._id(refund, row), None)) is not None:
                self._book.void(np.array([noted]))

    def close(self, origin: Origin) -> None:
        rows, changes, in_ledger = np.array(self._amounts, np.int64).reshape(-1, 3).T
        orders = self._rows.pick(rows)
        self._book.count(picked(orders, moved := changes != 0), -np.abs(changes[moved]), changes[moved] > 0)
        self._book.note_if_set_aside(orders, in_ledger > 0)
        self._counts.by_campaign["heard_ms"][orders["campaign"]] = origin.stamp
        self._book.note_ids(origin, *_as_columns(list(self._ids)))

    def _id(self, refund: Refund, row: int) -> RefundId:
        """Without a `refund_id`, two refunds are the same if their orders and their amounts are."""
        campaign = int(self._rows["campaign"][row])
        target = int(self._catalog.index.campaign_targets[campaign])
        order = refund.order ^ target if refund.order else ~int(self._rows["impression"][row])
        return (order + (refund.refund or -refund.micros) * int(ODD)) % 2**64, campaign

    def _change(self, row: int, amount: int, in_ledger: bool) -> None:
        left, whole, worth = (int(self._rows[name][row]) for name in ("left", "micros", "worth"))
        self._rows["left"][row] = max(left + amount, LEAST_LEFT)
        change = worth_of_part(left + amount, whole, worth) - worth_of_part(left, whole, worth)
        self._amounts.append((row, change, in_ledger))


def _as_columns(ids: list[RefundId]) -> tuple[Keys, Indices]:
    keys, campaigns = np.array(ids, np.uint64).reshape(-1, 2).T
    return keys, campaigns.astype(np.intp)
