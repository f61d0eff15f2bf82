"""The copies of the shards that `ui` holds, and which of them count events.

An exact copy applies every record, which takes its shard's remembered ids and keeps pace with its traffic. A copy
that cannot afford either skims: its counts stand still, and it follows only the commands. renewals.py replaces it.
"""

import logging
from collections.abc import Collection
from typing import NamedTuple, Self

from adbandit._kafka.api import Batch, Partition
from consumer.admin.status.read import QUICK_IDS
from consumer.clock import Clock
from consumer.journal.record import holds_only_rows
from consumer.learner.reader import feed
from consumer.learner.shard import Shard
from consumer.storage import quick
from consumer.storage.restore import StartingPoint

log = logging.getLogger(__name__)

MOST_IDS_IN_ALL = 4_000_000  # Of the exact copies together. One alone may have as many as `status` would read.
IDS_PER_KEPT_ROW = 3  # A click, a view or an order that is kept for conversions takes the memory of so many ids.
MOST_COMMAND_BYTES = 4 << 20  # That a copy keeps for the one that replaces it.
LARGE_SNAPSHOT_BYTES = 32 << 20  # Without its histories. One so large is not opened in full to see its size.


class Goal(NamedTuple):
    offset: int
    seconds: float  # How long it may go on learning without getting there.


class ShardCopy:
    def __init__(self, shard: Shard, clock: Clock) -> None:
        self.shard, self._clock = shard, clock
        self.counted_to = shard.outline.offset  # Its counts hold the events before this offset.
        self.fell_behind = False  # Whether that is why it skims.
        self._goal: Goal | None = None
        self._commands: dict[int, bytes | None] = {}  # By offset, those that it has followed since it counted last.
        self._command_bytes = 0

    @classmethod
    def of(cls, origin: StartingPoint, clock: Clock, room: float) -> Self:
        """It skims if its snapshot is of a larger size than there is room for."""
        if origin.snapshot and len(origin.snapshot.body) > LARGE_SNAPSHOT_BYTES:
            shard = origin.skimmed()
        else:
            shard = quick.exact_unless(origin, lambda opened: _size(opened) > room)
        if shard.skims:
            shard.join.let_go_of_ids()
        return cls(shard, clock)

    @property
    def is_exact(self) -> bool:
        return not self.shard.skims

    @property
    def size(self) -> int:
        return _size(self.shard)

    def aim_at(self, offset: int, seconds: float) -> None:
        """It skims if it has not come that far after so much learning. An earlier goal stands until it is reached."""
        if not self._goal and self.shard.read_from < offset:
            self._goal = Goal(offset, seconds)

    def drop_goal(self) -> None:
        self._goal = None

    def feed(self, batch: Batch) -> None:
        began = self._clock.monotonic()
        if not self.is_exact:
            self._keep_commands(batch)
        feed(self.shard, batch)
        if not self.is_exact:
            return
        self.counted_to = self.shard.outline.offset
        if self._goal:
            # A large command would take as long in a copy that skims.
            spent = self._clock.monotonic() - began if all(map(holds_only_rows, batch.values)) else 0
            offset, seconds_left = self._goal.offset, self._goal.seconds - spent
            self._goal = Goal(offset, seconds_left) if self.shard.read_from < offset else None
        if self._goal and self._goal.seconds < 0:
            log.info("Shard %d has more events than one core can follow. Its snapshots are shown.", self.shard.number)
            self.fell_behind = True
            self.skim()

    def skim(self) -> None:
        self.shard.skim()
        self.shard.join.let_go_of_ids()

    def skip_to(self, other: "ShardCopy", partition: Partition) -> None:
        """For two that skim. It comes as far as the other without reading the journal, if that has the commands."""
        if other._command_bytes > MOST_COMMAND_BYTES or self.shard.read_from < other.counted_to:
            return
        if other._commands:
            self.feed(Batch(partition, list(other._commands), (), (), list(other._commands.values())))
        self.shard.outline.offset = max(self.shard.outline.offset, other.shard.outline.offset)

    def _keep_commands(self, batch: Batch) -> None:
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            if offset >= self.shard.outline.offset and not holds_only_rows(value):
                self._commands[offset] = value
                self._command_bytes += len(value or b"")
        if self._command_bytes > MOST_COMMAND_BYTES:
            self._commands.clear()


def _size(shard: Shard) -> int:
    """The memory that it needs to be exact, in ids. Those that a restore has yet to bring back are included."""
    join = shard.join
    kept_rows = sum(map(len, join.conversions.memos.values())) + sum(len(own.held) for own in join.offers.values())
    return join.remembered + IDS_PER_KEPT_ROW * kept_rows


def room_beside(copies: Collection[ShardCopy]) -> int:
    """The largest size at which a further copy could be exact."""
    return min(QUICK_IDS, MOST_IDS_IN_ALL - sum(copy.size for copy in copies if copy.is_exact))


def keep_to_memory(copies: Collection[ShardCopy]) -> None:
    """Makes the largest skim, until the others fit."""
    exact = sorted((copy for copy in copies if copy.is_exact), key=lambda copy: copy.size)
    while exact:
        largest = exact.pop()
        if largest.size <= room_beside(exact):
            return
        log.info("Shard %d has too many ids to hold here. Its snapshots are shown.", largest.shard.number)
        largest.skim()
