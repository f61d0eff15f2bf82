"""How much more two ads' clicks vary over time than chance would make them.

Without visitor ids, one person's burst of clicks shows only as an odd period. And ads that are equal in the long run
have good and bad days. Either widens the spread between blocks of time, which is measured for blocks of several sizes.
"""

import numpy as np
from scipy.special import chdtri

from policies.counts.evidence import TINY, Counts, Floats

BLOCKS = (48, 12, 4)
LEAST_VARIANCE = 2  # In a block with less, the excess is far from normal.
FALSE_ALARM = 0.03  # For one size at one look. It only makes that look more cautious.


def spread_over_time(excess: Floats, variances: Floats, periods: Counts, known: Floats) -> Floats:
    """The dispersion of each column, which is the known one unless the blocks show more.

    `excess` has the clicks beyond those expected, by stratum and column.
    """
    firsts = np.flatnonzero(np.diff(periods, prepend=-1))
    if len(firsts) < 2:
        return known
    if len(firsts) < len(periods):
        excess, variances = (np.add.reduceat(each, firsts) for each in (excess, variances))
    columns, passed = excess.shape[1], variances.cumsum(axis=0)
    middles = (passed - variances / 2) / (passed[-1] + TINY)
    cells = ((middles * BLOCKS[0]).astype(np.intp).clip(0, BLOCKS[0] - 1) * columns + np.arange(columns)).ravel()
    sums = np.array([np.bincount(cells, each.ravel(), BLOCKS[0] * columns) for each in (excess, variances)])

    found = known
    for blocks in BLOCKS:
        by_block, noise = sums.reshape(2, blocks, -1, columns).sum(axis=2)
        used = noise >= LEAST_VARIANCE
        by_block, noise, freedom = by_block * used, noise * used, np.maximum(used.sum(axis=0) - 1, 1)
        misfit = (by_block**2 / (noise + TINY)).sum(axis=0) - by_block.sum(axis=0) ** 2 / (noise.sum(axis=0) + TINY)
        found = np.maximum(found, np.where(misfit > known * chdtri(freedom, FALSE_ALARM), misfit / freedom, 0))
    return found
