import numpy as np
import pytest

from policies.inference.hazards.change_points import stretches
from policies.inference.observations import Observations
from tests.support.seeds import seeds


def sales(seed, rates_by_half):
    """Amounts are not whole numbers, so their sums depend on the order. The last ad is dropped before the end."""
    random = np.random.default_rng(seed)
    impressions = np.full((40, 3), 20_000.0, order="F")
    impressions[30:, -1] = 0
    amounts = random.poisson(impressions * np.repeat(rates_by_half, 20, axis=0)) / 1.37
    return Observations(impressions, np.asfortranarray(amounts), np.ones(3), np.arange(40))


@pytest.mark.statistical
def test_steady_sales_have_no_change():
    steady = [[0.002, 0.002, 0.001]] * 2
    assert sum(len(stretches(sales(seed, steady))) > 1 for seed in seeds(200)) <= 2


@pytest.mark.statistical
def test_a_change_in_sales_is_found_where_it_is():
    swapped = [[0.002, 0.001, 0.001], [0.001, 0.002, 0.001]]
    starts = [stretches(sales(seed, swapped))[-1].start for seed in seeds(20)]
    assert sum(19 <= start <= 21 for start in starts) >= 18
