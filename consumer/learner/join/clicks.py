"""The rules of counting: drops repeats, joins clicks to impressions, and keeps the ledger."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from consumer.journal.carried import CARRIED, Carried
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import Events
from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import SHARED, Kind, Rows, row_type
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import MAX_SLOTS, SLOT_BITS, Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.counts.chances import chances_given_an_ad
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.restricted import OTHERS
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join.conversions import Conversions
from consumer.learner.join.keepsakes import EVERY_CAMPAIGN
from consumer.learner.join.ledger import Accounts, DelayHistogram, Ledger
from consumer.learner.join.nameless import Offers
from consumer.learner.join.signs import Signs
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.tables.columns import Arrays, Indices, Keys, Values
from consumer.learner.tables.id_store import ERASED, FIRSTS, IdStore, Origin, extras_of
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.memo import MOST_PER_KEY
from consumer.learner.tables.renumbering import GONE, Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart
from policies.counts.evidence import Flags
from policies.counts.parts.part import Codes
from policies.counts.tags import TRACKED

LEAST_OFFER_MS = 10_000  # In a shard without campaigns too, since a reshard may need it.
RENUMBERED_AT_ONCE = 1 << 16
MAX_WAITING_SHARE = 0.9  # Of the cap. Clicks that never join must leave room for impressions.


def pack(times: Values, slots: Indices) -> Values:
    """A remembered impression is its time, above its ad's slot. A click has its campaign's number there."""
    return (times.view(np.uint64) << np.uint64(SLOT_BITS)).view(np.int64) | slots


def unpack(values: Values) -> tuple[Values, Indices]:
    return (values.view(np.uint64) >> np.uint64(SLOT_BITS)).view(np.int64), values & MAX_SLOTS


class JoinFacts(Stored):
    delays: DelayHistogram = Field(default_factory=DelayHistogram)
    evicted: int = 0


class Join(StatePart):
    def __init__(self, catalog: Catalog, changes: Changes, watermarks: Watermarks, counts: ShardCounts) -> None:
        self.catalog, self._changes, self.watermarks, self.counts = catalog, changes, watermarks, counts
        self.impressions = IdStore()  # Flagged once clicked.
        self.clicks = IdStore()  # Those that came first. Flagged once their impression is here.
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
    def stores(self) -> dict[Kind, IdStore]:
        return {Kind.IMPRESSION: self.impressions, Kind.CLICK: self.clicks}

    @property
    def remembered(self) -> int:
        return self.impressions.size + self.clicks.size

    def impression_values(self, rows: Rows) -> Values:
        return pack(rows["time"], self.catalog.index.slot.find(rows["target"])[1])

    def impression_codes(self, rows: Rows) -> Codes | None:
        if rows.dtype == row_type(0):
            return None
        return self.counts.vocabulary.codes(rows, self.catalog.index.campaign.find(rows["target"])[1])

    def valid_codes(self, at: Indices) -> Codes | None:
        if (codes := self.impressions.codes(at)) is None:
            return None
        campaigns, numbers = self.campaigns_of(Kind.IMPRESSION, at), self.impressions.origin("number", at)
        return self.counts.vocabulary.still_valid(codes, campaigns, numbers)

    def impression_masks(self, rows: Rows, lists: EligibleLists) -> Keys:
        return self.counts.restricted.masks(rows, self.catalog.index.campaign.find(rows["target"])[1], lists)

    def valid_masks(self, at: Indices) -> Keys | None:
        masks = self.impressions.missing(at)
        if masks is None or not masks.any():
            return None
        campaigns, numbers = self.campaigns_of(Kind.IMPRESSION, at), self.impressions.origin("number", at)
        return self.counts.restricted.still_valid(masks, campaigns, numbers)

    def click_values(self, rows: Rows) -> Values:
        return pack(rows["time"], self.catalog.index.campaign.find(rows["target"])[1])

    def campaigns_of(self, kind: Kind, at: Indices | slice) -> Indices:
        """An erased id gets 0."""
        values = self.stores[kind].ids["value"][at]
        owners = (values & MAX_SLOTS) * (values != ERASED)
        return self.catalog.slots["campaign"][owners] if kind == Kind.IMPRESSION else owners

    def waiting_clicks(self) -> Values:
        """By campaign."""
        if len(self.clicks) < self.clicks.size:
            return np.pad(self._waiting_clicks, (0, len(self.catalog.by_number) - len(self._waiting_clicks)))
        waiting = self.campaigns_of(Kind.CLICK, slice(None))[~self.clicks.ids["flag"]]
        return np.bincount(waiting, minlength=len(self.catalog.by_number))

    def let_go_of_ids(self) -> None:
        """For a shard that skims. It frees what only later events would need, and keeps what results show."""
        self._waiting_clicks = self.waiting_clicks()
        for store in self.stores.values():
            store.let_go()
        for offers in self.offers.values():
            offers.forget(len(offers.held))
        for memo in (self.conversions.clicked, self.conversions.customers.clicks, self.conversions.customers.views):
            memo.forget(len(memo) - 1)  # Whether it has any at all is a sign for "Needs attention".

    def tallies(self) -> Arrays:
        """Each campaign's totals, as the signs take them."""
        outcomes, (_, clicks, conversions, *_) = self.accounts.by_outcome(), self.counts.sums_by_campaign()
        return {
            "joined": clicks + conversions,
            "late": outcomes["late"],
            "unmet": outcomes["orphan"] + self.waiting_clicks(),
        }

    def pass_over(self, targets: Keys) -> None:
        """Accounts for rows that imported counts hold already."""
        self.ledger.read += len(targets)
        self.accounts.enter("duplicate", self.catalog.index.campaign.find(targets)[1])

    def learn(
        self, origin: Origin, events: Events, unseen: Flags, unread: Flags, still_declared: Flags | None
    ) -> Indices:
        """Returns the places of the undeclared rows. `unread` also has those that a shard read before a reshard."""
        rows, self.conversions.facts.on = events.rows, events.with_sales
        kinds = np.bincount(rows["kind"][unseen], minlength=len(Kind)).tolist()
        self.ledger.read += sum(kinds) - sum(kinds[kind] for kind in (*self.offers, *SHARED))
        self.ledger.invalid += kinds[Kind.INVALID]
        self.ledger.ignored += kinds[Kind.IGNORED]
        index, undeclared = self.catalog.index, np.empty(0, np.intp)
        if (of_deleted := self.catalog.of_deleted(events)) is not None:
            self.ledger.undeclared += int((unseen & of_deleted).sum())
            unseen = unseen & ~of_deleted
        for kind, lookup, take in (
            (Kind.IMPRESSION, index.declared_slot, self._take_impressions),
            (Kind.CLICK, index.declared_campaign, self._take_clicks),
            (Kind.CONVERSION, index.declared_campaign, self._take_conversions),
        ):
            if not kinds[kind]:
                continue
            chosen = np.flatnonzero(unseen & (rows["kind"] == kind))
            declared, owners = lookup.find(rows["target"][chosen])
            if len(declared) < len(chosen):
                counts = np.zeros(len(chosen), np.bool_) if still_declared is None else still_declared[chosen]
                counts[declared] = True
                if kind != Kind.IMPRESSION:  # An impression that counted keeps what follows, even after a prune.
                    for store in (self.impressions, self.conversions.clicked.by_key):
                        counts[store.find(rows["key"][chosen])[0]] = True
                undeclared, chosen = np.append(undeclared, chosen[~counts]), chosen[counts]
                _, owners = (index.slot if kind == Kind.IMPRESSION else index.campaign).find(rows["target"][chosen])
            take(origin, events, chosen, owners)
            campaigns = self.catalog.slots["campaign"][owners] if kind == Kind.IMPRESSION else owners
            self.counts.by_campaign["heard_ms"][campaigns] = origin.stamp
        if events.with_sales:
            undeclared = np.append(undeclared, self._take_sales(origin, rows, unseen, unread))
        for kind, offer in ((Kind.NAMELESS_CLICK, self._offer), (Kind.NAMELESS_CONVERSION, self.conversions.offer)):
            if kinds[kind]:
                own = unseen & (rows["kind"] == kind)
                offer(origin, rows[own], events.serial_numbers()[own], origin.steady)
        if len(undeclared):
            known, campaigns = index.campaign.find(rows["target"][undeclared])
            self.accounts.enter("undeclared", campaigns)
            self.ledger.undeclared += len(undeclared) - len(known)
        self._keep_to_cap()
        return undeclared

    def expire(self, complete_until: int) -> None:
        """By the longest window. Ids with shorter ones go sooner when the others are carried past them."""
        horizon = complete_until - self.catalog.index.longest_retention_ms
        self.impressions.forget(self.impressions.count_older_than(horizon))
        self._give_up_on_clicks(self.clicks.count_older_than(horizon))
        self.conversions.expire(complete_until)
        for offers in self.offers.values():
            offers.forget(offers.held.count_older_than(min(horizon, complete_until - LEAST_OFFER_MS)))

    def as_carried(self, kind: Kind, at: Indices) -> Rows:
        store, rows = self.stores[kind], np.zeros(len(at), CARRIED)
        targets = self.catalog.slots["target"] if kind == Kind.IMPRESSION else self.catalog.index.campaign_targets
        rows["time"], owners = unpack(store.ids["value"][at])
        rows["key"], rows["target"], rows["kind"] = store.ids["key"][at], targets[owners], kind
        rows["at"], rows["flag"] = at + store.ids.first, store.ids["flag"][at]
        rows["tag"] = 0 if (tags := store.tags(at)) is None else tags
        rows["alias"] = store.aliases(at)
        rows["visitor"] = 0 if (visitors := store.visitors(at)) is None else visitors
        rows["customer"] = 0 if (customers := store.customers(at)) is None else customers
        if kind == Kind.IMPRESSION and (codes := self.valid_codes(at)) is not None:
            rows["codes"] = codes
        if kind == Kind.IMPRESSION and (masks := self.valid_masks(at)) is not None:
            rows["missing"] = masks
        for name in FIRSTS:
            rows[name] = store.origin(name, at)
        return rows

    def move_to_back(self, origin: Origin, carried: Carried) -> None:
        """Forgets the ids at the front of each store, apart from those carried, which become the newest.

        The record may be late or a repeat, so it takes only ids that are still where it says.
        """
        rows = carried.rows
        for (kind, store), until in zip(self.stores.items(), carried.until, strict=True):
            if not store.ids.first < until <= store.ids.end:
                continue
            not_forgotten = np.flatnonzero((rows["kind"] == kind) & (rows["at"] >= store.ids.first))
            places = rows["at"][not_forgotten] - store.ids.first
            still_there = store.ids["key"][places] == rows["key"][not_forgotten]
            moving, places = not_forgotten[still_there], places[still_there]
            flags = store.ids["flag"][places]
            store.ids["flag"][places] = True  # So that these clicks are not taken for orphans.
            if kind == Kind.CLICK:
                self._give_up_on_clicks(until - store.ids.first)
                values = self.click_values(rows[moving])
            else:
                store.forget(until - store.ids.first)
                values = self.impression_values(rows[moving])
            store.add_carried(origin.offset, rows, moving, values, flags)

    def arrive(self, origin: Origin, rows: Rows) -> None:
        """Takes ids from another journal, in the order of `carrying.arriving`. The record may be a repeat."""
        self._impressions_arrive(origin, rows)
        self._waiting_clicks_arrive(origin, rows)
        self.conversions.arrive(origin, rows)
        nameless = rows[rows["kind"] == Kind.NAMELESS_CLICK]
        nameless = nameless[~np.isin(nameless["number"], self.offers[Kind.NAMELESS_CLICK].held["number"])]
        if len(nameless):
            self._offer(origin, nameless, nameless["number"], nameless["steady"])

    def _impressions_arrive(self, origin: Origin, rows: Rows) -> None:
        impressions = np.flatnonzero(rows["kind"] == Kind.IMPRESSION)
        of_known_ads = impressions[self.catalog.index.slot.find(rows["target"][impressions])[0]]
        repeats, _ = self.impressions.find(rows["key"][of_known_ads])
        new = np.delete(of_known_ads, repeats)
        self.impressions.add_carried(origin.offset, rows, new, self.impression_values(rows[new]), rows["flag"][new] > 0)

    def _waiting_clicks_arrive(self, origin: Origin, rows: Rows) -> None:
        clicks = np.flatnonzero(rows["kind"] == Kind.CLICK)
        of_known_campaigns = clicks[self.catalog.index.campaign.find(rows["target"][clicks])[0]]
        same_id, at = self.clicks.find(rows["key"][of_known_campaigns])
        # Several may wait for one id, so a repeat has the same time too.
        same_time = self.clicks.ids["value"][at] == self.click_values(rows[of_known_campaigns[same_id]])
        new = np.delete(of_known_campaigns, same_id[same_time])
        self.ledger.read += len(new)
        self.ledger.waiting += len(new)
        self.clicks.add_carried(origin.offset, rows, new, self.click_values(rows[new]), rows["flag"][new] > 0)

    def give_up_on(self, erased: Flags) -> None:
        """Settles the events that wait in these campaigns, before their rows go."""
        [waiting] = (~self.clicks.ids["flag"]).nonzero()
        campaigns = self.campaigns_of(Kind.CLICK, waiting)
        orphans = erased[campaigns]
        self.clicks.ids["flag"][waiting[orphans]] = True
        self.ledger.waiting -= int(orphans.sum())
        self.accounts.enter("orphan", campaigns[orphans])
        self.conversions.give_up_on(erased)

    def renumber(self, renumbering: Renumbering) -> None:
        self._waiting_clicks = self._waiting_clicks[renumbering.kept_campaigns[: len(self._waiting_clicks)]]
        for store, new_owners in ((self.impressions, renumbering.slots), (self.clicks, renumbering.campaigns)):
            values = store.ids["value"]
            for start in range(0, len(values), RENUMBERED_AT_ONCE):
                at = start + np.flatnonzero(values[start : start + RENUMBERED_AT_ONCE] != ERASED)
                times, owners = unpack(values[at])
                values[at] = pack(times, new_owners[owners])
                store.erase(at[new_owners[owners] == GONE])
            store.forget_erased_at_front()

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

    def _take_impressions(self, origin: Origin, events: Events, chosen: Indices, slots: Indices) -> None:
        rows = events.rows
        keys, campaigns = rows["key"][chosen], self.catalog.slots["campaign"][slots]
        new = earlier_repeats(keys) == 0
        new[self.impressions.find(keys)[0]] = False
        chosen, slots, keys = chosen[new], slots[new], keys[new]
        self.accounts.enter("duplicate", campaigns[~new])
        self.accounts.enter("counted", campaigns[new])

        first, times = len(self.impressions), rows["time"][chosen]
        codes, masks, chances, extras = None, None, None, {}
        if rows.dtype != row_type(0):
            own, next_id = rows.take(chosen), self.impressions.ids.end
            codes = self.counts.learn_context(own, campaigns[new], events.names, next_id)
            if events.lists:
                masks = self.counts.restricted.learn(
                    own, campaigns[new], events.lists, next_id, self.counts.histories.of
                )
            extras = extras_of(own, codes, None if masks is None else masks & ~OTHERS)
            if "visitor" in extras:
                extras["tag"] |= self.counts.learn_visitors(own["visitor"], slots, times)
            if "probability" in (own.dtype.names or ()):
                chances = chances_given_an_ad(
                    own["probability"], campaigns[new], masks, self.catalog, self.counts.restricted
                )
        self.impressions.add(origin, rows, chosen, pack(times, slots), extras)
        shown = Shown(slots, np.minimum(times, origin.stamp), extras.get("tag"), codes, masks)
        self.counts.add_impressions(shown, chances)
        if "customer" in extras and self.conversions.facts.on:
            numbers, customers = self.impressions.ids.end - np.arange(len(keys), 0, -1), self.conversions.customers
            kept = shown._replace(masks=extras.get("missing"))
            customers.note(origin, customers.views, extras["customer"], times, keys, numbers, kept)
        self.signs.note_impressions(campaigns[new], shown.times_ms, origin.stamp)
        if "alias" in extras and len((offers := self.offers[Kind.NAMELESS_CLICK]).held):
            asked, claimed = offers.claim(extras["alias"])
            self.ledger.read += len(asked)
            self._judge(first + asked, claimed["time"], origin)
        if self.ledger.waiting:
            asked, at = self._waiting_for(keys)
            self.clicks.ids["flag"][at] = True
            self.ledger.waiting -= len(at)
            self._judge(first + asked, unpack(self.clicks.ids["value"][at])[0], origin)

    def _take_clicks(self, origin: Origin, events: Events, chosen: Indices, campaigns: Indices) -> None:
        rows = events.rows
        asked, at = self.impressions.find(rows["key"][chosen])
        self._judge(at, rows["time"][chosen[asked]], origin)
        if len(asked) == len(chosen):
            return
        early, campaigns = np.delete(chosen, asked), np.delete(campaigns, asked)
        keys = rows["key"][early]
        ahead = earlier_repeats(keys) + np.bincount(self._waiting_for(keys)[0], minlength=len(keys))
        waits = ahead < MOST_PER_KEY
        self.clicks.add(origin, rows, early[waits], pack(rows["time"][early[waits]], campaigns[waits]))
        self.ledger.waiting += int(waits.sum())
        self.accounts.enter("duplicate", campaigns[~waits])

    def _take_conversions(self, origin: Origin, events: Events, chosen: Indices, campaigns: Indices) -> None:
        self.conversions.take(origin, events.rows[chosen], campaigns)

    def _take_sales(self, origin: Origin, rows: Rows, unseen: Flags, unread: Flags) -> Indices:
        """Orders by customer, and refunds. Returns the places of those whose campaign does not exist.

        One that names no campaign may be taken twice, which does no harm.
        """
        index, undeclared = self.catalog.index, np.empty(0, np.intp)
        for named, shared, take in (
            (Kind.CUSTOMER_ORDER, Kind.SHARED_ORDER, self.conversions.take_orders),
            (Kind.REFUND, Kind.SHARED_REFUND, self.conversions.take_refunds),
        ):
            at = np.flatnonzero(unseen & (rows["kind"] == named) | unread & (rows["kind"] == shared))
            if not len(at):
                continue
            campaigns, exists = np.full(len(at), EVERY_CAMPAIGN), rows["kind"][at] == shared
            known, numbers = index.campaign.find(rows["target"][at])
            campaigns[known], exists[known] = numbers, True
            take(origin, rows[at[exists]], campaigns[exists])
            undeclared = np.append(undeclared, at[~exists])
        return undeclared

    def _offer(self, origin: Origin, rows: Rows, numbers: Values, steady: Values | int) -> None:
        asked, at = self.offers[Kind.NAMELESS_CLICK].take(rows, numbers, steady, self.impressions.find_alias)
        self.ledger.read += len(asked)
        self._judge(at, rows["time"][asked], origin)

    def _waiting_for(self, keys: Keys) -> tuple[Indices, Indices]:
        asked, at = self.clicks.find(keys)
        unmet = ~self.clicks.ids["flag"][at]
        return asked[unmet], at[unmet]

    def _judge(self, at: Indices, click_times: Values, origin: Origin) -> None:
        """Settles clicks whose impressions are known. The outcome does not depend on the order of arrival."""
        if not len(at):
            return
        catalog, store = self.catalog, self.impressions
        shown_at, slots = unpack(store.ids["value"][at])
        delays, campaigns, numbers = (
            click_times - shown_at,
            catalog.slots["campaign"][slots],
            store.origin("number", at),
        )
        in_time = catalog.in_time(delays, catalog.index.window_ms[campaigns])
        first = in_time & ~store.ids["flag"][at]
        first[first] = earlier_repeats(at[first]) == 0
        store.ids["flag"][at[first]] = True
        current = numbers >= self.counts.by_campaign["from_id"][campaigns]
        # For the history, nothing happened after it was read. That keeps a wrong clock from ageing the evidence.
        dated, tags = np.minimum(shown_at, store.origin("stamp", at)), store.tags(at)
        waited = np.maximum(np.minimum(delays, origin.stamp - dated), 0)
        if self.conversions.facts.on:
            tags = (np.zeros(len(at), np.uint16) if tags is None else tags) | np.uint16(TRACKED)
        if tags is not None and (visitors := store.visitors(at)) is not None:
            tags[first] |= self.counts.learn_clickers(visitors[first], slots[first], tags[first])
        shown, counted = Shown(slots, dated, tags, self.valid_codes(at), self.valid_masks(at)), first & current
        self.counts.add_clicks(shown.pick(counted), waited[counted])
        self.counts.by_campaign["heard_ms"][campaigns] = origin.stamp  # Also by clicks that name no campaign.
        self.delays.add(np.maximum(delays[counted], 0))
        self.accounts.enter("counted", campaigns[counted])
        self.accounts.enter("duplicate", campaigns[in_time & current & ~first])
        self.accounts.enter("late", campaigns[~(in_time & current)])
        for undoable, own in self._changes.set_aside(catalog, campaigns, numbers, first & ~current):
            self.counts.set_clicks_aside(undoable, shown.pick(own), waited[own])
        if self.conversions.facts.on and first.any():
            ids = store.ids["key"][at[first]], store.aliases(at[first]), shown_at[first], numbers[first]
            self.conversions.note_clicks(origin, *ids, shown.pick(first))
        if self.conversions.facts.on and (clickers := store.customers(at)) is not None:
            # Repeats too: which click on an impression came first is a matter of arrival, and which is last is not.
            customers, keys = self.conversions.customers, store.ids["key"][at]
            customers.note(origin, customers.clicks, clickers * in_time, click_times, keys, numbers, shown)

    def _keep_to_cap(self) -> None:
        self.conversions.keep_to_cap()
        cap = self.catalog.counting.max_remembered_ids
        for offers in self.offers.values():
            if (excess := len(offers.held) - cap) > 0:
                offers.forget(excess)
                self.evicted += excess
        self.evicted += self._give_up_on_clicks(len(self.clicks) - int(cap * MAX_WAITING_SHARE))
        if (excess := len(self.impressions) + len(self.clicks) - cap) <= 0:
            return
        # The oldest clicks that have met their impressions are of no more use.
        excess -= (met := int(np.argmin(np.append(self.clicks.ids["flag"][:excess], False))))
        self.clicks.forget(met)
        self.impressions.forget(excess)
        self.evicted += excess

    def _give_up_on_clicks(self, count: int) -> int:
        """Forgets the oldest. Returns how many of them were still waiting."""
        if count <= 0:
            return 0
        orphans = self.campaigns_of(Kind.CLICK, slice(count))[~self.clicks.ids["flag"][:count]]
        self.clicks.forget(count)
        self.ledger.waiting -= len(orphans)
        self.accounts.enter("orphan", orphans)
        return len(orphans)
