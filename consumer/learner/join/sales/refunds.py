"""The rules of counting refunds: each belongs to an order that has counted, and takes no more than is left of it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from consumer.journal.rows import ORDER_FIELDS, Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.sales.held import DONE, OPEN, WAITING, Held
from consumer.learner.join.sales.keepsakes import EVERY_CAMPAIGN
from consumer.learner.join.sales.order_book import Entry, OrderBook
from consumer.learner.join.sales.sales_ledger import Outcome, SalesLedger
from consumer.learner.join.sales.till import Refund, Till
from consumer.learner.tables.columns import Arrays, Indices, Keys
from consumer.learner.tables.id_store import Origin

MOST_MATCHES = 4096  # Of orders with one id or of one impression, and of refunds that wait for one.
FIELDS = {"refund": "customer", "lender": "alias"}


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
        held, order_ids = self.held, self.held["order"][at]
        by_id, refused = self._in_book(at, "order", order_ids), self._in_book(at, "order", ~order_ids)
        of_impression = self._in_book(at, "impression", held["key"][at])
        of_impression.update(self._in_book(at, "alias", held["key"][at]))
        columns = zip(*(held[name][at].tolist() for name in Refund._fields), strict=True)
        refunds = dict(zip(at.tolist(), map(Refund._make, columns), strict=True))
        pairs = [(refund, row) for place, refund in refunds.items() for row in by_id[place] + of_impression[place]]

        till, settled = Till(self._catalog, self._counts, self._book, pairs), []
        for place, refund in refunds.items():
            outcomes = self._pay(till, place, refund, by_id[place], bool(refused[place]), of_impression[place])
            if refund.flag == WAITING:
                settled += [(outcome, refund.campaign) for outcome in outcomes]
        till.close(origin)
        settled_as, campaigns = np.array(settled, np.int64).reshape(-1, 2).T
        self._ledger.wait(-len(settled))
        self._ledger.enter(settled_as, campaigns)

    def _pay(
        self, till: Till, place: int, refund: Refund, by_id: list[int], was_refused: bool, of_impression: list[int]
    ) -> list[Outcome]:
        """Takes a held refund with its rows in the book. Returns an outcome for each campaign where it has an order.

        `was_refused` says that an order with its id came and did not count.
        """
        held, entries = self.held, self._book.rows["entry"]
        orders = [row for row in by_id if entries[row] != Entry.ID]
        knows_its_order = bool(orders) or was_refused
        if refund.lender:
            till.give_back(refund, of_impression)
            held["lender"][place] = 0
        surely_names_an_order = refund.order and refund.refund  # With only one id, that may be its own.
        if not knows_its_order and not surely_names_an_order and of_impression:
            orders = [till.best_fit(refund, of_impression)]

        outcomes = []
        for row in orders:
            obstacle = till.obstacle(refund, row)
            if obstacle and refund.order and not knows_its_order:
                continue  # Its own order may yet come.
            outcome, is_taken = (obstacle, False) if obstacle else till.take(refund, row)
            if is_taken and not knows_its_order:
                held["lender"][place] = self._book.rows["key"][row]
            if refund.campaign != EVERY_CAMPAIGN:
                held["flag"][place] = OPEN if held["lender"][place] else DONE
            outcomes.append(outcome)
        return outcomes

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
