"""The rules of counting conversions: joins those that name an impression to its click, and passes the others on.

Only the impressions that were clicked are kept for the long window. They are saved whole in the snapshot, so they
hold nothing back in the journal.
"""

from collections.abc import Iterator

import numpy as np

from consumer.journal.carried import CARRIED
from consumer.journal.rows import ORDER_FIELDS, Kind, Rows, widened, with_fields
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.ledger import Accounts
from consumer.learner.join.nameless import Offers
from consumer.learner.join.sales.customers import AreNewTo, Customers
from consumer.learner.join.sales.keepsakes import KEEPSAKE, keepsakes, not_held, picked
from consumer.learner.join.sales.order_book import Entry, OrderBook
from consumer.learner.join.sales.order_keys import order_keys, refund_keys
from consumer.learner.join.sales.refunds import Refunds
from consumer.learner.join.sales.sales_ledger import ConversionFacts, SalesLedger
from consumer.learner.join.signs import Signs
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.memo import Memo
from consumer.learner.tables.state_part import StatePart

MOST_WAITING_PER_ID = 256


class Conversions:
    def __init__(
        self, catalog: Catalog, changes: Changes, counts: ShardCounts, accounts: Accounts, signs: Signs
    ) -> None:
        self._catalog, self._accounts, self.ledger = catalog, accounts, SalesLedger(accounts)
        self.clicked = Memo(alias=np.uint64, time=np.int64, **KEEPSAKE)
        self.waiting = Memo(time=np.int64, campaign=np.int32, flag=np.bool_, **ORDER_FIELDS)  # Flagged once met.
        self.offers = Offers(Kind.NAMELESS_CONVERSION, MOST_WAITING_PER_ID, **ORDER_FIELDS)
        self.book = OrderBook(catalog, changes, counts, signs)
        self.refunds = Refunds(catalog, counts, self.book, self.ledger)
        self.customers = Customers(catalog, self.book, self.refunds, self.ledger)

    @property
    def facts(self) -> ConversionFacts:
        return self.ledger.facts

    @property
    def memos(self) -> dict[str, Memo]:
        return {
            "clicked": self.clicked,
            "orders": self.book.rows,
            "waiting_conversions": self.waiting,
            "held_refunds": self.refunds.held,
            "held_orders": self.customers.held,
            "customer_clicks": self.customers.clicks,
            "customer_views": self.customers.views,
        }

    @property
    def parts(self) -> dict[str, StatePart]:
        return {"conversions": self.ledger, **self.memos, "nameless_conversions": self.offers}

    def waiting_campaigns(self) -> Indices:
        """An entry for each event that waits."""
        own = self.waiting["campaign"][~self.waiting["flag"]]
        return np.concatenate([own, self.customers.held.waiting(), self.refunds.held.waiting()])

    def note_clicks(
        self, origin: Origin, keys: Keys, aliases: Keys, times: Values, numbers: Values, shown: Shown
    ) -> None:
        """Takes impressions at their first click."""
        first, own = len(self.clicked), keepsakes(shown, numbers)
        self.clicked.add(keys, steady=origin.steady, alias=np.where(aliases, aliases, keys), time=times, **own)
        if self.facts.waiting:
            asked, at = self.waiting.by_key.find(keys)
            oldest_first = np.argsort(at)
            unmet = oldest_first[~self.waiting["flag"][at[oldest_first]]]
            asked, at = asked[unmet], at[unmet]
            self.waiting["flag"][at] = True
            self.ledger.wait(-len(at))
            self._settle(origin, first + asked, self.waiting.pick(at))
        if len(self.offers.held):
            asked, claimed = self.offers.claim(aliases)
            self.ledger.read(len(asked))
            self._settle(origin, first + asked, claimed)

    def take(self, origin: Origin, rows: Rows, campaigns: Indices) -> None:
        rows = _with_orders(rows)
        asked, at = self.clicked.by_key.find_newest(rows["key"])
        self._settle(origin, at, _as_arrays(rows[asked]))
        early = _as_arrays(np.delete(rows, asked)) | {"campaign": np.delete(campaigns, asked)}
        self._hold(early | {"steady": np.full(len(rows) - len(asked), origin.steady)})

    def offer(self, origin: Origin, rows: Rows, numbers: Values, steady: Values | int) -> None:
        rows = _with_orders(rows)
        asked, at = self.offers.take(rows, numbers, steady, self.clicked.by("alias").find_newest)
        self.ledger.read(len(asked))
        self._settle(origin, at, _as_arrays(rows[asked]))

    def take_orders(self, origin: Origin, rows: Rows, campaigns: Indices, are_new_to: AreNewTo) -> None:
        """Those that name a customer."""
        self.customers.take(origin, _with_orders(rows), campaigns, are_new_to)

    def take_refunds(self, origin: Origin, rows: Rows, campaigns: Indices) -> None:
        rows = _with_orders(rows)
        is_named = rows["kind"] == Kind.REFUND
        for column, refunds in (("key", rows[is_named]), ("alias", rows[~is_named])):
            if refunds["key"].any():
                asked, at = self.clicked.by(column).find_newest(refunds["key"])
                self.book.adopt(origin, self._orders(origin, at, _as_arrays(refunds[asked])))
        self.refunds.take(origin, rows, campaigns)

    def expire(self, complete_until: int) -> None:
        index, customers = self._catalog.index, self.customers
        for memo, kept_ms in (
            (self.waiting, index.longest_retention_ms),
            (self.refunds.held, index.longest_retention_ms),
            (customers.held, index.longest_retention_ms),
            (self.clicked, index.conversion_retention_ms),
            (customers.clicks, index.conversion_retention_ms),
            (customers.views, index.view_retention_ms),
            (self.book.rows, max(index.conversion_retention_ms, index.view_retention_ms, index.refund_retention_ms)),
        ):
            self._forget(memo, memo.count_older_than(complete_until - kept_ms))

    def keep_to_cap(self) -> None:
        counting = self._catalog.counting
        self.facts.evicted += self.customers.thin_views(counting.max_customer_views)
        for memo in self.memos.values():
            if (excess := len(memo) - counting.max_clicked_ids) > 0 and memo is not self.customers.views:
                self._forget(memo, excess)
                self.facts.evicted += excess

    def give_up_on(self, erased: Flags) -> None:
        """The events that wait in these campaigns, whose rows are about to go."""
        waiting = self.waiting["campaign"][~self.waiting["flag"]]
        self.ledger.give_up("unclicked", waiting[erased[waiting]])
        self.refunds.held.give_up_on(erased)
        self.customers.held.give_up_on(erased)

    def departing(self, now: int) -> Iterator[Rows]:
        keeper = self.book.keeper
        yield keeper.departing(self.clicked.pick(slice(None)), Kind.CLICKED, {}, now)
        yield keeper.departing(self.waiting.pick(~self.waiting["flag"]), Kind.CONVERSION, {}, now)
        for part in (self.book, self.customers, self.refunds):
            yield from part.departing(now)

    def arrive(self, origin: Origin, rows: Rows) -> None:
        """The record may be a repeat."""
        keeper, clicked = self.book.keeper, rows[rows["kind"] == Kind.CLICKED]
        clicked = np.delete(clicked, self.clicked.by_key.find(clicked["key"])[0])
        self.clicked.add(**keeper.arrived(clicked, self.clicked, {}))
        self.book.arrive(rows[rows["kind"] == Kind.ORDER])
        waiting = not_held(self.waiting, keeper.arrived(rows[rows["kind"] == Kind.CONVERSION], self.waiting, {}))
        self.ledger.read(len(waiting["key"]))
        self._hold(waiting)
        self.refunds.arrive(rows)
        self.customers.arrive(rows)
        nameless = self.offers.not_held(rows)
        if len(nameless):
            self.offer(origin, nameless, nameless["number"], nameless["steady"])

    def _hold(self, rows: Arrays) -> None:
        room = self.waiting.has_room(rows["key"], MOST_WAITING_PER_ID)
        self.waiting.add_rows(picked(rows, room), flag=False)
        self.ledger.wait(int(room.sum()))
        self._accounts.enter("unclicked", rows["campaign"][~room])

    def _forget(self, memo: Memo, count: int) -> None:
        if memo is self.waiting:
            self.ledger.give_up("unclicked", memo["campaign"][:count][~memo["flag"][:count]])
        memo.forget(count)

    def _orders(self, origin: Origin, at: Indices, events: Arrays) -> Arrays:
        """As the book takes them. `at` are the places of their impressions among the clicked ones."""
        clicked = self.clicked.pick(at)
        campaigns, keys = self.book.keeper.campaigns(clicked), clicked["key"]
        waited = np.minimum(events["time"] - clicked["time"], origin.stamp - clicked["dated"])
        orders = {
            "key": order_keys(events["order"], self._catalog.index.campaign_targets[campaigns], keys),
            "campaign": campaigns,
            "impression": keys,
            "entry": np.full(len(at), Entry.AFTER_CLICK),
            "touched": clicked["time"],
            "tie": keys >> 32,
            "waited": np.maximum(waited, 0),
        }
        orders |= {name: clicked[name] for name in (*KEEPSAKE, "alias")}
        return orders | {name: events[name] for name in ("time", "micros", "currency")}

    def _settle(self, origin: Origin, at: Indices, events: Arrays) -> None:
        """Takes conversions whose impressions were clicked. The outcome does not depend on the order of arrival."""
        if not len(at):
            return
        catalog, orders = self._catalog, self._orders(origin, at, events)
        # Format 2 had refunds among the conversions, and without ids.
        orders["key"] = refund_keys(orders["key"], np.zeros(len(at), np.uint64), orders["micros"])
        windows_ms = catalog.index.conversion_window_ms[orders["campaign"]]
        in_time = catalog.in_time(orders["time"] - orders["touched"], windows_ms)
        if len(self.customers.clicks) or len(self.customers.views):
            self.book.pin(origin, picked(orders, in_time))
        self.ledger.enter(self.book.enter(origin, orders, in_time, np.ones(len(at), np.bool_)), orders["campaign"])
        self.refunds.meet(origin, orders)


def _with_orders(rows: Rows) -> Rows:
    names = {*(rows.dtype.names or ()), *ORDER_FIELDS, "refund"}
    return rows if rows.dtype == CARRIED else widened(rows, with_fields(names))


def _as_arrays(rows: Rows) -> Arrays:
    return {name: rows[name] for name in ("key", "time", *ORDER_FIELDS)}
