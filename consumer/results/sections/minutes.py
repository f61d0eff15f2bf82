"""A young campaign's counts in steps of less than an hour. They come from its periods, which widen as they age."""

import numpy as np

from policies.counts.evidence import TICK_MS
from policies.counts.history import History
from policies.counts.kinds import CONVERSIONS
from policies.counts.parts.days import KINDS, Dated
from policies.counts.parts.sales import EXACT_SALES, Sales
from policies.counts.tables import grown

MOST_STEPS = 40


def by_minutes(history: History) -> tuple[Dated, int]:
    """The rows, and the length of a step in milliseconds. All steps are equally long, so that their counts compare."""
    counts = grown(history.counts, (0, KINDS, 0))
    sales = history.part(Sales)
    if sales:
        counts[:, CONVERSIONS:] = sales.to_read("by_period", counts.shape[2])[:, EXACT_SALES]
    is_dated = history.starts > 0
    periods, ads = np.nonzero(counts.any(axis=1) & is_dated[:, None])
    ticks = history.starts[periods]

    # A period starts at a multiple of its length, which is a power of two. So none lies across two steps.
    step = int(history.lengths[periods].max(initial=1))
    while len(ticks) and ticks[-1] - ticks[0] >= MOST_STEPS * step:
        step *= 2
    return Dated(ticks // step * step * TICK_MS, ads, counts[periods, :, ads]), step * TICK_MS
