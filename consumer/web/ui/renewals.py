"""Replaces a copy that skims with one from its shard's newest snapshot, which is exact if it can be.

The old copy is shown, and follows the commands, until the new one has come as far in the journal. So neither a
command nor a count is ever taken back.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass

from adbandit._kafka.api import Cluster, OffsetGone, Partition
from adbandit._kafka.scan import POLL_SECONDS
from consumer.clock import Clock
from consumer.storage.restore import find_origins
from consumer.storage.topics import Layout, of_one_journal
from consumer.web.ui.copies import ShardCopy, room_beside

log = logging.getLogger(__name__)

FILLED = 0.8  # Of its room, at most, for a copy to become exact. A shard near the limit would go back and forth.
CATCH_UP_SECONDS = 10  # Of learning, for a new exact copy.
# A shard that has fallen behind waits so long before it is followed again, and twice as long after each relapse.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 15, 300
NO_ROOM = -1  # Not even for a shard without ids.
NO_END = 2**63  # As a goal, since the old copy moves on meanwhile.
REST, LONGEST_REST_SECONDS = 8, 30  # Seconds before a shard's next renewal, for each one that its last took.

Copies = Mapping[int, ShardCopy]
Steps = Generator[None, None, ShardCopy | None]


@dataclass
class Attempts:
    """What has been tried for one shard."""

    snapshots_end: int = -1  # Of its partition of the snapshots, at the last renewal.
    rests_until: float = -math.inf
    exact_at: float | None = None  # If it has fallen behind, when to try again.
    wait_seconds: float = 0
    fell_at: float = -math.inf

    def note_fall(self, now: float) -> None:
        is_relapse = now - self.fell_at < 2 * LONGEST_WAIT_SECONDS
        self.wait_seconds = min(2 * self.wait_seconds, LONGEST_WAIT_SECONDS) if is_relapse else FIRST_WAIT_SECONDS
        self.fell_at, self.exact_at = now, now + self.wait_seconds

    def is_time_to_try_exact(self, now: float) -> bool:
        return self.exact_at is not None and now >= self.exact_at


class Renewals:
    """It works on one shard at a time, in slices, so that commands go on being read."""

    def __init__(self, cluster: Cluster, layout: Layout, copies: Callable[[], Copies], clock: Clock) -> None:
        self._cluster, self._layout, self._copies, self._clock = cluster, layout, copies, clock
        self._attempts: dict[int, Attempts] = defaultdict(Attempts)
        self._due: dict[int, int] = {}  # By shard, the end of its snapshots. The longest waiting is first.
        self._steps: Steps | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._steps or self._due)

    def survey(self) -> None:
        """Finds the shards that have a new snapshot, or have waited long enough."""
        skimming = [number for number in self._layout.readable_shards if not self._copies()[number].is_exact]
        if not skimming:
            return
        partitions, now = [Partition(self._layout.snapshots.name, n) for n in skimming], self._clock.monotonic()
        for partition, end in self._cluster.end_offsets(partitions).items():
            copy, attempts = self._copies()[partition.number], self._attempts[partition.number]
            if copy.fell_behind:
                copy.fell_behind = False
                attempts.note_fall(now)
            if now >= attempts.rests_until and (end != attempts.snapshots_end or attempts.is_time_to_try_exact(now)):
                self._due[partition.number] = end

    def step(self) -> ShardCopy | None:
        """Returns a new copy once it is ready. It must take the old one's place before that is fed again."""
        if not self._steps:
            if not self._due:
                return None
            number = next(iter(self._due))
            self._steps = self._renew(number, self._due.pop(number))
        try:
            next(self._steps)
        except StopIteration as done:
            self._steps = None
            ready: ShardCopy | None = done.value
            return ready
        return None

    def close(self) -> None:
        if self._steps:
            self._steps.close()

    def _renew(self, number: int, snapshots_end: int) -> Steps:
        old, attempts, began = self._copies()[number], self._attempts[number], self._clock.monotonic()
        attempts.rests_until, ready = math.inf, None
        # If the journal is trimmed meanwhile, a newer snapshot has come, which the next survey finds.
        with suppress(OffsetGone), of_one_journal(self._cluster, self._layout):
            new = yield from self._open(old, attempts)
            if new and (yield from self._catch_up(new, old, attempts)):
                ready = new
            attempts.snapshots_end = snapshots_end
        now = self._clock.monotonic()
        attempts.rests_until = now + min(REST * (now - began), LONGEST_REST_SECONDS)
        if ready and ready.is_exact:
            log.info("Shard %d is followed event by event again.", number)
        return ready

    def _open(self, old: ShardCopy, attempts: Attempts) -> Steps:
        """Gives None if there is nothing new to try."""
        [origin] = yield from find_origins(self._cluster, self._layout, [old.shard.number])
        offset = origin.snapshot.offset if origin.snapshot else 0
        if attempts.is_time_to_try_exact(self._clock.monotonic()):
            attempts.exact_at = None
        elif offset <= old.counted_to:
            return None
        new = ShardCopy.of(origin, self._clock, self._room() if attempts.exact_at is None else NO_ROOM)
        return new if new.is_exact or new.counted_to > old.counted_to else None

    def _room(self) -> float:
        return FILLED * room_beside(self._copies().values())

    def _catch_up(self, new: ShardCopy, old: ShardCopy, attempts: Attempts) -> Generator[None, None, bool]:
        """Returns whether the new copy can take the old one's place."""
        partition = Partition(self._layout.journal.name, new.shard.number)
        if new.is_exact:
            new.aim_at(NO_END, CATCH_UP_SECONDS)
            yield from self._read(partition, new, lambda: new.is_exact and new.shard.read_from < old.shard.read_from)
            new.drop_goal()
        if new.fell_behind:
            new.fell_behind = False
            attempts.note_fall(self._clock.monotonic())
        if new.counted_to < old.counted_to:
            return False
        if not new.is_exact:
            new.skip_to(old, partition)
            yield from self._read(partition, new, lambda: new.shard.read_from < old.shard.read_from)
        return True

    def _read(self, partition: Partition, new: ShardCopy, goes_on: Callable[[], bool]) -> Generator[None, None, None]:
        if not goes_on():
            return
        with closing(self._cluster.reader({partition: new.shard.read_from})) as reader:
            while goes_on():
                yield
                for batch in reader.poll(POLL_SECONDS):
                    new.feed(batch)
                if new.is_exact and new.size > self._room():
                    new.skim()
