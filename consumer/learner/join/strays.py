"""The commonest undeclared targets, and where to find a record of each, since the journal holds no names."""

from typing import NamedTuple

import numpy as np

from consumer.journal.entry import Events
from consumer.journal.rows import offsets_of
from consumer.learner.tables.columns import Indices
from consumer.learner.tables.state_part import FactsPart

MOST = 40  # The commonest are kept, and as many of the most recent, which may yet become common.


class Stray(NamedTuple):
    records: int  # Since it was last taken into the table.
    source: str
    offset: int


class Strays(FactsPart):
    by_target: dict[int, Stray] = {}  # The one seen last is last.

    def note(self, events: Events, undeclared: Indices) -> None:
        newest_first = undeclared[::-1]
        targets, first, counts = np.unique(events.rows["target"][newest_first], return_index=True, return_counts=True)
        ends = np.cumsum([section.rows for section in events.sections])
        for at in np.argsort(counts, kind="stable")[-MOST:].tolist():
            row, earlier = int(newest_first[first[at]]), self.by_target.pop(int(targets[at]), None)
            section = events.sections[int(ends.searchsorted(row, "right"))]
            offset = int(offsets_of(events.rows[row : row + 1], section.end)[0])
            records = int(counts[at]) + (earlier.records if earlier else 0)
            self.by_target[int(targets[at])] = Stray(records, section.source, offset)
        if len(self.by_target) > 2 * MOST:
            older = sorted(list(self.by_target)[:-MOST], key=lambda target: -self.by_target[target].records)
            for target in older[MOST:]:
                del self.by_target[target]
