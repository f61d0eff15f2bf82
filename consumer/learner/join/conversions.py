"""The rules of counting conversions: joins them to clicked impressions, and drops repeats.

Only the impressions that were clicked are kept for the long window. They are saved whole in the snapshot, so they
hold nothing back in the journal.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from consumer.journal.carried import CARRIED
from consumer.journal.hashing import currency_code
from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import ORDER_FIELDS, Kind, Rows, widened, with_fields
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.ledger import Accounts
from consumer.learner.join.nameless import Offers
from consumer.learner.join.signs import Signs
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import Memo
from consumer.learner.tables.state_part import Heir, Saved, StatePart
from policies.counts.orders import Orders
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import PLACES
from policies.counts.tags import SLOTS, group_of

MOST_WAITING_PER_ID = 256
CODES = [f"code{place}" for place in range(PLACES)]
ODD = np.uint64(0x9E3779B97F4A7C15)  # Spreads an amount over all 64 bits.


class ConversionFacts(Stored):
    on: bool = False  # Whether the latest events came from a worker that reads conversions.
    waiting: int = 0  # These two are also in the ledger, among the clicks.
    late: int = 0
    evicted: int = 0


class Conversions(StatePart):
    def __init__(
        self, catalog: Catalog, changes: Changes, counts: ShardCounts, accounts: Accounts, signs: Signs
    ) -> None:
        self._signs = signs
        self._catalog, self._changes, self._counts, self._accounts = catalog, changes, counts, accounts
        self.facts = ConversionFacts()
        # `dated` is the impression's time in the history, and `number` its number among the remembered ids.
        remembered = {"time": np.int64, "dated": np.int64, "number": np.int64, "slot": np.int32, "tag": np.uint16}
        self.clicked = Memo(alias=np.uint64, missing=np.uint64, **remembered, **dict.fromkeys(CODES, np.uint8))
        self.orders = Memo(campaign=np.int32)
        self.waiting = Memo(time=np.int64, campaign=np.int32, flag=np.bool_, **ORDER_FIELDS)  # Flagged once met.
        self.offers = Offers(Kind.NAMELESS_CONVERSION, MOST_WAITING_PER_ID, **ORDER_FIELDS)
        self.memos = {"clicked": self.clicked, "orders": self.orders, "waiting_conversions": self.waiting}

    @property
    def parts(self) -> dict[str, StatePart]:
        return {"conversions": self, **self.memos, "nameless_conversions": self.offers}

    def save(self) -> Saved:
        return Saved(self.facts)

    def load(self, saved: Saved) -> None:
        self.facts = saved.facts

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        inheritance.with_sales = any(each.facts.on for each in parts)
        if heir.takes_totals:
            inheritance.evicted_clicked = sum(each.facts.evicted for each in parts)
            inheritance.late_conversions = sum(each.facts.late for each in parts)
            arriving = int((heir.departing_ids["kind"] == Kind.CONVERSION).sum())
            left_behind = sum(each.facts.waiting for each in parts) - arriving
            inheritance.ledger["orphan"] -= left_behind  # The ledger has given up all that waited as clicks.
            inheritance.ledger["unclicked"] += left_behind

    def inherit(self, inheritance: Inheritance) -> None:
        self.facts = ConversionFacts(
            on=inheritance.with_sales, late=inheritance.late_conversions, evicted=inheritance.evicted_clicked
        )

    def note_clicks(
        self, origin: Origin, keys: Keys, aliases: Keys, times: Values, numbers: Values, shown: Shown
    ) -> None:
        """Takes impressions at their first click."""
        first, codes = (
            len(self.clicked),
            np.zeros((len(keys), PLACES), np.uint8) if shown.codes is None else shown.codes,
        )
        self.clicked.add(
            keys,
            steady=origin.steady,
            alias=np.where(aliases, aliases, keys),
            time=times,
            dated=shown.times_ms,
            number=numbers,
            slot=shown.slots,
            tag=0 if shown.tags is None else shown.tags,
            missing=0 if shown.masks is None else shown.masks,
            **dict(zip(CODES, codes.T, strict=True)),
        )
        if self.facts.waiting:
            asked, at = self.waiting.by_key.find(keys)
            order = np.argsort(at)
            asked, at = (each[order][~self.waiting["flag"][at[order]]] for each in (asked, at))
            self.waiting["flag"][at] = True
            self._wait(-len(at))
            self._settle(origin, first + asked, self.waiting.pick(at))
        if len(self.offers.held):
            asked, claimed = self.offers.claim(aliases)
            self._accounts.ledger.read += len(asked)
            self._settle(origin, first + asked, claimed)

    def take(self, origin: Origin, rows: Rows, campaigns: Indices) -> None:
        rows = _with_orders(rows)
        asked, at = self.clicked.by_key.find_newest(rows["key"])
        self._settle(origin, at, _as_arrays(rows[asked]))
        self._hold(np.delete(rows, asked), np.delete(campaigns, asked), origin.steady)

    def offer(self, origin: Origin, rows: Rows, numbers: Values, steady: Values | int) -> None:
        rows = _with_orders(rows)
        asked, at = self.offers.take(rows, numbers, steady, self.clicked.by("alias").find_newest)
        self._accounts.ledger.read += len(asked)
        self._settle(origin, at, _as_arrays(rows[asked]))

    def expire(self, complete_until: int) -> None:
        index = self._catalog.index
        self._give_up(self.waiting.count_older_than(complete_until - index.longest_retention_ms))
        for memo in (self.clicked, self.orders):
            memo.forget(memo.count_older_than(complete_until - index.conversion_retention_ms))

    def keep_to_cap(self) -> None:
        for memo in self.memos.values():
            if (excess := len(memo) - self._catalog.counting.max_clicked_ids) > 0:
                (self._give_up if memo is self.waiting else memo.forget)(excess)
                self.facts.evicted += excess

    def departing(self, now: int) -> Iterator[Rows]:
        """In the form in which they arrive in another journal, whose shards' clocks start at 0."""
        catalog = self._catalog
        shown = self._shown(np.arange(len(self.clicked)))
        campaigns = catalog.slots["campaign"][shown.slots]
        clicked = _as_carried(self.clicked, Kind.CLICKED, now)
        clicked["target"], clicked["codes"] = catalog.slots["target"][shown.slots], shown.codes
        clicked["missing"] = shown.masks
        clicked["stamp"] = shown.times_ms  # It has no record to take a stamp from, so this holds its `dated`.
        clicked["number"] = self._counts.numbers_on_arrival(campaigns, clicked["number"])
        yield clicked[~catalog.index.deleted[campaigns]]

        for kind, memo in ((Kind.ORDER, self.orders), (Kind.CONVERSION, self.waiting)):
            rows = _as_carried(memo, kind, now)
            rows["target"] = catalog.index.campaign_targets[memo["campaign"]]
            has_met_its_click = rows["flag"] > 0
            yield rows[~catalog.index.deleted[memo["campaign"]] & ~has_met_its_click]

    def arrive(self, origin: Origin, rows: Rows) -> None:
        """The record may be a repeat."""
        self._clicked_arrive(_not_yet_in(self.clicked, rows[rows["kind"] == Kind.CLICKED]))
        orders = _not_yet_in(self.orders, rows[rows["kind"] == Kind.ORDER])
        known, campaigns = self._catalog.index.campaign.find(orders["target"])
        self.orders.add(orders["key"][known], steady=orders["steady"][known], campaign=campaigns)
        self._waiting_arrive(rows[rows["kind"] == Kind.CONVERSION])
        nameless = rows[rows["kind"] == Kind.NAMELESS_CONVERSION]
        nameless = nameless[~np.isin(nameless["number"], self.offers.held["number"])]
        if len(nameless):
            self.offer(origin, nameless, nameless["number"], nameless["steady"])

    def _clicked_arrive(self, rows: Rows) -> None:
        known, slots = self._catalog.index.slot.find(rows["target"])
        rows = rows[known]
        unchanged = {name: rows[name] for name in ("key", "steady", "alias", "time", "number", "tag", "missing")}
        codes = dict(zip(CODES, rows["codes"].T, strict=True))
        self.clicked.add(**unchanged, **codes, dated=rows["stamp"], slot=slots)

    def _waiting_arrive(self, rows: Rows) -> None:
        same_key, at = self.waiting.by_key.find(rows["key"])
        alike = [self.waiting[name][at] == rows[name][same_key] for name in ("time", "steady", *ORDER_FIELDS)]
        new = np.delete(rows, same_key[np.all(alike, axis=0)])
        known, campaigns = self._catalog.index.campaign.find(new["target"])
        self._accounts.ledger.read += len(known)
        self._hold(new[known], campaigns, new["steady"][known])

    def _hold(self, rows: Rows, campaigns: Indices, steady: Values | int) -> None:
        room = self.waiting.has_room(rows["key"], MOST_WAITING_PER_ID)
        steadies = np.broadcast_to(steady, len(rows))[room]
        self.waiting.add(
            rows["key"][room], steady=steadies, campaign=campaigns[room], flag=False, **_as_arrays(rows[room])
        )
        self._wait(int(room.sum()))
        self._accounts.enter("unclicked", campaigns[~room])

    def _give_up(self, count: int) -> None:
        campaigns = self.waiting["campaign"][:count][~self.waiting["flag"][:count]]
        self.waiting.forget(count)
        self._wait(-len(campaigns))
        self._accounts.enter("unclicked", campaigns)

    def _wait(self, change: int) -> None:
        self.facts.waiting += change
        self._accounts.ledger.waiting += change

    def _shown(self, at: Indices) -> Shown:
        clicked = self.clicked.pick(at)
        slots, codes = clicked["slot"].astype(np.intp), np.array([clicked[name] for name in CODES]).T
        campaigns = self._catalog.slots["campaign"][slots]
        codes = self._counts.vocabulary.still_valid(codes, campaigns, clicked["number"])
        masks = self._counts.restricted.still_valid(clicked["missing"], campaigns, clicked["number"])
        return Shown(slots, clicked["dated"], clicked["tag"], codes, masks)

    def _settle(self, origin: Origin, at: Indices, events: Arrays) -> None:
        """Takes conversions whose impressions were clicked. The outcome does not depend on the order of arrival."""
        if not len(at):
            return
        catalog, shown, keys = self._catalog, self._shown(at), self.clicked["key"][at]
        campaigns, numbers = catalog.slots["campaign"][shown.slots], self.clicked["number"][at]
        delays, micros = events["time"] - self.clicked["time"][at], events["micros"]
        in_time = catalog.in_time(delays, catalog.index.conversion_window_ms[campaigns])
        current = numbers >= self._counts.by_campaign["from_id"][campaigns]
        payable = in_time & self._take_currencies(campaigns, events["currency"], in_time & current)
        # Without an id, an impression converts once. A refund may share its order's id, and so may partial refunds.
        ids = np.where(events["order"], events["order"] ^ catalog.index.campaign_targets[campaigns], ~keys)
        ids += np.maximum(-micros, 0).astype(np.uint64) * ODD
        first = payable.copy()
        first[self.orders.by_key.find(ids)[0]] = False
        first[first] = earlier_repeats(ids[first]) == 0
        self.orders.add(ids[first], steady=origin.steady, campaign=campaigns[first])

        waited = np.maximum(np.minimum(delays, origin.stamp - shown.times_ms), 0)
        groups = group_of(self.clicked["tag"][at])
        groups = np.where(groups, groups, 1 + (keys >> 32).astype(np.int64) % (SLOTS - 1))
        for undoable, own in [
            (None, first & current),
            *self._changes.set_aside(catalog, campaigns, numbers, first & ~current),
        ]:
            self._counts.add_orders(shown.pick(own), waited[own], Orders(micros[own], groups[own]), undoable)
        self._accounts.enter("counted", campaigns[first & current])
        self._accounts.enter("duplicate", campaigns[payable & current & ~first])
        self._accounts.enter("other_currency", foreign := campaigns[in_time & current & ~payable])
        self._signs.note_other_currency(foreign, origin.stamp)
        self._accounts.enter("late", late := campaigns[~(in_time & current)])
        self.facts.late += len(late)
        self._counts.by_campaign["heard_ms"][campaigns] = origin.stamp  # Also by those that name no campaign.

    def _take_currencies(self, campaigns: Indices, currencies: Values, would_count: Flags) -> Flags:
        """Gives each campaign that has none the currency of the first of these to count. Returns which agree.

        That currency is the campaign's declared one, if it has that.
        """
        agrees = currencies == 0
        for place in np.flatnonzero(currencies).tolist():
            campaign = self._catalog.by_number[campaigns[place]]
            sales = self._counts.histories.as_last_added(campaign.number).with_part(Sales)
            wanted = sales.currency or currency_code(campaign.spec.currency or "0") or currencies[place]
            agrees[place] = wanted == currencies[place]
            if agrees[place] and would_count[place]:
                sales.currency = wanted
        return agrees

    def forget_orders(self, campaign: int) -> None:
        """They stay until they expire, under keys that no order has."""
        own = self.orders["campaign"] == campaign
        self.orders["key"][own] *= ODD


def _as_carried(memo: Memo, kind: Kind, now: int) -> Rows:
    rows = np.zeros(len(memo), CARRIED)
    for name in set(memo.names).intersection(CARRIED.names or ()):
        rows[name] = memo[name]
    rows["kind"], rows["steady"] = kind, rows["steady"] - now
    return rows


def _not_yet_in(memo: Memo, rows: Rows) -> Rows:
    return np.delete(rows, memo.by_key.find(rows["key"])[0])


def _with_orders(rows: Rows) -> Rows:
    return rows if rows.dtype == CARRIED else widened(rows, with_fields({*(rows.dtype.names or ()), *ORDER_FIELDS}))


def _as_arrays(rows: Rows) -> Arrays:
    return {name: rows[name] for name in ("time", *ORDER_FIELDS)}
