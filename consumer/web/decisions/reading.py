"""Decodes a request's body, and says where and why it does not fit its type."""

import math
import re
from typing import Generic, TypeVar

import msgspec

from consumer.config.files import suggest
from consumer.web.decisions.messages import EVENT_TYPES
from consumer.web.http.errors import ApiError

T = TypeVar("T", bound=msgspec.Struct)

# msgspec gives these only as text.
AT_PLACE = re.compile(r"(?P<cause>.*?)(?: - at `\$\.?(?P<place>[^`]*)`)?", re.DOTALL)
ABOUT_A_KEY = re.compile(r"Object (?:missing required|contains (?P<unknown>unknown)) field `(?P<key>.*)`", re.DOTALL)
LONGEST_QUOTED_KEY = 64
LARGEST_EXACT = 2**53  # Beyond it, an id that was written as a float has lost digits.


def invalid(place: str, cause: str) -> ApiError:
    message = f"{place or 'The body'}: {cause}"
    return ApiError(400, "invalid", message if message.endswith((".", "?")) else f"{message}.", place)


def _number(text: str) -> int | float:
    number = float(text)
    if math.isinf(number):
        raise ValueError("Number out of range")
    return int(number) if number.is_integer() and abs(number) <= LARGEST_EXACT else number


_with_whole_numbers = msgspec.json.Decoder(float_hook=_number).decode


class BodyReader(Generic[T]):
    def __init__(self, type_: type[T]) -> None:
        self._type, self._decode = type_, msgspec.json.Decoder(type_).decode

    def read(self, body: bytes) -> T:
        try:
            return self._decode_whole_numbers_too(body)
        except msgspec.ValidationError as error:
            raise self._explained(str(error)) from None
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise invalid("", f"Not JSON that can be read ({error})") from None

    def _decode_whole_numbers_too(self, body: bytes) -> T:
        """To JSON Schema, and so to the OpenAPI document, 2.0 is an integer."""
        try:
            return self._decode(body)
        except msgspec.ValidationError as error:
            if "got `float`" not in str(error):
                raise
        return self._decode(msgspec.json.encode(_with_whole_numbers(body)))

    def _explained(self, text: str) -> ApiError:
        parts = AT_PLACE.fullmatch(text)
        assert parts
        place, cause = parts["place"] or "", parts["cause"]
        about = ABOUT_A_KEY.fullmatch(cause)
        if not about:
            return invalid(place, cause)
        key = about["key"][:LONGEST_QUOTED_KEY]
        cause = "Field required"
        if about["unknown"]:
            holder = EVENT_TYPES.get(place.partition("[")[0], self._type)
            cause = f"Unknown key. {suggest(key, list(holder.__struct_fields__))}".strip()
        return invalid(f"{place}.{key}" if place else key, cause)
