"""The probability with which an impression's ad was drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.config.event_fields.field import EventField


def _read(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 < number <= 1 and value is not True else None


def _read_many(values: Sequence[Any]) -> NDArray[np.float64]:
    return np.array([value if type(value) is float and 0 < value <= 1 else _read(value) or 0 for value in values])


FIELD = EventField("probability", "<f4", "a number above 0 and up to 1", _read, _read_many)
