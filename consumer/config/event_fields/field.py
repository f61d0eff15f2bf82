"""An optional field of an impression. Its setting, its place in a row, its reading and `check` follow from this.

A value that makes no sense is taken as not given, and never costs the event its count. `check` reports such values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class EventField:
    name: str  # Of its setting and its column in a row. It is also the default path in an event.
    stored_as: str  # A numpy type. Zero must mean that the event did not give it.
    expected: str  # What a value must be, in words.
    read: Callable[[Any], Any]  # Takes any value of JSON, and returns None for one that makes no sense.
    read_many: Callable[[Sequence[Any]], NDArray[Any]] | None = None  # If `read` is too slow, or gives no number.

    def column(self, values: Sequence[Any]) -> NDArray[Any]:
        """What the rows hold for these values."""
        if self.read_many:
            return self.read_many(values)
        return np.array([self.read(value) or 0 for value in values], self.stored_as)
