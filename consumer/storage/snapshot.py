"""The bytes of a snapshot. docs/formats.md has the layout."""

import json
import struct
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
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
from consumer.learner.tables.columns import Arrays
from consumer.learner.tables.state_part import Saved

MAGIC = b"ADBS"
HEADER = struct.Struct("<4sH16sHqqI")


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
    body: bytes

    def __post_init__(self) -> None:
        """Not even the rest of the header can be trusted in a version that is not known."""
        if (version := int.from_bytes(self.body[4:6], "little")) not in (format1.VERSION, format2.VERSION, VERSION):
            raise self._refusal(TooNew(f"format version {version}"))

    @classmethod
    def of(cls, shard: Shard, journal_id: str, now_ms: int) -> Self:
        saved, outline = shard.save(), shard.outline
        facts = {part: each.facts for part, each in saved.items() if each.facts is not None}
        arrays = [(part, name, array) for part in saved for name, array in saved[part].arrays.items() if len(array)]
        text = to_json({"facts": facts, "arrays": [(p, n, a.dtype.str, len(a)) for p, n, a in arrays]})
        header = SnapshotHeader(
            MAGIC, VERSION, bytes.fromhex(journal_id), outline.shards, shard.needs_from, now_ms, len(text)
        )
        content = b"".join([text, *(array.tobytes() for _, _, array in arrays)])
        return cls(shard.number, outline.offset, HEADER.pack(*header) + zstandard.compress(content, 1))

    @property
    def header(self) -> SnapshotHeader:
        return SnapshotHeader(*HEADER.unpack_from(self.body))

    def open(self) -> dict[str, Saved]:
        """By part. What the snapshot lacks is empty."""
        content, at = zstandard.decompress(self.body[HEADER.size :]), self.header.json_bytes
        table: dict[str, Any] = json.loads(content[:at])
        groups: dict[str, Arrays] = defaultdict(dict)
        for group, name, dtype, length in table.pop("arrays"):
            groups[group][name] = np.frombuffer(content, dtype, length, at)
            at += groups[group][name].nbytes
        facts = table.pop("facts")
        if self.header.version == format1.VERSION:
            facts, groups = format1.snapshot(facts, groups)
        elif self.header.version == format2.VERSION:
            facts, groups = format2.snapshot(facts, groups)
        empty = _empty_shard()
        unknown = [*table]
        for part, arrays in groups.items():
            unknown += (f"{part}.{name}" for name in arrays if part not in empty or name not in empty[part].arrays)
        if unknown:
            raise self._refusal(TooNew(f"the part {unknown[0]}"))
        try:
            checked = vars(_facts_model().model_validate(facts))
        except ValidationError as error:
            raise self._refusal(TooNew.of(error)) from None
        return {part: Saved(checked.get(part), empty[part].arrays | groups[part]) for part in empty}

    def _refusal(self, error: TooNew) -> AdbanditError:
        return AdbanditError(f"The snapshot of shard {self.shard} {error}.")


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
