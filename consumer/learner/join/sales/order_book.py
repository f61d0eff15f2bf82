"""The orders that have counted, each with where it counted and what is left of it after refunds."""

from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum

import numpy as np

from adbandit._money import LARGEST_VALUE, MICROS
from consumer.journal.rows import Kind, Rows
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes, Undoable
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.sales.exchange import convert, rate_into, worth_of_part
from consumer.learner.join.sales.keepsakes import KEEPSAKE, Keeper, picked
from consumer.learner.join.sales.order_keys import ODD
from consumer.learner.join.sales.sales_ledger import Outcome, Outcomes
from consumer.learner.join.signs import Signs
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import Memo
from policies.counts.orders import AFTER_VIEW, TAKEN_BACK, Orders
from policies.counts.parts.sales import Sales
from policies.counts.tags import SLOTS, SURPLUS, group_of
from policies.counts.zone import DAY_MS

MOST_IN_A_WEEK = 20  # Orders of one customer in a campaign, or of one impression. Further ones are not learned from.


class Entry(IntEnum):
    ID = 0  # No more than that: of a refund, of an order that did not count, or of one from format 2.
    AFTER_CLICK = 1
    AFTER_VIEW = 2


# What an order takes from the click or the view that brought it. `tie` is the upper half of its impression's key.
TOUCH = {"entry": np.uint8, "touched": np.int64, "tie": np.uint32, "waited": np.int64, **KEEPSAKE}
# `micros` and `left` are in the order's own currency, and `left` is below zero after refunds of more than all.
# An order by customer has a hash of its event as its `impression`, and one of its customer as its `alias`.
ORDER = {"time": np.int64, "micros": np.int64, "currency": np.uint16, "impression": np.uint64, "alias": np.uint64}
FIELDS = {"entry": "flag", "tie": "visitor", "impression": "customer", "worth": "at", "left": "order", "order": None}


def _is_first(keys: Keys, campaigns: Indices) -> Flags:
    return np.asarray(earlier_repeats(keys + campaigns.astype(np.uint64) * ODD) == 0)


class OrderBook:
    """A row's key is the hash of its order's id, mixed with its campaign. One that did not count has the inverse.

    Order 1 of campaign 2 has the same key as order 2 of campaign 1, so a row is found by its key and its campaign.
    `era` is the lowest number of the impressions that an order has had. It says which counts the order is in.
    """

    def __init__(self, catalog: Catalog, changes: Changes, counts: ShardCounts, signs: Signs) -> None:
        self._catalog, self._changes, self._counts, self._signs = catalog, changes, counts, signs
        self.keeper = Keeper(catalog, counts)
        self.rows = Memo(
            campaign=np.int32, order=np.uint64, worth=np.int64, left=np.int64, era=np.int64, **ORDER, **TOUCH
        )

    def enter(self, origin: Origin, orders: Arrays, in_time: Flags, in_ledger: Flags) -> Outcomes:
        """Takes the key, the campaign, and the columns of ORDER and of TOUCH."""
        orders = orders | {"era": orders["number"]}
        keys, campaigns, current = orders["key"], orders["campaign"], self.is_current(orders)
        payable, worth = self._convert(orders, in_time)
        first = payable & self.lacks(keys, campaigns)
        first[first] = _is_first(keys[first], campaigns[first])

        new = picked(orders | {"worth": worth, "left": orders["micros"]}, first)
        new["tag"] |= self._is_surplus(new) * np.uint16(SURPLUS)
        self.count(new, new["worth"])
        self.note_if_set_aside(new, in_ledger[first])
        is_refund = new["micros"] < 0  # Format 2 had them among the orders, and took them back whatever their size.
        self._add(origin, picked(new, ~is_refund))
        self.note_ids(origin, new["key"][is_refund], new["campaign"][is_refund])

        if not payable.all():  # They are noted, so that their refunds are not lent to other orders.
            refused = ~payable & self.lacks(~keys, campaigns) & _is_first(keys, campaigns)
            self.note_ids(origin, ~keys[refused], campaigns[refused])
            self._signs.note_other_currency(campaigns[in_time & current & ~payable], origin.stamp)
        self._counts.note_heard(campaigns, origin.stamp)  # Also by those that name no campaign.
        outcomes = np.where(first, Outcome.COUNTED, np.where(payable, Outcome.DUPLICATE, Outcome.OTHER_CURRENCY))
        return np.where(in_time & current, outcomes, Outcome.LATE)

    def adopt(self, origin: Origin, orders: Arrays) -> None:
        """Completes those of these orders that format 2 counted. It kept no amounts, so any refund fits."""
        asked, at = self.find(orders["key"], orders["campaign"])
        own = picked(orders, asked[self.rows["entry"][at] == Entry.ID])
        own = picked(own, _is_first(own["key"], own["campaign"]))
        amounts = dict.fromkeys(("micros", "worth", "left"), np.full(len(own["key"]), LARGEST_VALUE * MICROS))
        self._add(origin, own | amounts | {"currency": 0 * own["currency"], "era": own["number"]})

    def pin(self, origin: Origin, orders: Arrays) -> None:
        """Takes orders that name their impression. Any that has counted by its customer goes there for good."""
        asked, at = self.find(orders["key"], orders["campaign"])
        to_pin = self._came_by_customer(at)
        to_pin[to_pin] = earlier_repeats(at[to_pin]) == 0
        if not to_pin.any():
            return
        named, at = picked(orders, asked[to_pin]), at[to_pin]
        self.move(at, named)
        # Rows are looked up by `impression` and `alias`, which therefore cannot change in place.
        pinned = self.rows.pick(at) | {name: named[name] for name in ("impression", "alias", "tie")}
        self.void(at)
        self._add(origin, pinned)

    def _came_by_customer(self, at: Indices) -> Flags:
        """The `tie` of any other order is the upper half of its own `impression`."""
        is_order = self.rows["entry"][at] != Entry.ID
        return is_order & (self.rows["impression"][at] >> 32 != self.rows["tie"][at])

    def find(self, keys: Keys, campaigns: Indices) -> tuple[Indices, Indices]:
        """The newest row of each that has one."""
        asked, at = self.rows.by_key.find(keys)
        fits = self.rows["campaign"][at] == campaigns[asked]
        asked, first = np.unique(asked[fits], return_index=True)
        return asked, at[fits][first]

    def lacks(self, keys: Keys, campaigns: Indices) -> Flags:
        flags = np.ones(len(keys), np.bool_)
        flags[self.find(keys, campaigns)[0]] = False
        return flags

    def void(self, at: Indices) -> None:
        """They stay until they expire, under keys that no order or refund has."""
        self.rows["key"][at], self.rows["entry"][at] = self.rows["key"][at] * ODD + ODD, Entry.ID

    def note_ids(self, origin: Origin, keys: Keys, campaigns: Indices) -> None:
        self._add(origin, {"key": keys, "campaign": campaigns})

    def is_current(self, orders: Arrays) -> Flags:
        """Whether their impressions are in the counts, and not from before a reset or an import."""
        return self._counts.are_current(orders["campaign"], orders["era"])

    def count(self, orders: Arrays, micros: Values, taken_back: Flags | bool = False) -> None:
        """Adds an amount where each of these orders counts. A negative one is a refund."""
        if not len(micros):
            return
        shown, groups = self.keeper.shown(orders), group_of(orders["tag"])
        groups = np.where(groups, groups, 1 + orders["tie"].astype(np.int64) % (SLOTS - 1))
        marks = (orders["entry"] == Entry.AFTER_VIEW) * AFTER_VIEW | taken_back * TAKEN_BACK
        made = Orders(micros, groups, marks.astype(np.uint8))
        for undoable, own in self._destinations(orders):
            self._counts.add_orders(shown.pick(own), orders["waited"][own], made.pick(own), undoable)

    def note_if_set_aside(self, orders: Arrays, in_ledger: Flags) -> None:
        """Such an order, or its refund, is late in the ledger until the change is undone."""
        for undoable, own in self._destinations(orders):
            if undoable:
                undoable.late_events += int((own & in_ledger).sum())

    def move(self, at: Indices, touches: Arrays) -> None:
        """Gives orders, with their refunds, to other impressions of their campaigns.

        One that a reset has erased stays so. One that would go to counts in another currency stays where it is.
        """
        old = self.rows.pick(at)
        new = old | {name: touches[name] for name in TOUCH}
        new |= {"tag": new["tag"] | old["tag"] & SURPLUS, "era": np.minimum(old["era"], new["number"])}
        before, after = self._currencies(old), self._currencies(new)
        fits = (before == after) | (before == 0) | (after == 0)
        at = at[fits]
        self._count_whole(at, taken_back=True)
        for name in (*TOUCH, "era"):
            self.rows[name][at] = new[name][fits]
        self._count_whole(at, taken_back=False)

    def revenue(self, campaign: int) -> int:
        """Of its orders that are in its counts, and still in the book."""
        return sum(self._kept(self.rows.pick(self._counting_for(campaign))))

    def take_back(self, campaign: int) -> None:
        """Those same orders, as if they had never come."""
        at = self._counting_for(campaign)
        self._count_whole(at, taken_back=True)
        self.rows.remove(at)

    def departing(self, now: int) -> Iterator[Rows]:
        rows = self.rows.pick(slice(None))
        rows["number"] = np.where(self.is_current(rows), rows["number"], rows["era"])
        yield self.keeper.departing(rows, Kind.ORDER, FIELDS, now)

    def arrive(self, rows: Rows) -> None:
        """The record may be a repeat."""
        own = self.keeper.arrived(rows, self.rows, FIELDS)
        asked, at = self.find(own["key"], own["campaign"])
        known = asked[(self.rows["entry"][at] != Entry.ID) | (own["entry"][asked] == Entry.ID)]
        self._add(None, picked(own | {"era": own["number"]}, np.delete(np.arange(len(own["key"])), known)))

    def _add(self, origin: Origin | None, rows: Arrays) -> None:
        if len(rows["key"]):
            ids = rows["key"] ^ self._catalog.index.campaign_targets[rows["campaign"]]
            self.rows.add_rows(rows | {"order": ids}, **({"steady": origin.steady} if origin else {}))

    def _is_surplus(self, orders: Arrays) -> Flags:
        """Whether each comes after as many as one buyer may weigh."""
        asked, at = self.rows.newest("alias", orders["alias"], MOST_IN_A_WEEK)
        is_recent = np.abs(self.rows["time"][at] - orders["time"][asked]) < 7 * DAY_MS
        earlier = np.bincount(asked[is_recent], minlength=len(orders["alias"])) + earlier_repeats(orders["alias"])
        return (earlier >= MOST_IN_A_WEEK) & (orders["micros"] >= 0)

    def _counting_for(self, campaign: int) -> Indices:
        rows, from_id = self.rows, self._counts.by_campaign["from_id"][campaign]
        return np.flatnonzero((rows["campaign"] == campaign) & (rows["entry"] != Entry.ID) & (rows["era"] >= from_id))

    def _kept(self, orders: Arrays) -> list[int]:
        return list(map(worth_of_part, *(orders[name].tolist() for name in ("left", "micros", "worth"))))

    def _count_whole(self, at: Indices, taken_back: bool) -> None:
        orders = self.rows.pick(at)
        refunds = np.array(self._kept(orders), np.int64) - orders["worth"]
        self.count(orders, orders["worth"], taken_back)
        self.count(picked(orders, refunds < 0), refunds[refunds < 0], taken_back)

    def _destinations(self, orders: Arrays) -> list[tuple[Undoable | None, Flags]]:
        """The orders that go to their campaigns' counts, and those that go to the counts that each change set aside."""
        current = self.is_current(orders)
        aside = self._changes.set_aside(self._catalog, orders["campaign"], orders["era"], ~current)
        return [(None, current), *aside]

    def _currency(self, undoable: Undoable | None, campaign: int) -> int:
        return self._counts.counted_currency(-undoable.number if undoable else campaign)

    def _take_rate(self, undoable: Undoable | None, campaign: int, currency: int) -> Decimal | int | None:
        """The first order that counts settles the currency."""
        counted = self._currency(undoable, campaign)
        rate, wanted = rate_into(self._catalog.by_number[campaign].spec, counted, currency)
        if rate and wanted != counted:
            history = self._counts.histories.as_last_added(-undoable.number if undoable else campaign)
            history.with_part(Sales).currency = wanted
        return rate

    def _currencies(self, orders: Arrays) -> Values:
        """Of the counts that they are in, or 0."""
        codes = np.zeros(len(orders["key"]), np.int64)
        for undoable, own in self._destinations(orders):
            codes[own] = [self._currency(undoable, campaign) for campaign in orders["campaign"][own].tolist()]
        return codes

    def _convert(self, orders: Arrays, in_time: Flags) -> tuple[Flags, Values]:
        payable, worth = in_time.copy(), orders["micros"].copy()
        for undoable, own in self._destinations(orders):
            own = own & in_time
            pairs = zip(orders["campaign"][own].tolist(), orders["currency"][own].tolist(), strict=True)
            for campaign, currency in dict.fromkeys(pairs):
                rate = self._take_rate(undoable, campaign, currency)
                if rate != 1:
                    alike = own & (orders["campaign"] == campaign) & (orders["currency"] == currency)
                    payable[alike], worth[alike] = convert(worth[alike], rate) if rate else (False, 0)
        return payable, worth
