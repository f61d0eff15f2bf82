"""A daily cap is reached, and is spread over the day."""

import numpy as np
import pytest

from policies.counts.history import NO_CLICK, History
from policies.serving.pacing import Traffic
from tests.support.rigs import T0
from tests.support.seeds import seed
from tests.worlds.paced_days import DAYS, paced_day


@pytest.mark.statistical
@pytest.mark.parametrize("name", DAYS)
def test_the_best_ad_reaches_its_cap_in_step_with_the_traffic(name):
    used, furthest = paced_day(**DAYS[name], seed=seed())
    assert used >= 0.97
    assert furthest < (0.3 if name == "the first day" else 0.12)


@pytest.mark.parametrize("seconds", [2, 8, 18, 40, 200])
@pytest.mark.parametrize("began_s", [0, 11, 27])
def test_the_rate_that_ends_a_lease_is_not_understated_when_traffic_has_just_begun(began_s, seconds):
    history, times_ms = History(), T0 + 1000 * began_s + np.arange(0, 1000 * seconds, 20)
    history.add(np.arange(len(times_ms)) % 2, times_ms, np.full(len(times_ms), NO_CLICK))
    assert 1000 * Traffic(history, int(times_ms[-1]) + 20).highest_rates == pytest.approx([25, 25], rel=0.15)
