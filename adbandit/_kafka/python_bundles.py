"""Gives kafka-python's producer whole batches of records without keys.

Its `send` makes a future and picks a partition for each record, which costs more than serving a decision does. Like
python_repairs.py, this uses its private names. tests/kafka/test_broker_contract.py shows when a release breaks it.
"""

import random
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from kafka import TopicPartition
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

Watch = Callable[[Any], None]  # Is given each future that must succeed. The producer's thread may call it too.


def send_bundled(producer: Any, topic: str, values: Sequence[bytes], watch: Watch) -> None:
    every_partition = producer.partitions_for(topic)
    partitions = list(producer._metadata.available_partitions_for_topic(topic) or every_partition)
    accumulator, config, sent = producer._accumulator, producer._accumulator.config, 0
    while sent < len(values):
        records = MemoryRecordsBuilder(config["message_version"], config["compression_attrs"], config["batch_size"])
        while sent < len(values) and records.append(None, None, values[sent]):  # The first always fits.
            sent += 1
        partition = TopicPartition(topic, random.choice(partitions))
        bundle = _Bundle(partition, records, watch)
        with accumulator._tp_lock(partition):
            accumulator._incomplete.add(bundle)
            accumulator._batches[partition].append(bundle)
    producer._sender.wakeup()


class _Bundle(ProducerBatch):  # type: ignore[misc]
    """Kafka takes all of a batch or none, so the future of the last record stands for them all."""

    def __init__(self, partition: Any, records: Any, watch: Watch) -> None:
        super().__init__(partition, records)
        del self._record_futures
        self._watch = watch
        self._last = self._watched_future(self.record_count - 1)

    def try_append(self, *_: Any, **__: Any) -> None:
        """It takes no more records."""

    @cached_property
    def _record_futures(self) -> list[Any]:
        """The producer asks only when it splits a batch that is too large. Then each part may fail by itself."""
        earlier = [self._watched_future(place) for place in range(self.record_count - 1)]
        self._watch(self._last)  # So that it is still the last one watched.
        return [*earlier, self._last]

    def _watched_future(self, place: int) -> Any:
        future = FutureRecordMetadata(self.produce_future, place, None, None, -1, -1, -1)
        self._watch(future)
        return future
