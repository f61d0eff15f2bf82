"""The records that hold snapshots in their topic, and how whole snapshots are found among them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec
import xxhash

from adbandit._kafka.api import Batch
from consumer.journal.stored import VERSION
from consumer.learner.tables.blob import Blob
from consumer.storage.snapshot import MAGIC, Snapshot

log = logging.getLogger(__name__)

PART_BYTES = 512 << 10
KEY = re.compile(rb"\d+/(\d+)/([0-9a-f]{32})/(\d+)/(\d+)")  # shard, offset, content hash, part, parts
BLOB_KEY = re.compile(rb"\d+/\d+/blob-[0-9a-f]+/(([0-9a-f]{32})/(\d+)/(\d+))")  # The same, with its writer's token.
PLACES_KEY = re.compile(rb"\d+/\d+/[0-9a-f]{32}/places")
SIGNPOST = b"newest"  # The key of the record that says where the newest snapshot is.
SIGNPOST_START = b"ADBN" + VERSION.to_bytes(2, "little")
REPLACED = b"replaced/"  # With a journal's id, the key of a record which says that a reshard has replaced that journal.

Records = dict[bytes, bytes]  # Values by key.


class Signpost(NamedTuple):
    """Where a snapshot's records are."""

    name: str  # As from `name_of`.
    first_at: int  # The offset of the body's first part.
    parts: int
    part_bytes: int
    ends: tuple[int, ...]  # As in `Snapshot`.
    hashes: tuple[str, ...]  # Of the body up to each of those.
    last_at: int  # The offset of its last record, which says where its blobs are if it has any.

    def pack(self) -> bytes:
        return SIGNPOST_START + msgspec.json.encode(self)

    @classmethod
    def of(cls, value: bytes | None) -> "Signpost | None":
        """None for one that is not understood, since a reader can do without it."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode((value or b"").removeprefix(SIGNPOST_START), type=cls)
        return None


def _cut(prefix: str, data: bytes) -> Records:
    starts = range(0, len(data), PART_BYTES)
    return {f"{prefix}/{number}/{len(starts)}".encode(): data[at : at + PART_BYTES] for number, at in enumerate(starts)}


def name_of(snapshot: Snapshot) -> str:
    """The start of its keys."""
    return f"{snapshot.shard}/{snapshot.offset}/{xxhash.xxh3_128_hexdigest(snapshot.body)}"


def body_parts(snapshot: Snapshot) -> Records:
    return _cut(name_of(snapshot), snapshot.body)


def blob_parts(snapshot: Snapshot, blob: Blob, token: str) -> Records:
    return _cut(f"{snapshot.shard}/{snapshot.offset}/blob-{token}/{blob.digest}", blob.read())


def parts_of(snapshot: Snapshot) -> Records:
    """All that a reader of the whole partition needs."""
    records: Records = {}
    for blob in snapshot.blobs.values():
        records |= blob_parts(snapshot, blob, "0")
    return records | body_parts(snapshot)


class Shelf:
    """The records that one shard's partition holds, after tombstones."""

    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.parts: Records = {}
        self.signpost: bytes | None = None
        self.replaced_journals: set[str] = set()
        self._last_copies: dict[bytes, bytes] = {}  # The latest key of each part of a blob.

    def add(self, batch: Batch) -> None:
        for key, value in zip(batch.keys, batch.values, strict=True):
            if not key:
                continue
            if key == SIGNPOST:
                self.signpost = value
            elif value is None:
                self.parts.pop(key, None)
            elif KEY.fullmatch(key) or PLACES_KEY.fullmatch(key):
                self.parts[key] = value
            elif match := BLOB_KEY.fullmatch(key):
                twin = self.parts.get(self._last_copies.get(match[1], b""))
                self.parts[key] = twin if twin is not None and twin == value else value  # Memory holds it once.
                self._last_copies[match[1]] = key
            elif key.startswith(REPLACED):
                self.replaced_journals.add(key.removeprefix(REPLACED).decode(errors="replace"))

    def complete(self) -> Iterator[Snapshot]:
        """The snapshots that are whole and match their hashes, highest offset first."""
        groups: dict[tuple[int, str], dict[int, bytes]] = defaultdict(dict)
        for key, value in self.parts.items():
            if match := KEY.fullmatch(key):
                groups[int(match[1]), match[2].decode()][int(match[3])] = value
        blobs = self.blobs()
        for (at, digest), parts in sorted(groups.items(), reverse=True):
            body = _whole(parts, digest)
            snapshot = Snapshot(self.shard, at, body) if body and body.startswith(MAGIC) else None
            if not snapshot or not blobs.keys() >= set(snapshot.digests):
                log.warning("Shard %d: skipping the incomplete or corrupt snapshot at offset %d.", self.shard, at)
            # A worker that was frozen during a reshard may have written one of the journal that it knew.
            elif snapshot.header.journal_id.hex() not in self.replaced_journals:
                yield replace(snapshot, blobs={digest: blobs[digest] for digest in snapshot.digests})

    def blobs(self) -> dict[str, Blob]:
        """By hash, those of which some copy is whole."""
        copies: dict[tuple[bytes, str], dict[int, bytes]] = defaultdict(dict)
        for key, value in self.parts.items():
            if match := BLOB_KEY.fullmatch(key):
                copies[key[: match.start(1)], match[2].decode()][int(match[3])] = value
        found: dict[str, Blob] = {}
        for (_, digest), parts in copies.items():
            if digest not in found and (data := _whole(parts, digest)):
                found[digest] = Blob(digest, data)
        return found

    def keys_of(self, snapshot: Snapshot) -> frozenset[bytes]:
        """With every copy of its blobs."""
        name = name_of(snapshot).encode()
        matches = filter(None, map(BLOB_KEY.fullmatch, self.parts))
        of_blobs = {match[0] for match in matches if match[2].decode() in snapshot.blobs}
        return frozenset(of_blobs.union(key for key in self.parts if key.startswith(name)))


def _whole(parts: dict[int, bytes], digest: str) -> bytes | None:
    """The parts, joined by their numbers, if that has this hash."""
    data = b"".join([parts[number] for number in sorted(parts)])
    return data if xxhash.xxh3_128_hexdigest(data) == digest else None
