"""Reads the optional fields that say how an impression was drawn.

A value that makes no sense is taken as not given, and never costs the event its count. `check` reports such values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.config.event_format import EventFormat
from consumer.decoding.fields import Records, column
from consumer.journal.hashing import visitor_hashes

LAST_SLOT = 12  # Later ones count as this.
YES, NO = (True, "true", "True", "1"), (False, "false", "False", "0")  # True and False also equal 1 and 0.


def visitor(value: Any) -> str | None:
    """Each of these four gives None for a value that makes no sense."""
    if type(value) is int or (type(value) is float and value.is_integer()):  # pandas writes 7.0 in a column with gaps.
        return str(int(value))
    return value if isinstance(value, str) else None


def probability(value: Any) -> float | None:
    try:
        return number if 0 < (number := float(value)) <= 1 and value is not True else None
    except (TypeError, ValueError, OverflowError):
        return None


def holdout(value: Any) -> bool | None:
    return True if value in YES else False if value in NO else None


def page_slot(value: Any) -> int | None:
    return min(value, LAST_SLOT) if type(value) is int and value > 0 else None


def _page_slots(values: Sequence[Any]) -> NDArray[Any]:
    return np.array([page_slot(value) or 0 for value in values])


def _visitors(values: Sequence[Any]) -> NDArray[Any]:
    return visitor_hashes([value if type(value) is str else visitor(value) or "" for value in values])


def _probabilities(values: Sequence[Any]) -> NDArray[Any]:
    return np.array([value if type(value) is float and 0 < value <= 1 else probability(value) or 0 for value in values])


def _holdouts(values: Sequence[Any]) -> NDArray[Any]:
    return np.array([value in YES for value in values])


ONE: dict[str, Callable[[Any], Any]] = {
    "visitor": visitor,
    "probability": probability,
    "holdout": holdout,
    "page_slot": page_slot,
}
MANY = {"visitor": _visitors, "probability": _probabilities, "holdout": _holdouts, "page_slot": _page_slots}


def read_draws(records: Records, format: EventFormat) -> dict[str, NDArray[Any]]:
    """By the row's field, for those that any record gives."""
    columns = {name: column(records, getattr(format, name)) for name in MANY}
    return {name: MANY[name](values) for name, values in columns.items() if values.count(None) < len(values)}
