"""Whether an impression's ad was chosen by the holdout: as the control, or from an even split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.config.event_fields.field import EventField

YES, NO = (True, "true", "True", "1"), (False, "false", "False", "0")  # True and False also equal 1 and 0.


def _read(value: Any) -> bool | None:
    return value in YES if value in YES + NO else None


def _read_many(values: Sequence[Any]) -> NDArray[np.bool_]:
    return np.array([value in YES for value in values])


FIELD = EventField("holdout", "u1", "true or false", _read, _read_many)
