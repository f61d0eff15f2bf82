import numpy as np

from tests.policies.bandits.adaptive.rigs import weigh, with_and_without


@with_and_without("drift")
def test_it_follows_a_leader_that_slowly_wears_out(parameters, holds):
    rates = np.column_stack([np.geomspace(0.04, 0.016, 96), np.full(96, 0.02)])
    assert (weigh([500, 500], rates, parameters)[1] > 0.5) == holds
