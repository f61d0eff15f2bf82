"""Reads the record batches of a fetch into columns, without making an object of each record.

The layout is in Kafka's documentation, under "Message Format". kafka-python's own reader takes seven times as long, and
tests/kafka/test_record_batches.py holds this one equal to it.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kafka import codec
from kafka.errors import CorruptRecordError
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c

from adbandit._kafka.api import Batch, Headers, Partition

FRAME = struct.Struct(">qiib")  # Every format begins so: offset, length, four other bytes, and the format's number.
HEADER = struct.Struct(">q4xixIhiqqq6xi")  # Without the length, the format and what only brokers need.
LENGTH_ENDS, CHECKSUM_ENDS = 12, 21
CODEC_BITS, APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20
CODECS: dict[int, Callable[[bytes], bytes]] = {
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}
ABORT_MARKER = b"\0\0"  # After its version, in the key of a transaction's last record.
MOST_UNPACKED_BYTES = 32 << 20  # The batches beyond this are left for the next fetch.


class Aborted(NamedTuple):
    first_offset: int
    producer_id: int


class Columns:
    """Keys are all None unless they are wanted, and headers are left empty."""

    def __init__(self, with_keys: bool, with_headers: bool) -> None:
        self._with_keys, self._with_headers = with_keys, with_headers
        self.offsets: list[int] = []
        self.timestamps: list[int] = []
        self.keys: list[bytes | None] = []
        self.values: list[bytes | None] = []
        self.headers: list[Headers] = []

    def add_records(self, data: bytes, at: int, count: int, base_offset: int, base_time: int) -> int:
        """Returns where they end. Numbers of the usual sizes are read in place, since calls would double the time."""
        offsets, timestamps, values = self.offsets, self.timestamps, self.values
        with_keys, with_headers = self._with_keys, self._with_headers
        for _ in range(count):
            length, byte = data[at], data[at + 1]
            if length < 128:
                at += 1
            elif byte < 128:
                length, at = length - 128 + (byte << 7), at + 2
            else:
                length, at = _longer_number(length, data, at + 1)
            end = at + (length >> 1)

            delay, at = data[at + 1], at + 2  # The byte before it is unused.
            if delay > 127:
                delay, at = _longer_number(delay, data, at)
            timestamps.append(base_time + (~(delay >> 1) if delay & 1 else delay >> 1))

            step, at = data[at], at + 1
            if step > 127:
                step, at = _longer_number(step, data, at)
            offsets.append(base_offset + (step >> 1))

            size, at = data[at], at + 1
            if size > 127:
                size, at = _longer_number(size, data, at)
            if with_keys:
                self.keys.append(None if size & 1 else data[at : at + (size >> 1)])
            at += size >> 1

            size, byte = data[at], data[at + 1]
            if size < 128:
                at += 1
            elif byte < 128:
                size, at = size - 128 + (byte << 7), at + 2
            else:
                size, at = _longer_number(size, data, at + 1)
            value_end = at + (size >> 1)
            values.append(None if size & 1 else data[at:value_end])

            if value_end >= end or (length | step) & 1:
                raise ValueError("a record's lengths do not add up")
            if with_headers:
                self.headers.append(_headers(data[value_end:end]))
            at = end
        return at

    def add_old_record(self, offset: int, timestamp: int | None, key: bytes | None, value: bytes | None) -> None:
        self.offsets.append(offset)
        self.timestamps.append(-1 if timestamp is None else timestamp)
        self.values.append(value)
        if self._with_keys:
            self.keys.append(key)
        if self._with_headers:
            self.headers.append([])

    def remove(self, places: slice) -> None:
        for column in (self.offsets, self.timestamps, self.keys, self.values, self.headers):
            del column[places]

    def as_batch(self, partition: Partition) -> Batch:
        keys = self.keys if self._with_keys else [None] * len(self.offsets)
        return Batch(partition, self.offsets, self.timestamps, keys, self.values, self.headers or ())


class Fetch:
    """One partition's part of a fetch. It may begin before the offset asked for, and end in the middle of a batch."""

    def __init__(self, data: bytes, offset: int, aborted: Iterable[Aborted]) -> None:
        self._data, self._view = data, memoryview(data)
        self._aborted = sorted(aborted, reverse=True)
        self._aborting: set[int] = set()  # The producers that are in one of those transactions.
        self._unpacked_bytes = 0
        self.next_offset = offset  # It passes markers, aborted records and those that compaction has removed.
        self.leader_epoch = -1

    def read_into(self, columns: Columns) -> None:
        """A damaged batch raises only once those before it have been delivered, which is when it comes first."""
        data, first_offset, at = self._data, self.next_offset, 0
        offsets, size = columns.offsets, len(data)
        while size - at >= FRAME.size and self._unpacked_bytes < MOST_UNPACKED_BYTES:
            offset, length, _, version = FRAME.unpack_from(data, at)
            if (end := at + LENGTH_ENDS + length) > size:
                break
            count_before = len(offsets)
            try:
                after = self._read_batch(at, end, columns) if version >= 2 else self._read_old_batch(at, end, columns)
            except MemoryError:
                raise
            except Exception as error:  # Each codec has errors of its own.
                columns.remove(slice(count_before, None))
                if self.next_offset == first_offset:
                    raise CorruptRecordError(f"The batch at offset {offset} is damaged.") from error
                break
            if after > first_offset:
                self.next_offset = after
            at = end
        columns.remove(slice(bisect_left(offsets, first_offset)))

    def _read_batch(self, at: int, end: int, columns: Columns) -> int:
        """Returns the offset after it."""
        data, body = self._data, at + HEADER.size
        offset, epoch, checksum, flags, last_step, time, latest_time, producer, count = HEADER.unpack_from(data, at)
        if body > end or calc_crc32c(self._view[at + CHECKSUM_ENDS : end]) != checksum:
            raise ValueError("its checksum is wrong")
        self.leader_epoch = epoch
        if flags & TRANSACTIONAL and self._is_aborted(producer, offset + last_step) and not flags & CONTROL:
            return offset + last_step + 1
        if flags & CODEC_BITS:
            data = CODECS[flags & CODEC_BITS](data[body:end])
            body, end = 0, len(data)
            self._unpacked_bytes += end
        if flags & CONTROL:
            columns = Columns(with_keys=True, with_headers=False)
        if columns.add_records(data, body, count, offset, time) != end:
            raise ValueError("its records do not fill it")
        if flags & CONTROL:  # Compaction may have left it empty.
            if any(key and key[2:4] == ABORT_MARKER for key in columns.keys):
                self._aborting.discard(producer)
        elif flags & APPEND_TIME and count > 0:
            columns.timestamps[-count:] = [latest_time] * count
        return offset + last_step + 1

    def _is_aborted(self, producer: int, last_offset: int) -> bool:
        while self._aborted and self._aborted[-1].first_offset <= last_offset:
            self._aborting.add(self._aborted.pop().producer_id)
        return producer in self._aborting

    def _read_old_batch(self, at: int, end: int, columns: Columns) -> int:
        """A broker before Kafka 4 may still hold records in the formats from before 0.11."""
        batch = LegacyRecordBatch(self._data[at:end], self._data[at + FRAME.size - 1])
        if end <= at or not batch.validate_crc():
            raise ValueError("its checksum is wrong")
        for record in batch:
            if not record.validate_crc():
                raise ValueError("a record's checksum is wrong")
            columns.add_old_record(record.offset, record.timestamp, record.key, record.value)
        return columns.offsets[-1] + 1


def _longer_number(first: int, data: bytes, at: int) -> tuple[int, int]:
    """Each byte holds seven bits, the lowest first, and says whether another follows. The lowest bit is the sign."""
    byte = data[at]
    number = first - 128 + (byte << 7)
    if byte < 128:
        return number, at + 1
    for shift in range(14, 70, 7):
        at += 1
        byte = data[at]
        number += (byte - 1) << shift  # This also takes back the top bit of the byte before.
        if byte < 128:
            return number, at + 1
    raise ValueError("a number is too long")


def _number(data: bytes, at: int) -> tuple[int, int]:
    return _longer_number(data[at], data, at + 1) if data[at] > 127 else (data[at], at + 1)


def _headers(data: bytes) -> Headers:
    """A name that is not UTF-8 must not stop its partition."""
    count, at = _number(data, 0)
    headers = []
    for _ in range(count >> 1):
        size, at = _number(data, at)
        name = data[at : at + (size >> 1)].decode(errors="replace")
        size, at = _number(data, at + (size >> 1))
        headers.append((name, None if size & 1 else data[at : at + (size >> 1)]))
        at += size >> 1
    if at != len(data):
        raise ValueError("a record's headers do not fill it")
    return headers
