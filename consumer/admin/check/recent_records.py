"""Looks at the newest records of topics, without joining the group."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch, Cluster, Topic
from adbandit._kafka.scan import scan
from consumer.clock import iso_time
from consumer.config.settings import Settings
from consumer.storage.topics import find_topics


def newest(cluster: Cluster, topic: Topic, count: int, headers: bool = False) -> Iterator[Batch]:
    """About `count` records, evenly from each partition's end."""
    starts, ends = cluster.start_offsets(topic.led), cluster.end_offsets(topic.led)
    share = -(-count // topic.size)
    for batches in scan(cluster, {p: max(starts[p], ends[p] - share) for p in starts}, ends, headers):
        yield from batches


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
