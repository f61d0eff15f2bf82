"""The learner: one shard's whole state, a pure function of its journal up to an offset. reader.py feeds it."""

from collections.abc import Mapping
from functools import partial
from typing import Self

import numpy as np

from consumer.journal.carried import Carried
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import Events
from consumer.journal.rows import SHARED, Rows, is_of
from consumer.learner.counts.details import known_codes, known_masks
from consumer.learner.counts.totals import ShardCounts
from consumer.learner.join import carrying
from consumer.learner.join.clicks import Join
from consumer.learner.join.routing import Novelty
from consumer.learner.join.strays import Strays
from consumer.learner.outline import Outline
from consumer.learner.tables.columns import Flags, Indices
from consumer.learner.tables.id_store import Origin
from consumer.learner.tables.refill import Refill
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.zone import HOUR_MS

MINUTE_MS = 60_000


class Shard:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.catalog, self.changes, self.watermarks = outline.catalog, outline.changes, outline.watermarks
        self.counts = ShardCounts(self.catalog, self.changes)
        self.join = Join(self.catalog, self.changes, self.watermarks, self.counts)
        self.strays = Strays()
        self.skims = False  # If so, it keeps its counts as they are and follows only the commands.
        self._refills: list[Refill] = []

    @property
    def parts(self) -> dict[str, StatePart]:
        """By their names in a snapshot, in the order in which they are loaded."""
        return self.outline.parts | self.counts.parts | self.join.parts | {"strays": self.strays}

    @property
    def number(self) -> int:
        return self.outline.number

    @property
    def whole(self) -> bool:
        """False from `restored` until it has been fed the records that its remembered ids came from."""
        return not self._refills

    @property
    def read_from(self) -> int:
        """The next journal offset that it needs."""
        return min((each.wants for each in self._refills if each.wants is not None), default=self.outline.offset)

    @property
    def needs_from(self) -> int:
        """The oldest journal offset that a snapshot of this state rests on."""
        oldest = (int(store.records["offset"][0]) for store in self.join.stores if len(store))
        return min(oldest, default=self.outline.offset)

    def learn(self, offset: int, stamp: int, events: Events) -> None:
        catalog, watermarks = self.catalog, self.watermarks
        unread, unseen = watermarks.new_rows(events)
        if self.number == 0 and events.with_sales:
            self.join.accounts.enter_shared(int((unseen & is_of(events.rows, *SHARED)).sum()))
        imported = unseen & self.outline.imports.already_counted(events, catalog, watermarks.positions)
        if imported.any():
            self.join.pass_over(events.rows["target"][imported])
        before_ms = watermarks.clock.now
        watermarks.advance(events, stamp)
        if watermarks.clock.now // HOUR_MS > before_ms // HOUR_MS:
            self.counts.fade()
        if watermarks.clock.now // MINUTE_MS > before_ms // MINUTE_MS:
            self.join.signs.end_spans(self.join.tallies(), stamp)
        still_declared = catalog.still_declared(events) if catalog.retired else None
        self.counts.changed.update(self.counts.vocabulary.attach_texts(events.names))
        origin = Origin(offset, stamp, watermarks.clock.latest)
        novelty = Novelty(unseen & ~imported, unread, partial(self._are_new_to, events))
        undeclared = self.join.learn(origin, events, novelty, still_declared)
        if len(undeclared):
            self.strays.note(events, undeclared, stamp)
        if events.listing:
            self.join.expire(watermarks.steadily_complete_until())
            catalog.forget_passed(watermarks.has_passed)

    def _are_new_to(self, events: Events, places: Indices, campaigns: Indices) -> Flags:
        unseen = self.watermarks.are_unseen(events, places, self.catalog.index.campaign_targets[campaigns])
        return unseen & ~self.outline.imports.counted_in(events, places, campaigns, self.catalog)

    def take_carried(self, offset: int, stamp: int, carried: Carried) -> None:
        origin = Origin(offset, stamp, self.watermarks.clock.latest)
        if not carried.arriving:
            carrying.move_to_back(self.join, origin, carried)
        elif self.outline.imports.incomplete:  # Otherwise their sender was frozen, and another import came and went.
            carrying.arrive(self.join, origin, carried.rows)

    def fit(self) -> None:
        """Makes room for the campaigns and ads that the catalog has gained."""
        self.counts.fit()
        self.join.fit()

    def save(self) -> dict[str, Saved]:
        return {name: part.save() for name, part in self.parts.items()}

    @classmethod
    def restored(cls, saved: Mapping[str, Saved]) -> Self:
        """It is then to be fed the journal from `read_from`."""
        shard = cls(Outline(0, 0))
        for name, part in shard.parts.items():
            part.load(saved[name])
        shard.join.fit()
        impressions, clicks = shard.join.stores
        codes_of = partial(known_codes, shard.catalog, shard.counts)
        masks_of = partial(known_masks, shard.catalog, shard.counts)
        shard._refills = [
            Refill(impressions, saved["impressions"].arrays, impressions.values_of, codes_of, masks_of),
            Refill(clicks, saved["clicks"].arrays, clicks.values_of),
        ]
        shard.settle_refills()
        return shard

    def skim(self) -> Self:
        """For a quick look at a very large shard, as of its snapshot."""
        self.skims, self._refills = True, []
        return self

    def wants_again(self, offset: int) -> bool:
        """Whether that record, from before its own offset, holds ids that it has yet to get back."""
        return any(refill.wants == offset for refill in self._refills)

    def refill(self, offset: int, rows: Rows, lists: EligibleLists | None) -> None:
        for refill in self._refills:
            if refill.wants == offset:
                refill.take(rows, lists)

    def give_up_refills(self, before: int) -> None:
        """For records that are lost. The ids that they held come back with the key 0."""
        for refill in self._refills:
            while refill.wants is not None and refill.wants < before:
                any_known_target = np.append(self.catalog.slots["target"][:1], self.catalog.index.campaign_targets)[0]
                refill.take_blanks(any_known_target)

    def settle_refills(self) -> None:
        for refill in self._refills:
            refill.settle()
        self._refills = [refill for refill in self._refills if refill.wants is not None]
