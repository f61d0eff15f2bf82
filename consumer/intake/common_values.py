"""Decides which values of context may be journaled as text.

A value that stands for one person, such as an e-mail address sent by mistake, must not be stored. So a value is
journaled as its hash until many visitors have been seen to share it. The learner counts by hash, and attaches the text
when it comes, so no count waits for this. A worker that starts afresh merely learns the same again.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from consumer.journal.hashing import ROUTE_MASK
from consumer.journal.rows import Rows, ValueNames, feature_fields, value_hashes_in
from policies.counts.parts.segments import MAX_VALUES
from policies.serving.published import LEAST_TRIES

# So many visitors must share a value. It takes more in a feature with many values, up to the number of impressions
# below which a value changes nothing that is served.
LEAST_VISITORS, MOST_VISITORS = 20, LEAST_TRIES
MOST_SIGHTINGS = 1_000_000  # Of values that are not common yet. After these it starts afresh, to bound its memory.


class Candidates:
    """The values of one campaign's feature that are not common yet, each with the visitors who have had it.

    This is the summary of Misra and Gries (1982). When it is full, a further value costs every value one visitor. So
    among thousands of ids, none adds up merely because its owner keeps coming back.
    """

    def __init__(self) -> None:
        self._visitors: dict[int, set[int]] = {}
        self._values_seen = 0

    def is_common_with(self, value: int, visitor: int) -> bool:
        """Notes one sighting."""
        if value not in self._visitors:
            self._values_seen += 1
            if len(self._visitors) == MAX_VALUES:
                self._thin_out()
                return False
            self._visitors[value] = set()
        self._visitors[value].add(visitor)
        if len(self._visitors[value]) < min(max(self._values_seen, LEAST_VISITORS), MOST_VISITORS):
            return False
        del self._visitors[value]
        return True

    def _thin_out(self) -> None:
        for visitors in self._visitors.values():
            visitors.pop()
        self._visitors = {value: visitors for value, visitors in self._visitors.items() if visitors}


class CommonValues:
    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._common: set[int] = set()
        self._candidates: dict[tuple[int, str], Candidates] = defaultdict(Candidates)
        self._sightings = 0

    def names_to_journal(self, runs: Sequence[Rows], texts: ValueNames) -> ValueNames:
        """Takes rows that are about to be journaled, and the text of every value in them."""
        if self._sightings > MOST_SIGHTINGS:
            self._start_afresh()
        present: set[int] = set()
        for rows in runs:
            values = value_hashes_in(rows)
            present |= values
            if not values <= self._common:
                self._note(rows, values - self._common, texts)
        return {value: texts[value] if value in self._common else (texts[value][0], value) for value in present}

    def _note(self, rows: Rows, uncommon: set[int], texts: ValueNames) -> None:
        wanted = np.fromiter(uncommon, np.uint64, len(uncommon))
        for field in feature_fields(rows):
            having = rows[np.isin(rows[field], wanted)]
            campaigns = (having["target"] & ROUTE_MASK).tolist()
            for campaign, value, visitor in zip(campaigns, having[field].tolist(), _visitors(having), strict=True):
                if value not in self._common:
                    self._sightings += 1
                    feature, _ = texts[value]
                    if self._candidates[campaign, feature].is_common_with(value, visitor):
                        self._common.add(value)


def _visitors(rows: Rows) -> list[int]:
    """An impression that names none is taken for a new one."""
    if "visitor" not in (rows.dtype.names or ()):
        return rows["key"].tolist()
    return np.where(rows["visitor"] > 0, rows["visitor"], rows["key"]).tolist()
