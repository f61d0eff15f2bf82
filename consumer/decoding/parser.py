"""Turns record values into a column for each key that is needed, as JSON, by a schema or with a custom decoder."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from adbandit._errors import CannotDecodeYet
from adbandit._kafka.api import Headers
from adbandit._plugins import load_function
from consumer.config.event_format import EventFormat
from consumer.decoding.fields import Problems, Records
from consumer.decoding.json_reader import InvalidJson, JsonReader, Row
from consumer.decoding.outages import outage
from consumer.decoding.registry.catalog import Schemas
from consumer.decoding.registry.wire import SchemaReader, split

MAX_EVENT_BYTES = 256 << 10
CONFLUENT_HEADER_BYTES = 5  # A zero byte, which no JSON starts with, and a schema id.


class Unusable(Exception):
    """Dead-letter the record with this reason or, without one, ignore it."""


class Parsed(NamedTuple):
    records: Records  # All None where a value is unusable.
    usable: NDArray[np.bool_]
    problems: Problems


class Framed(NamedTuple):
    """A value that names a schema."""

    reader: SchemaReader
    payload: bytes


def _within_limits(values: Sequence[bytes | None]) -> list[bytes | None]:
    """None in place of each value that is empty or too large to read."""
    return [value if value and len(value) <= MAX_EVENT_BYTES else None for value in values]


def with_readers(
    values: Sequence[bytes | None], headers: Sequence[Headers], catalog: Schemas
) -> tuple[list[bytes | None], list[Framed | None]]:
    """The plain values and the framed ones, each with None in the other's places. Finds all schemas first."""
    parts = [
        split(readable, own) if readable else (None, value)
        for value, readable, own in zip(values, _within_limits(values), headers or [()] * len(values), strict=True)
    ]
    readers = catalog.readers(Counter(id for id, _ in parts if id))
    plain = [None if id else rest for id, rest in parts]
    return plain, [Framed(readers[id], rest or b"") if id else None for id, rest in parts]


def _json_texts(values: Sequence[bytes | None], framed: Sequence[Framed | None]) -> list[bytes | None]:
    """The JSON in each record, or None where there is none."""
    texts = [value[CONFLUENT_HEADER_BYTES:] if value and not value[0] else value for value in values]
    for place, own in enumerate(framed):
        if own and not (own.reader.read or own.reader.problem):
            texts[place] = own.payload
    return texts


class Parser:
    def __init__(self, formats: Sequence[EventFormat], more_paths: Iterable[str] = ()) -> None:
        """The formats share a topic, and so a decoder."""
        paths = {path for format in formats for path in format.paths}.union(more_paths)
        self._keys = sorted(paths | {path.split(".")[0] for path in paths})
        self._among_others = bool(formats[0].filter)
        self._custom: Callable[[bytes], Any] | None = None
        if formats[0].decoder:
            self._custom = load_function(formats[0].decoder, "decoder")
        self._json = JsonReader(self._keys)

    def __call__(self, values: Sequence[bytes | None], framed: Sequence[Framed | None]) -> Parsed:
        """All JSON is read first, in one go. Only the records that this leaves without a row are taken one by one."""
        readable = _within_limits(values)
        rows: list[Any]
        if self._custom:
            rows, without_row = [None] * len(values), list(range(len(values)))
        else:
            rows, without_row = self._json.rows(_json_texts(readable, framed))
        usable, problems = np.ones(len(values), np.bool_), {}
        for place in without_row:
            try:
                if isinstance(row := rows[place], InvalidJson):
                    raise Unusable(f"Invalid JSON: {row.reason}")
                if framed and (own := framed[place]):
                    rows[place] = self._framed_row(*own)
                elif not (value := readable[place]):
                    raise Unusable("The value is over 256 KiB" if values[place] else "The value is null or empty")
                elif self._custom:
                    rows[place] = self._custom_row(self._custom, value)
                else:
                    raise self._not_an_object()
            except Unusable as error:
                rows[place], usable[place] = (None,) * len(self._keys), False
                if error.args:
                    problems[place] = str(error)
        return Parsed(dict(zip(self._keys, zip(*rows, strict=True), strict=True)), usable, problems)

    def whole(self, values: Sequence[bytes | None], framed: Sequence[Framed | None]) -> list[Mapping[str, Any]]:
        records, readable = [], _within_limits(values)
        for value, text, own in zip_longest(readable, _json_texts(readable, framed), framed):
            with suppress(Exception):  # Reading its fields says what is wrong with it.
                if own and own.reader.read:
                    records.append((own.reader.read_whole or own.reader.read)(own.payload))
                elif text:
                    records.append(self._custom(value or b"") if self._custom else msgspec.json.decode(text))
        return [record for record in records if isinstance(record, Mapping)]

    def _custom_row(self, decoder: Callable[[bytes], Any], value: bytes) -> Row:
        try:
            record = decoder(value)
            if isinstance(record, Mapping):
                return tuple(map(record.get, self._keys))
        except Exception as error:  # A decoder's message might quote the record.
            if cause := outage(error):
                raise CannotDecodeYet(f"A service that the decoder calls has failed ({cause}).") from None
            raise Unusable(f"The decoder raised {type(error).__name__}") from None
        raise Unusable if record is None else self._not_an_object()

    def _framed_row(self, reader: SchemaReader, payload: bytes) -> Row:
        if reader.problem:
            raise Unusable(reader.problem)
        if not reader.read:  # Valid JSON that gave no row.
            raise self._not_an_object()
        try:
            record = reader.read(payload)
        except Exception as error:
            raise Unusable(f"Not {reader.format} that fits its schema ({type(error).__name__})") from None
        if isinstance(record, dict):
            return tuple(map(record.get, self._keys))
        raise self._not_an_object()

    def _not_an_object(self) -> Unusable:
        return Unusable() if self._among_others else Unusable("The value should be an object")
