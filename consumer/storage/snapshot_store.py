"""Keeps snapshots in their topic, in parts that each fit a record."""

import logging
import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import xxhash

from adbandit._errors import Denied, Refused
from adbandit._kafka.api import Batch, Partition
from consumer.storage.link import Link
from consumer.storage.snapshot import MAGIC, Snapshot
from consumer.storage.topics import is_still_there

log = logging.getLogger(__name__)

PART_BYTES = 512 << 10
KEY = re.compile(rb"\d+/(\d+)/([0-9a-f]{32})/(\d+)/(\d+)")  # shard, offset, content hash, part, parts
REPLACED = b"replaced/"  # With a journal's id, the key of a record which says that a reshard has replaced that journal.


def parts_of(snapshot: Snapshot) -> dict[bytes, bytes]:
    """By key."""
    digest, body = xxhash.xxh3_128_hexdigest(snapshot.body), snapshot.body
    pieces = [body[at : at + PART_BYTES] for at in range(0, len(body), PART_BYTES)]
    return {
        f"{snapshot.shard}/{snapshot.offset}/{digest}/{number}/{len(pieces)}".encode(): piece
        for number, piece in enumerate(pieces)
    }


class Receipt(NamedTuple):
    """What a worker keeps of a snapshot, to clean up after it later."""

    offset: int
    needs_from: int
    taken_ms: int
    keys: frozenset[bytes]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Receipt":
        return cls(snapshot.offset, snapshot.header.needs_from, snapshot.header.taken_ms, frozenset(parts_of(snapshot)))


class Shelf:
    """The parts that one shard's partition holds, after tombstones."""

    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.parts: dict[bytes, bytes] = {}
        self.replaced_journals: set[str] = set()

    def add(self, batch: Batch) -> None:
        for key, value in zip(batch.keys, batch.values, strict=True):
            if key and value is None:
                self.parts.pop(key, None)
            elif key and value is not None and KEY.fullmatch(key):
                self.parts[key] = value
            elif key and key.startswith(REPLACED):
                self.replaced_journals.add(key.removeprefix(REPLACED).decode(errors="replace"))

    def complete(self) -> Iterator[Snapshot]:
        """The snapshots that are whole and match their hash, highest offset first."""
        groups: dict[tuple[int, str], dict[int, bytes]] = defaultdict(dict)
        for key, value in self.parts.items():
            _, offset, digest, part, _ = key.decode().split("/")
            groups[int(offset), digest][int(part)] = value
        for (at, digest), pieces in sorted(groups.items(), reverse=True):
            body = b"".join(pieces[number] for number in sorted(pieces))
            if xxhash.xxh3_128_hexdigest(body) != digest or not body.startswith(MAGIC):
                log.warning("Shard %d: skipping the incomplete or corrupt snapshot at offset %d.", self.shard, at)
                continue
            snapshot = Snapshot(self.shard, at, body)
            # A worker that was frozen during a reshard may have written one of the journal that it knew.
            if snapshot.header.journal_id.hex() not in self.replaced_journals:
                yield snapshot


@dataclass
class Keeper:
    """What a shard's owner knows of its partition, and the one way to add to it."""

    kept: list[Receipt] = field(default_factory=list)  # The newest complete snapshots, newest first.
    keys: set[bytes] = field(default_factory=set)  # Every part, also of broken snapshots.

    @property
    def newest(self) -> Receipt | None:
        return self.kept[0] if self.kept else None

    def store(self, link: Link, snapshot: Snapshot, read_to: int) -> Generator[None, None, None]:
        """Yields after each part. The journal is still needed from `read_to`, whatever the snapshots need."""
        topic, number = link.layout.snapshots.name, snapshot.shard
        # 1. Write the parts. A crash here leaves an incomplete snapshot, which restore skips.
        for key, part in parts_of(snapshot).items():
            self.keys.add(key)
            link.writer.send(topic, part, key, number)
            link.writer.flush()  # Under a quota, a request would time out in the queue behind other parts.
            yield
        # 2. It is acknowledged. Keep it and the one before, and tombstone anything else that is older.
        self.kept = [Receipt.of(snapshot), *self.kept[:1]]
        spare = self.keys.difference(*(receipt.keys for receipt in self.kept))
        spare = {key for key in spare if int(key.split(b"/")[1]) <= snapshot.offset}
        for key in sorted(spare):
            link.writer.send(topic, None, key, number)
        link.writer.flush()
        self.keys -= spare
        # 3. Trim the journal below what the older of the two needs.
        if len(self.kept) == 2 and (needed := min(self.kept[1].needs_from, read_to)):
            try:
                if is_still_there(link.cluster, link.layout.journal):  # Kafka trims whichever topic has the name.
                    link.cluster.trim(Partition(link.layout.journal.name, number), needed)
            except (Denied, Refused) as error:
                log.warning("%s The journal grows until that is allowed.", error)
