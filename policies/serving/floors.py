"""Gives each ad the least weight that its campaign promises it."""

import numpy as np

from policies.counts.evidence import Floats

DECIMALS = 6  # Also keeps the draw from depending on the last bits of a machine's arithmetic.


def with_floors(weights: Floats, floors: Floats) -> Floats:
    """Ads below their floor get exactly that. The others share what is left, in their own proportions."""
    held = np.zeros(len(weights), np.bool_)
    while (short := ~held & (weights < floors)).any():
        held |= short
        free = weights[~held].sum()
        weights = np.where(held, floors, weights * ((1 - floors[held].sum()) / free if free else 0))
    weights = np.where(held, floors, np.maximum(weights.round(DECIMALS), floors))
    roomiest = (weights - floors).argmax()
    weights[roomiest] = max(floors[roomiest], round(float(weights[roomiest] + 1 - weights.sum()), 12))
    return weights
