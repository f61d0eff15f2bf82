"""The bytes of a snapshot. docs/formats.md has the layout."""

import json
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import zstandard
from pydantic import Field, ValidationError, create_model
from pydantic_core import to_json

from adbandit._errors import AdbanditError
from consumer.journal import format1, format2
from consumer.journal.stored import VERSION, Stored, TooNew
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.learner.tables.blob import Blob
from consumer.learner.tables.columns import Arrays
from consumer.learner.tables.state_part import Saved

MAGIC = b"ADBS"
HEADER = struct.Struct("<4sH16sHqqI")
PIECE_BYTES = 64 << 10
# They grow with the traffic, and only counting needs them.
JOINING_PARTS = ("seen_visitors", "heavy_visitors", "clicked", "orders")


class Depth(IntEnum):
    """How much of a snapshot a reader wants. The arrays are stored in this order, so it can stop early."""

    OUTLINE = 0
    COUNTS = 1
    WHOLE = 2


class SnapshotHeader(NamedTuple):
    magic: bytes
    version: int
    journal_id: bytes
    shards: int
    needs_from: int  # The oldest journal offset that it rests on.
    taken_ms: int
    json_bytes: int


@dataclass(frozen=True)
class Snapshot:
    shard: int
    offset: int
    body: bytes  # It may stop after some depth, if `fetch_body` gives the whole.
    blobs: Mapping[str, Blob] = field(default_factory=dict)  # By hash.
    ends: tuple[int, ...] = ()  # Of each depth in the body, if they are known.
    fetch_body: Callable[[], bytes] | None = None

    def __post_init__(self) -> None:
        """Not even the rest of the header can be trusted in a version that is not known."""
        if (version := int.from_bytes(self.body[4:6], "little")) not in (format1.VERSION, format2.VERSION, VERSION):
            raise self._refusal(TooNew(f"format version {version}"))

    @classmethod
    def of(cls, shard: Shard, journal_id: str, now_ms: int) -> Self:
        saved, outline = shard.save(), shard.outline
        facts = {part: each.facts for part, each in saved.items() if each.facts is not None}
        parts = sorted(saved, key=_depth_of)
        arrays = [(part, name, array) for part in parts for name, array in saved[part].arrays.items() if len(array)]
        text = to_json(
            {
                "facts": facts,
                "arrays": [(part, name, array.dtype.str, len(array)) for part, name, array in arrays],
                "blobs": [(part, blob.digest) for part in parts for blob in saved[part].blobs],
            }
        )
        header = SnapshotHeader(
            MAGIC, VERSION, bytes.fromhex(journal_id), outline.shards, shard.needs_from, now_ms, len(text)
        )
        packer = zstandard.ZstdCompressor(1).compressobj(len(text) + sum(array.nbytes for *_, array in arrays))
        body, ends = bytearray(HEADER.pack(*header) + packer.compress(text)), []
        for depth in Depth:
            for array in (array for part, _, array in arrays if _depth_of(part) is depth):
                body += packer.compress(array.tobytes())
            body += packer.flush() if depth is Depth.WHOLE else packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            ends.append(len(body))
        blobs = {blob.digest: blob for each in saved.values() for blob in each.blobs}
        return cls(shard.number, outline.offset, bytes(body), blobs, tuple(ends))

    @property
    def header(self) -> SnapshotHeader:
        return SnapshotHeader(*HEADER.unpack_from(self.body))

    @cached_property
    def digests(self) -> list[str]:
        """Those of the blobs that it needs, each once."""
        text = _Content(self.body).read(self.header.json_bytes)
        return list(dict.fromkeys(digest for _, digest in json.loads(text).get("blobs", [])))

    def open(self, depth: Depth = Depth.WHOLE) -> dict[str, Saved]:
        """By part. What the snapshot lacks is empty, and so are the arrays beyond that depth."""
        if self.header.version != VERSION:
            depth = Depth.WHOLE
        body = self.fetch_body() if self.fetch_body and len(self.body) < self.ends[depth] else self.body
        content = _Content(body)
        table: dict[str, Any] = json.loads(content.read(self.header.json_bytes))
        groups: dict[str, Arrays] = defaultdict(dict)
        for part, name, dtype, length in table.pop("arrays"):
            size = length * np.dtype(dtype).itemsize if _depth_of(part) <= depth else 0
            groups[part][name] = np.frombuffer(content.read(size), dtype)
        blobs: dict[str, list[Blob]] = defaultdict(list)
        for part, digest in table.pop("blobs", []):
            blobs[part].append(self.blobs[digest])
        facts = table.pop("facts")
        if self.header.version == format1.VERSION:
            facts, groups = format1.snapshot(facts, groups)
        elif self.header.version == format2.VERSION:
            facts, groups = format2.snapshot(facts, groups)
        empty = _empty_shard()
        unknown = [*table, *(blobs.keys() - empty.keys())]
        for part, arrays in groups.items():
            unknown += (f"{part}.{name}" for name in arrays if part not in empty or name not in empty[part].arrays)
        if unknown:
            raise self._refusal(TooNew(f"the part {unknown[0]}"))
        try:
            checked = vars(_facts_model().model_validate(facts))
        except ValidationError as error:
            raise self._refusal(TooNew.of(error)) from None
        return {part: Saved(checked.get(part), empty[part].arrays | groups[part], blobs[part]) for part in empty}

    def _refusal(self, error: TooNew) -> AdbanditError:
        return AdbanditError(f"The snapshot of shard {self.shard} {error}.")


class _Content:
    """Unpacks a body as far as it is read. zstandard's own reader loses the end of one that stops after some depth."""

    def __init__(self, body: bytes) -> None:
        self._packed, self._unread = memoryview(body)[HEADER.size :], bytearray()
        self._unpack = zstandard.ZstdDecompressor().decompressobj().decompress

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not self._packed:
                raise AdbanditError("A snapshot holds less than it lists.")
            piece, self._packed = self._packed[:PIECE_BYTES], self._packed[PIECE_BYTES:]
            self._unread += self._unpack(piece)
        taken = bytes(memoryview(self._unread)[:size])
        del self._unread[:size]
        return taken


@cache
def _depth_of(part: str) -> Depth:
    if part in Outline(0, 1).parts:
        return Depth.OUTLINE
    return Depth.WHOLE if part in JOINING_PARTS else Depth.COUNTS


@cache
def _empty_shard() -> dict[str, Saved]:
    """It has every part and every array that is known."""
    return Shard(Outline(0, 1)).save()


@cache
def _facts_model() -> type[Stored]:
    fields: dict[str, Any] = {
        part: (type(saved.facts), Field(default_factory=partial(deepcopy, saved.facts)))
        for part, saved in _empty_shard().items()
        if saved.facts is not None
    }
    return create_model("Facts", __base__=Stored, **fields)
