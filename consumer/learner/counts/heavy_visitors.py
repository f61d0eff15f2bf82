"""Limits what one visitor can weigh in a campaign.

A visitor has an allowance of clicks, and one of impressions that would bring a few. Whatever goes beyond is
surplus: it is counted, but not learned from. The allowances are the same for all of a campaign's ads, so they favour
none. They grow with what its usual visitor does, and with the noise in its counts, which hides that much anyway.
A burst of clicks would look like a sudden change in an ad, so only part of the allowance can be used at once.

An ad with a small share of the traffic has less noise to hide in, and a few clicks can outweigh all else that it has
lately had. On such a thin ad a visitor has a further, smaller allowance of clicks. Dropping only clicks would lower
its rate, so once that is used up their impressions of the ad are surplus too. Stopping at a click leaves the expected
clicks per impression as they were (Wald's identity).

Only a visitor with a real share of the traffic matters. So visitors are hashed into a few buckets, and each bucket
follows the one who has most of its events, by majority vote (Boyer and Moore, 1991). That never overcounts anyone.
A campaign gets its buckets when a visitor first comes back, or clicks a thin ad.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.journal.exported_campaign import BUCKETS, VISITOR_TABLES, Packed
from consumer.learner.tables.columns import Columns, Flags, Indices, Keys, Values
from consumer.learner.tables.key_index import earlier_repeats
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.evidence import Floats
from policies.counts.kinds import CLICKS, IMPRESSIONS

LEAST_CLICKS = {CLICKS: 8, IMPRESSIONS: 2}  # What each allowance is worth in a new campaign.
SHARE_OF_NOISE = 1 / 8  # Of the standard deviation of the campaign's clicks.
TIMES_USUAL, LEAST_VISITORS = 20, 200  # A few visitors do not get to say what is usual.
LEAST_RATE = 0.02  # A lower click rate, as before the first clicks, allows no more impressions.
THIN_SHARE = 0.2  # Below it, the allowance on an ad falls in proportion to its share, down to one click.
ROUND, ROUND_SHARE = 1024, 1 / 4  # Of the allowance of clicks, while the campaign has so many impressions.
MIXER = np.uint32(0x9E3779B1)
# The tables after those of IMPRESSIONS and CLICKS. They follow a visitor on one ad, and a visitor in one round.
THIN_CLICKS, ROUND_CLICKS = 2, 3
CELLS = VISITOR_TABLES * BUCKETS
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


class Visits(NamedTuple):
    """Impressions or clicks of known visitors."""

    visitors: NDArray[np.uint32]
    campaigns: Indices
    targets: Keys  # The hashes of their ads.
    shares: Floats  # Those ads' recent shares of the traffic.
    traffic: Traffic

    def on_thin_ads(self) -> tuple[Indices, NDArray[np.uint32], Floats]:
        """Their places, a hash of each one's visitor and ad, and its allowance of clicks."""
        at = np.flatnonzero(self.shares < THIN_SHARE)
        in_full = Traffic(*(column[at] for column in self.traffic)).allowance(CLICKS)
        pairs = self.visitors[at] ^ self.targets[at].astype(np.uint32)
        return at, pairs, np.maximum(in_full * self.shares[at] / THIN_SHARE, 1)


class HeavyVisitors(StatePart):
    def __init__(self) -> None:
        self._cells = Columns(0, **COLUMNS)
        self._ends = np.zeros(0, np.int64)  # By campaign number: where its cells end, or 0.

    def learn_impressions(self, events: Visits) -> tuple[Flags, Values]:
        """Takes those of visitors who have come back. Says which are surplus, and how many each visitor has had."""
        allowances = events.traffic.allowance(IMPRESSIONS)
        surplus, visits = self._count(IMPRESSIONS, events.visitors, events.campaigns, allowances)
        at, pairs, clicks_allowed = events.on_thin_ads()
        cells = self._cells_of(THIN_CLICKS, pairs, events.campaigns[at])
        surplus[at] |= self._known(cells, pairs) + 1 > clicks_allowed
        return surplus, visits

    def learn_clicks(self, events: Visits, has_returned: Flags) -> Flags:
        """Says which are surplus. On a thin ad even the click of a first view uses up the allowance."""
        surplus = np.zeros(len(has_returned), np.bool_)
        if len(at := np.flatnonzero(has_returned)):
            visitors, campaigns = events.visitors[at], events.campaigns[at]
            allowances = events.traffic.allowance(CLICKS)[at]
            in_round = visitors ^ (events.traffic.impressions[at] // ROUND).astype(np.uint32) * MIXER
            surplus[at] = self._count(CLICKS, visitors, campaigns, allowances)[0]
            surplus[at] |= self._count(ROUND_CLICKS, in_round, campaigns, ROUND_SHARE * allowances)[0]
        at, pairs, allowances = events.on_thin_ads()
        if len(at):
            surplus[at] |= self._count(THIN_CLICKS, pairs, events.campaigns[at], allowances)[0]
        return surplus

    def _count(
        self, table: int, visitors: NDArray[np.uint32], campaigns: Indices, allowances: Floats
    ) -> tuple[Flags, Values]:
        """Says which events go beyond their allowance, and how many each one's visitor has had with all of these."""
        self._make_room(campaigns)
        cells = self._cells_of(table, visitors, campaigns)
        keys, before = cells << 32 | visitors, self._known(cells, visitors)
        distinct, firsts, places, events = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        after = before + events[places]
        surplus = after > allowances
        if surplus.any():
            surplus = before + earlier_repeats(keys) + 1 > allowances
        limits = np.clip(2 * allowances[firsts], 2 * LEAST_CLICKS[CLICKS], MOST_COUNT)
        self._vote(distinct >> 32, visitors[firsts], events, limits)
        return surplus, after

    def _cells_of(self, table: int, visitors: NDArray[np.uint32], campaigns: Indices) -> Indices:
        return self._ends[campaigns] - CELLS + table * BUCKETS + (visitors >> 16) % BUCKETS

    def _known(self, cells: Indices, visitors: NDArray[np.uint32]) -> Values:
        """Each visitor has had at least so many events."""
        return self._cells["votes"][cells] * (self._cells["visitor"][cells] == visitors)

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

    def renumber(self, renumbering: Renumbering) -> None:
        ends = self._ends[renumbering.kept_campaigns[: len(self._ends)]]
        kept_blocks = np.isin(np.arange(CELLS, len(self._cells) + 1, CELLS), ends)
        self._cells.keep(kept_blocks.repeat(CELLS))
        self._ends = np.append(0, kept_blocks.cumsum())[ends // CELLS] * CELLS

    def save(self) -> Saved:
        return Saved(arrays={name: self._cells[name] for name in COLUMNS} | {"ends": self._ends})

    def load(self, saved: Saved) -> None:
        self._cells.append(len(saved.arrays["votes"]), **{name: saved.arrays[name] for name in COLUMNS})
        self._ends = saved.arrays["ends"].copy()
