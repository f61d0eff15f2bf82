"""The bytes of a snapshot. docs/formats.md has the layout."""

import json
import struct
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import zstandard
from pydantic import ValidationError
from pydantic_core import to_json

from adbandit._errors import AdbanditError
from consumer.journal import format1, format2
from consumer.journal.stored import VERSION, TooNew
from consumer.learner.saved import Facts, Saved
from consumer.learner.shard import Shard
from consumer.learner.tables.columns import Arrays

MAGIC = b"ADBS"
HEADER = struct.Struct("<4sH16sHqqI")


class Header(NamedTuple):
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
        facts, groups = shard.save()
        arrays = [(group, name, array) for group in groups for name, array in groups[group].items() if len(array)]
        text = to_json({"facts": facts, "arrays": [(g, n, a.dtype.str, len(a)) for g, n, a in arrays]})
        header = Header(MAGIC, VERSION, bytes.fromhex(journal_id), shard.shards, shard.needs_from, now_ms, len(text))
        content = b"".join([text, *(array.tobytes() for _, _, array in arrays)])
        return cls(shard.number, shard.offset, HEADER.pack(*header) + zstandard.compress(content, 1))

    @property
    def header(self) -> Header:
        return Header(*HEADER.unpack_from(self.body))

    def open(self) -> Saved:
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
        known = _empty_arrays()
        if unknown := [*table, *(f"{g}.{name}" for g in groups for name in groups[g] if name not in known.get(g, ()))]:
            raise self._refusal(TooNew(f"the part {unknown[0]}"))
        try:
            return Saved(Facts.model_validate(facts), {group: known[group] | groups[group] for group in known})
        except ValidationError as error:
            raise self._refusal(TooNew.of(error)) from None

    def _refusal(self, error: TooNew) -> AdbanditError:
        return AdbanditError(f"The snapshot of shard {self.shard} {error}.")


@cache
def _empty_arrays() -> dict[str, Arrays]:
    """An empty shard has every array that is known, and so also those that a snapshot leaves out for being empty."""
    return Shard(0, 1).save().arrays
