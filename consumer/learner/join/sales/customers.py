"""The rules of attribution: an order that names a customer goes to their last click, or else their last view.

An order counts as soon as it has either. It is then held for as long as a click would wait, and moves if a later
one turns up. So the result does not depend on the order of arrival.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from consumer.journal.rows import ORDER_FIELDS, Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.histories import Shown
from consumer.learner.join.sales.held import DONE, OPEN, WAITING, Held
from consumer.learner.join.sales.keepsakes import EVERY_CAMPAIGN, KEEPSAKE, keepsakes, picked
from consumer.learner.join.sales.order_book import Entry, OrderBook
from consumer.learner.join.sales.order_keys import ODD, customer_event_keys
from consumer.learner.join.sales.refunds import Refunds
from consumer.learner.join.sales.sales_ledger import Outcome, SalesLedger
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import Memo

MOST_PER_CUSTOMER = 1024  # So many of the newest clicks, views and orders are looked at.
KINDS = {Entry.AFTER_CLICK: Kind.CUSTOMER_CLICK, Entry.AFTER_VIEW: Kind.CUSTOMER_VIEW}
FIELDS = {"touched": "time", "tie": "visitor"}

AreNewTo = Callable[[Indices, Indices], Flags]  # Takes the places of orders, and a campaign for each.


class Matches(NamedTuple):
    """Held orders, each with its last click or view in one campaign."""

    at: Indices  # Among the held orders.
    touch_at: Indices  # Among the clicks, or among the views.
    touches: Arrays

    def only(self, chosen: Flags) -> "Matches":
        return Matches(self.at[chosen], self.touch_at[chosen], picked(self.touches, chosen))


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
        first, entry = len(memo), Entry.AFTER_VIEW if memo is self.views else Entry.AFTER_CLICK
        memo.add(**rows, steady=origin.steady)
        if len(self.held) and len(at := self._orders_after(rows["key"], rows["touched"])):
            found = self._last_touches(at)
            self._attribute(origin, found.only((found.touches["entry"] == entry) & (found.touch_at >= first)))

    def take(self, origin: Origin, rows: Rows, campaigns: Indices, are_new_to: AreNewTo) -> None:
        first, given = len(self.held), {name: rows[name] for name in ("time", *ORDER_FIELDS)}
        found = self._last_touches(self.held.hold(origin, given | {"key": rows["customer"], "campaign": campaigns}))
        self._attribute(origin, found.only(are_new_to(found.at - first, found.touches["campaign"])))

    def thin_views(self, cap: int) -> int:
        """If they are over the cap. Returns how many went that might still have been some order's last.

        The first to go are those that a later view has followed, at least the grace ago.
        """
        views = self.views
        if len(views) <= cap:
            return 0
        grace_ms = 1000 * self._catalog.counting.grace_seconds
        views.remove(self._followed_views(np.flatnonzero(views["touched"] <= views["dated"].max() - grace_ms)))
        excess = max(len(views) - (cap - cap // 4), 0)  # So that this is not needed again at once.
        views.forget(excess)
        return excess

    def _followed_views(self, at: Indices) -> Indices:
        """Those of these that are not their customer's latest in their campaign."""
        views = self.views
        pairs = views["key"][at] + self._catalog.slots["campaign"][views["slot"][at]].astype(np.uint64) * ODD
        by_pair = pairs.argsort()
        at, pairs = at[by_pair], pairs[by_pair]
        starts_a_pair = np.diff(pairs, prepend=~pairs[:1]) != 0
        times = views["touched"][at]
        latest = np.maximum.reduceat(times, np.flatnonzero(starts_a_pair))
        return at[times < latest[starts_a_pair.cumsum() - 1]]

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

    def _attribute(self, origin: Origin, matches: Matches) -> None:
        """Takes only those in which the order, or the click or view, is new to its campaign.

        The book cannot be left to drop the others. In a reshard or an export, a shard that was behind may bring an
        order that the campaign's own shard had counted and since forgotten.
        """
        at, _, touches = matches
        if not len(at):
            return
        held = self.held.pick(at)
        orders = self._as_orders(origin, held, touches)
        in_book, rows = self._book.find(orders["key"], orders["campaign"])
        self._move_to_later_touches(rows, picked(orders, in_book))

        # One that was waiting is entered even if the book has its id, since it is then a repeat.
        was_waiting, is_new = held["flag"] == WAITING, np.ones(len(at), np.bool_)
        is_new[in_book] = was_waiting[in_book]
        if is_new.any():
            self._enter(origin, at[is_new], picked(orders, is_new), was_waiting[is_new])

    def _as_orders(self, origin: Origin, held: Arrays, touches: Arrays) -> Arrays:
        """As the book takes them. Without an id, two are the same if their customers, times and values are."""
        events = customer_event_keys(held["key"], held["order"], held["time"], held["micros"], held["currency"])
        targets = self._catalog.index.campaign_targets[touches["campaign"]]
        orders = {
            "key": np.where(held["order"], held["order"], events) ^ targets,
            "impression": events,
            "alias": held["key"] + targets * ODD,
            "waited": np.maximum(np.minimum(held["time"], origin.stamp) - touches["dated"], 0),
        }
        return touches | orders | {name: held[name] for name in ("time", "micros", "currency")}

    def _move_to_later_touches(self, rows: Indices, orders: Arrays) -> None:
        """Takes orders with their rows in the book. Only the very event that made a row can move it."""
        book = self._book
        moves = (book.rows["impression"][rows] == orders["impression"]) & _is_later(orders, book.rows, rows)
        moves[moves] = earlier_repeats(rows[moves]) == 0
        if moves.any():
            book.move(rows[moves], picked(orders, moves))

    def _enter(self, origin: Origin, at: Indices, orders: Arrays, was_waiting: Flags) -> None:
        """Only those that were waiting have yet to get their outcome in the ledger."""
        outcomes = self._book.enter(origin, orders, np.ones(len(at), np.bool_), in_ledger=was_waiting)[was_waiting]
        may_move = np.isin(outcomes, [Outcome.COUNTED, Outcome.LATE])
        self.held["flag"][at[was_waiting]] = np.where(may_move, OPEN, DONE)
        self._ledger.wait(-len(outcomes))
        self._ledger.enter(outcomes, orders["campaign"][was_waiting])
        self._refunds.meet(origin, orders)

    def _last_touches(self, held_at: Indices) -> Matches:
        """For these held orders, in each campaign that has any."""
        orders, parts = self.held.pick(held_at), []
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
        return Matches(held_at[asked[last]], at[last], picked(found, last))


def _is_later(touches: Arrays, book: Memo, rows: Indices) -> Flags:
    """Any click counts as later than any view."""
    later = (touches["touched"] == book["touched"][rows]) & (touches["tie"] > book["tie"][rows])
    later |= touches["touched"] > book["touched"][rows]
    return np.where(touches["entry"] == book["entry"][rows], later, touches["entry"] == Entry.AFTER_CLICK)
