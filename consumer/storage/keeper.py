"""Writes a shard's snapshots, and removes what they make spare.

A snapshot writes only the blobs that the one two before it lacks, and points to that one's records for the rest. So the
two that are kept share no record, and one that is damaged takes only its own snapshot with it.

An owner points only to records that it has written itself since the shard was assigned to it. An earlier owner may be
frozen, and delete its own when it wakes.
"""

import logging
import secrets
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_hexdigest

from adbandit._errors import Denied, Refused
from adbandit._kafka.api import Partition, Writer
from consumer.storage import snapshot_store
from consumer.storage.link import Link
from consumer.storage.snapshot import Snapshot
from consumer.storage.snapshot_store import SIGNPOST, Records, Signpost, blob_parts, body_parts, name_of
from consumer.storage.topics import is_still_there

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """Of a blob in the partition."""

    offset: int
    keys: tuple[bytes, ...]


class Receipt(NamedTuple):
    """What a worker keeps of a snapshot, to build on it and to clean up after it."""

    offset: int
    needs_from: int
    taken_ms: int
    keys: frozenset[bytes]
    places: Mapping[str, Place] = {}  # By hash, the blobs that a later snapshot may point to.

    @classmethod
    def of(cls, snapshot: Snapshot, keys: frozenset[bytes] = frozenset()) -> "Receipt":
        return cls(snapshot.offset, snapshot.header.needs_from, snapshot.header.taken_ms, keys)


@dataclass
class Keeper:
    """What a shard's owner knows of its partition, and the one way to add to it."""

    kept: list[Receipt] = field(default_factory=list)  # The newest complete snapshots, newest first.
    keys: set[bytes] = field(default_factory=set)  # Every part, also of broken snapshots.
    signpost: bytes | None = None
    _next_offset: int | None = None  # Of its next record, if nobody else writes.

    @property
    def newest(self) -> Receipt | None:
        return self.kept[0] if self.kept else None

    def forget_places(self) -> None:
        """For when another worker may have had the shard. The next two snapshots are written in full."""
        self.kept = [receipt._replace(places={}) for receipt in self.kept]

    def store(self, link: Link, snapshot: Snapshot, read_to: int) -> Generator[None, None, None]:
        """Yields after each write. The journal is still needed from `read_to`, whatever the snapshots need."""
        partition = Partition(link.layout.snapshots.name, snapshot.shard)
        # 1. Write the parts. A crash here leaves an incomplete snapshot, which restore skips.
        written = yield from self._write(link.writer, partition, snapshot)
        if not written:
            return
        # 2. It is acknowledged. Keep it and the one before, and tombstone anything else that is older.
        self.kept = [written, *self.kept[:1]]
        spare = self.keys.difference(*(receipt.keys for receipt in self.kept))
        spare = {key for key in spare if int(key.split(b"/")[1]) <= snapshot.offset}
        self._send(link.writer, partition, dict.fromkeys(sorted(spare)))
        self.keys -= spare
        # 3. Trim the journal below what the older of the two needs.
        if len(self.kept) == 2 and (needed := min(self.kept[1].needs_from, read_to)):
            try:
                if is_still_there(link.cluster, link.layout.journal):  # Kafka trims whichever topic has the name.
                    link.cluster.trim(Partition(link.layout.journal.name, snapshot.shard), needed)
            except (Denied, Refused) as error:
                log.warning("%s The journal grows until that is allowed.", error)

    def _write(self, writer: Writer, partition: Partition, snapshot: Snapshot) -> Generator[None, None, Receipt | None]:
        """None if it points to records that another writer may have deleted meanwhile."""
        shared = {digest: place for digest, place in self._reusable().items() if digest in snapshot.blobs}
        own = yield from self._write_blobs(writer, partition, snapshot, shared)
        places, name, body = shared | own, name_of(snapshot), body_parts(snapshot)
        table = np.array([(places[digest].offset, len(places[digest].keys)) for digest in snapshot.digests], "<i8")
        records = body
        if 0 < table.nbytes <= snapshot_store.PART_BYTES:  # Without it, readers go through the whole partition.
            records = body | {f"{name}/places".encode(): table.tobytes()}
        offsets = yield from self._send_in_turns(writer, partition, records)
        if shared and not self._reusable():
            return None
        first, last = offsets[next(iter(records))], offsets[next(reversed(records))]
        hashes = tuple(xxh3_128_hexdigest(memoryview(snapshot.body)[:end]) for end in snapshot.ends)
        signpost = Signpost(name, first, len(body), snapshot_store.PART_BYTES, snapshot.ends, hashes, last)
        self.signpost = signpost.pack()
        keys = frozenset(records).union(*(place.keys for place in places.values()))
        return Receipt.of(snapshot, keys)._replace(places=places)

    def _send(self, writer: Writer, partition: Partition, records: Mapping[bytes, bytes | None]) -> int:
        """Waits for Kafka, and returns the offset of the first. The signpost follows, so it is always at the end."""
        everything = {**records, SIGNPOST: self.signpost} if self.signpost else records
        for key, value in everything.items():
            writer.send(partition.topic, value, key, partition.number)
        end = writer.flush()[partition] + 1
        if end - len(everything) != self._next_offset:
            self.forget_places()
        self._next_offset = end
        return end - len(everything)

    def _reusable(self) -> Mapping[str, Place]:
        return self.kept[1].places if len(self.kept) == 2 else {}

    def _write_blobs(
        self, writer: Writer, partition: Partition, snapshot: Snapshot, shared: Mapping[str, Place]
    ) -> Generator[None, None, dict[str, Place]]:
        token, records, keys = secrets.token_hex(4), Records(), {}
        for digest, blob in snapshot.blobs.items():
            if digest not in shared:
                parts = blob_parts(snapshot, blob, token)
                records.update(parts)
                keys[digest] = tuple(parts)
        offsets = yield from self._send_in_turns(writer, partition, records)
        return {digest: Place(offsets[own[0]], own) for digest, own in keys.items()}

    def _send_in_turns(
        self, writer: Writer, partition: Partition, records: Records
    ) -> Generator[None, None, dict[bytes, int]]:
        """Returns their offsets. Under a quota, a request would time out in the queue behind too many others."""
        offsets: dict[bytes, int] = {}
        for turn in _turns(records):
            self.keys.update(turn)
            first = self._send(writer, partition, turn)
            offsets.update((key, offset) for offset, key in enumerate(turn, first))
            yield
        return offsets


def _turns(records: Records) -> list[Records]:
    """Each holds as many bytes as one part, at most."""
    turns: list[Records] = []
    room = 0
    for key, value in records.items():
        if len(value) > room:
            turns.append({})
            room = snapshot_store.PART_BYTES
        turns[-1][key] = value
        room -= len(value)
    return turns
