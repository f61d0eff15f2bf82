"""Turns what release 0.1.0 stored into today's objects. No other module knows how format 1 differs.

It shares no layout with today's format, so that changing that cannot change how old data is read.
"""

import json
import struct
from typing import Any

import numpy as np
import zstandard

from consumer.journal import format2
from consumer.journal.entry import Entry, Events, Listing, Section, source_name
from consumer.journal.rows import low_bits, row_type

VERSION = 1
HEADER = struct.Struct("<4sHHq?")  # magic, version, shards, stamp, is a command
COUNTS = struct.Struct("<IHBq")  # rows, sections, listed topics, time of the listing
SECTION = struct.Struct("<16siIqq")  # topic id, partition, rows, end offset, mark
LISTED = struct.Struct("<16si")  # topic id, partitions
# Each is whole in turn. A row's input offset is its section's end less `back`.
COLUMNS = {"key": "<u8", "target": "<u8", "time": "<i8", "back": "<u4", "kind": "u1"}
KINDS = 4


def entry(value: bytes) -> Entry:
    _, _, shards, stamp, is_command = HEADER.unpack_from(value)
    if is_command:
        fields = json.loads(zstandard.decompress(value[HEADER.size :]))
        return Entry(shards, stamp, format2.command(fields))
    count, section_count, listed, listed_at = COUNTS.unpack_from(value, HEADER.size)
    columns, at = {}, HEADER.size + COUNTS.size
    for name, dtype in COLUMNS.items():
        columns[name] = np.frombuffer(value, dtype, count, at)
        at += columns[name].nbytes
    listing_at = at + section_count * SECTION.size
    sections = [
        Section(source_name(topic_id.hex(), partition), *rest)
        for topic_id, partition, *rest in SECTION.iter_unpack(value[at:listing_at])
    ]
    topics = {topic_id.hex(): size for topic_id, size in LISTED.iter_unpack(value[listing_at:])}
    if len(topics) != listed or sum(s.rows for s in sections) != count or columns["kind"].max(initial=0) >= KINDS:
        raise ValueError("the record contradicts itself")
    ends = np.array([section.end for section in sections], np.int64).repeat([section.rows for section in sections])
    rows = np.empty(count, row_type(0))
    rows["offset"] = low_bits(ends - columns.pop("back"))
    for name, column in columns.items():
        rows[name] = column
    return Entry(shards, stamp, Events(rows, sections, Listing(listed_at, topics) if listed else None))


def snapshot(facts: dict[str, Any], arrays: format2.Groups) -> tuple[dict[str, Any], format2.Groups]:
    """Format 1 kept the catalog, the counts and the imports together, as a "book"."""
    book, columns = facts.pop("book"), arrays.pop("book")
    campaigns = book.pop("campaigns")
    cut_of = {campaign["number"]: cut for campaign in campaigns if (cut := campaign.pop("cut")) >= 0}
    counts_from = np.array([campaign.pop("counts_from") for campaign in campaigns], np.int64)
    facts["catalog"] = {"counting": book.pop("counting"), "campaigns": campaigns}
    facts["imports"] = {"cut_of": cut_of, "incomplete": book.pop("importing"), **book}
    facts["sequence"] = facts["born_ms"] * 1000 + facts["offset"]
    facts["watermarks"] = facts.pop("progress")
    arrays["catalog"] = {name: columns.pop(name) for name in ("target", "campaign", "place")}
    arrays["counts"] = {name: columns.pop(name) for name in ("impressions", "clicks")} | {"from_id": counts_from}
    # A queued event was 16 bytes. It now ends with a tag of two more.
    columns["queues"] = np.pad(columns["queues"].reshape(-1, 16), ((0, 0), (0, 2))).ravel()
    columns["queue_sizes"] = (columns["queue_sizes"].reshape(-1, 2) // [1, 16] * [1, 18]).ravel()
    arrays["histories"] = columns
    for store in (arrays["impressions"], arrays["clicks"]):
        steps = store["stamp"]  # Each from the one before. The shard's clock starts at the newest.
        store["steady"] = np.append(steps[:1] - steps.sum(), steps[1:])
    return format2.snapshot(facts, arrays)


def export(file: dict[str, Any]) -> dict[str, Any]:
    """Its keys mean what they mean in format 2."""
    return format2.export(file)
