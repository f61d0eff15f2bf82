"""Tells outages from dips that keep recurring. An ad that is never clicked at night just has a low rate."""

import numpy as np

from policies.counts.zone import HOUR_MS
from policies.inference.cells import Cells
from policies.inference.dips.dip import Dip

# So many dips are the ad's own pattern, if they span that long and each comes within so many lengths of the last.
PATTERN_DIPS, PATTERN_MS, PATTERN_LENGTHS = 3, 36 * HOUR_MS, 12
UNLIKE_TIMES = 3  # A dip that is so many times longer than the pattern's usual one is no part of it.


def without_patterns(dips: list[Dip], cells: Cells) -> list[Dip]:
    """Takes one ad's dips."""
    if len(dips) < PATTERN_DIPS:
        return dips
    starts_ms = cells.starts_ms[[dip.cells.start for dip in dips]]
    ends_ms = cells.ends_ms[[dip.cells.stop - 1 for dip in dips]]
    lengths_ms = ends_ms - starts_ms
    is_apart = starts_ms[1:] - ends_ms[:-1] > PATTERN_LENGTHS * lengths_ms[:-1]
    recurs = np.zeros(len(dips), np.bool_)
    for chain in np.split(np.arange(len(dips)), np.flatnonzero(is_apart) + 1):
        is_alike = lengths_ms[chain] <= UNLIKE_TIMES * np.median(lengths_ms[chain])
        alike = chain[is_alike]
        recurs[alike] = len(alike) >= PATTERN_DIPS and ends_ms[alike[-1]] - starts_ms[alike[0]] >= PATTERN_MS
    return [dip for dip, is_pattern in zip(dips, recurs, strict=True) if not is_pattern]
