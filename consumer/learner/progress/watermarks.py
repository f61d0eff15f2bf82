"""How far a shard has come through each input partition."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from consumer.journal.entry import Events, Listing, source_name
from consumer.journal.hashing import ROUTE_MASK
from consumer.journal.inheritance import Cut, Inheritance
from consumer.journal.rows import NAMELESS, is_of, offsets_of
from consumer.learner.progress.steady_clock import SteadyClock
from consumer.learner.tables.columns import Flags, Indices, Keys, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import FactsPart, Heir

LONG_AGO = -(2**62)


class Watermarks(FactsPart):
    started: bool = False
    positions: Cut = {}  # The first offset not yet seen.
    postponed: dict[str, int] = {}  # As in `Start`.
    read_before: list[list[Cut]] = []  # As in `Inheritance`, until this shard has come further.
    marks: dict[str, int] = {}
    listing: Listing = Listing(0, {})
    # The same times by the shard's own clock.
    clock: SteadyClock = Field(default_factory=SteadyClock)
    steady_marks: dict[str, int] = {}
    steady_listing: int = LONG_AGO

    def new_rows(self, events: Events) -> tuple[Flags, Flags]:
        """Which are new to this shard, and which of those to the shards before a reshard too.

        Intake sends rows again after any failure, split into records differently.
        """
        unread, unseen = np.ones((2, len(events.rows)), np.bool_)
        for section, part in events.runs():
            offsets = offsets_of(events.rows[part], section.end)
            unread[part] = unseen[part] = offsets >= self.positions.get(section.source, 0)
            for cuts in self.read_before:
                reached = _reached(cuts, section.source, events.rows["target"][part])
                # A nameless event that any earlier shard had read was handed on, unless it had been claimed.
                reached[is_of(events.rows[part], *NAMELESS)] = max(cut.get(section.source, 0) for cut in cuts)
                unseen[part] &= offsets >= reached
        return unread, unseen

    def are_unseen(self, events: Events, places: Indices, targets: Keys) -> Flags:
        """For rows that go to every shard: whether each is new to the one that had this campaign before a reshard."""
        unseen = np.ones(len(places), np.bool_)
        for cuts in self.read_before:
            for source, own, offsets in events.offsets_at(places):
                unseen[own] &= offsets >= _reached(cuts, source, targets[own])
        return unseen

    def advance(self, events: Events, stamp: int) -> None:
        self.clock.tick(stamp)
        if listing := events.listing:
            steady = self.clock.reading(min(listing.time, stamp))
            if listing.time >= self.listing.time or steady >= self.steady_listing:
                self.listing, self.steady_listing = listing, steady
            # Before the positions move, since this record's rows may still need the cuts.
            self.read_before = [cuts for cuts in self.read_before if not all(map(self.has_passed, cuts))]
        for source, _, end, mark in events.sections:
            self.positions[source] = max(end, self.positions.get(source, 0))
            if 0 < mark <= stamp:  # A later one was taken before its writer's clock was put back.
                self.marks[source] = max(mark, self.marks.get(source, 0))
                if (steady := self.clock.reading(mark)) >= self.steady_marks.get(source, LONG_AGO):
                    self.marks[source], self.steady_marks[source] = mark, steady

    def start(self, positions: Cut, postponed: dict[str, int]) -> None:
        self.started, self.postponed = True, postponed
        self.positions = positions | self.positions

    def rewind(self, positions: Cut) -> None:
        self.positions |= positions
        for cut in (cut for cuts in self.read_before for cut in cuts):
            cut |= {source: min(at, cut.get(source, 0)) for source, at in positions.items()}

    def renumber(self, renumbering: Renumbering) -> None:
        """It holds nothing of any campaign."""

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        for earlier in (cuts for watermarks in parts for cuts in watermarks.read_before):
            if earlier not in inheritance.read:
                inheritance.read.append(earlier)
        inheritance.read.append(heir.positions)

    def inherit(self, inheritance: Inheritance) -> None:
        self.read_before = inheritance.read

    def has_passed(self, cut: Cut) -> bool:
        """In every input that still exists."""
        return all(self.positions.get(source, 0) >= cut.get(source, 0) for source in self._listed())

    def complete_until(self) -> int:
        """The shard has every event that reached Kafka before this time. 0 if a partition has no mark yet."""
        return min((self.marks.get(source, 0) for source in self._listed()), default=0)

    def steadily_complete_until(self) -> int:
        return min((self.steady_marks.get(source, LONG_AGO) for source in self._listed()), default=LONG_AGO)

    def _listed(self) -> list[str]:
        return [source_name(topic, n) for topic, size in self.listing.topics.items() for n in range(size)]


def _reached(cuts: list[Cut], source: str, targets: Keys) -> Values:
    """How far the shard of each target had come in that source. Each earlier shard has a cut."""
    return np.array([cut.get(source, 0) for cut in cuts])[(targets & ROUTE_MASK) % len(cuts)]
