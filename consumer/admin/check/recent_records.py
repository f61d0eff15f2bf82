"""Looks at the newest records of topics, without joining the group."""

import json
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch, Cluster, Partition, Topic
from adbandit._kafka.scan import scan
from consumer.clock import iso_time
from consumer.config.settings import Settings
from consumer.storage.topics import find_topics

FURTHEST_BACK = 2_000_000  # Offsets beyond the sample's own that are searched for committed records, in a whole topic.
LEAST_STEP = 1000


def newest(cluster: Cluster, topic: Topic, count: int, headers: bool = False) -> Iterator[Batch]:
    """About `count` committed records, evenly from each partition's end. Older batches may follow newer ones.

    Aborted records and the markers of transactions use up offsets, so it goes further back where it finds too few.
    """
    starts, ends = cluster.start_offsets(topic.led), cluster.end_offsets(topic.led)
    share = -(-count // topic.size)
    read_from = {p: max(starts[p], ends[p] - share) for p in starts}
    lacking = dict.fromkeys(starts, share)
    for batches in scan(cluster, read_from, ends, headers):
        for batch in batches:
            lacking[batch.partition] -= len(batch.offsets)
            yield batch
    floors = {p: max(starts[p], read_from[p] - FURTHEST_BACK // topic.size) for p in starts}
    step = max(share, LEAST_STEP)
    while short := [p for p in starts if lacking[p] > 0 and read_from[p] > floors[p]]:
        earlier = {p: max(floors[p], read_from[p] - step) for p in short}
        for batch in _last_between(cluster, earlier, read_from, lacking, headers):
            lacking[batch.partition] -= len(batch.offsets)
            yield batch
        read_from |= earlier
        step *= 2


def _last_between(
    cluster: Cluster,
    starts: Mapping[Partition, int],
    ends: Mapping[Partition, int],
    most: Mapping[Partition, int],
    headers: bool,
) -> list[Batch]:
    """The last records of each stretch. However long that is, little more than those is held in memory."""
    kept: dict[Partition, deque[Batch]] = {partition: deque() for partition in starts}
    surplus = {partition: -most[partition] for partition in starts}
    for batches in scan(cluster, starts, ends, headers):
        for batch in batches:
            partition, tail = batch.partition, kept[batch.partition]
            within = bisect_left(batch.offsets, ends[partition])
            if within:
                tail.append(_part(batch, slice(within)))
                surplus[partition] += within
            while tail and surplus[partition] >= len(tail[0].offsets):
                surplus[partition] -= len(tail.popleft().offsets)
    for partition, tail in kept.items():
        if surplus[partition] > 0:
            tail[0] = _part(tail[0], slice(surplus[partition], None))
    return [batch for tail in kept.values() for batch in tail]


def _part(batch: Batch, part: slice) -> Batch:
    columns: list[Any] = [column[part] if column else () for column in batch[1:]]
    return Batch(batch.partition, *columns)


def plain_reason(reason: str) -> str:
    return re.sub(r" at line \d+ column \d+", "", reason)


def dead_letters(cluster: Cluster, settings: Settings, count: int) -> list[dict[str, Any]]:
    """Recent reasons, most frequent first, each with where and when it was last seen."""
    name = settings.topic("dead-letters")
    if not (topic := find_topics(cluster, [name]).get(name)):
        raise AdbanditError(f"There is no topic {name}. Check --app-id.")
    if not topic.led:
        raise AdbanditError(f"{name} has no leader. Start the brokers that hold it, and try again.")
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    for batch in newest(cluster, topic, count):
        for time_ms, value in zip(batch.timestamps, batch.values, strict=True):
            with suppress(ValueError, TypeError, KeyError):  # Not one of ours.
                letter = json.loads(value or b"")
                last = {key: letter[key] for key in ("topic", "partition", "offset")}
                reason = plain_reason(letter["reason"])
                group = groups.setdefault((letter["topic"], reason), {"count": 0, "reason": reason})
                group |= last | {"count": group["count"] + 1, "time": iso_time(time_ms)}
    return sorted(groups.values(), key=lambda group: -group["count"])
