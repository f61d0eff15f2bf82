"""What an impression may say about how it was drawn: to whom, with what probability, and whether in the holdout.

The three are packed into the low 13 bits of a tag, which is all that is remembered for the click. Each is zero where
the impression did not give it. The learner sets the three flags above them. Counts are kept by group of visitors and by
band of probability, so their size does not grow with the traffic.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Tags = NDArray[np.uint16]

BITS = 6
SLOTS = 1 << BITS  # For groups of visitors, and for bands of probability. Slot 0 is "not given".
COARSE_GROUPS = 21  # For the tables by time and ad. Each is three of the groups of visitors.
HELD_OUT = 1 << (2 * BITS)
HOW_DRAWN = 2 * HELD_OUT - 1  # The group, the band and the holdout.
TRACKED = HELD_OUT << 1  # Set on a click whose conversions can count.
FIRST_VIEW = TRACKED << 1  # Set on a visitor's first impression in a campaign, and on what follows from it.
SURPLUS = FIRST_VIEW << 1  # Set on an event beyond what its visitor may weigh, and on what follows from it.
BANDS_PER_HALVING = 4  # So a band's probability is within 9% of each one in it, down to 1 in 46,000.
BAND_PROBABILITIES = 0.5 ** (np.arange(SLOTS - 1) / BANDS_PER_HALVING)  # Of bands 1 and up.


def tag(visitors: NDArray[Any], probabilities: NDArray[Any], held_out: NDArray[Any]) -> Tags:
    """`visitors` are hashes, whose low 16 bits decide the group."""
    groups = np.where(visitors > 0, 1 + visitors.astype(np.uint16) % (SLOTS - 1), 0)
    halvings = -np.log2(np.maximum(probabilities.astype(np.float64), BAND_PROBABILITIES[-1]))
    bands = np.where(probabilities > 0, 1 + np.rint(halvings * BANDS_PER_HALVING), 0)
    parts = groups.astype(np.uint16) | bands.astype(np.uint16) << BITS | held_out.astype(np.uint16) << 2 * BITS
    return parts.astype(np.uint16)


def group_of(tags: Tags) -> NDArray[Any]:
    return tags & (SLOTS - 1)


def band_of(tags: Tags) -> NDArray[Any]:
    return tags >> BITS & (SLOTS - 1)


def is_held_out(tags: Tags) -> NDArray[np.bool_]:
    return tags & HELD_OUT > 0


def is_first_view(tags: Tags) -> NDArray[np.bool_]:
    return tags & FIRST_VIEW > 0


def is_surplus(tags: Tags) -> NDArray[np.bool_]:
    return tags & SURPLUS > 0
