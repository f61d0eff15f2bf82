import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from policies.bandits import thompson
from policies.counts.evidence import Evidence
from policies.serving.draw import recommend
from policies.serving.registry import POLICIES
from producer_sim.compare.reading.matrix import synthetic
from tests.support import textbook
from tests.support.seeds import seed, seeds

ad_counts = st.tuples(st.integers(0, 12), st.floats(0, 1), st.floats(0, 1)).map(
    lambda v: (n := int(10 ** v[0] * v[1]), int(n * v[2]))
)
campaigns = st.lists(ad_counts, min_size=1, max_size=12).map(lambda ads: Evidence(*np.array(ads).T))


@pytest.mark.parametrize("name", POLICIES)
class TestEveryPolicy:
    @given(campaigns)
    def test_weights_are_probabilities_and_repeatable(self, name, evidence):
        weights = POLICIES[name](evidence)
        assert weights.shape == evidence.impressions.shape
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        assert np.array_equal(weights, POLICIES[name](evidence))

    def test_a_new_ad_gets_some(self, name):
        assert POLICIES[name](Evidence(np.array([90_000, 5_000, 0]), np.array([2_700, 100, 0])))[2] > 0.05


@given(st.integers(0, 10_000), st.sampled_from([2, 3, 10, 40]))
def test_thompson_weights_are_right_to_a_thousandth(seed, ads):
    random = np.random.default_rng(seed)
    shown = (10 ** random.uniform(0, random.uniform(0, 8), ads)).astype(int) - 1
    rates = 10 ** random.uniform(-3, 0) * random.lognormal(0, 10 ** random.uniform(-3, 0), ads)
    clicks = random.binomial(shown, np.minimum(rates, 1))
    a, b = clicks + 1, shown - clicks + 1
    levels = special.ndtr(np.linspace(-5.5, 5.5, 3000 // ads))
    cdf = special.betainc(a, b, np.unique(special.betaincinv(a[:, None], b[:, None], levels))[:, None])
    middle = np.log(np.maximum((cdf[1:] + cdf[:-1]) / 2, 1e-300))
    exact = (np.diff(cdf, axis=0) * np.exp(middle.sum(axis=1, keepdims=True) - middle)).sum(axis=0)
    assert thompson.weights(Evidence(shown, clicks)) == pytest.approx(exact, abs=0.001)


def test_draws_follow_the_weights_and_never_pick_a_zero():
    draws = [recommend(np.array([0, 0.2, 0, 0.8, 0]), seed(), round_number, 0) for round_number in range(5000)]
    assert set(draws) == {1, 3}
    assert draws.count(1) == pytest.approx(1000, abs=100)


@pytest.mark.slow
def test_thompson_matches_a_plain_beta_sampling_loop_in_distribution():
    rows = synthetic(300).cells[:, 3:8].astype(int).tolist()

    def ours(seed):
        shown, clicks = np.zeros((2, 5), int)
        for row in rows:
            ad = recommend(thompson.weights(Evidence(shown, clicks)), seed, shown.sum(), clicks.sum())
            shown[ad] += 1
            clicks[ad] += row[ad]
        return shown, clicks

    computed = np.array([ours(seed) for seed in seeds(80)])
    sampled = np.array([textbook.thompson(rows, seed) for seed in seeds(800)])
    assert stats.ks_2samp(computed[:, 1].sum(axis=1), sampled[:, 1].sum(axis=1)).pvalue > 0.01
    assert stats.ttest_ind(computed[:, 0], sampled[:, 0], equal_var=False).pvalue.min() > 0.002
