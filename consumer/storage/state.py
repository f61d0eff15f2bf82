"""Reads and changes an app's state from outside a worker."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from adbandit._kafka.api import Cluster, OffsetGone, Partition
from adbandit._kafka.scan import scan
from consumer.journal import record
from consumer.journal.carried import Carried
from consumer.journal.entry import Entry
from consumer.learner import reader
from consumer.learner.commands.command import Command
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.storage.restore import StartingPoint, find_origins
from consumer.storage.signposts import follow_signposts
from consumer.storage.snapshot import Depth
from consumer.storage.topics import Layout, of_one_journal

T = TypeVar("T")
State = TypeVar("State", Outline, Shard)


def finish(slices: Generator[None, None, T]) -> T:
    while True:
        try:
            next(slices)
        except StopIteration as done:
            return done.value


def read_shards(
    cluster: Cluster,
    layout: Layout,
    opener: Callable[[StartingPoint], State],
    numbers: Collection[int] | None = None,
    depth: Depth | None = None,
) -> list[State]:
    """The shards as of the journal's end, each in the form that `opener` gives it.

    With `depth`, only that much of each snapshot is fetched at first, and a large history only when it is used. That
    is for commands which use few histories, and use them at once.
    """
    wanted = range(layout.shards) if numbers is None else numbers

    def read() -> list[State]:
        origins = starting_points(cluster, layout, wanted, depth)
        shards = list(map(opener, origins))
        _feed(cluster, shards, {Partition(layout.journal.name, origin.number): origin.end for origin in origins})
        return shards

    with of_one_journal(cluster, layout):
        with suppress(OffsetGone):  # A worker trimmed the journal under the reader, and so wrote a newer snapshot.
            return read()
        return read()


def starting_points(
    cluster: Cluster, layout: Layout, numbers: Collection[int], depth: Depth | None
) -> list[StartingPoint]:
    """`depth` is as in `read_shards`."""
    origins = [] if depth is None else follow_signposts(cluster, layout, numbers, depth)
    if missing := sorted(set(numbers).difference(origin.number for origin in origins)):
        origins += finish(find_origins(cluster, layout, missing))
    return sorted(origins, key=lambda origin: origin.number)


def read_outlines(cluster: Cluster, layout: Layout, numbers: Collection[int] | None = None) -> list[Outline]:
    return read_shards(cluster, layout, StartingPoint.outline, numbers, Depth.OUTLINE)


def catch_up(cluster: Cluster, layout: Layout, shards: Sequence[Outline]) -> None:
    """Feeds shards what has been written since they were read."""
    partitions = [Partition(layout.journal.name, shard.number) for shard in shards]
    with of_one_journal(cluster, layout):
        _feed(cluster, shards, cluster.end_offsets(partitions))


def _feed(cluster: Cluster, shards: Sequence[Outline | Shard], ends: dict[Partition, int]) -> None:
    by_number = {shard.number: shard for shard in shards}
    for batches in scan(cluster, {partition: by_number[partition.number].read_from for partition in ends}, ends):
        for batch in batches:
            reader.feed(by_number[batch.partition.number], batch)


def append_commands(cluster: Cluster, layout: Layout, commands: Mapping[int, Command | Carried], now_ms: int) -> None:
    """Each shard has all of its command or none of it."""
    layout.require(commands)
    values = {n: record.encode_in_pieces(Entry(layout.shards, now_ms, c, layout.address)) for n, c in commands.items()}
    with closing(cluster.writer()) as writer:
        for turn in range(max(map(len, values.values()), default=0)):
            for number, pieces in values.items():
                for value in pieces[turn : turn + 1]:
                    writer.send(layout.journal.name, value, partition=number)
            writer.flush()
