"""What a shard has counted for the campaigns in its catalog: totals by ad, and each campaign's history."""

from collections.abc import Collection

import numpy as np

from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.feature import VACANT
from consumer.journal.hashing import currency_code, currency_letters
from consumer.journal.rows import Rows, ValueNames
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.campaigns.changes import Changes, Undoable
from consumer.learner.counts.histories import Histories, Shown
from consumer.learner.counts.packed_history import Fact
from consumer.learner.counts.restricted import RestrictedAds
from consumer.learner.counts.visitors import Visitors
from consumer.learner.counts.vocabulary import Vocabulary
from consumer.learner.tables.columns import Columns, Flags, Indices, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.evidence import Evidence, Floats, Timeline
from policies.counts.history import NO_CLICK
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import Orders, exact_micros
from policies.counts.parts.part import Codes
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import MAX_VALUES, Names, Segments
from policies.counts.tags import Tags, is_surplus

SALES = ("conversions", "units", "millionths")  # As policies/counts/parts/sales.py keeps them.
TOTALS = ("impressions", "clicks", *SALES)
# `recent` counts impressions, and loses an eighth each hour. `heard_ms` is when an event was last journaled.
BY_CAMPAIGN = ("from_id", "recent", "heard_ms", "impressions_since_click", "clicks_since_conversion", "has_surplus")
SUMS = ("impressions", "clicks")  # Of a campaign's ads. They are not saved.


class ShardCounts(StatePart):
    def __init__(self, catalog: Catalog, changes: Changes) -> None:
        self._catalog, self._changes = catalog, changes
        self._by_slot = Columns(0, **dict.fromkeys(TOTALS, np.int64))
        # `from_id` numbers the first remembered impression that is in a campaign's counts. A reset or an import
        # raises it, so that clicks on earlier impressions do not count.
        self.by_campaign = Columns(0, **dict.fromkeys(BY_CAMPAIGN + SUMS, np.int64))
        self.restricted = RestrictedAds(catalog)
        self.histories = Histories(self.restricted)
        self.vocabulary = Vocabulary(catalog)
        self.visitors = Visitors(catalog, self.by_campaign)
        self.changed: set[int] = set()  # Campaign numbers that the publisher has yet to hear of. Not saved.

    @property
    def parts(self) -> dict[str, StatePart]:
        return {
            "counts": self,
            "histories": self.histories,
            "vocabulary": self.vocabulary,
            "restricted": self.restricted,
            **self.visitors.parts,
        }

    def fit(self) -> None:
        """Makes room for what the catalog has gained."""
        self._by_slot.append(len(self._catalog.slots) - len(self._by_slot), **dict.fromkeys(TOTALS, 0))
        self.by_campaign.append(
            len(self._catalog.by_number) - len(self.by_campaign), **dict.fromkeys(BY_CAMPAIGN + SUMS, 0)
        )

    def totals(self, slots: Indices) -> tuple[Values, Values]:
        """Impressions and clicks."""
        return self._by_slot["impressions"][slots], self._by_slot["clicks"][slots]

    def has_apart(self, campaign: Campaign) -> bool:
        """Whether some of what it has counted may be left out of its weights and answers."""
        has_end = self.histories.fact(campaign.number, Fact.HAS_END)
        return bool(campaign.excluded or has_end or self.by_campaign["has_surplus"][campaign.number])

    def used_totals(self, campaign: Campaign, ads: Collection[str]) -> tuple[Values, Values]:
        """The impressions and clicks that it learns from."""
        if not self.has_apart(campaign):
            return self.totals(campaign.slots_of(ads))
        impressions, clicks = self.history(campaign).shown_and_clicked()[:, self.places(campaign, ads)]
        return impressions, clicks

    def sales(self, slots: Indices) -> tuple[list[int], list[int]]:
        """Conversions, and revenue in millionths."""
        conversions, units, millionths = (self._by_slot[name][slots].tolist() for name in SALES)
        return conversions, list(map(exact_micros, units, millionths))

    def currency(self, campaign: Campaign) -> str | None:
        return currency_letters(self.counted_currency(campaign.number)) or campaign.spec.currency

    def revenue(self, campaign: Campaign) -> int:
        """In millionths."""
        return sum(self.sales(campaign.every_slot)[1])

    def has_revenue(self, campaign: Campaign) -> bool:
        return any(self.sales(campaign.every_slot)[1])

    def currencies_clash(self, campaign: Campaign, undone: Undoable) -> bool:
        """Whether undoing a change would bring back another currency than the one that its orders are in now."""
        return bool(self.counted_currency(campaign.number)) and self.currencies_may_clash(campaign, undone)

    def currencies_may_clash(self, campaign: Campaign, undone: Undoable) -> bool:
        """Also if it has no currency yet, which its next order could change."""
        before = 0 if undone.from_id is None else self.counted_currency(-undone.number)
        before = before or currency_code((undone.spec or campaign.spec).currency)
        return before not in (0, self.counted_currency(campaign.number))

    def counted_currency(self, history_number: int) -> int:
        """Its code, or 0."""
        return self.histories.fact(history_number, Fact.CURRENCY)

    def set_currency(self, campaign: Campaign, code: int) -> None:
        """Unless the code is 0, or the campaign has no sales."""
        if code and (sales := self.histories.as_last_added(campaign.number).part(Sales)):
            sales.currency = code

    def history(self, campaign: Campaign) -> SiftedHistory:
        history = self.histories.of(campaign.number)
        history.widen(len(campaign.slots))
        return history

    def evidence(self, campaign: Campaign, ads: Collection[str]) -> Evidence:
        def timeline() -> Timeline:
            return self.history(campaign).timeline(
                self.places(campaign, ads), self.features(campaign), campaign.windows
            )

        return Evidence(
            *self.used_totals(campaign, ads), timeline, has_absences=campaign.number in self.restricted.bits
        )

    def places(self, campaign: Campaign, ads: Collection[str]) -> Indices:
        """Their places in the campaign's history."""
        return self._catalog.slots["place"][campaign.slots_of(ads)]

    def features(self, campaign: Campaign) -> Names:
        return self.vocabulary.names(campaign.number, campaign.spec.context) if campaign.spec.context else {}

    def fit_features(self, campaign: Campaign, next_id: int) -> None:
        for place in self.vocabulary.fit(campaign.number, campaign.spec.context, next_id):
            self._pool(campaign.number, place, None)

    def erase_features(self, campaign: Campaign, names: Collection[str], next_id: int) -> None:
        """Their impressions stay in the totals. One that the campaign still lists starts again from nothing."""
        for place in self.vocabulary.erase(campaign.number, names):
            self._pool(campaign.number, place, None)
        self.fit_features(campaign, next_id)

    def stored_features(self, campaign: Campaign) -> list[str]:
        """Those that it lists, and those that were removed and have not been erased."""
        features = self.vocabulary.features.get(campaign.number, [])
        return [feature.name for feature in features if feature.name != VACANT]

    def learn_context(self, rows: Rows, campaigns: Indices, names: ValueNames, next_id: int) -> Codes | None:
        """Takes impressions that are about to be counted, and returns their codes."""
        codes = self.vocabulary.learn(rows, campaigns, names)
        if codes is None:
            return None
        codes_changed_hands = False
        for challenge in self.vocabulary.challenges(rows, campaigns, names):
            segments = self.histories.of(challenge.campaign).part(Segments)
            impressions = segments.impressions_by_code(challenge.place) if segments else np.zeros(MAX_VALUES, np.int64)
            code = self.vocabulary.code_won(challenge, impressions)
            if code:
                self._pool(challenge.campaign, challenge.place, code)
                self.vocabulary.give_code(challenge, code, next_id)
                codes_changed_hands = True
        return self.vocabulary.codes(rows, campaigns) if codes_changed_hands else codes

    def _pool(self, number: int, place: int, code: int | None) -> None:
        """Also in the counts that an undo would bring back."""
        undoable = self._changes.undoable.get(self._catalog.by_number[number].name, [])
        for history_number in (number, *(-each.number for each in undoable if each.from_id is not None)):
            self.histories.of(history_number).pool(place, code)

    def are_current(self, campaigns: Indices, numbers: Values) -> Flags:
        """Whether the impressions with these numbers are in the counts, and not from before a reset or an import."""
        return numbers >= self.by_campaign["from_id"][campaigns]

    def note_heard(self, campaigns: Indices, stamp: int) -> None:
        self.by_campaign["heard_ms"][campaigns] = stamp

    def add_impressions(self, shown: Shown, chances: Floats | None) -> None:
        touched, events = self._add("impressions", shown, NO_CLICK, chances)
        self.by_campaign["recent"][touched] += events
        self.by_campaign["impressions_since_click"][touched] += events

    def add_clicks(self, shown: Shown, delays_ms: Values) -> None:
        touched, events = self._add("clicks", shown, delays_ms)
        self.by_campaign["impressions_since_click"][touched] = 0
        self.by_campaign["clicks_since_conversion"][touched] += events

    def fade(self) -> None:
        self.by_campaign["recent"][:] = self.by_campaign["recent"] * 7 // 8

    def sums_by_campaign(self) -> list[Values]:
        """Of each of TOTALS."""
        sums = [np.zeros(len(self.by_campaign), np.int64) for _ in TOTALS]
        for name, own in zip(TOTALS, sums, strict=True):
            np.add.at(own, self._catalog.slots["campaign"], self._by_slot[name])
        return sums

    def add_orders(self, shown: Shown, delays_ms: Values, orders: Orders, set_aside_by: Undoable | None) -> None:
        campaigns, places = self._catalog.slots["campaign"][shown.slots], self._catalog.slots["place"][shown.slots]
        if not set_aside_by:
            for name, amounts in zip(SALES, orders.exact, strict=True):
                np.add.at(self._by_slot[name], shown.slots, amounts)
            self.changed.update(campaigns.tolist())
            self.by_campaign["clicks_since_conversion"][campaigns] = 0
            self._note_surplus(campaigns, shown.tags)
        aside = -set_aside_by.number if set_aside_by else None
        self.histories.add_orders(campaigns, places, shown, delays_ms, orders, aside)

    def _add(
        self, column: str, shown: Shown, delays_ms: Values | int, chances: Floats | None = None
    ) -> tuple[Indices, Values]:
        np.add.at(self._by_slot[column], shown.slots, 1)
        campaigns, places = self._catalog.slots["campaign"][shown.slots], self._catalog.slots["place"][shown.slots]
        touched, events = self.histories.add(campaigns, places, shown, delays_ms, chances)
        self.by_campaign[column][touched] += events
        self._note_surplus(campaigns, shown.tags)
        self.changed.update(touched.tolist())
        return touched, events

    def _note_surplus(self, campaigns: Indices, tags: Tags | None) -> None:
        if tags is not None:
            self.by_campaign["has_surplus"][campaigns[is_surplus(tags)]] = 1

    def numbers_on_arrival(self, campaigns: Indices, numbers: Values) -> Values:
        """For impressions that go to another journal, where the counts start from 0. Before a reset, it is -1."""
        return np.where(self.are_current(campaigns, numbers), 0, -1)

    def drop_what_cannot_be_undone(self) -> None:
        self.histories.keep_set_aside({each.number for kept in self._changes.undoable.values() for each in kept})

    def start_from(self, campaign: Campaign, history: SiftedHistory, from_id: int) -> None:
        """In place of all that the campaign has counted."""
        self.histories.replace(campaign.number, history)
        slots = campaign.every_slot
        for name, totals in zip(TOTALS, self.history(campaign).counted_totals(), strict=True):
            self._by_slot[name][slots] = totals
        fresh = {"from_id": from_id, "has_surplus": bool(history.apart)}
        fresh |= {name: int(self._by_slot[name][slots].sum()) for name in SUMS}
        for name in BY_CAMPAIGN + SUMS:
            self.by_campaign[name][campaign.number] = fresh.get(name, 0)

    def set_clicks_aside(self, undoable: Undoable, shown: Shown, delays_ms: Values) -> None:
        undoable.late_events += len(delays_ms)
        places = self._catalog.slots["place"][shown.slots]
        campaigns = self._catalog.slots["campaign"][shown.slots]  # They are all the same.
        missing = self.restricted.missing(int(campaigns[0]), shown.masks) if len(campaigns) else None
        self.histories.of(-undoable.number).add(
            places, shown.times_ms, delays_ms, None, shown.tags, shown.codes, missing
        )

    def export(self, campaign: Campaign) -> ExportedCampaign:
        features = [feature.for_export() for feature in self.vocabulary.features.get(campaign.number, [])]
        exported = ExportedCampaign.of(campaign.spec, list(campaign.slots), self.history(campaign), features)
        state = campaign.model_dump(include={"declared", "discarded_ms", "paused", "paused_ads", "excluded"})
        state |= {"ending": campaign.ending, "restricted": self.restricted.for_export(campaign)}
        state |= self.visitors.for_export(campaign)
        return exported.model_copy(update=state)

    def renumber(self, renumbering: Renumbering) -> None:
        self._by_slot.keep(renumbering.kept_slots)
        self.by_campaign.keep(renumbering.kept_campaigns)
        self.changed = renumbering.of_set(self.changed)
        self.drop_what_cannot_be_undone()

    def save(self) -> Saved:
        by_slot = {name: self._by_slot[name] for name in TOTALS}
        return Saved(arrays=by_slot | {name: self.by_campaign[name] for name in BY_CAMPAIGN})

    def load(self, saved: Saved) -> None:
        self.fit()
        for table, names in ((self._by_slot, TOTALS), (self.by_campaign, BY_CAMPAIGN)):
            for name in names:
                table[name][: len(saved.arrays[name])] = saved.arrays[name]
        for name in SUMS:
            np.add.at(self.by_campaign[name], self._catalog.slots["campaign"], self._by_slot[name])
