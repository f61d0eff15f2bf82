import numpy as np

from policies.bandits.adaptive import DEFAULTS
from policies.bandits.adaptive.jumps import find_jumps
from tests.policies.bandits.adaptive.rigs import weigh, with_and_without

FLIPPED_LATELY = np.where(np.arange(96)[:, None] < 94, [0.03, 0.02], [0.02, 0.03])


@with_and_without("jumps")
def test_it_follows_a_sudden_change_at_once(parameters, holds):
    assert (weigh([10_000, 10_000], FLIPPED_LATELY, parameters)[1] > 0.9) == holds


def test_a_jump_is_found_where_it_happened_and_nowhere_else():
    exposure = np.full((96, 2), 10_000.0)
    running = (exposure * FLIPPED_LATELY).cumsum(axis=0), exposure.cumsum(axis=0)
    assert list(find_jumps(*running, DEFAULTS)) == [93]
