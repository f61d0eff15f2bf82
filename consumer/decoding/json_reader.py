"""Reads chosen keys from a JSON object. msgspec is the only parser, whatever the record holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import astuple

Row = tuple[Any, ...]  # A value for each key, or None.

# Python's json module writes these, and strict JSON lacks them. Each is read as an empty list, which no field accepts
# and none takes for missing. The length stays the same, so that an error still points at the right byte.
STAND_INS = {word: b"[]".ljust(len(word)) for word in (b"NaN", b"-Infinity", b"Infinity")}
REFUSALS = (msgspec.DecodeError, ValueError, RecursionError)

_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


@dataclass(frozen=True)
class InvalidJson:
    reason: str  # It never quotes the record.


class JsonReader:
    def __init__(self, keys: Sequence[str]) -> None:
        self._decode = _object_decoder(keys, None)
        self._decode_any_float = _object_decoder(keys, float)  # Slower, but it takes 1e999.

    def rows(self, texts: Sequence[bytes | None]) -> tuple[list[Row | InvalidJson | None], list[int]]:
        """None for JSON that is not an object, and where there is no text. Also the places that have no row."""
        rows: list[Row | InvalidJson | None] = []
        unread: Iterator[Any] = iter(texts)
        without_row = []
        while len(rows) < len(texts):
            try:
                rows.extend(map(astuple, map(self._decode, unread)))  # It keeps those before a refusal.
            except (*REFUSALS, TypeError):
                text = texts[len(rows)]
                row = None if text is None else self._second_try(_with_stand_ins(text))
                if type(row) is not tuple:
                    without_row.append(len(rows))
                rows.append(row)
        return rows, without_row

    def _second_try(self, text: bytearray) -> Row | InvalidJson | None:
        try:
            if text.lstrip().startswith(b"{"):
                return astuple(self._decode_any_float(text))
            _check_syntax(text)
        except RecursionError:
            return InvalidJson("recursion limit exceeded")
        except UnicodeError:  # Its message would quote a byte.
            return InvalidJson("Invalid UTF-8 encoded string")
        except REFUSALS as error:
            return InvalidJson(str(error).removeprefix("JSON is malformed: "))
        return None


def _object_decoder(
    keys: Sequence[str], float_hook: Callable[[str], float] | None
) -> Callable[[bytes | bytearray], msgspec.Struct]:
    """It builds nothing for other keys, which are most of a real event, and so does not check their UTF-8."""
    names = {f"key{number}": key for number, key in enumerate(keys)}
    fields = [(name, Any, None) for name in names]
    with suppress(ValueError):
        shape = msgspec.defstruct("Event", fields, rename=names, gc=False)
        return msgspec.json.Decoder(shape, float_hook=float_hook).decode

    # A struct cannot name a key that holds a quote, a backslash or a control character.
    shape = msgspec.defstruct("Event", fields, gc=False)
    members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    value = msgspec.json.Decoder(float_hook=float_hook).decode

    def decode(text: bytes | bytearray) -> msgspec.Struct:
        unread = members(text)
        return shape(*(value(unread.get(key, b"null")) for key in keys))

    return decode


def _with_stand_ins(text: bytes) -> bytearray:
    """Replaces NaN and Infinity outside strings, in one pass for each word."""
    # With escapes blanked, a place is inside a string if an odd number of quotes come before it.
    unescaped = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    result = bytearray(text)
    for word, stand_in in STAND_INS.items():
        quotes = end = 0
        while (start := result.find(word, end)) >= 0:
            quotes += unescaped.count(b'"', end, start)
            end = start + len(word)
            if quotes % 2 == 0:
                result[start:end] = stand_in
    return result
