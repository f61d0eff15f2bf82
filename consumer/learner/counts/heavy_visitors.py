"""Limits what one visitor can weigh in a campaign.

A visitor has an allowance of clicks, and one of impressions that would bring a few. Whatever goes beyond is
surplus: it is counted, but not learned from. The allowances are the same for all of a campaign's ads, so they favour
none. They grow with what its usual visitor does, and with the noise in its counts, which hides that much anyway.

Only a visitor with a real share of the traffic matters. So visitors are hashed into a few buckets, and each bucket
follows the one who has most of its events, by majority vote (Boyer and Moore, 1991). That never overcounts anyone.
A campaign gets its buckets when a visitor first comes back.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.journal.exported_campaign import BUCKETS, Packed
from consumer.learner.tables.columns import Columns, Flags, Indices, Values
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.evidence import Floats
from policies.counts.kinds import CLICKS, IMPRESSIONS

LEAST_CLICKS = {CLICKS: 8, IMPRESSIONS: 2}  # What each allowance is worth in a new campaign.
SHARE_OF_NOISE = 1 / 8  # Of the standard deviation of the campaign's clicks.
TIMES_USUAL, LEAST_VISITORS = 20, 200  # A few visitors do not get to say what is usual.
LEAST_RATE = 0.02  # A lower click rate, as before the first clicks, allows no more impressions.
CELLS = 2 * BUCKETS  # For impressions, and then for clicks.
COLUMNS = {"visitor": np.uint32, "votes": np.int32}
MOST_COUNT = 2**31 - 1


class Traffic(NamedTuple):
    """Of each event's campaign."""

    impressions: Values
    clicks: Values
    visitors: Values

    def allowance(self, kind: int) -> Floats:
        clicks = LEAST_CLICKS[kind] + SHARE_OF_NOISE * np.sqrt(self.clicks)
        usual = self[kind] / np.maximum(self.visitors, LEAST_VISITORS)
        rate = np.maximum(self.clicks / (self.impressions + 1), LEAST_RATE)
        return (clicks if kind == CLICKS else clicks / rate) + TIMES_USUAL * usual


class HeavyVisitors(StatePart):
    def __init__(self) -> None:
        self._cells = Columns(0, **COLUMNS)
        self._ends = np.zeros(0, np.int64)  # By campaign number: where its cells end, or 0.

    def learn(self, kind: int, visitors: NDArray[np.uint32], campaigns: Indices, traffic: Traffic) -> Flags:
        """Takes impressions or clicks of visitors who have come back, and says which are surplus."""
        self._make_room(campaigns)
        cells = self._ends[campaigns] - CELLS + (kind - IMPRESSIONS) * BUCKETS + (visitors >> 16) % BUCKETS
        allowances, keys = traffic.allowance(kind), cells << 32 | visitors
        before = self._cells["votes"][cells] * (self._cells["visitor"][cells] == visitors)
        surplus = np.zeros(len(keys), np.bool_)
        distinct, firsts, events = np.unique(keys, return_index=True, return_counts=True)
        if (before[firsts] + events > allowances[firsts]).any():
            surplus = before + earlier_repeats(keys) + 1 > allowances
        self._vote(distinct >> 32, visitors[firsts], events, np.minimum(2 * allowances[firsts], MOST_COUNT))
        return surplus

    def _vote(self, cells: Indices, visitors: NDArray[np.uint32], events: Values, limits: Floats) -> None:
        """Takes each visitor once, by cell. A count has a limit, so that a visitor who has left is soon replaced."""
        holders, counts = self._cells["visitor"], self._cells["votes"]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        own = cells[starts]
        votes = events + counts[cells] * (holders[cells] == visitors)
        all_votes = counts[own] + np.add.reduceat(events, starts)
        strongest = np.maximum.reduceat(votes << 32 | visitors, starts)
        most = np.maximum(strongest >> 32, counts[own])
        holders[own] = np.where(strongest >> 32 >= counts[own], strongest & 0xFFFFFFFF, holders[own])
        counts[own] = np.clip(2 * most - all_votes, 0, limits[starts])

    def _make_room(self, campaigns: Indices) -> None:
        if (missing := int(campaigns.max()) + 1 - len(self._ends)) > 0:
            self._ends = np.pad(self._ends, (0, missing))
        for number in sorted(set(campaigns[self._ends[campaigns] == 0].tolist())):
            self._cells.append(CELLS, visitor=0, votes=0)
            self._ends[number] = len(self._cells)

    def _own(self, number: int) -> slice | None:
        end = int(self._ends[number]) if number < len(self._ends) else 0
        return slice(end - CELLS, end) if end else None

    def for_export(self, number: int) -> Packed | None:
        own = self._own(number)
        return own and Packed.of(np.array([self._cells[name][own] for name in COLUMNS], np.int64))

    def adopt(self, number: int, packed: Packed | None) -> None:
        if packed:
            self._make_room(np.array([number]))
            for name, values in zip(COLUMNS, packed.unpack(), strict=True):
                self._cells[name][self._own(number)] = values

    def forget(self, number: int) -> None:
        """The last campaign's cells take its place."""
        if own := self._own(number):
            kept, last = {name: self._cells[name].copy() for name in COLUMNS}, self._ends.argmax()
            for column in kept.values():
                column[own] = column[-CELLS:]
            self._ends[last] = own.stop
            self._ends[number] = 0
            self._cells = Columns(0, **COLUMNS)
            self._cells.append(len(kept["votes"]) - CELLS, **{name: each[:-CELLS] for name, each in kept.items()})

    def save(self) -> Saved:
        return Saved(arrays={name: self._cells[name] for name in COLUMNS} | {"ends": self._ends})

    def load(self, saved: Saved) -> None:
        self._cells.append(len(saved.arrays["votes"]), **{name: saved.arrays[name] for name in COLUMNS})
        self._ends = saved.arrays["ends"].copy()
