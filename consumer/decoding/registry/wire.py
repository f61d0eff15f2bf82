"""Confluent's wire format: where a record names its schema."""

from collections.abc import Callable
from typing import Any, NamedTuple

from adbandit._kafka.api import Headers

HEADER = "__value_schema_id"
ID_BYTES = {0: 5, 1: 17}  # By the first byte, which no JSON starts with: a number follows it, or a GUID.

SchemaId = bytes  # With that first byte.


class SchemaReader(NamedTuple):
    """How to read the records of one schema."""

    read: Callable[[bytes], Any] | None = None  # None for JSON.
    format: str = "JSON"
    problem: str | None = None  # Why none of them can be read.
    read_whole: Callable[[bytes], Any] | None = None  # If `read` leaves out the fields that are not mapped.


def split(value: bytes, headers: Headers) -> tuple[SchemaId | None, bytes]:
    """The id, if there is one, and the rest. The id may be malformed: see `is_well_formed`."""
    for name, header in reversed(headers):
        if name == HEADER and header:
            size = ID_BYTES.get(header[0], 1)
            return header[:size], header[size:] + value  # Protobuf's message indexes follow the id.
    if size := ID_BYTES.get(value[0], 0):
        return value[:size], value[size:]
    return None, value


def is_well_formed(id: SchemaId) -> bool:
    """A registry's numbers are signed 32-bit integers, and never negative."""
    return len(id) == ID_BYTES.get(id[0]) and (id[0] == 1 or id[1] < 0x80)


def number(id: SchemaId) -> int | None:
    """None for a GUID."""
    return None if id[0] else int.from_bytes(id, "big")
