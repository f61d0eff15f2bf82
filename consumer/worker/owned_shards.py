"""The shards that a worker owns: restoring them, feeding them and taking their snapshots."""

import logging
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import Enum

from adbandit._kafka.api import Batch, Partition
from consumer.clock import Clock, Every
from consumer.learner import reader
from consumer.learner.join import carrying
from consumer.learner.shard import Shard
from consumer.storage.keeper import Keeper
from consumer.storage.link import Link
from consumer.storage.restore import find_origins
from consumer.storage.snapshot import Snapshot
from consumer.storage.topics import of_one_journal

log = logging.getLogger(__name__)

STORING_SECONDS = 1  # In one step. Under a quota, a whole snapshot may take minutes.


class Phase(Enum):
    WAITING = "There is no connection, or its partitions have no leader. It keeps whatever state it has."
    LOADING = "Its snapshot is being read."
    CATCHING_UP = "It is fed the journal: first its remembered ids, then all up to the end as of this assignment."
    LIVE = "It learns and publishes."


MOVES = {
    Phase.WAITING: {Phase.WAITING, Phase.LOADING, Phase.CATCHING_UP},
    Phase.LOADING: {Phase.WAITING, Phase.CATCHING_UP},
    Phase.CATCHING_UP: {Phase.WAITING, Phase.LIVE},
    Phase.LIVE: {Phase.WAITING},
}


@dataclass
class Owned:
    partition: Partition  # Of the journal.
    snapshot_timer: Every
    phase: Phase = Phase.WAITING
    shard: Shard | None = None  # None until it has been loaded.
    keeper: Keeper = field(default_factory=Keeper)
    end: int = 0  # Of the journal: as of this assignment until it is live, and then as last asked.
    read_to: int = 0  # The shard is ahead of this while its own records have yet to be read back.
    had_large_command: bool = False  # Since its last snapshot.

    def move(self, phase: Phase) -> None:
        if phase not in MOVES[self.phase]:
            raise RuntimeError(f"{self.partition} cannot go from {self.phase.name} to {phase.name}.")
        self.phase = phase


class OwnedShards:
    def __init__(self, snapshot_interval_seconds: float, clock: Clock) -> None:
        self._interval, self._clock = snapshot_interval_seconds, clock
        self.owned: dict[int, Owned] = {}
        self.lock = threading.Lock()  # Held while shards change, since scrapes run on other threads.
        self._loading: Generator[None, None, None] | None = None
        self._storing: Generator[None, None, None] | None = None

    def having(self, phase: Phase) -> list[Owned]:
        return [each for each in self.owned.values() if each.phase is phase]

    @property
    def live(self) -> list[Shard]:
        return [each.shard for each in self.having(Phase.LIVE) if each.shard]

    @property
    def ready(self) -> bool:
        return len(self.having(Phase.LIVE)) == len(self.owned)

    def suspend(self) -> None:
        """Whatever is assigned next, state already built stays right for its offset."""
        if self._loading:
            self._loading.close()
            self._loading = None
        self._storing = None  # Its parts are removed along with a later snapshot's predecessors.
        for each in self.owned.values():
            each.move(Phase.WAITING)
            each.keeper.forget_places()

    def forget(self, number: int) -> None:
        with self.lock:
            self.owned.pop(number, None)

    def assign(self, link: Link, partitions: set[Partition]) -> None:
        self.suspend()
        with self.lock:
            self.owned = {
                p.number: self.owned.get(p.number) or Owned(p, Every(self._clock, self._interval))
                for p in sorted(partitions)
            }
        readable = link.layout.readable_shards
        for partition, end in link.cluster.end_offsets(partitions.intersection(link.layout.journal.led)).items():
            each = self.owned[partition.number]
            if each.shard:
                self._follow(link, each, each.shard, end)
            elif partition.number in readable:
                each.move(Phase.LOADING)
        if loading := self.having(Phase.LOADING):
            self._loading = self._load(link, [each.partition.number for each in loading])

    def _load(self, link: Link, numbers: list[int]) -> Generator[None, None, None]:
        with of_one_journal(link.cluster, link.layout):
            origins = yield from find_origins(link.cluster, link.layout, numbers)
        for origin in origins:
            each, shard = self.owned[origin.number], origin.shard()
            shard.catalog.gone = set(shard.catalog.erased)
            with self.lock:
                each.shard, each.keeper = shard, origin.keeper
            self._follow(link, each, shard, origin.end)
            yield

    def _follow(self, link: Link, each: Owned, shard: Shard, end: int) -> None:
        each.move(Phase.CATCHING_UP)
        each.end = end
        link.member.seek(each.partition, shard.read_from)
        link.member.resume(each.partition)

    def advance(self, link: Link) -> None:
        """Does one slice of loading, and notes which shards have caught up."""
        if self._loading:
            next(self._loading, None)
        for each in self.having(Phase.CATCHING_UP):
            if each.shard and each.shard.whole:
                # The last offsets may hold no record, so the position counts too.
                reached = max(link.member.position(each.partition) or 0, each.shard.outline.offset)
                if reached >= each.end:
                    each.move(Phase.LIVE)
                    log.info(
                        "Shard %d is ready, with %d campaigns.", each.shard.number, len(each.shard.catalog.campaigns)
                    )

    def survey(self, link: Link) -> None:
        for partition, end in link.cluster.end_offsets([each.partition for each in self.having(Phase.LIVE)]).items():
            self.owned[partition.number].end = end

    def carry(self, link: Link) -> None:
        """Writes ids with long windows again, so that the shorter-lived ones behind them can be forgotten."""
        for shard in self.live:
            for carried in carrying.due(shard.join):
                link.send_to_shard(shard, carried, self._clock.now_ms())
                link.writer.flush()

    def feed(self, batch: Batch) -> None:
        each = self.owned[batch.partition.number]
        assert each.shard, "a partition is read only once its shard is loaded"
        each.read_to = batch.offsets[-1] + 1
        with self.lock:
            reader.feed(each.shard, batch)

    def feed_if_next(self, written: Batch) -> None:
        """Takes a record that this worker journaled without waiting to read it back, if none came before it."""
        each = self.owned.get(written.partition.number)
        if each and each.shard and each.phase is Phase.LIVE and written.offsets[0] == each.shard.outline.offset:
            with self.lock:
                reader.feed(each.shard, written)

    def snapshot(self, link: Link, everything: bool = False) -> None:
        """Works on the snapshot of one shard that is due, or saves all that have changed."""
        with self.lock:
            for live in self.live:
                live.counts.histories.put_away_used_once()
        if self._storing:
            self._go_on_storing(to_the_end=everything)
            if not everything:
                return
        for number in link.layout.readable_shards:
            if not (each := self.owned.get(number)) or not (shard := each.shard) or not shard.whole:
                continue
            newest = each.keeper.newest
            # The first is taken at once: it is what reveals a journal that is later re-created.
            # So is one after a large command, which every reader would otherwise have to put together.
            each.had_large_command |= bool(shard.outline.pieces)
            is_urgent = (not newest or each.had_large_command) and not shard.outline.pieces
            if shard.outline.offset > (newest.offset if newest else 0) and (
                everything or is_urgent or each.snapshot_timer.due()
            ):
                each.had_large_command = False
                with self.lock:
                    snapshot = Snapshot.of(shard, link.layout.journal.id, self._clock.now_ms())
                    shard.counts.histories.put_away_idle()
                self._storing = each.keeper.store(link, snapshot, each.read_to)
                self._go_on_storing(to_the_end=everything)
                if not everything:
                    return

    def _go_on_storing(self, to_the_end: bool) -> None:
        deadline = self._clock.monotonic() + STORING_SECONDS
        for _ in self._storing or ():
            if not to_the_end and self._clock.monotonic() > deadline:
                return
        self._storing = None
