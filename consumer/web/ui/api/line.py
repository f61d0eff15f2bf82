"""A connection to Kafka that stays open between requests, and that knows how long Kafka has been silent."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, cast

from adbandit._kafka.api import Batch, Cluster, Partition, Reader, Writer
from consumer.clock import Clock


class Line:
    """It stands in for a `Cluster`. One thread uses it, and any may read `heard_at`."""

    def __init__(self, connect: Callable[[], Cluster], clock: Clock) -> None:
        self._connect, self._clock = connect, clock
        self._connection: Cluster | None = None
        self._writer: Writer | None = None
        self.heard_at = clock.monotonic()

    @property
    def cluster(self) -> Cluster:
        return cast(Cluster, self)

    def note_answer(self) -> None:
        self.heard_at = self._clock.monotonic()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Every other call of a cluster is one question to Kafka."""

        def ask(*arguments: Any, **options: Any) -> Any:
            answer = getattr(self._connected(), name)(*arguments, **options)
            self.note_answer()
            return answer

        return ask

    def reader(self, positions: Mapping[Partition, int], headers: bool = False) -> Reader:
        return _NotingReader(self._connected().reader(positions, headers), self)

    def writer(self) -> Writer:
        writer, self._writer = self._writer or self._connected().writer(), None
        return _LentWriter(writer, self)

    def take_back(self, writer: Writer) -> None:
        self._writer = writer

    def close(self) -> None:
        """The next call connects again."""
        writer, connection, self._writer, self._connection = self._writer, self._connection, None, None
        if connection:
            with closing(connection):
                if writer:
                    writer.close()

    def _connected(self) -> Cluster:
        self._connection = self._connection or self._connect()
        return self._connection


class _NotingReader:
    def __init__(self, reader: Reader, line: Line) -> None:
        self._reader, self._line = reader, line

    def poll(self, timeout_seconds: float) -> list[Batch]:
        batches = self._reader.poll(timeout_seconds)
        if batches:
            self._line.note_answer()
        return batches

    def position(self, partition: Partition) -> int:
        return self._reader.position(partition)

    def close(self) -> None:
        self._reader.close()


class _LentWriter:
    """Closing it gives the writer back to the line, unless a write has failed and left it spent."""

    def __init__(self, writer: Writer, line: Line) -> None:
        self._writer, self._line = writer, line
        self._all_confirmed = True

    def send(self, topic: str, value: bytes | None, key: bytes | None = None, partition: int | None = None) -> None:
        self._all_confirmed = False
        self._writer.send(topic, value, key, partition)

    def send_all(self, topic: str, values: Sequence[bytes]) -> None:
        self._all_confirmed = False
        self._writer.send_all(topic, values)

    def flush(self) -> dict[Partition, int]:
        offsets = self._writer.flush()
        self._all_confirmed = True
        self._line.note_answer()
        return offsets

    def close(self) -> None:
        if self._all_confirmed:
            self._line.take_back(self._writer)
        else:
            self._writer.close()
