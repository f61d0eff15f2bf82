"""Turns input records into rows. Every record gives exactly one."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import ValidationError, from_json

from adbandit._kafka.api import Batch
from adbandit._plugins import load_function
from consumer.hashing import ad_target, campaign_target, impression_key
from consumer.journal import Kind
from consumer.mapping import EventFormat
from consumer.settings import Settings
from consumer.timestamps import milliseconds

MAX_EVENT_BYTES = 256 << 10
EARLIEST_MS = 946_684_800_000  # 2000
LATEST_MS = 7_258_118_400_000  # 2200
CONFLUENT_HEADER_BYTES = 5  # A zero byte, which no JSON starts with, and a schema id.
ROW = np.dtype([("key", "u8"), ("target", "u8"), ("time", "i8"), ("offset", "i8"), ("kind", "u1")], align=True)

Event = dict[str, Any]


class Rejected(Exception):
    """Dead-letter the record. The message never quotes it."""


class Decoded(NamedTuple):
    rows: NDArray[np.void]
    rejects: list[tuple[int, str]]  # offset, reason


_campaign_target = lru_cache(maxsize=1 << 16)(campaign_target)
_ad_target = lru_cache(maxsize=1 << 17)(ad_target)


class EventReader:
    """Reads one kind of event, in one company's format."""

    def __init__(self, kind: Kind, format: EventFormat) -> None:
        self.kind, self.format = kind, format
        names = ["impression_id", "campaign", *(["ad"] if kind == Kind.IMPRESSION else [])]
        self._validator = format.validator(names)
        self._matches = format.matcher()
        self._custom: Callable[[bytes], Any] | None = None
        if format.decoder:
            self._custom = load_function(format.decoder, "decoder")

    def read_all(self, values: Sequence[Any]) -> list[Event] | None:
        """The quick way, for a batch of valid, bare JSON."""
        if self._custom or self.format.filter or not all(values) or max(map(len, values)) > MAX_EVENT_BYTES:
            return None
        try:
            return list(map(self._validator.validate_json, values))
        except ValidationError:
            return None

    def decode(self, value: bytes) -> Any:
        if self._custom:
            try:
                return self._custom(value)
            except Exception as error:  # Its message might quote the record.
                raise Rejected(f"The decoder raised {type(error).__name__}") from None
        try:
            return from_json(value if value[0] else value[CONFLUENT_HEADER_BYTES:], cache_strings="keys")
        except ValueError as error:
            raise Rejected(f"Invalid JSON: {error}") from None

    def read(self, record: Any) -> Event | None:
        """None for a record that is not this reader's."""
        if (self._custom and record is None) or not self._matches(record):
            return None
        try:
            return self._validator.validate_python(record)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            if not problem["loc"]:
                raise Rejected("The value should be an object") from None
            raise Rejected(f"{self.label(str(problem['loc'][0]))}: {problem['msg']}") from None

    def label(self, key: str) -> str:
        """Our name for a field, with the company's path if that differs."""
        name = key.split()[0]
        path = self.format.parts(name)[key]
        return name if path == name else f"{name} ({path})"

    def texts(self, events: list[Event], name: str) -> list[str]:
        keys = list(self.format.parts(name))
        values = map(itemgetter(*keys), events)
        if len(keys) == 1:
            return list(map(str, values))
        return [self.format.separator.join(map(str, parts)) for parts in values]

    def fill(self, rows: NDArray[np.void], at: slice | list[int], events: list[Event]) -> None:
        campaigns = self.texts(events, "campaign")
        seeds = list(map(_campaign_target, campaigns))
        keys = map(impression_key, map(str.encode, self.texts(events, "impression_id")), seeds)
        targets = seeds if self.kind == Kind.CLICK else map(_ad_target, campaigns, self.texts(events, "ad"))
        stated = list(map(dict.get, events, repeat("timestamp")))
        times = milliseconds(stated, self.format.timestamp_format, self.format.timezone)
        rows["time"][at] = np.where(np.isnan(times), rows["time"][at], np.clip(times, 0, LATEST_MS))
        rows["key"][at] = np.fromiter(keys, np.uint64, len(events))
        rows["target"][at] = np.fromiter(targets, np.uint64, len(events))
        rows["kind"][at] = self.kind


class Decoder:
    """Decodes one topic, which may hold both kinds of event among unrelated ones."""

    def __init__(self, readers: list[EventReader]) -> None:
        self.readers = readers

    def __call__(self, batch: Batch) -> Decoded:
        rows = np.zeros(len(batch.offsets), ROW)
        rows["offset"], rows["time"], rows["kind"] = batch.offsets, batch.timestamps, Kind.IGNORED
        problems: dict[int, str] = {}
        if events := self.readers[0].read_all(batch.values):
            self.readers[0].fill(rows, slice(None), events)
        else:
            found, problems = self.read_each(batch.values)
            for reader, by_place in found.items():
                reader.fill(rows, list(by_place), list(by_place.values()))
        absurd = (rows["kind"] != Kind.IGNORED) & ((rows["time"] < EARLIEST_MS) | (rows["time"] >= LATEST_MS))
        for reader in self.readers if absurd.any() else ():
            reason = f"{reader.label('timestamp')}: Not a time in the years 2000 to 2199, as timestamp_format reads it"
            problems |= dict.fromkeys(np.flatnonzero(absurd & (rows["kind"] == reader.kind)).tolist(), reason)
        rows["kind"][list(problems)] = Kind.INVALID
        if (others := rows["kind"] > Kind.CLICK).any():
            rows["key"][others] = rows["target"][others] = rows["time"][others] = 0
        return Decoded(rows, [(batch.offsets[place], reason) for place, reason in sorted(problems.items())])

    def read_each(self, values: Sequence[bytes | None]) -> tuple[dict[EventReader, dict[int, Event]], dict[int, str]]:
        """Events by their place in the batch, and the reasons for those that are invalid."""
        found: dict[EventReader, dict[int, Event]] = {reader: {} for reader in self.readers}
        problems = {}
        for place, value in enumerate(values):
            try:
                if not value or len(value) > MAX_EVENT_BYTES:
                    raise Rejected("The value is over 256 KiB" if value else "The value is null or empty")
                record = self.readers[0].decode(value)
                for reader in self.readers:
                    if event := reader.read(record):
                        found[reader][place] = event
                        break
            except Rejected as error:
                problems[place] = str(error)
        return found, problems


def decoders(settings: Settings) -> dict[str, Decoder]:
    readers = [
        (settings.impressions_topic, EventReader(Kind.IMPRESSION, settings.impressions)),
        (settings.clicks_topic, EventReader(Kind.CLICK, settings.clicks)),
    ]
    return {topic: Decoder([reader for own, reader in readers if own == topic]) for topic in settings.input_topics}
