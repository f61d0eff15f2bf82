import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from consumer.config.campaigns_file import CampaignSpec
from policies.bandits import thompson
from policies.counts.evidence import Evidence
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import MICROS, Orders
from policies.counts.parts.segments import PLACES
from policies.counts.tags import SLOTS, TRACKED
from policies.rewards import REWARDS
from policies.serving.draw import recommend
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from producer_sim.compare.reading.matrix import synthetic
from tests.support import textbook
from tests.support.rigs import T0
from tests.support.seeds import seed, seeds

ad_counts = st.tuples(st.integers(0, 12), st.floats(0, 1), st.floats(0, 1)).map(
    lambda v: (n := int(10 ** v[0] * v[1]), int(n * v[2]))
)
campaigns = st.lists(ad_counts, min_size=1, max_size=12).map(lambda ads: Evidence(*np.array(ads).T))


def best_by_each_reward():
    """The first ad has the most clicks, the second the most conversions, and the third the most revenue."""
    history, ads, orders = History(), np.arange(3).repeat(2), np.array([100, 400, 200]).repeat(2)
    codes, tags = np.zeros((6, PLACES), np.uint8), np.zeros(6, np.uint16)
    codes[:, 0] = [1, 2] * 3
    now = np.full(6, T0)
    history.add(ads, now, np.full(6, NO_CLICK), np.full(6, 50_000), tags, codes)
    history.add(ads, now, 0 * now, np.array([4000, 2000, 2000]).repeat(2), tags | np.uint16(TRACKED), codes)
    at = np.arange(6).repeat(orders)
    made = Orders(np.array([10, 10, 60])[ads[at]] * MICROS, 1 + np.arange(len(at)) % (SLOTS - 1))
    history.add_orders(ads[at], now[at], 0 * at, made, tags[at], codes[at])
    return history


@pytest.mark.parametrize("name", POLICIES)
class TestEveryPolicy:
    @given(campaigns)
    def test_weights_are_probabilities_and_repeatable(self, name, evidence):
        weights = POLICIES[name].weights(evidence)
        assert weights.shape == evidence.impressions.shape
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        assert np.array_equal(weights, POLICIES[name].weights(evidence))

    def test_a_new_ad_gets_some(self, name):
        assert POLICIES[name].weights(Evidence(np.array([90_000, 5_000, 0]), np.array([2_700, 100, 0])))[2] > 0.05

    @pytest.mark.parametrize("features", [[], [0]], ids=["plain", "with context"])
    @pytest.mark.parametrize("reward", REWARDS.values(), ids=str)
    def test_it_learns_each_reward_that_it_takes_and_is_refused_any_other(self, name, reward, features):
        policy, spec = POLICIES[name], {"ads": [], "policy": name, "reward": reward.name}
        if not policy.takes(reward):
            with pytest.raises(ValueError, match="cannot learn"):
                CampaignSpec(**spec)
            return
        history = best_by_each_reward()
        evidence = history.timeline(slice(None), features).evidence()
        weights, beliefs, departures = advice_for(evidence, policy, reward)
        assert weights.sum() == pytest.approx(1)
        assert weights[reward.kind - 1] == weights.max()
        assert not departures or policy.takes_context
        assert beliefs is None or beliefs.means.argmax() == reward.kind - 1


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


@pytest.mark.statistical
def test_draws_follow_the_weights_and_never_pick_a_zero():
    draws = [recommend(np.array([0, 0.2, 0, 0.8, 0]), seed(), round_number, 0) for round_number in range(5000)]
    assert set(draws) == {1, 3}
    assert draws.count(1) == pytest.approx(1000, abs=100)


@pytest.mark.statistical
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
