"""Makes a kafka-python consumer return columns: a poll gives a list of `Batch` for each partition.

It uses private names, and stands in for the class that makes a `ConsumerRecord` of each record.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from adbandit._kafka.api import Batch, Partition
from adbandit._kafka.record_batches import Aborted, Columns, Fetch


def read_in_columns(consumer: Any, with_keys: bool, with_headers: bool) -> None:
    consumer._fetcher.PartitionRecords = partial(FetchedPartition, partial(Columns, with_keys, with_headers))


class FetchedPartition:
    """It is taken in one go. The consumer then goes on from `next_fetch_offset`."""

    def __init__(
        self,
        new_columns: Callable[[], Columns],
        offset: int,
        partition: Any,
        records: Any,
        aborted_transactions: list[Any] | None,
        on_drain: Callable[["FetchedPartition"], None],
        **_: Any,
    ) -> None:
        aborted = [Aborted(each.first_offset, each.producer_id) for each in aborted_transactions or ()]
        self._fetch: Fetch | None = Fetch(bytes(records._buffer), offset, aborted)
        self._new_columns, self._on_drain = new_columns, on_drain
        self.topic_partition = partition
        self.next_fetch_offset = offset
        self.leader_epoch = -1
        self.bytes_read = records.size_in_bytes()

    def __bool__(self) -> bool:
        return self._fetch is not None

    def take(self, _most_records: int) -> list[Batch]:
        fetch = self._fetch
        assert fetch
        self.drain()
        fetch.read_into(columns := self._new_columns())
        self.next_fetch_offset, self.leader_epoch = fetch.next_offset, fetch.leader_epoch
        return [columns.as_batch(Partition(*self.topic_partition))] if columns.offsets else []

    def drain(self) -> None:
        if self._fetch:
            self._fetch = None
            self._on_drain(self)
