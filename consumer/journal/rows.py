"""A row: all that is kept of one input record. Intake, the journal and the learner share this definition."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from consumer.config.event_fields import EVENT_FIELDS


class Kind(IntEnum):
    IMPRESSION = 0
    CLICK = 1
    INVALID = 2
    IGNORED = 3
    NAMELESS_CLICK = 4  # It names no campaign, and its key is the alias of its impression.
    CONVERSION = 5
    NAMELESS_CONVERSION = 6
    CLICKED = 7  # These two are not events, and occur only among carried ids: an impression that may yet convert,
    ORDER = 8  # and a conversion that has counted.
    CUSTOMER_ORDER = 9  # It names a customer, and no impression.
    SHARED_ORDER = 10  # It names no campaign either, and counts in each that has reached the customer.
    REFUND = 11  # Its key is 0 if it names no impression.
    SHARED_REFUND = 12  # It names no campaign. Its key is 0, or the alias of its impression.
    CUSTOMER_CLICK = 13  # These two also occur only among carried ids: what may yet bring a customer's order.
    CUSTOMER_VIEW = 14


ONLY_CARRIED = (Kind.CLICKED, Kind.ORDER, Kind.CUSTOMER_CLICK, Kind.CUSTOMER_VIEW)
NAMELESS = (Kind.NAMELESS_CLICK, Kind.NAMELESS_CONVERSION)  # At most one shard claims each,
SHARED = (Kind.SHARED_ORDER, Kind.SHARED_REFUND)  # and any number may count these.


FIELDS = {
    "key": "<u8",  # Which impression it is about.
    "target": "<u8",  # Which campaign, and for an impression which ad.
    "time": "<i8",  # Of the event, in Unix milliseconds.
    "offset": "<u4",  # The low 32 bits of its input offset.
    "kind": "u1",
}
MAX_APP_FEATURES = 20
# Each holds a hash of a feature's name and value together, so it does not matter which one holds which.
FEATURE_FIELDS = tuple(f"feature{number}" for number in range(MAX_APP_FEATURES))
Value = str | int  # Of a feature: its text, or its hash while it is too rare for the text to be stored.
ValueNames = Mapping[int, tuple[str, Value]]  # The feature and the value behind each such hash.
ORDER_FIELDS = {
    "order": "<u8",  # A hash of a conversion's id.
    "micros": "<i8",  # Its value, in millionths.
    "currency": "<u2",
}
_TYPES = {
    "alias": "<u8",  # A hash of an impression's id alone, for the events that name no campaign.
    **dict.fromkeys(FEATURE_FIELDS, "<u8"),
    **ORDER_FIELDS,
    "eligible": "<u8",  # A hash of the list of eligible ads, which the record holds apart.
    **{field.name: field.stored_as for field in EVENT_FIELDS},
    "refund": "<u8",  # A hash of a refund's id.
}
# A further field in `EVENT_FIELDS` follows these.
_IN_ORDER_OF_BITS = (
    "visitor",
    "probability",
    "holdout",
    "alias",
    "page_slot",
    *FEATURE_FIELDS,
    *ORDER_FIELDS,
    "eligible",
    "customer",
    "refund",
)
# Zero means that the event did not give one. A journal record holds only those that one of its rows has. A field's
# place here is its bit in the record, of which there are 32.
OPTIONAL_FIELDS = {name: _TYPES[name] for name in (*_IN_ORDER_OF_BITS, *_TYPES)}

ROW = np.dtype(list((FIELDS | OPTIONAL_FIELDS).items()))
Rows = NDArray[np.void]


@cache
def row_type(optional_bits: int) -> np.dtype[np.void]:
    chosen = [field for bit, field in enumerate(OPTIONAL_FIELDS.items()) if optional_bits >> bit & 1]
    return np.dtype([*FIELDS.items(), *chosen])


def with_fields(names: Collection[str]) -> np.dtype[np.void]:
    return row_type(sum(1 << bit for bit, name in enumerate(OPTIONAL_FIELDS) if name in names))


def widened(rows: Rows, dtype: np.dtype[np.void]) -> Rows:
    if rows.dtype == dtype:
        return rows
    wide = np.zeros(len(rows), dtype)
    wide[list(rows.dtype.names or ())] = rows
    return wide


def feature_fields(rows: Rows) -> list[str]:
    return [name for name in rows.dtype.names or () if name in FEATURE_FIELDS]


def has_lists(rows: Rows) -> bool:
    return "eligible" in (rows.dtype.names or ())


def value_hashes_in(rows: Rows) -> set[int]:
    return {value for name in feature_fields(rows) for value in np.unique(rows[name]).tolist()} - {0}


@cache
def _flags_by_kind(kinds: tuple[Kind, ...]) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), kinds)


def is_of(rows: Rows, *kinds: Kind) -> NDArray[np.bool_]:
    return _flags_by_kind(kinds).take(rows["kind"])


def goes_everywhere(rows: Rows) -> NDArray[np.bool_]:
    """Those that name no campaign, and so go to every shard."""
    return is_of(rows, *NAMELESS, *SHARED)


def narrowed(rows: Rows) -> tuple[int, Rows]:
    """Without the optional fields that no row has. Returns the bits of the others too."""
    names = rows.dtype.names or ()
    bits = sum(1 << bit for bit, name in enumerate(OPTIONAL_FIELDS) if name in names and rows[name].any())
    dtype = row_type(bits)
    return bits, rows if dtype == rows.dtype else rows[list(dtype.names or ())].astype(dtype)


def joined(runs: Sequence[Rows]) -> Rows:
    """Copied as bytes, which is many times faster than field by field. Runs of several types get the fields of all."""
    types = {run.dtype for run in runs}
    dtype = types.pop() if len(types) == 1 else with_fields({name for each in types for name in each.names or ()})
    return np.frombuffer(bytearray().join(widened(run, dtype).tobytes() for run in runs), dtype)


def low_bits(offsets: Sequence[int] | NDArray[np.int64]) -> NDArray[np.uint32]:
    return np.asarray(offsets, np.int64).astype(np.uint32)


def offsets_of(rows: Rows, end: int) -> NDArray[np.int64]:
    """The whole input offsets of rows that lie shortly before `end`."""
    return end - (np.uint32(end & 0xFFFFFFFF) - rows["offset"]).astype(np.int64)
