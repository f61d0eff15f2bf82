"""What a worker holds of Kafka."""

from typing import NamedTuple

from adbandit._kafka.api import Cluster, Member, Writer
from consumer.journal import record
from consumer.journal.carried import Carried
from consumer.journal.entry import Entry
from consumer.learner.commands.command import Command
from consumer.learner.shard import Shard
from consumer.storage.topics import Layout


class Link(NamedTuple):
    """One connection to Kafka, and the topics as they were when it was made."""

    cluster: Cluster
    member: Member
    writer: Writer
    layout: Layout

    def send_to_shard(self, shard: Shard, body: Command | Carried, now_ms: int) -> None:
        """For a shard that the worker owns. The caller flushes the writer."""
        entry = Entry(shard.outline.shards, now_ms, body, self.layout.address)
        self.writer.send(self.layout.journal.name, record.encode(entry), partition=shard.number)
