"""The bytes of a journal record. docs/formats.md has the layout."""

import json
import struct
from base64 import b64decode, b64encode

import numpy as np
import zstandard
from pydantic import ValidationError
from pydantic_core import to_json
from xxhash import xxh3_64_hexdigest

from consumer.journal import format1, format2, header
from consumer.journal.carried import CARRIED, Carried
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import CommandFields, Entry, Events, Listing, Section, source_name
from consumer.journal.hashing import value_hash
from consumer.journal.header import CURRENT, MAGIC, Header
from consumer.journal.piece import Piece
from consumer.journal.rows import (
    ONLY_CARRIED,
    OPTIONAL_FIELDS,
    Kind,
    Rows,
    feature_fields,
    has_lists,
    is_of,
    narrowed,
    row_type,
    value_hashes_in,
)
from consumer.journal.stored import VERSION, Damaged, TooNew

MAX_RECORD_BYTES = 1_000_000  # Kafka's default limit, less its framing.
MAX_ROW_BYTES, FEW_NAME_BYTES = 750_000, 100_000  # Together they leave room for thousands of sections.
FEW_LIST_BYTES = 25_000
PIECE_BYTES = 700_000  # They take a third more room as text, and compression wins most of that back.
EVENTS, A_COMMAND, IDS, EVENTS_WITH_SALES = range(4)
KINDS_OF_IDS = tuple(Kind)
KINDS_OF_EVENTS = tuple(kind for kind in Kind if kind not in ONLY_CARRIED)

COUNTS = struct.Struct("<IIHBq")  # rows, optional fields, sections, listed topics, time of the listing
SECTION = struct.Struct("<16siIqq")  # topic id, partition, rows, end offset, mark
LISTED = struct.Struct("<16si")  # topic id, partitions
LENGTH = struct.Struct("<I")
CARRY = struct.Struct("<qq?")  # until for impressions, until for clicks, arriving


def encode(entry: Entry) -> bytes:
    def head(record_type: int) -> bytes:
        return Header(entry.shards, entry.stamp, record_type, entry.address, entry.step).pack()

    body = entry.body
    if isinstance(body, Events):
        return _encode_events(head(EVENTS_WITH_SALES if body.with_sales else EVENTS), body)
    if isinstance(body, Carried):
        return head(IDS) + CARRY.pack(*body.until, body.arriving) + body.rows.tobytes()
    return head(A_COMMAND) + zstandard.compress(to_json(body))


def _encode_events(head: bytes, body: Events) -> bytes:
    optional, rows = narrowed(body.rows)
    listing = body.listing or Listing(0, {})
    counts = COUNTS.pack(len(rows), optional, len(body.sections), len(listing.topics), listing.time)
    parts = [head, counts, rows.tobytes()]
    for source, count, end, mark in body.sections:
        topic_id, partition = source.split(":")
        parts.append(SECTION.pack(bytes.fromhex(topic_id), int(partition), count, end, mark))
    parts += [LISTED.pack(bytes.fromhex(topic_id), size) for topic_id, size in listing.topics.items()]
    if feature_fields(rows):
        text = to_json([body.names[value] for value in sorted(value_hashes_in(rows))])
        parts += [LENGTH.pack(len(text)), text]
    if has_lists(rows):
        assert body.lists
        parts.append(body.lists.encode())
    return b"".join(parts)


def encode_in_pieces(entry: Entry) -> list[bytes]:
    """One record if that will do."""
    if len(whole := encode(entry)) <= MAX_RECORD_BYTES:
        return [whole]
    token, starts = xxh3_64_hexdigest(whole), range(0, len(whole), PIECE_BYTES)
    texts = (b64encode(whole[at : at + PIECE_BYTES]).decode() for at in starts)
    pieces = (Piece(token=token, number=number, of=len(starts), base64=text) for number, text in enumerate(texts))
    return [encode(entry._replace(body=piece)) for piece in pieces]


def decode_pieces(pieces: list[Piece]) -> Entry:
    return decode(b"".join(b64decode(piece.base64) for piece in pieces))


def decode(value: bytes | None) -> Entry:
    """Understands all of the record, or raises `Damaged` or `TooNew`."""
    if not value or not value.startswith(MAGIC):
        raise Damaged("was not written by adbandit")
    try:
        [version] = struct.unpack_from("<H", value, len(MAGIC))
        if version == format1.VERSION:
            return format1.entry(value)
        if version == format2.VERSION:
            value = format2.record(value)
        elif version != VERSION:
            raise TooNew(f"format version {version}")
        head = Header.of(value)
        return Entry(head.shards, head.stamp, _body(head.type, value), head.address, head.step)
    except ValidationError as error:
        raise TooNew.of(error) from None
    except (struct.error, ValueError, zstandard.ZstdError) as error:
        raise Damaged("is damaged") from error


def _body(kind: int, value: bytes) -> Events | Carried | Piece | CommandFields:
    if kind in (EVENTS, EVENTS_WITH_SALES):
        return _events(value)._replace(with_sales=kind == EVENTS_WITH_SALES)
    if kind == IDS:
        impressions, clicks, arriving = CARRY.unpack_from(value, header.SIZE)
        rows = _known_kinds(np.frombuffer(value, CARRIED, offset=header.SIZE + CARRY.size), KINDS_OF_IDS)
        return Carried(rows, (impressions, clicks), arriving)
    if kind == A_COMMAND:
        fields = json.loads(zstandard.decompress(value[header.SIZE :]))
        if not isinstance(fields, dict):
            raise ValueError("a command is an object")
        return Piece.model_validate(fields) if fields.get("kind") == "piece" else fields
    raise TooNew(f"type {kind}")


def holds_only_rows(value: bytes | None) -> bool:
    """Whether it has events or ids, and so no command. It looks only at the header."""
    if not value or not value.startswith(CURRENT) or len(value) < header.SIZE:
        return False
    return Header.of(value).type in (EVENTS, EVENTS_WITH_SALES, IDS)


def decode_rows(value: bytes | None) -> tuple[Rows, EligibleLists | None]:
    """For a record that was understood once before. A restore reads very many, and needs nothing else of them."""
    if value and value.startswith(CURRENT) and Header.of(value).type in (EVENTS, EVENTS_WITH_SALES):
        rows = _rows(value)
        if not has_lists(rows):
            return rows, None
    if isinstance(body := decode(value).body, Events | Carried):
        return body.rows, body.lists if isinstance(body, Events) else None
    raise Damaged("should hold rows")


def _rows(value: bytes) -> Rows:
    count, optional = COUNTS.unpack_from(value, header.SIZE)[:2]
    if optional >> len(OPTIONAL_FIELDS):
        raise TooNew(f"optional field {optional.bit_length() - 1} in its rows")
    return np.frombuffer(value, row_type(optional), count, header.SIZE + COUNTS.size)


def _known_kinds(rows: Rows, kinds: tuple[Kind, ...]) -> Rows:
    is_known = is_of(rows, *kinds)
    if not is_known.all():
        raise TooNew(f"a row of kind {rows['kind'][~is_known].max()}")
    return rows


def _events(value: bytes) -> Events:
    rows = _known_kinds(_rows(value), KINDS_OF_EVENTS)
    section_count, listed, listed_at = COUNTS.unpack_from(value, header.SIZE)[2:]
    sections_at = header.SIZE + COUNTS.size + rows.nbytes
    listing_at = sections_at + section_count * SECTION.size
    end = listing_at + listed * LISTED.size
    sections = [
        Section(source_name(topic_id.hex(), partition), *rest)
        for topic_id, partition, *rest in SECTION.iter_unpack(value[sections_at:listing_at])
    ]
    if len(value) < end or sum(section.rows for section in sections) != len(rows):
        raise ValueError("the lengths do not add up")
    topics = {topic_id.hex(): size for topic_id, size in LISTED.iter_unpack(value[listing_at:end])}
    names = {}
    if feature_fields(rows):
        [length] = LENGTH.unpack_from(value, end)
        start = end + LENGTH.size
        end = start + length
        names = {value_hash(feature, each): (feature, each) for feature, each in json.loads(value[start:end])}
    lists = None
    if has_lists(rows):
        lists, end = EligibleLists.decode(value, end)
    if len(value) > end:
        raise TooNew("a further part after its listing")
    return Events(rows, sections, Listing(listed_at, topics) if listed else None, names, lists=lists)
