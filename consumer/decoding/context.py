"""Reads the values of the features that campaigns list. Nothing else of an event's context is looked at."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from adbandit._context import as_text
from consumer.config.event_format import EventFormat
from consumer.decoding.fields import Records, column, members
from consumer.journal.hashing import value_hash
from consumer.journal.rows import FEATURE_FIELDS

PLAIN = {str, type(None)}


class NameBook:
    """The names behind the hashes that have been read, until their rows are in the journal."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[str, str]] = {}
        self.bytes = self.longest = 0  # As they are journaled, at most.
        self._hashes: dict[str, dict[str | None, int]] = {}

    def hashes(self, feature: str, values: Sequence[Any]) -> NDArray[np.uint64]:
        if not PLAIN.issuperset(map(type, values)):
            values = list(map(as_text, values))
        known = self._hashes.setdefault(feature, {})
        for value in set(values).difference(known):
            known[value] = self._enter(feature, text) if (text := as_text(value)) else 0
        hashes = np.fromiter(map(known.__getitem__, values), np.uint64, len(values))
        if len(known) > 2 * len(self.names) + 1_000:  # Values that are too long to use.
            known.clear()
        return hashes

    def keep_only(self, hashes: Collection[int]) -> None:
        kept, self.names, self._hashes = [self.names[each] for each in hashes], {}, {}
        self.bytes = self.longest = 0
        for feature, value in kept:
            self._enter(feature, value)

    def _enter(self, feature: str, value: str) -> int:
        if (hashed := value_hash(feature, value)) not in self.names:
            self.names[hashed] = feature, value
            size = max(len(to_json((feature, form))) for form in (value, hashed)) + 1
            self.bytes, self.longest = self.bytes + size, max(self.longest, size)
        return hashed


def read_context(
    records: Records, format: EventFormat, features: Sequence[str], book: NameBook
) -> dict[str, NDArray[np.uint64]]:
    """By the row's field, for the features that any record gives."""
    columns = {}
    for field, feature in zip(FEATURE_FIELDS, features, strict=False):
        path, key = format.feature_path(feature)
        values = column(records, path) if key is None else members(column(records, path), key)
        if (hashes := book.hashes(feature, values)).any():
            columns[field] = hashes
    return columns
