"""Conversions and their values, as the tables of a history take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.kinds import MILLIONTHS, REVENUE, UNITS

MICROS, THOUSANDTHS = 1_000_000, 1000
AFTER_VIEW = 1  # A mark: it followed an impression that had no click.
TAKEN_BACK = 2  # A mark: it was added before, and belongs to another impression after all.


class Orders(NamedTuple):
    """Conversions. One with a negative value is a refund, which takes that value back and is no conversion."""

    micros: Counts
    groups: Counts  # Of visitors, from 1.
    marks: NDArray[np.uint8] | None = None

    @property
    def signs(self) -> Counts:
        return np.where(self._marked(TAKEN_BACK), -1, 1)

    @property
    def after_view(self) -> Flags:
        return self._marked(AFTER_VIEW)

    @property
    def exact(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return self.signs * np.array([self.micros >= 0, *np.divmod(self.micros, MICROS)])

    @property
    def rough(self) -> Counts:
        """A row each of conversions and thousandths."""
        step = MICROS // THOUSANDTHS
        thousandths = np.sign(self.micros) * ((np.abs(self.micros) + step // 2) // step)
        return self.signs * np.array([self.micros >= 0, thousandths])

    def pick(self, chosen: Flags) -> "Orders":
        return Orders(self.micros[chosen], self.groups[chosen], None if self.marks is None else self.marks[chosen])

    def _marked(self, mark: int) -> Flags:
        return np.zeros(len(self.micros), np.bool_) if self.marks is None else self.marks & mark > 0


def exact_micros(units: int, millionths: int) -> int:
    return int(units) * MICROS + int(millionths)


def amounts_of(kind: int, by_kind: Counts | Floats) -> Floats:
    """Takes exact counts, with all five kinds along the first axis."""
    return by_kind[UNITS] + by_kind[MILLIONTHS] / MICROS if kind == REVENUE else by_kind[kind].astype(np.float64)
