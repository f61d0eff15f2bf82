"""Intake: validates input records and appends them to the journal. One instance serves one assignment.

It keeps nothing that matters. After any failure it is dropped, and a new one reads again from the commits.

That also gets it past a shard, or a dead letters topic, without a leader. It serves the rest and leaves the commits
where they are. When the leader is back the input is read again, and the shards that have a row already drop it.
"""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic_core import to_json

from adbandit._kafka.api import Batch, Commit, Partition
from consumer.clock import Clock, Every
from consumer.config.settings import Settings
from consumer.decoding.decoder import Decoder
from consumer.intake.alignment import Source, releasable
from consumer.intake.common_values import CommonValues
from consumer.intake.linger import Linger
from consumer.intake.start_offsets import StartOffsets
from consumer.intake.undecoded import Undecoded
from consumer.journal import record
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import Entry, Events, Listing, Section
from consumer.journal.hashing import ROUTE_MASK
from consumer.journal.rows import FEATURE_FIELDS, Rows, goes_everywhere, has_lists, joined, value_hashes_in, with_fields
from consumer.storage.link import Link

log = logging.getLogger(__name__)

PAUSE_ROWS = 100_000  # A partition this far ahead of the others is not fetched,
RESUME_ROWS = 25_000  # until it is down to this.
DELIVERING_SECONDS = 1


class Intake:
    def __init__(
        self, link: Link, settings: Settings, clock: Clock, decoders: Mapping[str, Decoder], common: CommonValues
    ) -> None:
        self._link, self._settings, self._clock, self._decoders = link, settings, clock, decoders
        self.start_offsets = StartOffsets(link.cluster, settings, link.layout, clock)
        self.linger = Linger(settings.linger_seconds)
        self.sources: dict[Partition, Source] = {}
        self._listing = Listing(0, {})
        impressions = decoders[settings.impressions_topic].readers[0]
        self._names, self._lists = impressions.names, impressions.lists
        self._common = common
        self._complain = Every(clock, 60, at_once=True)
        self._undecoded = Undecoded(self._decode, clock)
        self._opened_at: dict[Partition, int] = {}
        self._has_letters = bool(link.layout.dead_letters and link.layout.dead_letters.led)

    def open(self, partitions: set[Partition]) -> None:
        now = self._clock.monotonic()
        self._opened_at = self.start_offsets.resume(partitions.difference(self._link.layout.leaderless))
        for partition, at in sorted(self._opened_at.items()):
            self.sources[partition] = Source(partition, self.start_offsets.names[partition], at, at, now)
            self._link.member.seek(partition, at)
            self._link.member.resume(partition)

    def survey(self, layout_seen_ms: int) -> None:
        """Notes where each partition ends. Its mark is journaled once it has been read that far."""
        self._listing = Listing(layout_seen_ms, {topic.id: topic.size for topic in self._link.layout.inputs})
        ends, highs = self._link.cluster.end_offsets(self.sources), self._link.cluster.high_watermarks(self.sources)
        for partition, source in self.sources.items():
            if source.read_to >= source.end:
                source.heard_at = self._clock.monotonic()
            source.behind_transaction = source.high_watermark > source.read_to >= ends[partition]
            source.end, source.high_watermark = ends[partition], highs[partition]
            source.goal = source.goal or (layout_seen_ms, source.high_watermark)

    def blocked(self) -> Iterator[tuple[Partition, str]]:
        """The partitions that cannot be read for now, each with the cause."""
        for partition, source in list(self.sources.items()):
            if partition in self._undecoded:
                yield partition, "decoder"
            elif source.behind_transaction:
                yield partition, "open_transaction"

    def records_waiting(self) -> int:
        """In Kafka, as of the last survey, in the partitions that are delivering."""
        since = self._clock.monotonic() - DELIVERING_SECONDS
        delivering = (source for source in self.sources.values() if not source.paused and source.heard_at > since)
        return sum(max(0, source.end - source.read_to) for source in delivering)

    def read(self, batch: Batch) -> None:
        self._undecoded.offer(batch)

    def _decode(self, batch: Batch) -> None:
        rows, rejects = self._decoders[batch.partition.topic](batch)
        self.sources[batch.partition].add(rows, batch.offsets[-1] + 1, self._clock.monotonic())
        if rejects and self._has_letters:
            self._dead_letter(batch.partition, rejects)

    def write(self) -> list[Batch]:
        """Journals the rows that are due. Returns the records, as a reader of the journal will get them."""
        self._undecoded.retry()
        sources, now, written = list(self.sources.values()), self._clock.monotonic(), []
        for source in sources:
            # Transaction markers and aborted records use up offsets.
            if source.read_to < source.high_watermark and source.partition not in self._undecoded:
                source.read_to = max(source.read_to, self._link.member.position(source.partition) or 0)
        counts = releasable(sources, now)
        if self.linger.should_write(sum(counts), now):
            # Each round takes an equal share of every partition, so that they stay level within a large poll.
            for rounds_left in range(sum(counts) * self._bytes_per_row() // record.MAX_ROW_BYTES + 1, 0, -1):
                shares = [-(-count // rounds_left) for count in counts]
                written += self._append(sources, shares)
                counts = [count - share for count, share in zip(counts, shares, strict=True)]
            if self._names.bytes > record.FEW_NAME_BYTES:
                self._names.keep_only({value for source in sources for value in value_hashes_in(source.rows)})
            if self._lists.bytes > record.FEW_LIST_BYTES:
                waiting = (source.rows["eligible"].tolist() for source in sources if has_lists(source.rows))
                self._lists.keep_only(set().union(*waiting))
        for source in sources:
            if source.ahead != (len(source.rows) >= (RESUME_ROWS if source.ahead else PAUSE_ROWS)):
                source.ahead, source.heard_at = not source.ahead, now
            if source.paused != (source.ahead or source.partition in self._undecoded):
                source.paused = not source.paused
                (self._link.member.pause if source.paused else self._link.member.resume)(source.partition)
        return written

    def _bytes_per_row(self) -> int:
        fields = {name for source in self.sources.values() for name in source.rows.dtype.names or ()}
        size = with_fields(fields).itemsize
        if self._names.bytes > record.FEW_NAME_BYTES:
            size += self._names.longest * len(fields.intersection(FEATURE_FIELDS))
        if self._lists.bytes > record.FEW_LIST_BYTES:
            size += self._lists.longest
        return size

    def commits(self) -> dict[Partition, Commit]:
        whole = self._has_letters and not self._link.layout.journal.leaderless
        offsets = {p: source.journaled_to for p, source in self.sources.items()} if whole else self._opened_at
        return {partition: Commit(at, self.start_offsets.note(partition)) for partition, at in offsets.items()}

    def _append(self, sources: list[Source], counts: list[int]) -> list[Batch]:
        # 1. Take the rows. A mark goes in the same record as the last rows before it.
        runs, sections = [], []
        for source, count in zip(sources, counts, strict=True):
            rows, end = source.take(count)
            mark = 0
            if source.goal and end >= source.goal[1]:
                mark, source.goal = source.goal[0], None
            if count or mark:
                runs.append((source, rows))
                sections.append(Section(source.name, count, end, mark))
        if not sections:
            return []
        # 2. Send each shard one record.
        listing = self._listing if any(section.mark for section in sections) else None
        layout, stamp, values = self._link.layout, self._clock.now_ms(), {}
        names = self._common.names_to_journal([rows for _, rows in runs], self._names.names)
        for shard, events in by_shard([rows for _, rows in runs], sections, listing, layout.shards).items():
            if shard in layout.journal.leaderless:
                continue
            events = events._replace(names=names, with_sales=bool(self._settings.conversions_topic))
            if has_lists(events.rows):
                events = events._replace(lists=EligibleLists.used_by(events.rows["eligible"], self._lists.lists))
            value = record.encode(Entry(layout.shards, stamp, events, layout.address))
            values[Partition(layout.journal.name, shard)] = value
            self._link.writer.send(layout.journal.name, value, partition=shard)
        # 3. Wait for all of them, so that no later record can overtake one that fails.
        offsets = self._link.writer.flush()
        # 4. Only now may the offsets be committed.
        for (source, _), section in zip(runs, sections, strict=True):
            source.journaled_to = section.end
        return [Batch(at, [offsets[at]], [stamp], [None], [value]) for at, value in values.items()]

    def _dead_letter(self, partition: Partition, rejects: list[tuple[int, str]]) -> None:
        topic = self._settings.topic("dead-letters")
        for offset, reason in rejects:
            letter = {
                "reason": reason,
                "topic": partition.topic,
                "partition": partition.number,
                "offset": offset,
            }
            self._link.writer.send(topic, to_json(letter))
        # Before their rows are journaled: a worker that resumes from the journal will not read them again.
        self._link.writer.flush()
        if self._complain.due():
            log.warning("Invalid record at %d of %s: %s. All are in %s.", offset, partition, reason, topic)


def by_shard(runs: list[Rows], sections: list[Section], listing: Listing | None, shards: int) -> dict[int, Events]:
    """Splits rows by the shard of their campaign. Marks and nameless events go to every shard."""
    rows, section_of = joined(runs), np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    route = (rows["target"] & ROUTE_MASK).astype(np.uint16) % shards
    result, nameless = {}, goes_everywhere(rows)
    for shard in range(shards) if listing or nameless.any() else np.flatnonzero(np.bincount(route)).tolist():
        at = np.flatnonzero((route == shard) | nameless)
        counts = np.bincount(section_of[at], minlength=len(runs)).tolist()
        own = [s._replace(rows=count) for s, count in zip(sections, counts, strict=True) if count or s.mark]
        result[shard] = Events(rows.take(at), own, listing)
    return result
