"""Appends a change to the journal, and finds out what became of it."""

import getpass
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from adbandit._errors import Denied
from adbandit._kafka.api import Cluster, Commit, Partition
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.journal.entry import source_name
from consumer.journal.inheritance import Cut
from consumer.learner.commands.command import Change
from consumer.storage.state import append_commands
from consumer.storage.topics import Layout, find_topics, refuse_if_resharded

ACTED_SECONDS = 10
NO_WORKER = "No worker is running. The change is saved, and takes effect when one starts."


class Sent(NamedTuple):
    """What a command has done."""

    lines: list[str]  # What changes, for the user.
    ends: dict[Partition, int]  # A worker that has read the journal this far has acted on it.
    added: frozenset[str] = frozenset()  # The campaigns that an `apply` has begun to serve.


def author() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return socket.gethostname()


def send(
    cluster: Cluster,
    settings: Settings,
    layout: Layout,
    commands: Mapping[int, Change],
    clock: Clock,
    by: str | None = None,
) -> dict[Partition, int]:
    """Returns where the journal ends after them."""
    may_remove = any(command.may_remove_ads for command in commands.values())
    signature = {"by": by or author(), "ends": input_ends(cluster, settings) if may_remove else {}}
    append_commands(cluster, layout, {n: c.model_copy(update=signature) for n, c in commands.items()}, clock.now_ms())
    refuse_if_resharded(cluster, settings, layout)
    return cluster.end_offsets([Partition(layout.journal.name, number) for number in commands])


def input_ends(cluster: Cluster, settings: Settings) -> Cut:
    """Of the partitions that have a leader."""
    with suppress(Denied):
        topics = find_topics(cluster, settings.input_topics)
        ends = cluster.high_watermarks([partition for topic in topics.values() for partition in topic.led])
        return {source_name(topics[partition.topic].id, partition.number): end for partition, end in ends.items()}
    return {}


def report_on_workers(cluster: Cluster, settings: Settings, change: Sent, clock: Clock) -> str:
    if not cluster.client_ids(settings.app_id):
        return NO_WORKER
    deadline = clock.monotonic() + ACTED_SECONDS
    while clock.monotonic() < deadline:
        committed = cluster.committed(settings.app_id, change.ends)
        if all(committed.get(partition, Commit(0)).offset >= end for partition, end in change.ends.items()):
            return "A worker has acted on it."
        clock.sleep(0.1)
    return f"The change is saved, but no worker has acted on it after {ACTED_SECONDS} s. See `adbandit status`."
