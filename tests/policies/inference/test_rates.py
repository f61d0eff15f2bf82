import numpy as np
import pytest
from scipy.stats import betabinom, binom

from policies.inference.rates import ALPHA, intervals


@pytest.mark.parametrize(("shown", "clicked"), [(2, 1), (40, 1), (1_000, 30), (1_000, 999), (10**7, 10**5)])
def test_at_each_end_the_counts_are_alpha_times_as_likely_as_under_the_mixture(shown, clicked):
    [low], [high] = intervals(np.array([shown]), np.array([clicked]))
    assert low < clicked / shown < high
    ratios = binom.pmf(clicked, shown, [low, high]) / betabinom.pmf(clicked, shown, 0.5, 0.5)
    assert ratios == pytest.approx([ALPHA, ALPHA], rel=1e-5)


def test_counts_of_any_size_give_an_interval_around_their_rate():
    shown, rates = (each.ravel() for each in np.meshgrid(np.logspace(-9, 18, 55), [0, 1e-12, 0.03, 0.5, 1 - 1e-9, 1]))
    low, high = intervals(shown, shown * rates)
    assert ((low >= 0) & (low <= rates) & (rates <= high) & (high <= 1)).all()
    assert (low[rates == 0] == 0).all()
    assert (high[rates == 1] == 1).all()
