"""Takes deleted campaigns off the recommendations topic.

A campaign first gets a last recommendation with nothing to show, since some readers skip tombstones. Its tombstone
follows later, so that compaction cannot take that record from a reader who is briefly away.

A shard does not remember its deleted campaigns. So the worker also reads the topic, for the leftovers of a worker that
died or stalled, of a reshard, or of an earlier release.
"""

import logging
import math
from collections import OrderedDict
from collections.abc import Generator
from contextlib import closing

from pydantic_core import to_json

from adbandit._errors import Denied
from adbandit._kafka.api import Batch, Partition, Writer
from adbandit._kafka.scan import scan
from consumer.clock import Clock, Every, iso_time
from consumer.journal.hashing import shard_of
from consumer.learner.shard import Shard
from consumer.storage.link import Link

log = logging.getLogger(__name__)

TOMBSTONE_AFTER_SECONDS = 30
LOOK_SECONDS = 30
QUIET_MS = 60_000  # A campaign that has been published since then may have an owner who knows better.
MOST_AT_ONCE = 1000
# It has every field that a reader may expect.
NOTHING_TO_SHOW: dict[str, object] = {
    "ad": None,
    "weights": {},
    "policy": "uniform",
    "impressions": 0,
    "clicks": 0,
    "holdout": 0.0,
}


class Tombstones:
    def __init__(self, topic: str, clock: Clock) -> None:
        self._topic, self._clock = topic, clock
        self._looking: Generator[None, None, None] | None = None
        self.start_over()

    def start_over(self) -> None:
        """After an assignment, the whole topic is read again."""
        self.stop_looking()
        self._turn = Every(self._clock, LOOK_SECONDS, at_once=True)
        self._positions: dict[Partition, int] = {}
        self._own_records = 0  # How many of those after the positions it has written itself.
        self._leftovers: dict[str, tuple[int, Shard]] = {}  # Each with when it was last published.
        self._awaiting: OrderedDict[str, tuple[float, Shard]] = OrderedDict()  # Each with when its tombstone is due.
        self._has_more = False

    def stop_looking(self) -> None:
        if self._looking:
            self._looking.close()
            self._looking = None

    @property
    def busy(self) -> bool:
        return self._has_more or self._looking is not None

    def note_own(self, records: int) -> None:
        self._own_records += records

    def write(self, shards: list[Shard], writer: Writer) -> None:
        """`shards` have caught up. Each keeps a name until Kafka has its last recommendation."""
        for shard in shards:
            if shard.catalog.gone:
                self._say_deleted(shard, sorted(shard.catalog.gone - shard.catalog.campaigns.keys()), writer)
                shard.catalog.gone = set()
        now = self._clock.monotonic()
        due: list[str] = []
        while self._next_due() <= now and len(due) < MOST_AT_ONCE:
            name, (_, shard) = self._awaiting.popitem(last=False)
            if name not in shard.catalog.campaigns:
                due.append(name)
        self._has_more = self._next_due() <= now
        self._send(dict.fromkeys(due), writer)

    def _next_due(self) -> float:
        return next((due for due, _ in self._awaiting.values()), math.inf)

    def _say_deleted(self, shard: Shard, names: list[str], writer: Writer) -> None:
        for start in range(0, len(names), MOST_AT_ONCE):
            when = {"sequence": shard.outline.sequence, "timestamp": iso_time(self._clock.now_ms())}
            message = NOTHING_TO_SHOW | {"deleted": True} | when
            some = names[start : start + MOST_AT_ONCE]
            self._send({name: to_json({"campaign": name} | message) for name in some}, writer)
        due = self._clock.monotonic() + TOMBSTONE_AFTER_SECONDS, shard
        for name in names:
            self._leftovers.pop(name, None)
            self._awaiting[name] = due
            self._awaiting.move_to_end(name)

    def _send(self, values: dict[str, bytes | None], writer: Writer) -> None:
        if values:
            for name, value in values.items():
                writer.send(self._topic, value, name.encode())
            writer.flush()
            self.note_own(len(values))

    def look_for_leftovers(self, link: Link, shards: list[Shard]) -> None:
        """Does one slice of that. `shards` are all that the worker owns."""
        if not self._looking and shards and self._turn.due():
            self._looking = self._look(link, shards)
        if self._looking:
            try:
                next(self._looking)
            except StopIteration:
                self._looking = None
            except Denied as error:
                log.warning("%s Until that is allowed, a deleted campaign may be left on the topic.", error)
                self._looking, self._turn = None, Every(self._clock, math.inf)

    def _look(self, link: Link, shards: list[Shard]) -> Generator[None, None, None]:
        assert link.layout.recommendations
        partitions, by_number = link.layout.recommendations.partitions, {shard.number: shard for shard in shards}
        ends, own_records = link.cluster.end_offsets(partitions), self._own_records
        # A worker that is alone on the topic has no need to read its own records.
        if not self._positions or sum(ends.values()) - sum(self._positions.values()) != own_records:
            oldest = link.cluster.start_offsets(partitions)
            starts = {partition: max(start, self._positions.get(partition, 0)) for partition, start in oldest.items()}
            with closing(scan(link.cluster, starts, ends)) as polls:
                for batches in polls:
                    for batch in batches:
                        self._read(batch, by_number, link.layout.shards)
                    yield
        self._positions = ends
        self._own_records -= own_records
        self._hand_in_quiet_leftovers()

    def _read(self, batch: Batch, by_number: dict[int, Shard], shard_count: int) -> None:
        now_ms = self._clock.now_ms()
        latest = {key: at for at, key in enumerate(batch.keys) if key}
        for key, at in latest.items():
            try:
                name = key.decode()
            except UnicodeError:
                continue
            shard = by_number.get(shard_of(name, shard_count))
            if not shard or batch.values[at] is None or name in shard.catalog.campaigns or name in self._awaiting:
                self._leftovers.pop(name, None)
            else:
                self._leftovers[name] = min(batch.timestamps[at], now_ms), shard

    def _hand_in_quiet_leftovers(self) -> None:
        """A shard that is being rebuilt does not know its campaigns yet."""
        now_ms, waiting = self._clock.now_ms(), {}
        for name, (published_ms, shard) in self._leftovers.items():
            if name in shard.catalog.campaigns:
                continue
            knows_all = shard.outline.prepared and not shard.outline.imports.incomplete
            if knows_all and abs(now_ms - published_ms) >= QUIET_MS and shard.catalog.gone is not None:
                shard.catalog.gone.add(name)
            else:
                waiting[name] = published_ms, shard
        self._leftovers = waiting
