"""Our reader of record batches, against kafka-python's own. It needs no broker."""

import struct
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.consumer.fetcher import Fetcher, IsolationLevel
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c
from kafka.structs import TopicPartition

from adbandit._kafka import record_batches
from adbandit._kafka.api import Partition
from adbandit._kafka.record_batches import APPEND_TIME, CONTROL, Aborted, Columns, Fetch

HEADER = DefaultRecordBatchBuilder.HEADER_STRUCT
FIELDS = "offset length epoch version checksum flags last_step time latest_time producer producer_epoch sequence count"
NOW = 1_800_000_000_000


def edited(batch, **changes):
    """As a broker edits one, with its checksum right again."""
    header = dict(zip(FIELDS.split(), HEADER.unpack_from(batch), strict=True))
    header |= changes | {"flags": header["flags"] | changes.get("flags", 0), "length": len(batch) - 12}
    body = bytes(batch[HEADER.size :])
    header["checksum"] = calc_crc32c(HEADER.pack(*header.values())[21:] + body)
    return HEADER.pack(*header.values()) + body


def batch_of(records, codec=0, producer=-1, **changes):
    """Each record is its step, time, key, value and headers."""
    own = (-1, -1) if producer < 0 else (0, 0)
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, *own, 1 << 30)
    for record in records:
        builder.append(*record)
    return edited(builder.build(), **changes)


def marker(offset, producer, abort):
    record = 0, NOW, struct.pack(">hh", 0, not abort), bytes(6), []
    return batch_of([record], producer=producer, offset=offset, flags=CONTROL)


def plain(offset, *values, **options):
    return batch_of([(step, NOW, None, value, []) for step, value in enumerate(values)], offset=offset, **options)


def ours(data, offset=0, aborted=(), keys=True, headers=True):
    fetch, columns = Fetch(data, offset, aborted), Columns(keys, headers)
    fetch.read_into(columns)
    _, *batch = columns.as_batch(Partition("topic", 0))
    return [list(column) for column in batch], fetch.next_offset


def theirs(data, offset=0, aborted=()):
    transactions = [SimpleNamespace(**each._asdict()) for each in aborted]
    reader = Fetcher.PartitionRecords(
        offset,
        TopicPartition("topic", 0),
        MemoryRecords(data),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=transactions,
    )
    records = reader.take()
    names = ("offset", "timestamp", "key", "value", "headers")
    return [[getattr(record, name) for record in records] for name in names], max(offset, reader.next_fetch_offset)


# The sizes lie on both sides of those at which a length takes one more byte. Repeats let the codecs gain something.
CONTENT = st.none() | st.builds(
    lambda start, size: (start * size)[:size], st.binary(min_size=1, max_size=9), st.sampled_from([0, 1, 63, 64, 8192])
)
RECORD = st.tuples(
    st.sampled_from([1, 1, 1, 2, 70, 9000]),  # Compaction leaves gaps.
    st.sampled_from([NOW, NOW + 1, NOW - 1, NOW + 64, NOW - 65, NOW + 10**10, 0]),
    CONTENT,
    CONTENT,
    st.lists(st.tuples(st.text(max_size=40), CONTENT), max_size=2),
)


@st.composite
def logs(draw):
    """A partition's bytes, where it ends, and its aborted transactions."""
    data, offset, open_since, aborted = b"", draw(st.sampled_from([0, 2**40])), {}, []
    for _ in range(draw(st.integers(1, 8))):
        producer = draw(st.sampled_from([-1, -1, 7, 8]))
        if producer in open_since and draw(st.booleans()):
            first, abort = open_since.pop(producer), draw(st.booleans())
            aborted += [Aborted(first, producer)] if abort else []
            data, offset = data + marker(offset, producer, abort), offset + 1
            continue
        if producer >= 0:
            open_since.setdefault(producer, offset)
        records, step = [], -1
        for gap, *rest in draw(st.lists(RECORD, min_size=1, max_size=5)):
            records.append((step := step + gap, *rest))
        step += draw(st.sampled_from([0, 0, 3]))  # Its last records may be gone too.
        flags, codec = draw(st.sampled_from([0, APPEND_TIME])), draw(st.integers(0, 4))
        data += batch_of(records, codec, producer, offset=offset, last_step=step, flags=flags)
        offset += step + 1
    return data, offset, aborted


@settings(max_examples=200)
@given(logs(), st.sampled_from([0, 0, 1, 30, 70]), st.data())
def test_it_reads_what_kafka_python_reads(log, cut_off, choices):
    data, end, aborted = log
    data = data[: len(data) - cut_off]
    first, _, _, _, _, _, last_step, *_ = HEADER.unpack_from(log[0])
    offset = choices.draw(st.integers(first, min(end, first + last_step)))
    expected, position = theirs(data, offset, aborted)
    assert ours(data, offset, aborted) == (expected, position)
    offsets, times, _, values, _ = expected
    without = [offsets, times, [None] * len(offsets), values, []]
    assert ours(data, offset, aborted, keys=False, headers=False) == (without, position)


@pytest.mark.parametrize(("version", "codec"), [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 3)])
def test_the_formats_from_before_kafka_0_11_are_read_too(version, codec):
    builder = LegacyRecordBatchBuilder(version, codec, 1 << 20)
    for offset in range(3):
        builder.append(offset, NOW, b"key", b"old" * 50)
    old = bytearray(builder.build())
    if codec:
        old[:8] = struct.pack(">q", 2)  # The broker gives the wrapper its last record's offset.
    data = bytes(old) + plain(3, b"new")
    (offsets, times, *rest), position = theirs(data, 1)
    assert offsets == [1, 2, 3]
    assert ours(data, 1) == ([offsets, [-1 if time is None else time for time in times], *rest], position)


@settings(max_examples=500)
@given(st.lists(RECORD, min_size=1, max_size=3), st.integers(0, 4), st.booleans(), st.data())
def test_damage_gives_the_right_error_or_whole_columns_and_spares_the_batch_before(records, codec, resealed, choices):
    """With its checksum made right again, the damage gets as far as the records."""
    batch = bytearray(batch_of([(step, *rest) for step, (_, *rest) in enumerate(records)], codec, offset=1))
    places = st.integers(8, min(len(batch), 130) - 1)
    for place, byte in choices.draw(st.lists(st.tuples(places, st.sampled_from([0, 1, 2, 127, 128, 255])), min_size=1)):
        batch[place] = byte
    damaged = edited(batch) if resealed else bytes(batch)
    try:
        columns, _ = ours(damaged, 1)
    except CorruptRecordError:
        assert ours(plain(0, b"sound") + damaged) == ours(plain(0, b"sound"))
    else:
        assert len(set(map(len, columns))) == 1
        assert sum(len(value or b"") for value in columns[3]) <= 3 * 8192 + 200


def test_a_changed_value_fails_the_checksum():
    with pytest.raises(CorruptRecordError, match="offset 5"):
        ours(plain(5, b"one").replace(b"one", b"two"), 5)


def test_a_marker_that_compaction_has_emptied_is_passed():
    emptied = edited(marker(1, 7, abort=False)[: HEADER.size], count=0)
    (offsets, *_), position = ours(plain(0, b"a", producer=7) + emptied + plain(2, b"b"))
    assert (offsets, position) == ([0, 2], 3)


def test_a_header_name_that_is_not_utf8_is_read():
    batch = edited(batch_of([(0, NOW, None, b"value", [("name", b"1")])]).replace(b"name", b"n\xffme"))
    assert ours(batch)[0][3:] == [[b"value"], [[("n\ufffdme", b"1")]]]


def test_what_unpacks_to_too_much_is_left_for_the_next_fetch(monkeypatch):
    monkeypatch.setattr(record_batches, "MOST_UNPACKED_BYTES", 1500)
    (offsets, *_), position = ours(b"".join(plain(offset, bytes(1000), codec=4) for offset in range(5)))
    assert (offsets, position) == ([0, 1], 2)
