"""The commonest undeclared targets, and where to find a record of each, since rows hold no names."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from consumer.journal.entry import Events
from consumer.journal.hashing import ROUTE_MASK
from consumer.journal.rows import offsets_of
from consumer.learner.join.spell import Spell
from consumer.learner.tables.columns import Indices
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import FactsPart

MOST = 40  # The commonest are kept, and as many of the most recent, which may yet become common.
LEAST_RECORDS = 20  # In a spell, for it to need attention and for its names to be stored.

Names = tuple[str, str | None]  # A campaign, and for impressions an ad.


class Stray(NamedTuple):
    records: int  # Since it was last taken into the table.
    source: str
    offset: int
    spell: Spell = Spell()
    names: Names | None = None


class Strays(FactsPart):
    by_target: dict[int, Stray] = {}  # The one seen last is last.

    def note(self, events: Events, undeclared: Indices, stamp: int) -> None:
        newest_first = undeclared[::-1]
        targets, first, counts = np.unique(events.rows["target"][newest_first], return_index=True, return_counts=True)
        ends = np.cumsum([section.rows for section in events.sections])
        for at in np.argsort(counts, kind="stable")[-MOST:].tolist():
            row, earlier = int(newest_first[first[at]]), self.by_target.pop(int(targets[at]), Stray(0, "", 0))
            section = events.sections[int(ends.searchsorted(row, "right"))]
            offset = int(offsets_of(events.rows[row : row + 1], section.end)[0])
            records = int(counts[at])
            self.by_target[int(targets[at])] = Stray(
                earlier.records + records, section.source, offset, earlier.spell.after(records, stamp), earlier.names
            )
        if len(self.by_target) > 2 * MOST:
            older = sorted(list(self.by_target)[:-MOST], key=lambda target: -self.by_target[target].records)
            for target in older[MOST:]:
                del self.by_target[target]

    def lasting(self, now_ms: int) -> dict[int, Stray]:
        """Those that have been coming in numbers. Some may have been declared since."""
        return {
            target: stray
            for target, stray in self.by_target.items()
            if stray.spell.records >= LEAST_RECORDS and stray.spell.lasts_at(now_ms)
        }

    def name(self, names: Mapping[int, Names]) -> None:
        for target in names.keys() & self.by_target.keys():
            self.by_target[target] = self.by_target[target]._replace(names=names[target])

    def renumber(self, renumbering: Renumbering) -> None:
        """One without a name may be an ad of a deleted campaign if it has that one's route."""
        routes = {target & ROUTE_MASK for target in renumbering.gone_targets}
        for target, stray in list(self.by_target.items()):
            is_gone = stray.names[0] in renumbering.gone_names if stray.names else target & ROUTE_MASK in routes
            if is_gone:
                del self.by_target[target]
