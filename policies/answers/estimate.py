"""An amount with its 95% interval."""

from typing import NamedTuple

import numpy as np

Z = 2.1  # A little over 1.96, since every estimate of the gain is skewed where clicks are few.


class Estimate(NamedTuple):
    amount: float
    low: float
    high: float

    @classmethod
    def around(cls, amount: float, variance: float) -> "Estimate":
        return cls(amount, amount - Z * variance**0.5, amount + Z * variance**0.5)

    @classmethod
    def total(cls, parts: list["Estimate"]) -> "Estimate":
        """Of independent parts."""
        amounts, lows, highs = np.array(parts).T
        total = float(amounts.sum())
        return cls(total, total - float(np.linalg.norm(amounts - lows)), total + float(np.linalg.norm(highs - amounts)))

    def taking_in(self, other: "Estimate") -> "Estimate":
        return Estimate(self.amount, min(self.low, other.low), max(self.high, other.high))
