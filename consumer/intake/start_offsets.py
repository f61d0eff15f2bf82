"""Decides where intake reads each input partition from. No offset is ever reset in silence."""

import logging
from collections.abc import Collection

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster, Partition
from consumer.clock import Clock, iso_time
from consumer.config.settings import Settings
from consumer.intake import mappings
from consumer.intake.shared_history import clicks_are_whole_from
from consumer.journal.entry import source_name
from consumer.learner.campaigns.imports import INCOMPLETE
from consumer.learner.commands.inputs import Rewind, Start
from consumer.learner.outline import Outline
from consumer.storage.state import append_commands, read_outlines
from consumer.storage.topics import Layout

log = logging.getLogger(__name__)


class NotDeclaredYet(Exception):
    """The first `apply` or `import` has not reached every shard. Events that were read now would not count."""


class StartOffsets:
    def __init__(self, cluster: Cluster, settings: Settings, layout: Layout, clock: Clock) -> None:
        self._cluster, self._settings, self._layout, self._clock = cluster, settings, layout, clock
        self.names = {p: source_name(topic.id, p.number) for topic in layout.inputs for p in topic.partitions}
        self._mapping = mappings.label(settings)
        self._led = [partition for topic in layout.inputs for partition in topic.led]

    def note(self, partition: Partition) -> str:
        """Goes with a commit, which is only good for this journal and this incarnation of the topic."""
        return f"{self._layout.journal.id}/{self.names[partition]}{self._mapping}"

    def first_apply_has_begun(self) -> bool:
        return all(self._cluster.end_offsets(self._layout.journal.led).values())

    def resume(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """Leaves out those whose position only a shard without a leader knows."""
        committed = self._cluster.committed(self._settings.app_id, partitions)
        starts, ends = self._cluster.start_offsets(partitions), self._cluster.high_watermarks(partitions)
        positions = {
            partition: commit.offset
            for partition, commit in committed.items()
            if _place(commit.note) == _place(self.note(partition))
        }
        # Commits expire, and they trail the journal, which has the last word.
        if unsure := [p for p in partitions if not starts[p] <= positions.get(p, -1) <= ends[p]]:
            if len(self._layout.readable_shards) < self._layout.shards:
                log.warning("%d input partitions wait until every shard has a leader.", len(unsure))
                return {partition: at for partition, at in positions.items() if partition not in unsure}
            journaled = self._journaled()
            starts, ends = self._cluster.start_offsets(partitions), self._cluster.high_watermarks(partitions)
            for partition in unsure:
                known = [at for at in (journaled.get(partition), positions.get(partition)) if at is not None]
                if not known:
                    log.warning("%s is new or was re-created. Reading it from its beginning.", partition)
                # Conversions may be switched on long after their topic has begun to expire.
                added = partition.topic not in (self._settings.impressions_topic, self._settings.clicks_topic)
                at = max(known, default=starts[partition] if added else 0)
                positions[partition] = self._cross_gap(partition, at, starts[partition], ends[partition])
        return positions

    def _journaled(self) -> dict[Partition, int]:
        """The offsets that every shard has reached. On the first start, this also sets them."""
        shards = read_outlines(self._cluster, self._layout)
        progress = [shard.watermarks for shard in shards]
        if unstarted := [number for number, each in enumerate(progress) if not each.started]:
            if not all(shard.prepared for shard in shards):
                raise NotDeclaredYet
            if any(shard.imports.incomplete for shard in shards):
                raise Unavailable(INCOMPLETE)
            agreed = next((Start(positions=p.positions, postponed=p.postponed) for p in progress if p.started), None)
            start = agreed or self._first_start(shards)
            append_commands(self._cluster, self._layout, dict.fromkeys(unstarted, start), self._clock.now_ms())
            return self._journaled()  # Another worker's start may have come first.
        journaled = {}
        for partition in self._led:
            name = self.names[partition]
            reached = [each.positions.get(name) for each in progress]
            if None in reached and name in (postponed := progress[0].postponed):
                first = self._offsets_from(postponed[name], [partition])[partition]
                journaled[partition] = min(first if at is None else at for at in reached)
            elif any(at is not None for at in reached):
                journaled[partition] = min(at or 0 for at in reached)
        return journaled

    def _first_start(self, shards: list[Outline]) -> Start:
        cuts = [cut for shard in shards for cut in shard.imports.cuts_in_use]
        if (start := self._settings.start_from) == "latest":
            time_ms, offsets = self._clock.now_ms(), self._cluster.end_offsets(self._led)
        else:
            time_ms = shards[0].imports.taken_ms * any(cuts) if start == "earliest" else int(start.timestamp() * 1000)
            offsets = self._offsets_from(time_ms, self._led)
            if not any(cuts):
                offsets |= self._impressions_with_clicks(time_ms)
        log.info("First start: reading from %s.", "where the import left off" if any(cuts) else start)
        positions = {self.names[partition]: offset for partition, offset in offsets.items()}
        for name in self.names.values():
            if imported := [cut[name] for cut in cuts if name in cut]:
                positions[name] = min(imported)
        return Start(positions=positions, postponed={n: time_ms for n in self.names.values() if n not in positions})

    def _impressions_with_clicks(self, time_ms: int) -> dict[Partition, int]:
        """Where to start in the impressions, if the clicks on those from `time_ms` on are partly deleted."""
        topics = self._settings.impressions_topic, self._settings.clicks_topic
        impressions, clicks = ([partition for partition in self._led if partition.topic == name] for name in topics)
        whole_from = (
            0
            if impressions == clicks
            else clicks_are_whole_from(self._cluster, impressions, clicks, self._clock.now_ms())
        )
        if whole_from <= time_ms:
            return {}
        log.warning(
            "%s has lost its clicks from before %s, so earlier impressions are skipped.",
            topics[1],
            iso_time(whole_from),
        )
        return self._cluster.offsets_at(impressions, whole_from)

    def _offsets_from(self, time_ms: int, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._cluster.offsets_at(partitions, time_ms) if time_ms else self._cluster.start_offsets(partitions)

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


def _place(note: str) -> str:
    return mappings.LABEL.sub("", note)
