"""Conversions and their values, as the tables of a history take them."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts, Floats
from policies.counts.kinds import MILLIONTHS, REVENUE, UNITS

MICROS, THOUSANDTHS = 1_000_000, 1000


class Orders(NamedTuple):
    """Conversions. One with a negative value is a refund, which takes that value back and is no conversion."""

    micros: Counts
    groups: Counts  # Of visitors, from 1.

    @property
    def exact(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return np.array([self.micros >= 0, *np.divmod(self.micros, MICROS)])

    @property
    def rough(self) -> Counts:
        """A row each of conversions and thousandths."""
        step = MICROS // THOUSANDTHS
        return np.array([self.micros >= 0, np.sign(self.micros) * ((np.abs(self.micros) + step // 2) // step)])


def exact_micros(units: int, millionths: int) -> int:
    return int(units) * MICROS + int(millionths)


def amounts_of(kind: int, by_kind: Counts | Floats) -> Floats:
    """Takes exact counts, with all five kinds along the first axis."""
    return by_kind[UNITS] + by_kind[MILLIONTHS] / MICROS if kind == REVENUE else by_kind[kind].astype(np.float64)
