"""Reads Protobuf by its descriptor, without generated classes."""

from collections.abc import Callable, Mapping, Set
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import Any, Self

from google.protobuf import descriptor_pool, json_format, message_factory  # type: ignore[import-untyped]

from consumer.decoding.registry.descriptors import descriptors

EPOCH = datetime.fromtimestamp(0, UTC)
Convert = Callable[[Any], Any]
Paths = frozenset[tuple[str, ...]]  # As steps, from the message at hand.


class ProtobufReader:
    def __init__(self, text: str, references: Mapping[str, str], names: Set[str], never_zero: Set[str]) -> None:
        """Each reference comes after those it needs. Only the fields in `names` are read.

        At the paths in `never_zero`, a field that cannot tell zero from not set is missing when it is zero or empty.
        """
        self._names: Set[str] | None = names
        self._never_zero = frozenset(tuple(path.split(".")) for path in never_zero)
        files = descriptors({**references, "<value>": text})
        self._file, self._pool = files[-1], descriptor_pool.DescriptorPool()
        for file in files:
            self._pool.Add(file)
        self._classes: dict[tuple[int, ...], Any] = {}
        self._getters: dict[tuple[str, Paths, int], list[tuple[str, Convert]]] = {}

    def of_every_field(self) -> Self:
        reader = copy(self)
        reader._names, reader._getters = None, {}
        return reader

    def __call__(self, payload: bytes) -> dict[str, Any]:
        indexes, start = _indexes(payload)
        if indexes not in self._classes:
            self._classes[indexes] = self._class(indexes)
        return self._as_dict(self._never_zero, self._classes[indexes].FromString(payload[start:]))

    def _class(self, indexes: tuple[int, ...]) -> Any:
        path, messages = [self._file.package], self._file.message_type
        for index in indexes:
            path.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, path))))

    def _as_dict(self, never_zero: Paths, message: Any) -> dict[str, Any]:
        kind, names = message.DESCRIPTOR, self._names
        if (getters := self._getters.get(known := (kind.full_name, never_zero, len(names or ())))) is None:
            fields = [field for field in kind.fields if names is None or field.name in names]
            getters = [(field.name, self._getter(field, message, never_zero)) for field in fields]
            self._getters[known] = getters
        return {name: get(message) for name, get in getters}

    def _getter(self, field: Any, sample: Any, never_zero: Paths) -> Convert:
        below = frozenset(path[1:] for path in never_zero if path[:1] == (field.name,))
        get = self._plain_getter(field, sample, below)
        if () in below and not _shows_presence(field):
            return lambda message: get(message) or None
        return get

    def _plain_getter(self, field: Any, sample: Any, below: Paths) -> Convert:
        name, get = field.name, attrgetter(field.name)
        in_items = frozenset(path[1:] for path in below if path)  # Past the key or the position.
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert = self._converter(field.message_type.fields_by_name["value"], in_items)
            return lambda message: {key: convert(value) for key, value in get(message).items()}
        if hasattr(get(sample), "append"):
            convert = self._converter(field, in_items)
            return lambda message: list(map(convert, get(message)))
        convert = self._converter(field, below)
        if _shows_presence(field):
            return lambda message: convert(get(message)) if message.HasField(name) else None
        return get if convert is _same else lambda message: convert(get(message))

    def _converter(self, field: Any, never_zero: Paths) -> Convert:
        if field.enum_type:
            symbols = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: symbols.get(number, number)
        if not (kind := field.message_type):
            return _same
        if kind.full_name == "google.protobuf.Timestamp":
            return lambda time: EPOCH + timedelta(0, time.seconds, time.nanos // 1000)
        if kind.file.name == "google/protobuf/wrappers.proto":
            return attrgetter("value")
        if kind.file.name == "google/protobuf/struct.proto":
            return json_format.MessageToDict
        return partial(self._as_dict, never_zero)


def _shows_presence(field: Any) -> bool:
    return bool(field.has_presence and not field.has_default_value)


def _same(value: Any) -> Any:
    return value


def _indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Which message of the file this is, as positions from the outermost in, and where its bytes start."""
    if not payload[0]:
        return (0,), 1
    count, at = _varint(payload, 0)
    indexes = []
    for _ in range(count):
        index, at = _varint(payload, at)
        indexes.append(index)
    return tuple(indexes), at


def _varint(payload: bytes, at: int) -> tuple[int, int]:
    """In zigzag coding, where the odd numbers are the negative ones."""
    value = 0
    for place, byte in enumerate(payload[at : at + 5]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            if value & 1:
                break
            return value >> 1, at + place + 1
    raise ValueError("Not a message index")
