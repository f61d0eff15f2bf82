import numpy as np
import pytest

from policies.bandits.adaptive import DEFAULTS
from policies.bandits.adaptive.common_swing import common_swing
from tests.policies.bandits.adaptive.rigs import weigh, with_and_without

GOOD_TIMES = np.arange(96)[:, None] // 2 % 2 == 0


@with_and_without("common swing")
def test_an_ad_shown_mostly_at_good_times_is_not_taken_for_the_best(parameters, holds):
    shown = np.where(GOOD_TIMES, [7000, 3000], [3000, 7000])
    rates = np.where(GOOD_TIMES, 1.4, 0.7) * [0.02, 0.022]
    assert (weigh(shown, rates, parameters)[1] > 0.9) == holds


def test_a_swing_in_the_leader_alone_is_not_taken_for_everyones():
    exposure = np.tile([9000.0, 500, 500], (96, 1))
    alone = common_swing(exposure * 0.02 * np.where(GOOD_TIMES, [2, 1, 1], 1), exposure, DEFAULTS)
    together = common_swing(exposure * 0.02 * np.where(GOOD_TIMES, 2, 1), exposure, DEFAULTS)
    assert alone == pytest.approx(1, abs=0.01)
    assert together[0] / together[2] == pytest.approx(2, abs=0.15)
