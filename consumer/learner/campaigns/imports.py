"""Which input is in a shard's imported counts already, and so must not be counted again.

A cut is the position in every input partition at which some campaigns were exported.
"""

import numpy as np

from consumer.journal.entry import Events
from consumer.journal.inheritance import Cut
from consumer.journal.rows import offsets_of
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.tables.columns import Flags, Indices, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import FactsPart

INCOMPLETE = "An import is incomplete. If it is not running, run it again with --overwrite."


class Imports(FactsPart):
    cuts: list[Cut] = []
    cut_of: dict[int, int] = {}  # By campaign number, its place in `cuts`.
    incomplete: bool = False  # Another part of an import is to follow.
    taken_ms: int = 0  # As in `Import`.

    def set_cut(self, campaign: Campaign, place: int | None) -> None:
        self.cut_of.pop(campaign.number, None)
        if place is not None:
            self.cut_of[campaign.number] = place

    @property
    def cuts_in_use(self) -> list[Cut]:
        """Without those of imports that were undone or overwritten."""
        return [self.cuts[place] for place in set(self.cut_of.values())]

    def cut(self, campaign: Campaign) -> Cut:
        return self.cuts[self.cut_of[campaign.number]] if campaign.number in self.cut_of else {}

    def already_counted(self, events: Events, catalog: Catalog, positions: Cut) -> Flags:
        """Which rows lie before their campaign's cut. `positions` is how far the shard has come."""
        counted = np.zeros(len(events.rows), np.bool_)
        for section, part in events.runs() if self.cuts else ():
            if max(cut.get(section.source, 0) for cut in self.cuts) > positions.get(section.source, 0):
                rows, limits = events.rows[part], self._limits(section.source, catalog)
                known, campaigns = catalog.index.campaign.find(rows["target"])
                counted[part][known] = offsets_of(rows, section.end)[known] < limits[campaigns]
        return counted

    def counted_in(self, events: Events, places: Indices, campaigns: Indices, catalog: Catalog) -> Flags:
        """For rows that go to every shard: whether each lies before the cut of this campaign."""
        counted = np.zeros(len(places), np.bool_)
        for source, own, offsets in events.offsets_at(places) if self.cuts else ():
            if max(cut.get(source, 0) for cut in self.cuts) > offsets.min():
                counted[own] = offsets < self._limits(source, catalog)[campaigns[own]]
        return counted

    def _limits(self, source: str, catalog: Catalog) -> Values:
        return np.array([self.cut(campaign).get(source, 0) for campaign in catalog.by_number])

    def renumber(self, renumbering: Renumbering) -> None:
        self.cut_of = renumbering.of_keys(self.cut_of)
