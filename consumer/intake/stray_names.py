"""Finds the names behind undeclared targets, by reading one input record of each."""

from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch, Cluster, Partition
from adbandit._kafka.scan import scan
from consumer.config.settings import Settings
from consumer.decoding.decoder import Picked, decoders
from consumer.journal.entry import source_name
from consumer.journal.hashing import keys_and_targets
from consumer.learner.join.strays import Names, Stray
from consumer.storage.topics import find_topics

RECORDS_AT_ONCE = 2_000


def read_names(
    cluster: Cluster, settings: Settings, strays: Mapping[int, Stray], most_reads: int, most_polls: int
) -> dict[int, Names]:
    """Those that come first are read first."""
    names, wanted = dict[int, Names](), dict(strays)

    def watch(events: Picked) -> None:
        targets = keys_and_targets(events.ids, events.campaigns, events.ads)[1].tolist()
        for at, campaign, ad in events.names():
            if wanted.pop(targets[at], None):
                names[targets[at]] = campaign, ad

    # The records may be gone, or need a right, a registry or a decoder that this machine lacks.
    with suppress(AdbanditError):
        topics = find_topics(cluster, settings.input_topics).values() if wanted else ()
        partitions = {source_name(topic.id, p.number): p for topic in topics for p in topic.led}
        starts, ends = cluster.start_offsets(partitions.values()), cluster.end_offsets(partitions.values())
        by_topic = decoders(settings, watch) if wanted else {}
        for _ in range(most_reads):
            # Each read takes the commonest target that is left in each partition.
            places: dict[Partition, tuple[int, int]] = {}
            for target, (_, source, offset, *_) in wanted.items():
                if (partition := partitions.get(source)) and starts[partition] <= offset < ends[partition]:
                    places.setdefault(partition, (target, offset))
            at = {partition: offset for partition, (_, offset) in places.items()}
            headers, seen = any(each.reads_headers for each in by_topic.values()), set()
            with closing(scan(cluster, at, {p: offset + 1 for p, offset in at.items()}, headers)) as polls:
                for batch in (batch for batches in islice(polls, most_polls) for batch in batches):
                    if batch.partition not in seen:
                        seen.add(batch.partition)
                        columns: list[Any] = [column[:RECORDS_AT_ONCE] for column in batch[1:]]
                        by_topic[batch.partition.topic](Batch(batch.partition, *columns))
            for target, _ in places.values():
                wanted.pop(target, None)
    return names
