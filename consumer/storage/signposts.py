"""Goes straight to a shard's newest snapshot, and fetches only as much of it as is used.

This is only a short cut. Whenever it does not find what the signpost promised, the whole partition is read instead.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from xxhash import xxh3_128_hexdigest

from adbandit._errors import TryAgain
from adbandit._kafka.api import Cluster, OffsetGone, Partition
from adbandit._kafka.scan import scan
from consumer.learner.tables.blob import Blob
from consumer.storage.keeper import Keeper, Receipt
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth, Snapshot
from consumer.storage.snapshot_store import Shelf, Signpost
from consumer.storage.topics import Layout

LOOKING_BACK = (1, 64)  # Records from the end. The signpost is the last, unless a write is under way.
MOST_SINGLE_FETCHES = 12  # A reader that wants more blobs of one shard gets the whole partition.


def follow_signposts(cluster: Cluster, layout: Layout, numbers: Collection[int], depth: Depth) -> list[StartingPoint]:
    """Of those shards whose snapshots are found and fit the journal. Nothing can be stored through their keepers."""
    layout.require(numbers)
    signposts = _signposts(cluster, [Partition(layout.snapshots.name, number) for number in numbers])
    stored = {partition: StoredSnapshot(cluster, partition, signpost) for partition, signpost in signposts.items()}
    shelves = _read(cluster, {partition: each.offsets_to(depth) for partition, each in stored.items()})
    found = filter(None, (each.snapshot(shelves[partition], depth) for partition, each in stored.items()))
    snapshots = {Partition(layout.journal.name, snapshot.shard): snapshot for snapshot in found}
    if not snapshots:
        return []
    starts, ends = cluster.start_offsets(snapshots), cluster.end_offsets(snapshots)
    origins = []
    for partition, snapshot in snapshots.items():
        header, keeper = snapshot.header, Keeper([Receipt.of(snapshot)])
        is_of_this_journal = (header.journal_id.hex(), header.shards) == (layout.journal.id, layout.shards)
        if is_of_this_journal and starts[partition] <= header.needs_from and snapshot.offset <= ends[partition]:
            origins.append(
                StartingPoint(snapshot.shard, layout.shards, snapshot, keeper, ends[partition], layout.address)
            )
    return origins


class StoredSnapshot:
    """The records of one snapshot."""

    def __init__(self, cluster: Cluster, partition: Partition, signpost: Signpost) -> None:
        self._cluster, self._partition, self._signpost = cluster, partition, signpost
        self._fetches = 0

    def offsets_to(self, depth: Depth) -> range:
        """A signpost follows each part."""
        first, last = self._signpost.first_at, self._signpost.last_at
        parts = math.ceil(self._signpost.ends[depth] / self._signpost.part_bytes)
        return range(first, min(first + 2 * parts - 1, last + 1))

    def snapshot(self, shelf: Shelf, depth: Depth) -> Snapshot | None:
        body, blobs = self._body_in(shelf, depth), dict[str, Blob]()
        if not body:
            return None
        offset = int(self._signpost.name.split("/")[1])
        snapshot = Snapshot(shelf.shard, offset, body, blobs, self._signpost.ends, self._fetch_body)
        for place, digest in enumerate(snapshot.digests):
            blobs[digest] = Blob(digest, partial(self._fetch_blob, place, digest))
        return snapshot

    def _body_in(self, shelf: Shelf, least: Depth) -> bytes | None:
        """As deep as it is there and matches its hash."""
        signpost = self._signpost
        keys = (f"{signpost.name}/{number}/{signpost.parts}".encode() for number in range(signpost.parts))
        joined = b"".join(shelf.parts.get(key, b"") for key in keys)
        for depth in reversed(range(least, len(Depth))):
            body = joined[: signpost.ends[depth]]
            if xxh3_128_hexdigest(body) == signpost.hashes[depth]:
                return body
        return None

    def _fetch_body(self) -> bytes:
        body = self._body_in(self._fetch(self.offsets_to(Depth.WHOLE)), Depth.WHOLE)
        body = body or self._body_in(self._whole_shelf, Depth.WHOLE)
        if not body:
            raise self._gone()
        return body

    def _fetch_blob(self, place: int, digest: str) -> bytes:
        self._fetches += 1
        blob = None
        if self._fetches <= MOST_SINGLE_FETCHES and place < len(self._places):
            first, parts = self._places[place]
            blob = self._fetch(range(first, first + 2 * parts - 1)).blobs().get(digest)
        blob = blob or self._all_blobs.get(digest)
        if not blob:
            raise self._gone()
        return blob.read()

    @cached_property
    def _places(self) -> list[list[int]]:
        """For each blob, the offset of its first part and their number."""
        shelf = self._fetch(range(self._signpost.last_at, self._signpost.last_at + 1))
        table = shelf.parts.get(f"{self._signpost.name}/places".encode(), b"")
        return np.frombuffer(table, "<i8").reshape(-1, 2).tolist()

    @cached_property
    def _whole_shelf(self) -> Shelf:
        [start] = self._cluster.start_offsets([self._partition]).values()
        [end] = self._cluster.end_offsets([self._partition]).values()
        return self._fetch(range(start, end))

    @cached_property
    def _all_blobs(self) -> dict[str, Blob]:
        return self._whole_shelf.blobs()

    def _fetch(self, offsets: range) -> Shelf:
        return _read(self._cluster, {self._partition: offsets})[self._partition]

    def _gone(self) -> TryAgain:
        return TryAgain(f"The snapshot in {self._partition} was replaced while it was being read. Try again.")


def _signposts(cluster: Cluster, partitions: Collection[Partition]) -> dict[Partition, Signpost]:
    ends, found = cluster.end_offsets(partitions), dict[Partition, Signpost]()
    for records in LOOKING_BACK:
        stretches = {each: range(max(0, end - records), end) for each, end in ends.items() if each not in found}
        for partition, shelf in _read(cluster, stretches).items():
            signpost = Signpost.of(shelf.signpost)
            if signpost and signpost.last_at < ends[partition]:  # A copy of the topic may have other offsets.
                found[partition] = signpost
    return found


def _read(cluster: Cluster, stretches: Mapping[Partition, range]) -> dict[Partition, Shelf]:
    """Each shelf has what is left of its stretch, and perhaps some records beyond it."""
    shelves = {partition: Shelf(partition.number) for partition in stretches}
    starts = {partition: offsets.start for partition, offsets in stretches.items()}
    ends = {partition: offsets.stop for partition, offsets in stretches.items()}
    with suppress(OffsetGone):
        for batches in scan(cluster, starts, ends):
            for batch in batches:
                shelves[batch.partition].add(batch)
    return shelves
