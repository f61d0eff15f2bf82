import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import hypergeom

from policies.inference.observations import Observations
from policies.inference.pairs import compare_pairs, log_likelihood
from policies.inference.rates import intervals
from tests.support.seeds import seed


@given(st.integers(1, 60), st.integers(1, 600), st.floats(0, 1), st.floats(-1.4, 1.4))
def test_the_likelihood_does_not_overstate_the_evidence(n1, n2, share, x):
    clicks = 1 + int(share * (n1 + n2 - 2))
    firsts = np.arange(max(0, clicks - n2), min(n1, clicks) + 1)
    ratios = log_likelihood(n1, n2, firsts, clicks - firsts, x=x)
    # With no difference, a likelihood ratio averages 1. That is all that Ville's inequality needs.
    assert logsumexp(ratios + hypergeom.logpmf(firsts, n1 + n2, n1, clicks)) <= 0.01


@pytest.mark.statistical
def test_the_lift_is_inside_its_interval_however_often_one_looks():
    """Each column is a run, which is looked at after every period."""
    random, runs, missed, widths = np.random.default_rng(seed()), 100, 0, []
    rates = np.linspace(0.01, 0.05, 20)[:, None] * [1.3, 1]
    shown = np.linspace([500, 1500], [1800, 200], 20).round()
    for _ in range(runs):
        clicks = random.binomial(shown.astype(int), rates).astype(float)
        seen = (Observations(shown[:end], clicks[:end], np.ones(2), np.arange(end)) for end in range(2, 21, 2))
        pairs = [compare_pairs(each, 0, np.array([1]), 0.05) for each in seen]
        missed += any(not each.low[0] < 0.3 < each.high[0] for each in pairs)
        widths.append(pairs[-1].high[0] - pairs[-1].low[0])
    assert missed <= 0.05 * runs
    assert np.mean(widths) < 0.7


@pytest.mark.statistical
@pytest.mark.parametrize(("per_period", "rates"), [(2, (0.6, 0.1)), (4, (0.5, 0.05)), (3, (0.3, 0.3)), (8, (0.8, 0.3))])
def test_the_lift_is_inside_its_interval_when_periods_hold_a_few_impressions(per_period, rates):
    random, held, bounded = np.random.default_rng(seed()), [], []
    for _ in range(60):
        shown = random.poisson(per_period / 2, (96, 2))
        observed = Observations(1.0 * shown, 1.0 * random.binomial(shown, rates), np.ones(2), np.arange(96))
        lift, low, high, *_ = np.ravel(compare_pairs(observed, 0, np.array([1]), 0.05))
        held.append(low <= rates[0] / rates[1] - 1 <= high and low <= lift <= high)
        bounded.append(low > -1)
    assert min(np.mean(held), np.mean(bounded)) >= 0.95


@pytest.mark.statistical
def test_each_rate_is_inside_its_interval_however_often_one_looks():
    shown = np.arange(1, 201) * 50
    clicks = np.random.default_rng(seed()).binomial(50, 0.03, (200, 200)).cumsum(axis=1)
    low, high = (bound.reshape(200, 200) for bound in intervals(np.tile(shown, 200), clicks.ravel()))
    assert ((low > 0.03) | (high < 0.03)).any(axis=1).mean() <= 0.05
    assert (high - low)[:, -1].max() < 0.016
    assert np.ravel(intervals(np.array([0]), np.array([0]))).tolist() == [0, 1]
