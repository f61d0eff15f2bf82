"""Events that name no campaign. Each is offered to every shard, and the one that has its impression claims it.

A shard's ledger holds only those that it has claimed. No shard can tell that nobody has claimed one, so the rest are
worked out from the tallies of all the shards.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from adbandit._errors import AdbanditError
from consumer.journal.carried import CARRIED
from consumer.journal.entry import first_serial_number, last_of_each_source
from consumer.journal.inheritance import Cut, Inheritance
from consumer.journal.rows import Kind, Rows
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys, Values
from consumer.learner.tables.memo import MOST_PER_KEY, Memo
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart


@dataclass
class OfferTally:
    offered: int = 0
    claimed: int = 0
    expired: int = 0  # Claimed or not.
    expired_claims: int = 0
    inherited: int = 0  # The part of `offered` from before a reshard.


def unclaimed(tallies: Sequence[OfferTally]) -> tuple[int, int]:
    """How many still wait, and how many have been given up. While the shards differ, it errs towards waiting."""
    total = max(0, max((t.offered for t in tallies), default=0) - sum(t.claimed for t in tallies))
    given_up = min((t.expired for t in tallies), default=0) - sum(t.expired_claims for t in tallies)
    given_up = min(max(given_up, 0), total)
    return total - given_up, given_up


class Offers(StatePart):
    """Of one kind. `number` tells one input record from another, and is the same in every shard."""

    def __init__(self, kind: Kind, most_per_key: int = MOST_PER_KEY, **fields: DTypeLike) -> None:
        self._most_per_key = most_per_key
        self.kind, self.tally, self._fields = kind, OfferTally(), ("time", *fields)
        self.held = Memo(time=np.int64, number=np.int64, flag=np.bool_, **fields)  # Flagged once claimed.
        self.last_forgotten: Values = np.empty(0, np.int64)  # The highest such number from each input partition.

    def take(
        self, rows: Rows, numbers: Values, steady: Values | int, find: Callable[[Keys], tuple[Indices, Indices]]
    ) -> tuple[Indices, Indices]:
        """Claims those whose aliases `find` knows, and returns its matches."""
        may_match = np.flatnonzero(rows["at"]) if rows.dtype == CARRIED else np.arange(len(rows))
        asked, at = find(rows["key"][may_match])
        claimed, flags = may_match[asked], np.zeros(len(rows), np.bool_)
        kept = self.held.has_room(rows["key"], self._most_per_key)
        flags[claimed] = True
        self.tally.offered += len(rows)
        self.tally.claimed += len(claimed)
        self._count_as_expired(numbers[~kept], flags[~kept])
        fields = {name: rows[name][kept] for name in ("key", *self._fields)}
        self.held.add(**fields, number=numbers[kept], steady=np.broadcast_to(steady, len(rows))[kept], flag=flags[kept])
        return claimed, at

    def claim(self, aliases: Keys) -> tuple[Indices, Arrays]:
        """Those that were waiting for these impressions, each with the place of its alias."""
        asked, at = self.held.by_key.find(aliases)
        unmet = ~self.held["flag"][at]
        at, first = np.unique(at[unmet], return_index=True)
        self.held["flag"][at] = True
        self.tally.claimed += len(at)
        return asked[unmet][first], self.held.pick(at)

    def forget(self, count: int) -> None:
        if count > 0:
            self._count_as_expired(self.held["number"][:count], self.held["flag"][:count])
            self.held.forget(count)

    def _count_as_expired(self, numbers: Values, claimed: Flags) -> None:
        if len(numbers):
            self.tally.expired += len(numbers)
            self.tally.expired_claims += int(claimed.sum())
            self.last_forgotten = last_of_each_source(np.append(self.last_forgotten, numbers))

    def not_held(self, arriving: Rows) -> Rows:
        """Those of its kind, without any that an earlier copy of their record has brought."""
        rows = arriving[arriving["kind"] == self.kind]
        return rows[~np.isin(rows["number"], self.held["number"])]

    def as_carried(self, now: int) -> Rows:
        rows = np.zeros(len(self.held), CARRIED)
        for name in self.held.names:
            rows[name] = self.held[name]
        rows["kind"], rows["steady"] = self.kind, rows["steady"] - now
        return rows

    def renumber(self, renumbering: Renumbering) -> None:
        """It holds nothing of any campaign."""

    def save(self) -> Saved:
        own = {"tally": np.array(astuple(self.tally), np.int64), "last_forgotten": self.last_forgotten}
        return Saved(arrays=self.held.save().arrays | own)

    def load(self, saved: Saved) -> None:
        self.held.load(saved)
        self.tally = OfferTally(*saved.arrays["tally"].tolist())
        self.last_forgotten = saved.arrays["last_forgotten"]

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        """Every new shard is told how many nobody has claimed, apart from those that arrive as ids."""
        held = np.unique(np.concatenate([offers.held["number"] for offers in parts]))
        forgotten = np.concatenate([offers.last_forgotten for offers in parts])
        offered = 0
        for offers, position in zip(parts, heir.positions, strict=True):
            if _unread(forgotten, position, heir.positions).any():
                raise AdbanditError(
                    "A shard is far behind the others. Run a worker until it has caught up. Nothing was changed."
                )
            # Each shard may be ahead in another input partition, so perhaps none has been offered them all.
            to_come = _unread(held, position, heir.positions) & ~np.isin(held, offers.held["number"])
            offered = max(offered, offers.tally.offered + int(to_come.sum()))
        kind, claimed = parts[0].kind, sum(offers.tally.claimed for offers in parts)
        inheritance.unclaimed[kind] = max(0, offered - claimed) - int((heir.departing_ids["kind"] == kind).sum())

    def inherit(self, inheritance: Inheritance) -> None:
        count = inheritance.unclaimed.get(self.kind, 0)
        self.tally = OfferTally(offered=count, expired=count, inherited=count)


def still_offered(carried: Sequence[Rows], positions: Sequence[Cut]) -> Rows:
    """Takes what each shard holds, and how far each has read. Returns each event once, unless a shard has claimed it.

    `at` is 1 for those that some shard has not been offered. Only these may meet an id that is already remembered:
    another could have been claimed by a shard that has since forgotten it.
    """
    rows = np.concatenate([np.empty(0, CARRIED), *carried])
    rows = rows[~np.isin(rows["number"], rows["number"][rows["flag"] > 0])]
    for position in positions:
        rows["at"] |= _unread(rows["number"], position, positions)
    return rows[np.sort(np.unique(rows["number"], return_index=True)[1])]


def _unread(numbers: Values, own: Cut, positions: Sequence[Cut]) -> Flags:
    """Which of these records a shard at `own` has yet to read, although a shard at one of `positions` has."""
    unread = np.zeros(len(numbers), np.bool_)
    for source in {source for cut in positions for source in cut}:
        start, end = own.get(source, 0), max(cut.get(source, 0) for cut in positions)
        if start < end:
            first = first_serial_number(source)
            unread |= (numbers >= first + start) & (numbers < first + end)
    return unread
