"""Reads Protobuf by its descriptor, without generated classes."""

from collections.abc import Callable, Mapping, Set
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory  # type: ignore[import-untyped]

from consumer.decoding.registry.descriptors import descriptors

EPOCH = datetime.fromtimestamp(0, UTC)
Convert = Callable[[Any], Any]


class ProtobufReader:
    def __init__(self, text: str, references: Mapping[str, str], names: Set[str], never_zero: Set[str]) -> None:
        """Each reference comes after those it needs. Only the fields in `names` are read."""
        self._names, self._never_zero = names, never_zero
        files = descriptors({**references, "<value>": text})
        self._file, self._pool = files[-1], descriptor_pool.DescriptorPool()
        for file in files:
            self._pool.Add(file)
        self._classes: dict[tuple[int, ...], Any] = {}
        self._getters: dict[tuple[str, int], list[tuple[str, Convert]]] = {}

    def __call__(self, payload: bytes) -> dict[str, Any]:
        indexes, start = _indexes(payload)
        if indexes not in self._classes:
            self._classes[indexes] = self._class(indexes)
        return self._as_dict(self._classes[indexes].FromString(payload[start:]))

    def _class(self, indexes: tuple[int, ...]) -> Any:
        path, messages = [self._file.package], self._file.message_type
        for index in indexes:
            path.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, path))))

    def _as_dict(self, message: Any) -> dict[str, Any]:
        kind = message.DESCRIPTOR
        if (getters := self._getters.get(known := (kind.full_name, len(self._names)))) is None:
            getters = [(field.name, self._getter(field, message)) for field in kind.fields if field.name in self._names]
            self._getters[known] = getters
        return {name: get(message) for name, get in getters}

    def _getter(self, field: Any, sample: Any) -> Convert:
        name, get = field.name, attrgetter(field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert = self._converter(field.message_type.fields_by_name["value"])
            return lambda message: {key: convert(value) for key, value in get(message).items()}
        convert = self._converter(field)
        if field.has_presence and not field.has_default_value:
            return lambda message: convert(get(message)) if message.HasField(name) else None
        if hasattr(get(sample), "append"):
            return lambda message: list(map(convert, get(message)))
        if name in self._never_zero:  # Zero is all that a producer who sets no time or order id can send.
            return lambda message: convert(get(message)) or None
        return get if convert is _same else lambda message: convert(get(message))

    def _converter(self, field: Any) -> Convert:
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
        return self._as_dict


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
