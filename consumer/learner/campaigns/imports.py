"""Which input is in a shard's imported counts already, and so must not be counted again.

A cut is the position in every input partition at which some campaigns were exported.
"""

import numpy as np
from numpy.typing import NDArray

from consumer.journal.entry import Events
from consumer.journal.inheritance import Cut
from consumer.journal.rows import offsets_of
from consumer.learner.campaigns.catalog import Campaign, Catalog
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

    def already_counted(self, events: Events, catalog: Catalog, positions: Cut) -> NDArray[np.bool_]:
        """Which rows lie before their campaign's cut. `positions` is how far the shard has come."""
        counted = np.zeros(len(events.rows), np.bool_)
        for section, part in events.runs() if self.cuts else ():
            if max(cut.get(section.source, 0) for cut in self.cuts) > positions.get(section.source, 0):
                limits = np.array([self.cut(campaign).get(section.source, 0) for campaign in catalog.by_number])
                rows = events.rows[part]
                known, campaigns = catalog.index.campaign.find(rows["target"])
                counted[part][known] = offsets_of(rows, section.end)[known] < limits[campaigns]
        return counted

    def renumber(self, renumbering: Renumbering) -> None:
        self.cut_of = renumbering.of_keys(self.cut_of)
