"""Turns record values into dicts of the keys that are needed, as JSON or with a company's own decoder."""

from collections.abc import Callable, Mapping, Sequence
from sys import intern
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from adbandit._plugins import load_function
from consumer.fields import Problems, Record
from consumer.mapping import EventFormat

MAX_EVENT_BYTES = 256 << 10
CONFLUENT_HEADER_BYTES = 5  # A zero byte, which no JSON starts with, and a schema id.


class Unusable(Exception):
    """Dead-letter the record with this reason or, without one, ignore it."""


class Parsed(NamedTuple):
    records: list[Record]  # One for each value, empty where that is unusable.
    usable: NDArray[np.bool_]
    problems: Problems


class Parser:
    def __init__(self, formats: Sequence[EventFormat]) -> None:
        """The formats share a topic, and so a decoder."""
        paths = {path for format in formats for path in format.paths}
        self._keys = {intern(key) for path in paths for key in (path, path.split(".")[0])}
        self._among_others = bool(formats[0].filter)
        self._custom: Callable[[bytes], Any] | None = None
        if formats[0].decoder:
            self._custom = load_function(formats[0].decoder, "decoder")
        wanted = TypedDict("wanted", dict.fromkeys(self._keys, Any), total=False)  # type: ignore[misc]
        # It builds nothing for the other keys, which are most of a real event.
        self._json: msgspec.json.Decoder[Any] = msgspec.json.Decoder(wanted)

    def __call__(self, values: Sequence[bytes | None]) -> Parsed:
        parsed = Parsed([], np.ones(len(values), np.bool_), {})
        records, custom, decode = parsed.records, self._custom, self._json.decode
        for value in values:
            try:
                if not value or len(value) > MAX_EVENT_BYTES:
                    raise Unusable("The value is over 256 KiB" if value else "The value is null or empty")
                if custom:
                    records.append(self._decode_with(custom, value))
                    continue
                if not value[0]:
                    value = value[CONFLUENT_HEADER_BYTES:]
                try:
                    records.append(decode(value))
                except (msgspec.DecodeError, ValueError, RecursionError):
                    records.append(self._needed(_decode_leniently(value)))
            except Unusable as error:
                parsed.usable[len(records)] = False
                if error.args:
                    parsed.problems[len(records)] = str(error)
                records.append({})
        return parsed

    def _decode_with(self, decoder: Callable[[bytes], Any], value: bytes) -> Record:
        try:
            if (record := decoder(value)) is None:
                raise Unusable
            return self._needed(record)
        except Unusable:
            raise
        except Exception as error:  # Its message might quote the record.
            raise Unusable(f"The decoder raised {type(error).__name__}") from None

    def _needed(self, record: Any) -> Record:
        if not isinstance(record, Mapping):
            raise Unusable if self._among_others else Unusable("The value should be an object")
        return {key: record.get(key) for key in self._keys}


def _decode_leniently(value: bytes) -> Any:
    """Python's json module writes NaN and Infinity, which msgspec refuses. Such an event must still count."""
    try:
        return from_json(value)
    except ValueError as error:
        raise Unusable(f"Invalid JSON: {error}") from None
