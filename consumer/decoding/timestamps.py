"""Turns the timestamps in events into Unix milliseconds, a column at a time.

A value's type and the format decide how it is read. The other values in its column never do.
A time is rounded down, so that an event stays in the hour and the day in which it happened.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, tzinfo
from itertools import compress
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from consumer.config.event_format import UNITS_PER_SECOND
from consumer.decoding.iso_column import seconds_of_alike
from policies.counts.evidence import Floats

LARGEST_SECONDS = 2e10  # Under `auto`, a larger number is milliseconds.
LARGEST_INTEGER = 10**300  # Far beyond any time, and within what a float holds.
UNREADABLE = -np.inf
MANY = 50  # Fewer texts are read faster one by one.
SCALARS = (str, Number, date, bytes)
_date_or_unix_time = TypeAdapter(datetime).validator.validate_python


def milliseconds(values: Sequence[Any], pattern: str, zone: tzinfo | None) -> Floats:
    """NaN where there is no timestamp, and UNREADABLE where there is a bad one."""
    types = set(map(type, values))
    if len(types) == 1:
        return _of_one_type(types.pop(), values, pattern, zone or UTC)
    times = np.empty(len(values))
    for each in types:
        own = [type(value) is each for value in values]
        times[np.array(own)] = _of_one_type(each, list(compress(values, own)), pattern, zone or UTC)
    return times


def _of_one_type(kind: type, values: Sequence[Any], pattern: str, zone: tzinfo) -> Floats:
    if kind is NoneType:
        return np.full(len(values), np.nan)
    if kind in (int, float) and (pattern == "auto" or pattern in UNITS_PER_SECOND):
        return _from_numbers(kind, values, pattern)
    if not issubclass(kind, SCALARS):
        return np.full(len(values), UNREADABLE)
    if kind is str and pattern == "auto" and len(values) >= MANY:
        seconds = seconds_of_alike(values)
        if (others := np.isnan(seconds)).any():
            seconds[others] = _one_by_one(kind, list(compress(values, others.tolist())), pattern, zone)
    else:
        seconds = _one_by_one(kind, values, pattern, zone)
    return _rounded_down(seconds, units_per_ms=1, ms_per_unit=1000)


def _rounded_down(numbers: Floats, units_per_ms: int, ms_per_unit: Floats | int) -> Floats:
    """To whole milliseconds. The float that is nearest to one stands for it, even if it lies a little below."""
    nearest = np.rint(numbers * ms_per_unit / units_per_ms)
    is_too_late = nearest * units_per_ms / ms_per_unit > numbers
    return nearest - is_too_late


def _one_by_one(kind: type, values: Sequence[Any], pattern: str, zone: tzinfo) -> Floats:
    """In seconds."""
    read = _reader(kind, pattern)
    # Busy streams repeat their timestamps. Only text is looked up: of other types, equal values may read differently.
    if kind is str and len(distinct := set(values)) < len(values):
        known = dict(zip(distinct, _seconds(distinct, read, zone), strict=True))
        seconds: Iterable[float] = map(known.__getitem__, values)
    else:
        seconds = _seconds(values, read, zone)
    return np.fromiter(seconds, np.float64, len(values))


def _from_numbers(kind: type, values: Sequence[float], pattern: str) -> Floats:
    if kind is int and pattern == "unix_ns":  # A float cannot hold their last digits.
        values, pattern = [value // 10**6 for value in values], "unix_ms"
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        numbers = np.array([value if abs(value) < LARGEST_INTEGER else np.inf for value in values], np.float64)
    with np.errstate(over="ignore"):
        if pattern == "auto":
            times = _rounded_down(numbers, units_per_ms=1, ms_per_unit=np.where(numbers > LARGEST_SECONDS, 1.0, 1000.0))
        elif pattern == "unix_seconds":
            times = _rounded_down(numbers, units_per_ms=1, ms_per_unit=1000)
        else:
            times = _rounded_down(numbers, units_per_ms=UNITS_PER_SECOND[pattern] // 1000, ms_per_unit=1)
    return np.where(np.isfinite(numbers), times, UNREADABLE)


def _reader(kind: type, pattern: str) -> Callable[[Any], datetime]:
    """For text, and for the objects that schemas and custom decoders give."""
    if issubclass(kind, datetime):
        return lambda value: value
    if pattern == "auto":
        return _auto_text if issubclass(kind, str) else _date_or_unix_time
    if pattern in UNITS_PER_SECOND:
        return lambda value: _unix_time(value, UNITS_PER_SECOND[pattern])
    return lambda value: datetime.strptime(str(value), pattern)


def _unix_time(value: Any, units_per_second: int) -> datetime:
    if isinstance(value, str) and value.isdecimal():  # As Protobuf's JSON writes a 64-bit integer.
        whole_ms = int(value) * 1000 // units_per_second
        return datetime.fromtimestamp(whole_ms / 1000, UTC)
    return datetime.fromtimestamp(float(value) / units_per_second, UTC)


def _auto_text(text: str) -> datetime:
    if ":" in text or "T" in text:  # fromisoformat would also take some runs of digits for dates.
        return datetime.fromisoformat(text.upper())
    return _date_or_unix_time(text)


def _seconds(values: Iterable[Any], read: Callable[[Any], datetime], zone: tzinfo) -> list[float]:
    seconds = []
    for value in values:
        try:
            when = read(value)
            seconds.append((when if when.tzinfo else when.replace(tzinfo=zone)).timestamp())
        except (ValueError, TypeError, OverflowError, OSError):
            seconds.append(UNREADABLE)
    return seconds
