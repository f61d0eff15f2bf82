"""Turns what release 0.2.0 stored into today's form. No other module knows how format 2 differs."""

import struct
from typing import Any

from consumer.journal import header, stored

VERSION = 2
HEADER = struct.Struct("<4sHHqB")  # magic, version, shards, stamp, type


def record(value: bytes) -> bytes:
    """Its header named neither a journal nor a step. What follows the header means what it means today."""
    _, _, shards, stamp, kind = HEADER.unpack_from(value)
    return header.Header(shards, stamp, kind).pack() + value[HEADER.size :]


def export(file: dict[str, Any]) -> dict[str, Any]:
    """Its keys mean what they mean today."""
    return file | {"format": stored.VERSION}
