"""The rules of counting: drops repeats, joins clicks to impressions, and keeps the ledger."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from consumer.journal.entry import Events
from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import NAMELESS, SHARED, Kind, Rows
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.counts.details import learn_details
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.ledger import Accounts, DelayHistogram, Ledger
from consumer.learner.join.nameless import Offers
from consumer.learner.join.remembered import EarlyClicks, Impressions, RememberedIds, pack
from consumer.learner.join.routing import NO_ROWS, Novelty, Routed, Router
from consumer.learner.join.sales.conversions import Conversions
from consumer.learner.join.signs import Signs
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.tables.columns import Arrays, Indices, Keys, Values
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import MOST_PER_KEY
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart
from policies.counts.evidence import Flags
from policies.counts.parts.part import Codes
from policies.counts.tags import TRACKED, Tags

LEAST_OFFER_MS = 10_000  # In a shard without campaigns too, since a reshard may need it.
MAX_WAITING_SHARE = 0.9  # Of the cap. Clicks that never join must leave room for impressions.


class JoinFacts(Stored):
    delays: DelayHistogram = Field(default_factory=DelayHistogram)
    evicted: int = 0


class Join(StatePart):
    def __init__(self, catalog: Catalog, changes: Changes, watermarks: Watermarks, counts: ShardCounts) -> None:
        self.catalog, self._changes, self.watermarks, self.counts = catalog, changes, watermarks, counts
        self.impressions = Impressions(catalog)
        self.clicks = EarlyClicks(catalog)
        self.accounts = Accounts(catalog)
        self.signs = Signs()
        self.conversions = Conversions(catalog, changes, counts, self.accounts, self.signs)
        self.offers = {each.kind: each for each in (Offers(Kind.NAMELESS_CLICK), self.conversions.offers)}
        self.delays = DelayHistogram()
        self.evicted = 0
        self._waiting_clicks = np.zeros(0, np.int64)  # By campaign, for as long as the clicks themselves are not held.

    @property
    def parts(self) -> dict[str, StatePart]:
        return {
            "join": self,
            "outcomes": self.accounts,
            "signs": self.signs,
            "impressions": self.impressions,
            "clicks": self.clicks,
            "nameless_clicks": self.offers[Kind.NAMELESS_CLICK],
            **self.conversions.parts,
        }

    @property
    def ledger(self) -> Ledger:
        return self.accounts.ledger

    @property
    def stores(self) -> tuple[RememberedIds, RememberedIds]:
        return self.impressions, self.clicks

    @property
    def remembered(self) -> int:
        return self.impressions.size + self.clicks.size

    def fit(self) -> None:
        """Makes room for the campaigns that the catalog has gained."""
        self.accounts.fit()
        self.signs.fit(len(self.catalog.by_number))

    def valid_codes(self, at: Indices) -> Codes | None:
        """Those of these remembered impressions that still mean what they did."""
        codes = self.impressions.codes(at)
        if codes is None:
            return None
        campaigns, numbers = self.impressions.campaigns(at), self.impressions.origin("number", at)
        return self.counts.vocabulary.still_valid(codes, campaigns, numbers)

    def valid_masks(self, at: Indices) -> Keys | None:
        """The same for their masks of missing ads."""
        masks = self.impressions.missing(at)
        if masks is None or not masks.any():
            return None
        campaigns, numbers = self.impressions.campaigns(at), self.impressions.origin("number", at)
        return self.counts.restricted.still_valid(masks, campaigns, numbers)

    def waiting_clicks(self) -> Values:
        """By campaign."""
        if len(self.clicks) < self.clicks.size:
            return np.pad(self._waiting_clicks, (0, len(self.catalog.by_number) - len(self._waiting_clicks)))
        return np.bincount(self.clicks.waiting(), minlength=len(self.catalog.by_number))

    def let_go_of_ids(self) -> None:
        """For a shard that skims. It frees what only later events would need, and keeps what results show."""
        self._waiting_clicks = self.waiting_clicks()
        for store in self.stores:
            store.let_go()
        for offers in self.offers.values():
            offers.forget(len(offers.held))
        for memo in (self.conversions.clicked, self.conversions.customers.clicks, self.conversions.customers.views):
            memo.forget(len(memo) - 1)  # Whether it has any at all is a sign for "Needs attention".

    def tallies(self) -> Arrays:
        """Each campaign's totals, as the signs take them."""
        outcomes = self.accounts.by_outcome()
        _, clicks, conversions, *_ = self.counts.sums_by_campaign()
        return {
            "joined": clicks + conversions,
            "late": outcomes["late"],
            "unmet": outcomes["orphan"] + self.waiting_clicks(),
        }

    def pass_over(self, targets: Keys) -> None:
        """Accounts for rows that imported counts hold already."""
        self.ledger.read += len(targets)
        self.accounts.enter("duplicate", self.catalog.index.campaign.find(targets)[1])

    def learn(self, origin: Origin, events: Events, novelty: Novelty, still_declared: Flags | None) -> Indices:
        """Returns the places of the undeclared rows."""
        rows, unseen = events.rows, novelty.unseen
        self.conversions.facts.on = events.with_sales
        rows_by_kind = np.bincount(rows["kind"][unseen], minlength=len(Kind)).tolist()
        self._enter_as_read(rows_by_kind)
        of_deleted = self.catalog.of_deleted(events)
        if of_deleted is not None:
            self.ledger.undeclared += int((unseen & of_deleted).sum())
            unseen = unseen & ~of_deleted

        router = Router(self.catalog.index, rows, novelty._replace(unseen=unseen), still_declared)
        undeclared = np.concatenate([NO_ROWS, *self._take_routed(origin, events, router, rows_by_kind)])
        for kind, offer in ((Kind.NAMELESS_CLICK, self.offer), (Kind.NAMELESS_CONVERSION, self.conversions.offer)):
            if rows_by_kind[kind]:
                offered = unseen & (rows["kind"] == kind)
                offer(origin, rows[offered], events.serial_numbers()[offered], origin.steady)

        if len(undeclared):
            known, campaigns = self.catalog.index.campaign.find(rows["target"][undeclared])
            self.accounts.enter("undeclared", campaigns)
            self.ledger.undeclared += len(undeclared) - len(known)
        self._keep_to_cap()
        return undeclared

    def offer(self, origin: Origin, rows: Rows, numbers: Values, steady: Values | int) -> None:
        """Takes clicks that name no campaign."""
        asked, at = self.offers[Kind.NAMELESS_CLICK].take(rows, numbers, steady, self.impressions.find_alias)
        self.ledger.read += len(asked)
        self._judge(at, rows["time"][asked], origin)

    def expire(self, complete_until: int) -> None:
        """By the longest window. Ids with shorter ones go sooner when the others are carried past them."""
        horizon = complete_until - self.catalog.index.longest_retention_ms
        self.impressions.forget(self.impressions.count_older_than(horizon))
        self.forget_clicks(self.clicks.count_older_than(horizon))
        self.conversions.expire(complete_until)
        for offers in self.offers.values():
            offers.forget(offers.held.count_older_than(min(horizon, complete_until - LEAST_OFFER_MS)))

    def forget_clicks(self, count: int) -> int:
        """The oldest. Returns how many of them were still waiting, and so are orphans."""
        if count <= 0:
            return 0
        orphans = self.clicks.waiting(among_oldest=count)
        self.clicks.forget(count)
        self.ledger.waiting -= len(orphans)
        self.accounts.enter("orphan", orphans)
        return len(orphans)

    def give_up_on(self, erased: Flags) -> None:
        """Settles the events that wait in these campaigns, before their rows go."""
        [waiting] = (~self.clicks.ids["flag"]).nonzero()
        campaigns = self.clicks.campaigns(waiting)
        orphans = erased[campaigns]
        self.clicks.ids["flag"][waiting[orphans]] = True
        self.ledger.waiting -= int(orphans.sum())
        self.accounts.enter("orphan", campaigns[orphans])
        self.conversions.give_up_on(erased)

    def renumber(self, renumbering: Renumbering) -> None:
        self._waiting_clicks = self._waiting_clicks[renumbering.kept_campaigns[: len(self._waiting_clicks)]]

    def save(self) -> Saved:
        return Saved(JoinFacts(delays=self.delays, evicted=self.evicted), {"waiting_clicks": self.waiting_clicks()})

    def load(self, saved: Saved) -> None:
        self.delays, self.evicted = saved.facts.delays, saved.facts.evicted
        self._waiting_clicks = saved.arrays["waiting_clicks"].copy()

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        if heir.takes_totals:
            inheritance.delay_counts = np.sum([join.delays.counts for join in parts], axis=0).tolist()
            inheritance.delay_total_ms = sum(join.delays.total_ms for join in parts)
            inheritance.evicted = sum(join.evicted for join in parts)

    def inherit(self, inheritance: Inheritance) -> None:
        self.evicted = inheritance.evicted
        if inheritance.delay_counts:
            self.delays = DelayHistogram(counts=inheritance.delay_counts, total_ms=inheritance.delay_total_ms)

    def _enter_as_read(self, rows_by_kind: list[int]) -> None:
        """Events that name no campaign come to every shard, and are left to the one that answers for them."""
        self.ledger.read += sum(rows_by_kind) - sum(rows_by_kind[kind] for kind in (*NAMELESS, *SHARED))
        self.ledger.invalid += rows_by_kind[Kind.INVALID]
        self.ledger.ignored += rows_by_kind[Kind.IGNORED]

    def _take_routed(self, origin: Origin, events: Events, router: Router, rows_by_kind: list[int]) -> list[Indices]:
        """Each kind comes after those that it may follow. Returns the places of the undeclared rows of each."""
        rows, conversions, undeclared = events.rows, self.conversions, []
        if rows_by_kind[Kind.IMPRESSION]:
            routed = router.impressions()
            self._take_impressions(origin, events, routed)
            self.counts.note_heard(self.catalog.slots["campaign"][routed.owners], origin.stamp)
            undeclared.append(routed.undeclared)
        if rows_by_kind[Kind.CLICK]:
            routed = router.after_impressions(Kind.CLICK, self._has_counted)
            self._take_clicks(origin, rows, routed)
            self.counts.note_heard(routed.owners, origin.stamp)
            undeclared.append(routed.undeclared)
        if rows_by_kind[Kind.CONVERSION]:
            routed = router.after_impressions(Kind.CONVERSION, self._has_counted)
            conversions.take(origin, rows[routed.places], routed.owners)
            self.counts.note_heard(routed.owners, origin.stamp)
            undeclared.append(routed.undeclared)
        if events.with_sales:
            orders = router.sales(Kind.CUSTOMER_ORDER, Kind.SHARED_ORDER)
            if len(orders.places):
                conversions.take_orders(
                    origin,
                    rows[orders.places],
                    orders.owners,
                    lambda at, campaigns: router.novelty.are_new_to(orders.places[at], campaigns),
                )
            refunds = router.sales(Kind.REFUND, Kind.SHARED_REFUND)
            if len(refunds.places):
                conversions.take_refunds(origin, rows[refunds.places], refunds.owners)
            undeclared += [orders.undeclared, refunds.undeclared]
        return undeclared

    def _has_counted(self, keys: Keys) -> Flags:
        """Whether each is that of an impression which is still known."""
        is_known = np.zeros(len(keys), np.bool_)
        for store in (self.impressions, self.conversions.clicked.by_key):
            found, _ = store.find(keys)
            is_known[found] = True
        return is_known

    def _take_impressions(self, origin: Origin, events: Events, routed: Routed) -> None:
        rows = events.rows
        keys, campaigns = rows["key"][routed.places], self.catalog.slots["campaign"][routed.owners]
        is_new = earlier_repeats(keys) == 0
        remembered, _ = self.impressions.find(keys)
        is_new[remembered] = False
        self.accounts.enter("duplicate", campaigns[~is_new])
        places, slots, keys, campaigns = routed.places[is_new], routed.owners[is_new], keys[is_new], campaigns[is_new]
        self.accounts.enter("counted", campaigns)

        times, first_place, first_id = rows["time"][places], len(self.impressions), self.impressions.ids.end
        details = learn_details(self.catalog, self.counts, events, places, slots, first_id)
        extras = details.extras
        self.impressions.add(origin, rows, places, pack(times, slots), extras)
        shown = Shown(slots, np.minimum(times, origin.stamp), extras.get("tag"), details.codes, details.masks)
        self.counts.add_impressions(shown, details.chances)
        self.signs.note_impressions(campaigns, shown.times_ms, origin.stamp)

        if "customer" in extras and self.conversions.facts.on:
            customers, numbers = self.conversions.customers, first_id + np.arange(len(keys))
            as_remembered = shown._replace(masks=extras.get("missing"))
            customers.note(origin, customers.views, extras["customer"], times, keys, numbers, as_remembered)
        self._meet_early_clicks(origin, first_place, keys, extras.get("alias"))

    def _meet_early_clicks(self, origin: Origin, first_place: int, keys: Keys, aliases: Keys | None) -> None:
        """Takes the newest impressions, and the place of the first of them in their store."""
        offers = self.offers[Kind.NAMELESS_CLICK]
        if aliases is not None and len(offers.held):
            asked, claimed = offers.claim(aliases)
            self.ledger.read += len(asked)
            self._judge(first_place + asked, claimed["time"], origin)
        if self.ledger.waiting:
            asked, at = self.clicks.waiting_for(keys)
            self.clicks.ids["flag"][at] = True
            self.ledger.waiting -= len(at)
            click_times, _ = self.clicks.times_and_owners(at)
            self._judge(first_place + asked, click_times, origin)

    def _take_clicks(self, origin: Origin, rows: Rows, routed: Routed) -> None:
        asked, at = self.impressions.find(rows["key"][routed.places])
        self._judge(at, rows["time"][routed.places[asked]], origin)
        if len(asked) == len(routed.places):
            return
        early, campaigns = np.delete(routed.places, asked), np.delete(routed.owners, asked)
        keys = rows["key"][early]
        already_waiting, _ = self.clicks.waiting_for(keys)
        waits = earlier_repeats(keys) + np.bincount(already_waiting, minlength=len(keys)) < MOST_PER_KEY
        self.clicks.add(origin, rows, early[waits], pack(rows["time"][early[waits]], campaigns[waits]))
        self.ledger.waiting += int(waits.sum())
        self.accounts.enter("duplicate", campaigns[~waits])

    def _judge(self, at: Indices, click_times: Values, origin: Origin) -> None:
        """Settles clicks whose impressions are at these places. The outcome does not depend on the order of arrival."""
        if not len(at):
            return
        catalog, store = self.catalog, self.impressions
        shown_at, slots = store.times_and_owners(at)
        campaigns, numbers = catalog.slots["campaign"][slots], store.origin("number", at)
        delays = click_times - shown_at

        # 1. An impression's first click in time counts, unless a reset or an import has come since the impression.
        in_time = catalog.in_time(delays, catalog.index.window_ms[campaigns])
        first = in_time & ~store.ids["flag"][at]
        first[first] = earlier_repeats(at[first]) == 0
        store.ids["flag"][at[first]] = True
        current = self.counts.are_current(campaigns, numbers)
        counted = first & current
        self.accounts.enter("counted", campaigns[counted])
        self.accounts.enter("duplicate", campaigns[in_time & current & ~first])
        self.accounts.enter("late", campaigns[~(in_time & current)])
        self.delays.add(np.maximum(delays[counted], 0))

        # 2. For the history, nothing happened after it was read. That keeps a wrong clock from ageing the evidence.
        dated = np.minimum(shown_at, store.origin("stamp", at))
        waited = np.maximum(np.minimum(delays, origin.stamp - dated), 0)
        shown = Shown(slots, dated, self._tags_of_clicks(at, slots, first), self.valid_codes(at), self.valid_masks(at))
        self.counts.add_clicks(shown.pick(counted), waited[counted])
        self.counts.note_heard(campaigns, origin.stamp)  # Also by clicks that name no campaign.
        for undoable, set_aside in self._changes.set_aside(catalog, campaigns, numbers, first & ~current):
            self.counts.set_clicks_aside(undoable, shown.pick(set_aside), waited[set_aside])

        # 3. Orders may follow.
        if not self.conversions.facts.on:
            return
        keys, clickers = store.ids["key"][at], store.customers(at)
        if first.any():
            aliases = store.aliases(at[first])
            self.conversions.note_clicks(
                origin, keys[first], aliases, shown_at[first], numbers[first], shown.pick(first)
            )
        if clickers is not None:
            # Repeats too: which click on an impression came first is a matter of arrival, and which is last is not.
            customers = self.conversions.customers
            customers.note(origin, customers.clicks, np.where(in_time, clickers, 0), click_times, keys, numbers, shown)

    def _tags_of_clicks(self, at: Indices, slots: Indices, first: Flags) -> Tags | None:
        """Those of their impressions, with what the clicks add. A first click uses up its visitor's allowance."""
        tags, visitors = self.impressions.tags(at), self.impressions.visitors(at)
        if self.conversions.facts.on:
            tags = (np.zeros(len(at), np.uint16) if tags is None else tags) | np.uint16(TRACKED)
        if tags is not None and visitors is not None:
            tags[first] |= self.counts.visitors.learn_clicks(visitors[first], slots[first], tags[first])
        return tags

    def _keep_to_cap(self) -> None:
        self.conversions.keep_to_cap()
        cap = self.catalog.counting.max_remembered_ids
        for offers in self.offers.values():
            excess = max(len(offers.held) - cap, 0)
            offers.forget(excess)
            self.evicted += excess
        self.evicted += self.forget_clicks(len(self.clicks) - int(cap * MAX_WAITING_SHARE))
        excess = len(self.impressions) + len(self.clicks) - cap
        if excess <= 0:
            return
        # The oldest clicks that have met their impressions are of no more use, and go first.
        met = int(np.argmin(np.append(self.clicks.ids["flag"][:excess], False)))
        self.clicks.forget(met)
        self.impressions.forget(excess - met)
        self.evicted += excess - met
