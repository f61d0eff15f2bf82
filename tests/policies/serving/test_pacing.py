"""A daily cap is reached, and is spread over the day."""

import pytest

from tests.support.seeds import seed
from tests.worlds.paced_days import DAYS, paced_day


@pytest.mark.statistical
@pytest.mark.parametrize("name", DAYS)
def test_the_best_ad_reaches_its_cap_in_step_with_the_traffic(name):
    used, furthest = paced_day(**DAYS[name], seed=seed())
    assert used >= 0.97
    assert furthest < (0.3 if name == "the first day" else 0.12)
