"""Tells whether an impression is its visitor's first in a campaign.

Each campaign has a stack of Bloom filters, each four times the size of the last. A visitor sets three bits in one word
of the newest. So a returning visitor is never taken for new, and a few new ones are taken for returning, whatever ad
they see. The largest filter goes on filling, which only makes first views rarer.

All the filters share one array, so that a record with many campaigns needs no loop over them.
"""

import numpy as np
from numpy.typing import NDArray

from consumer.journal.exported_campaign import FILTER_WORDS, Packed, SeenFilters
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.tables.columns import Columns, Flags, Indices, Keys, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart

WORDS = np.array(FILTER_WORDS)
ROOM = (4 * WORDS).cumsum()[:-1]  # The visitors that a stack holds before it gains its next filter.
LEAST_FULL_HASH = 1 << 16  # Earlier releases journaled only 16 bits, which do not tell people apart.
MIXER = np.uint64(0x9E3779B97F4A7C15)


class SeenVisitors(StatePart):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._filters = Columns(0, word=np.uint64)
        # By campaign number. A filter is found by where it ends, which is 0 if there is none.
        self._ends = np.zeros((0, len(WORDS)), np.int64)
        self._visitors = np.zeros(0, np.int64)

    def learn(self, visitors: NDArray[np.uint32], campaigns: Indices, times_ms: Values) -> Flags:
        """Takes new impressions, and says which are first views."""
        is_first, at = np.zeros(len(visitors), np.bool_), np.flatnonzero(visitors >= LEAST_FULL_HASH)
        if not len(at):
            return is_first
        self._fit()
        at = at[~self._have(_mixed(visitors[at]), campaigns[at])]
        at = at[times_ms[at].argsort(kind="stable")]
        at = at[np.unique(campaigns[at] << 32 | visitors[at], return_index=True)[1]]
        is_first[at] = True
        self._add(_mixed(visitors[at]), campaigns[at])
        return is_first

    def visitors(self, campaigns: Indices) -> Values:
        """About how many different ones each has had."""
        self._fit()
        return self._visitors[campaigns]

    def _have(self, hashes: Keys, campaigns: Indices) -> Flags:
        found, bits = np.zeros(len(hashes), np.bool_), _bits(hashes)
        for level in np.flatnonzero(self._ends.any(axis=0)).tolist():
            ends = self._ends[campaigns, level]
            words = self._filters["word"][np.maximum(_places(hashes, ends, WORDS[level]), 0)]
            found |= (ends > 0) & (words & bits == bits)
        return found

    def _add(self, hashes: Keys, campaigns: Indices) -> None:
        np.add.at(self._visitors, campaigns, 1)
        levels = ROOM.searchsorted(self._visitors[campaigns])
        lacking = self._ends[campaigns, levels] == 0
        for number, level in sorted({*zip(campaigns[lacking].tolist(), levels[lacking].tolist(), strict=True)}):
            self._filter(number, level)
        places = _places(hashes, self._ends[campaigns, levels], WORDS[levels])
        np.bitwise_or.at(self._filters["word"], places, _bits(hashes))

    def _fit(self) -> None:
        if missing := len(self._catalog.by_number) - len(self._visitors):
            self._ends = np.pad(self._ends, ((0, missing), (0, 0)))
            self._visitors = np.pad(self._visitors, (0, missing))

    def _filter(self, number: int, level: int) -> Keys:
        """It is made if need be."""
        if not self._ends[number, level]:
            self._filters.append(FILTER_WORDS[level], word=0)
            self._ends[number, level] = len(self._filters)
        end = int(self._ends[number, level])
        return self._filters["word"][end - FILTER_WORDS[level] : end]

    def _levels(self, number: int) -> list[int]:
        return np.flatnonzero(self._ends[number]).tolist() if number < len(self._ends) else []

    def for_export(self, number: int) -> SeenFilters | None:
        filters = {level: Packed.of(self._filter(number, level).view(np.int64)) for level in self._levels(number)}
        return SeenFilters(visitors=int(self._visitors[number]), filters=filters) if filters else None

    def adopt(self, number: int, seen: SeenFilters | None) -> None:
        """People who have seen the campaign here stay known too."""
        if seen:
            self._fit()
            self._visitors[number] = max(self._visitors[number], seen.visitors)
            for level, packed in seen.filters.items():
                self._filter(number, level)[:] |= packed.unpack().view(np.uint64)

    def renumber(self, renumbering: Renumbering) -> None:
        kept = renumbering.kept_campaigns[: len(self._visitors)]
        words, ends = self._filters["word"], self._ends[kept]
        self._filters, self._ends = Columns(0, word=np.uint64), np.zeros_like(ends)
        self._visitors = self._visitors[kept]
        for number, level in np.argwhere(ends).tolist():
            end = ends[number, level]
            self._filter(number, level)[:] = words[end - FILTER_WORDS[level] : end]

    def save(self) -> Saved:
        return Saved(arrays={"words": self._filters["word"], "ends": self._ends.ravel(), "visitors": self._visitors})

    def load(self, saved: Saved) -> None:
        self._filters.append(len(saved.arrays["words"]), word=saved.arrays["words"])
        self._ends = saved.arrays["ends"].reshape(-1, len(WORDS)).copy()
        self._visitors = saved.arrays["visitors"].copy()


def _mixed(visitors: NDArray[np.uint32]) -> Keys:
    return visitors.astype(np.uint64) * MIXER


def _places(hashes: Keys, ends: Values, words: Values) -> Values:
    return ends - 1 - ((hashes >> np.uint64(47)).view(np.int64) & words - 1)


def _bits(hashes: Keys) -> Keys:
    first, second, third = (np.uint64(1) << (hashes >> np.uint64(shift) & np.uint64(63)) for shift in (29, 35, 41))
    return first | second | third
