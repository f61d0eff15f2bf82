"""An editor whose outlines follow the journal on one reader, so that a change starts from what is in memory."""

from collections.abc import Sequence
from functools import cached_property

from adbandit._errors import Unavailable
from adbandit._kafka.api import Partition, Reader
from adbandit._kafka.scan import MAX_EMPTY_POLLS, POLL_SECONDS
from consumer.admin.campaigns.editor import Editor
from consumer.learner.outline import Outline
from consumer.learner.reader import feed


class KeptEditor(Editor):
    @cached_property
    def _reader(self) -> Reader:
        return self.cluster.reader({self._partition(shard): shard.read_from for shard in self.shards})

    def catch_up(self, shards: Sequence[Outline]) -> None:
        ends = self.cluster.end_offsets(list(map(self._partition, shards)))
        empty_polls = 0
        while any(shard.offset < ends[self._partition(shard)] for shard in shards):
            empty_polls = 0 if self._poll() else empty_polls + 1
            if empty_polls > MAX_EMPTY_POLLS:
                raise Unavailable(f"Kafka stopped delivering {self.layout.journal.name}.")

    def wait_for_news(self) -> None:
        """It hears at once that the lock is free, and so gets its turn beside another busy `ui`."""
        self._poll()

    def close(self) -> None:
        if "_reader" in vars(self):
            self._reader.close()

    def _poll(self) -> bool:
        by_number = {shard.number: shard for shard in self.shards}
        batches = self._reader.poll(POLL_SECONDS)
        for batch in batches:
            feed(by_number[batch.partition.number], batch)
        return bool(batches)

    def _partition(self, shard: Outline) -> Partition:
        return Partition(self.layout.journal.name, shard.number)
