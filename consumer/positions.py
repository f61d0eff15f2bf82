"""Decides where intake reads each input partition from. No offset is ever reset in silence."""

import logging
from collections.abc import Collection

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster, Partition
from consumer.clock import Clock
from consumer.commands import Rewind, Start
from consumer.journal import source_name
from consumer.settings import Settings
from consumer.shard import Shard
from consumer.state import append_commands, read_shards
from consumer.topics import Layout

log = logging.getLogger(__name__)


class Positions:
    def __init__(self, cluster: Cluster, settings: Settings, layout: Layout, clock: Clock) -> None:
        self._cluster, self._settings, self._layout, self._clock = cluster, settings, layout, clock
        self.names = {p: source_name(topic.id, p.number) for topic in layout.inputs for p in topic.partitions}

    def note(self, partition: Partition) -> str:
        """Goes with a commit, which is only good for this journal and this incarnation of the topic."""
        return f"{self._layout.journal.id}/{self.names[partition]}"

    def first_apply_is_complete(self) -> bool:
        """A shard's first record is always a declaration, since intake waits for this."""
        return all(self._cluster.end_offsets(self._layout.journal.partitions).values())

    def resume(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        committed = self._cluster.committed(self._settings.app_id)
        starts, ends = self._cluster.start_offsets(partitions), self._cluster.end_offsets(partitions)
        positions = {
            partition: commit.offset
            for partition, commit in committed.items()
            if partition in partitions and commit.note == self.note(partition)
        }
        # Commits expire, and they trail the journal, which has the last word.
        if unsure := [p for p in partitions if not starts[p] <= positions.get(p, -1) <= ends[p]]:
            journaled = self._journaled()
            starts, ends = self._cluster.start_offsets(partitions), self._cluster.end_offsets(partitions)
            for partition in unsure:
                known = [at for at in (journaled.get(partition), positions.get(partition)) if at is not None]
                if not known:
                    log.warning("%s is new or was re-created. Reading it from its beginning.", partition)
                at = max(known, default=0)
                positions[partition] = self._cross_gap(partition, at, starts[partition], ends[partition])
        return positions

    def _journaled(self) -> dict[Partition, int]:
        """The offsets that every shard has reached. On the first start, this also sets them."""
        shards = read_shards(self._cluster, self._layout, counts_events=False)
        progress = [shard.progress for shard in shards]
        if unstarted := [number for number, each in enumerate(progress) if not each.started]:
            if any(shard.book.importing for shard in shards):
                raise Unavailable("An import is incomplete. If it is not running, run it again with --overwrite.")
            agreed = next((each.positions for each in progress if each.started), None)
            start = Start(positions=self._first_positions(shards) if agreed is None else agreed)
            append_commands(self._cluster, self._layout, dict.fromkeys(unstarted, start), self._clock.now_ms())
            return self._journaled()  # Another worker's start may have come first.
        return {
            partition: min(each.positions.get(name, 0) for each in progress)
            for partition, name in self.names.items()
            if any(name in each.positions for each in progress)
        }

    def _first_positions(self, shards: list[Shard]) -> dict[str, int]:
        cuts = [cut for shard in shards for cut in shard.book.cuts]
        if (start := self._settings.start_from) == "earliest":
            offsets = self._cluster.start_offsets(self.names)
        elif start == "latest":
            offsets = self._cluster.end_offsets(self.names)
        else:
            offsets = self._cluster.offsets_at(self.names, int(start.timestamp() * 1000))
        log.info("First start: reading from %s.", "where the import left off" if any(cuts) else start)
        return {
            name: min((cut[name] for cut in cuts if name in cut), default=offsets[partition])
            for partition, name in self.names.items()
        }

    def _cross_gap(self, partition: Partition, at: int, start: int, end: int) -> int:
        if start <= at <= end:
            return at
        if at < start:
            gap = f"offsets {at} to {start - 1} were deleted before they were counted"
        else:
            gap = f"it was counted up to offset {at} but now ends at {end}, so Kafka lost records"
        if not self._settings.accept_gap:
            raise AdbanditError(f"{partition} has a gap: {gap}. To go on without them, run once with --accept-gap.")
        log.warning("Accepting a gap in %s: %s.", partition, gap)
        if at < start:
            return start
        rewind = dict.fromkeys(range(self._layout.shards), Rewind(positions={self.names[partition]: end}))
        append_commands(self._cluster, self._layout, rewind, self._clock.now_ms())
        return end
