"""Finds the state that a shard resumes from, or says why there is none."""

from collections.abc import Collection, Generator
from itertools import islice
from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, OffsetGone, Partition
from adbandit._kafka.scan import scan
from consumer.learner.outline import Outline
from consumer.learner.reader import RECOVER, check_shard_count
from consumer.learner.shard import Shard
from consumer.storage.keeper import Keeper, Receipt
from consumer.storage.snapshot import Depth, Snapshot
from consumer.storage.snapshot_store import Shelf
from consumer.storage.topics import Layout


class StartingPoint(NamedTuple):
    """Where one shard resumes from."""

    number: int
    shards: int
    snapshot: Snapshot | None
    keeper: Keeper
    end: int  # Of the journal.
    address: int

    def outline(self) -> Outline:
        """This and the shard are then to be fed the journal from their `read_from`."""
        saved = self.snapshot and self.snapshot.open(Depth.OUTLINE)
        outline = Outline.restored(saved) if saved else Outline(self.number, self.shards)
        outline.address = self.address
        return outline

    def shard(self) -> Shard:
        return self._shard(Depth.WHOLE)

    def skimmed(self) -> Shard:
        """As `Shard.skim`, without opening what only counting needs."""
        return self._shard(Depth.COUNTS).skim()

    def _shard(self, depth: Depth) -> Shard:
        shard = Shard.restored(self.snapshot.open(depth)) if self.snapshot else Shard(Outline(self.number, self.shards))
        shard.outline.address = self.address
        return shard


def read_shelves(cluster: Cluster, ends: dict[Partition, int]) -> Generator[None, None, dict[int, Shelf]]:
    shelves = {partition.number: Shelf(partition.number) for partition in ends}
    for batches in scan(cluster, cluster.start_offsets(ends), ends):
        for batch in batches:
            shelves[batch.partition.number].add(batch)
        yield
    return shelves


def find_origins(
    cluster: Cluster, layout: Layout, numbers: Collection[int]
) -> Generator[None, None, list[StartingPoint]]:
    """Reads all that their partitions hold, and yields between slices of work. signposts.py has the short way."""
    layout.require(numbers)
    journal = [Partition(layout.journal.name, number) for number in numbers]
    shelved = cluster.end_offsets([Partition(layout.snapshots.name, number) for number in numbers])
    shelves = yield from read_shelves(cluster, shelved)
    starts, ends = cluster.start_offsets(journal), cluster.end_offsets(journal)
    origins = []
    for partition in journal:
        shelf = shelves[partition.number]
        snapshots = list(islice(shelf.complete(), 2))
        kept = [Receipt.of(snapshot, shelf.keys_of(snapshot)) for snapshot in snapshots]
        if snapshots:
            _check_belongs(snapshots[0], layout, ends[partition])
        if (needs_from := kept[0].needs_from if kept else 0) < starts[partition]:
            if cluster.end_offsets(shelved) != shelved:
                raise OffsetGone(partition)  # A newer snapshot came while this one was read.
            if not kept:
                raise AdbanditError(
                    f"{partition} starts at offset {starts[partition]} and {layout.snapshots.name} has no "
                    "complete snapshot of what came before. Restore that topic, or delete both and "
                    "`adbandit import` a backup."
                )
            raise AdbanditError(
                f"{partition} has a gap: its snapshot needs offset {needs_from}, but it starts at "
                f"{starts[partition]}. {RECOVER}"
            )
        newest, keeper = next(iter(snapshots), None), Keeper(kept, set(shelf.parts), shelf.signpost)
        origins.append(StartingPoint(partition.number, layout.shards, newest, keeper, ends[partition], layout.address))
    return origins


def _check_belongs(snapshot: Snapshot, layout: Layout, journal_end: int) -> None:
    name = layout.journal.name
    if snapshot.header.journal_id.hex() != layout.journal.id:
        raise AdbanditError(f"{name} was re-created after the snapshots were taken. {RECOVER}")
    check_shard_count(snapshot.header.shards, layout.shards)
    if snapshot.offset > journal_end:
        raise AdbanditError(
            f"{name}[{snapshot.shard}] has lost records: it ends at {journal_end}, before its snapshot at "
            f"{snapshot.offset}. {RECOVER}"
        )
