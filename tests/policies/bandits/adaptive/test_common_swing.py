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


def test_a_little_bad_luck_of_its_rival_does_not_bear_out_the_leaders_fall():
    exposure = np.tile([900.0, 100], (40, 1))
    clicks = exposure * 0.1
    clicks[30:] *= [0.25, 0.8]
    swing = common_swing(clicks, exposure, DEFAULTS)
    assert swing[-1] / swing[0] > 0.8


def test_a_trough_is_believed_in_full_only_if_the_others_show_it_at_some_time():
    def depth(rival_impressions):
        exposure = np.vstack([np.full((96, 2), 5000.0), np.tile([10_000.0, 0], (10, 1))])
        exposure[98, 1] = rival_impressions
        factors = np.vstack([np.where(GOOD_TIMES, 1.2, 0.85), np.full((10, 1), 0.25)])
        return common_swing(exposure * 0.1 * factors, exposure, DEFAULTS)[-1]

    assert depth(rival_impressions=0) > 0.55
    assert depth(rival_impressions=5000) == pytest.approx(0.27, abs=0.03)
