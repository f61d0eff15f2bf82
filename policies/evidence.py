"""What a policy is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Evidence:
    """One entry per eligible ad, of which there is at least one. No ad has more clicks than impressions."""

    impressions: Counts
    clicks: Counts


Policy = Callable[[Evidence], Floats]
