"""The rules of attribution: an order that names a customer goes to their last click, or else their last view.

An order counts as soon as it has either. It is then held for as long as a click would wait, and moves if a later
one turns up. So the result does not depend on the order of arrival.
"""

from collections.abc import Iterator

import numpy as np

from consumer.journal.rows import ORDER_FIELDS, Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.histories import Shown
from consumer.learner.join.held import DONE, OPEN, WAITING, Held
from consumer.learner.join.keepsakes import EVERY_CAMPAIGN, KEEPSAKE, keepsakes, picked
from consumer.learner.join.order_book import ODD, Entry, OrderBook
from consumer.learner.join.refunds import Refunds
from consumer.learner.join.sales_ledger import Outcome, SalesLedger
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import Memo

MOST_PER_CUSTOMER = 1024  # So many of the newest clicks, views and orders are looked at.
KINDS = {Entry.AFTER_CLICK: Kind.CUSTOMER_CLICK, Entry.AFTER_VIEW: Kind.CUSTOMER_VIEW}
FIELDS = {"touched": "time", "tie": "visitor"}


class Customers:
    def __init__(self, catalog: Catalog, book: OrderBook, refunds: Refunds, ledger: SalesLedger) -> None:
        self._catalog, self._book, self._refunds, self._ledger = catalog, book, refunds, ledger
        # The key of each of these three is the customer.
        self.clicks, self.views = (Memo(touched=np.int64, tie=np.uint32, **KEEPSAKE) for _ in range(2))
        self.held = Held(Kind.CUSTOMER_ORDER, Kind.SHARED_ORDER, "unattributed", ledger, **ORDER_FIELDS)

    @property
    def are_unknown(self) -> bool:
        """Whether orders have lately named customers, and no click or view has."""
        return bool(len(self.held)) and not len(self.clicks) and not len(self.views)

    def note(
        self, origin: Origin, memo: Memo, customers: Keys, times: Values, keys: Keys, numbers: Values, shown: Shown
    ) -> None:
        """Takes clicks or views, with the keys and the numbers of their impressions."""
        wanted = customers != 0
        if memo is self.views:
            wanted &= self._catalog.index.view_window_ms[self._catalog.slots["campaign"][shown.slots]] > 0
        if not wanted.any():
            return
        rows = {"key": customers, "touched": times, "tie": keys >> 32, **keepsakes(shown, numbers)}
        rows = rows if wanted.all() else picked(rows, wanted)
        memo.add(**rows, steady=origin.steady)
        if len(self.held):
            self._attribute(origin, self._orders_after(rows["key"], rows["touched"]))

    def take(self, origin: Origin, rows: Rows, campaigns: Indices) -> None:
        given = {name: rows[name] for name in ("time", *ORDER_FIELDS)}
        self._attribute(origin, self.held.hold(origin, given | {"key": rows["customer"], "campaign": campaigns}))

    def thin_views(self, cap: int) -> int:
        """If they are over the cap. Returns how many went that might still have been some order's last.

        The first to go are those that a later view has followed, at least the grace ago.
        """
        views = self.views
        if len(views) <= cap:
            return 0
        settled = np.flatnonzero(views["touched"] <= views["dated"].max() - 1000 * self._catalog.counting.grace_seconds)
        pairs = views["key"][settled] + self._catalog.slots["campaign"][views["slot"][settled]].astype(np.uint64) * ODD
        order = pairs.argsort()
        at, is_first = settled[order], np.diff(pairs[order], prepend=~pairs[order[:1]]) != 0
        latest = np.maximum.reduceat(times := views["touched"][at], np.flatnonzero(is_first))
        views.remove(at[times < latest[is_first.cumsum() - 1]])
        views.forget(excess := max(len(views) - (cap - cap // 4), 0))  # So that this is not needed again at once.
        return excess

    def departing(self, now: int) -> Iterator[Rows]:
        for entry, memo, _ in self._touches():
            yield self._book.keeper.departing(memo.pick(slice(None)), KINDS[entry], FIELDS, now)
        yield from self.held.departing(self._book.keeper, {}, now)

    def arrive(self, rows: Rows) -> None:
        """An order that some old shard had yet to read is read again. A repeated click or view does no harm."""
        for entry, memo, _ in self._touches():
            memo.add(**self._book.keeper.arrived(rows[rows["kind"] == KINDS[entry]], memo, FIELDS))
        self.held.arrive(self._book.keeper, {}, rows)

    def _touches(self) -> list[tuple[Entry, Memo, Values]]:
        index = self._catalog.index
        return [
            (Entry.AFTER_CLICK, self.clicks, index.conversion_window_ms),
            (Entry.AFTER_VIEW, self.views, index.view_window_ms),
        ]

    def _orders_after(self, customers: Keys, times: Values) -> Indices:
        """The held orders that these clicks or views may have brought."""
        [early] = (times <= self.held["time"].max()).nonzero()
        early = early[np.argsort(times[early], kind="stable")]
        distinct, firsts = np.unique(customers[early], return_index=True)
        asked, at = self.held.newest("key", distinct, MOST_PER_CUSTOMER)
        return np.sort(at[(times[early[firsts[asked]]] <= self.held["time"][at]) & (self.held["flag"][at] != DONE)])

    def _attribute(self, origin: Origin, at: Indices) -> None:
        if not len(at):
            return
        asked, orders = self._last_touches(self.held.pick(at))
        if not len(asked):
            return
        at, held, book = at[asked], self.held.pick(at[asked]), self._book
        orders |= {name: held[name] for name in ("time", "micros", "currency")}
        # Without an id, two orders are the same if their customers, times and values are.
        event = held["key"]
        for name in ("order", "time", "micros", "currency"):
            event = (event ^ event >> 29) * ODD + held[name].astype(np.uint64)
        targets = self._catalog.index.campaign_targets[orders["campaign"]]
        orders |= {"key": np.where(held["order"], held["order"], event) ^ targets, "impression": event}
        orders["alias"] = held["key"] + targets * ODD
        orders["waited"] = np.maximum(np.minimum(held["time"], origin.stamp) - orders["dated"], 0)

        entered, rows = book.find(orders["key"], orders["campaign"])
        moves = (book.rows["impression"][rows] == event[entered]) & _is_later(picked(orders, entered), book.rows, rows)
        moves[moves] = earlier_repeats(rows[moves]) == 0
        if moves.any():
            book.move(rows[moves], picked(orders, entered[moves]))

        waited, new = held["flag"] == WAITING, np.ones(len(at), np.bool_)
        new[entered] = waited[entered]
        if new.any():
            orders, at, waited = picked(orders, new), at[new], waited[new]
            outcomes = book.enter(origin, orders, np.ones(len(at), np.bool_), in_ledger=waited)
            may_move = np.isin(outcomes[waited], [Outcome.COUNTED, Outcome.LATE])
            self.held["flag"][at[waited]] = np.where(may_move, OPEN, DONE)
            self._ledger.wait(-int(waited.sum()))
            self._ledger.enter(outcomes[waited], orders["campaign"][waited])
            self._refunds.meet(origin, orders)

    def _last_touches(self, orders: Arrays) -> tuple[Indices, Arrays]:
        """One for each order and campaign that has any, with the place of the order."""
        parts = []
        for entry, memo, windows_ms in self._touches():
            asked, at = memo.newest("key", orders["key"], MOST_PER_CUSTOMER)
            campaigns, named = self._catalog.slots["campaign"][memo["slot"][at]], orders["campaign"][asked]
            ages_ms, window_ms = orders["time"][asked] - memo["touched"][at], windows_ms[campaigns]
            fits = (ages_ms >= 0) & (ages_ms <= window_ms) & (window_ms > 0)
            fits &= (named == EVERY_CAMPAIGN) | (named == campaigns)
            own = {"asked": asked[fits], "at": at[fits], "campaign": campaigns[fits]}
            own["entry"] = np.full(fits.sum(), entry, np.uint8)
            parts.append(own | {name: memo[name][at[fits]] for name in ("touched", "tie", *KEEPSAKE)})
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        asked, at = found.pop("asked"), found.pop("at")  # Of repeats, only the first knows whether it is surplus.
        pairs = asked << 32 | found["campaign"]
        order = np.lexsort((-at, found["tie"], found["touched"], found["entry"] == Entry.AFTER_CLICK, pairs))
        last = order[np.diff(pairs[order], append=-1) != 0]
        return asked[last], picked(found, last)


def _is_later(touches: Arrays, book: Memo, rows: Indices) -> Flags:
    """Any click counts as later than any view."""
    later = (touches["touched"] == book["touched"][rows]) & (touches["tie"] > book["tie"][rows])
    later |= touches["touched"] > book["touched"][rows]
    return np.where(touches["entry"] == book["entry"][rows], later, touches["entry"] == Entry.AFTER_CLICK)
