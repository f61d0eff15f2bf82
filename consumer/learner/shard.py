"""The learner: one shard's whole state, a pure function of its journal up to an offset."""

from contextlib import suppress
from typing import Self

import numpy as np

from adbandit._kafka.api import Batch
from consumer.journal import record
from consumer.journal.carried import Carried
from consumer.journal.commands import CampaignChange, Delete, EraseFeature, Import, Reset, Undo
from consumer.journal.entry import Entry, Events
from consumer.journal.stored import Damaged
from consumer.learner.counts.totals import Counts
from consumer.learner.counts.vocabulary import Vocabulary
from consumer.learner.join.clicks import Join
from consumer.learner.join.strays import Strays
from consumer.learner.outline import Outline, campaigns_in
from consumer.learner.saved import Facts, Saved
from consumer.learner.tables.id_store import Origin, Refill

HOUR_MS = 3_600_000


class Shard(Outline):
    def __init__(self, number: int, shards: int) -> None:
        super().__init__(number, shards)
        self.counts = Counts(self.catalog)
        self.join = Join(self.catalog, self.counts)
        self.strays = Strays()
        self._refills: list[Refill] = []

    @property
    def whole(self) -> bool:
        """False from `load` until it has been fed the records that its remembered ids came from."""
        return not self._refills

    @property
    def read_from(self) -> int:
        return min((r.wants for r in self._refills if r.wants is not None), default=self.offset)

    @property
    def needs_from(self) -> int:
        """The oldest journal offset that a snapshot of this state rests on."""
        stores = (self.join.impressions, self.join.clicks)
        return min((int(store.records["offset"][0]) for store in stores if len(store)), default=self.offset)

    def feed(self, batch: Batch) -> None:
        super().feed(batch)
        self._settle()

    def _take(self, offset: int, value: bytes | None) -> None:
        if offset >= self.offset:
            self._settle()
            if not self.whole:
                raise Damaged(f"follows a gap at offset {self.read_from}")
            super()._take(offset, value)
        elif takers := [refill for refill in self._refills if refill.wants == offset]:
            rows = record.decode_rows(value)
            for refill in takers:
                refill.take(rows)

    def _settle(self) -> None:
        for refill in self._refills:
            refill.settle()
        self._refills = [refill for refill in self._refills if refill.wants is not None]

    def salvage(self, offset: int, value: bytes | None) -> None:
        """For a rebuild: takes a record from before its own offset, whether or not earlier ones are missing."""
        self._skip(offset)
        with suppress(Damaged):
            self._take(offset, value)

    def skip_lost_records(self, before: int) -> None:
        self._skip(before)
        self._settle()

    def _skip(self, before: int) -> None:
        """The ids that those records held come back with the key 0."""
        for refill in self._refills:
            while refill.wants is not None and refill.wants < before:
                refill.take_blanks(np.append(self.catalog.slots["target"][:1], self.catalog.index.campaign_targets)[0])

    def _apply(self, offset: int, entry: Entry) -> None:
        if isinstance(entry.body, Events):
            self._learn(offset, entry.stamp, entry.body)
        elif isinstance(entry.body, Carried):
            self._carry(offset, entry.stamp, entry.body)
        else:
            super()._apply(offset, entry)

    def _learn(self, offset: int, stamp: int, events: Events) -> None:
        catalog, watermarks = self.catalog, self.watermarks
        unseen = watermarks.unseen_rows(events)
        imported = unseen & self.imports.already_counted(events, catalog, watermarks.positions)
        if imported.any():
            self.join.pass_over(events.rows["target"][imported])
        hour = watermarks.clock.now // HOUR_MS
        watermarks.advance(events, stamp)
        if watermarks.clock.now // HOUR_MS > hour:
            self.counts.fade()
        still_declared = catalog.still_declared(events) if catalog.retired else None
        origin = Origin(offset, stamp, watermarks.clock.latest)
        self.counts.changed.update(self.counts.vocabulary.attach_texts(events.names))
        undeclared = self.join.learn(origin, events, unseen & ~imported, still_declared, self.changes)
        if len(undeclared):
            self.strays.note(events, undeclared)
        if events.listing:
            self.join.expire(watermarks.steadily_complete_until())
            pending = [each for each in catalog.retired if not watermarks.has_passed(each.ends)]
            if len(pending) < len(catalog.retired):
                catalog.set_retired(pending)

    def _carry(self, offset: int, stamp: int, carried: Carried) -> None:
        origin = Origin(offset, stamp, self.watermarks.clock.latest)
        if not carried.arriving:
            self.join.move_to_back(origin, carried)
        elif self.imports.incomplete:  # Otherwise their sender was frozen, and another import has come and gone.
            self.join.arrive(origin, carried.rows, self.changes)

    def _change(self, command: CampaignChange, stamp: int) -> None:
        catalog, counts = self.catalog, self.counts
        undone = self.changes.last(command.campaign) if isinstance(command, Undo) else None
        super()._change(command, stamp)
        counts.fit()
        self.join.accounts.fit(len(catalog.by_number))
        # Before any input, the only ids are those that an import brings for its own counts.
        next_id = self.join.impressions.ids.end if self.watermarks.positions else 0
        for campaign in filter(None, map(catalog.campaigns.get, campaigns_in(command))):
            counts.fit_features(
                campaign, next_id if isinstance(command, Import) else self.join.impressions.ids.end, self.changes
            )
        match command:
            case Import():
                for name, exported in command.campaigns.items():
                    counts.replace(catalog.campaigns[name], exported, next_id, self.changes.last(name))
                    counts.fit_features(catalog.campaigns[name], next_id, self.changes)
                if command.inheritance:
                    self.join.inherit(command.inheritance)
                self.join.conversions.facts.on |= command.with_sales
            case Reset(campaign=name):
                campaign = catalog.campaigns[name]
                removed = set(counts.stored_features(campaign)) - set(campaign.spec.context)
                counts.erase_features(campaign, removed, self.join.impressions.ids.end, self.changes)
                counts.replace(campaign, None, self.join.impressions.ids.end, self.changes.last(name))
                counts.vocabulary.forget_votes(campaign.number)
            case EraseFeature(campaign=name, feature=feature):
                counts.erase_features(catalog.campaigns[name], [feature], self.join.impressions.ids.end, self.changes)
            case Undo(campaign=name) if undone and undone.from_id is not None:
                counts.restore(catalog.campaigns[name], undone)
                self.join.accounts.move(catalog.campaigns[name].number, undone.late_events, "late", "counted")
            case Delete(campaign=name):
                counts.replace(catalog.campaigns[name], None, self.join.impressions.ids.end, None)
                self.join.conversions.forget_orders(catalog.campaigns[name].number)
                counts.vocabulary.set(catalog.campaigns[name].number, [])
                self.join.accounts.set(catalog.campaigns[name].number, {})
        counts.histories.keep_set_aside({each.number for own in self.changes.undoable.values() for each in own})

    def save(self) -> Saved:
        catalog, slots = self.catalog.save()
        facts = Facts(
            number=self.number,
            shards=self.shards,
            offset=self.offset,
            born_ms=self.born_ms,
            catalog=catalog,
            imports=self.imports,
            watermarks=self.watermarks,
            ledger=self.join.accounts.ledger,
            delays=self.join.delays,
            evicted=self.join.evicted,
            sequence=self.sequence,
            prepared=self.prepared,
            steps=self.steps,
            revision=self.revision,
            lock=self.lock,
            pieces=self.pieces,
            changes=self.changes,
            strays=self.strays,
            features=self.features,
            conversions=self.join.conversions.facts,
            vocabulary=self.counts.vocabulary.features,
        )
        arrays = {
            "catalog": slots,
            "counts": self.counts.save(),
            "histories": self.counts.histories.save(),
            "outcomes": self.join.accounts.save(),
            "impressions": self.join.impressions.save(),
            "clicks": self.join.clicks.save(),
            **{name: memo.save() for name, memo in self.join.conversions.memos.items()},
            **{f"{kind.name.lower()}s": offers.save() for kind, offers in self.join.offers.items()},
        }
        return Saved(facts, arrays)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        shard, (facts, arrays) = super().load(saved), saved
        shard.counts.load(arrays["counts"])
        shard.counts.histories.load(arrays["histories"])
        shard.counts.vocabulary, join = Vocabulary(facts.vocabulary), shard.join
        join.accounts.load(facts.ledger, arrays["outcomes"], len(shard.catalog.by_number))
        join.delays, join.evicted, shard.strays = facts.delays, facts.evicted, facts.strays
        join.conversions.facts = facts.conversions
        for name, memo in join.conversions.memos.items():
            memo.load(arrays[name])
        for kind, offers in join.offers.items():
            offers.load(arrays[f"{kind.name.lower()}s"])
        shard._refills = [
            Refill(join.impressions, arrays["impressions"], join.impression_values, join.impression_codes),
            Refill(join.clicks, arrays["clicks"], join.click_values),
        ]
        shard._settle()
        return shard


class Skimmed(Shard):
    """Keeps its snapshot's counts, and follows only the commands since. For a quick look at a very large shard."""

    @classmethod
    def of(cls, loaded: Shard) -> Self:
        """It takes the other's state over."""
        shard = cls.__new__(cls)
        vars(shard).update(vars(loaded), _refills=[])
        return shard

    def _learn(self, offset: int, stamp: int, events: Events) -> None:
        pass

    def _carry(self, offset: int, stamp: int, carried: Carried) -> None:
        pass
