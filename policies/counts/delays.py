"""The bins in which the delays of clicks and conversions are counted."""

import numpy as np

from policies.counts.evidence import Counts, Floats

BINS_PER_DOUBLING = 2  # The first bin ends at 1 s, and the later ones grow geometrically,
DOUBLINGS = 23  # up to 2 ** 23 s, which is 97 days.
DELAY_EDGES_MS = np.append(0, 1000 * 2 ** (np.arange(DOUBLINGS * BINS_PER_DOUBLING + 1) / BINS_PER_DOUBLING))
DELAY_SPANS_MS = np.diff(DELAY_EDGES_MS)
DELAY_BINS = len(DELAY_SPANS_MS)


def delay_bins(delays_ms: Counts) -> Counts:
    return DELAY_EDGES_MS[1:-1].searchsorted(delays_ms, "right")


def share_of_bin_passed(bins: Counts, ages_ms: Floats) -> Floats:
    """By bin and period, with delays spread evenly within a bin. The first bin, under a second, is always past."""
    into_bin = (ages_ms - DELAY_EDGES_MS[bins, None]) / DELAY_SPANS_MS[bins, None]
    passed = np.minimum(np.maximum(into_bin, 0), 1)
    if len(bins) and bins[0] == 0:
        passed[0] = 1
    return passed
