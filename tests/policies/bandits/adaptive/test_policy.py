import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.bandits import adaptive
from policies.counts.evidence import Evidence, PolicyFault
from policies.counts.history import NO_CLICK, History
from producer_sim.worlds import drifting as worlds
from producer_sim.worlds.arena import play
from producer_sim.worlds.underway import START_MS
from tests.policies.bandits.adaptive.rigs import Campaign, in_most_runs, weigh, with_and_without
from tests.support.seeds import seeds


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("build", [worlds.many_ads, worlds.late_clicks, worlds.sudden_change])
def test_it_beats_thompson(build):
    ours, theirs = (sum(play(build(n), p, n).regret[-1] for n in seeds(4)) for p in ("adaptive", "thompson"))
    assert ours < 0.8 * theirs


@with_and_without("sharpening")
def test_it_commits_to_a_likely_leader_sooner_than_thompson(parameters, holds):
    assert (weigh([10_000] * 4, [0.0225, 0.02, 0.01, 0.01], parameters)[0] > 0.95) == holds


@with_and_without("care with few ads")
def test_of_two_ads_the_one_behind_keeps_enough_to_catch_up(parameters, holds):
    assert (weigh([10_000, 10_000], [0.023, 0.02], parameters)[1] > 0.02) == holds


@with_and_without("even share")
def test_no_ad_is_ever_ruled_out(parameters, holds):
    assert (weigh([100_000, 100_000], [0.05, 0.01], parameters)[1] > 0.0009) == holds


@pytest.mark.statistical
def test_it_does_not_lock_onto_a_loser_after_an_unlucky_start():
    def recovers(seed):
        campaign = Campaign(seed, ads=2)
        campaign.learner.record(0, np.array([1000, 1000]), np.array([30, 3]))
        campaign.number = 1
        return campaign.run(np.array([0.02, 0.04]), 400)[-1, 1] > 0.9

    assert in_most_runs(recovers)


@given(st.integers(0, 10**6))
def test_any_history_gives_finite_weights(seed):
    random, history = np.random.default_rng(seed), History()
    ads, times = random.integers(0, 3, 12), START_MS + random.integers(0, 10**7, 12)
    shown = (10 ** random.uniform(0, 9, 12)).astype(np.int64)
    history.add(ads, times, np.full(12, NO_CLICK), shown)
    history.add(
        ads, random.permutation(times), random.integers(0, 10**6, 12), random.binomial(shown, random.random(12))
    )
    weights = adaptive.weights(Evidence(*history.counts.sum(axis=0), lambda: history.timeline(slice(None))))
    assert weights.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fault", [{"steady_sharpness": np.nan}, {"even_share": np.nan}])
def test_a_result_that_is_not_finite_is_a_fault(fault):
    with pytest.raises(PolicyFault, match="not finite for 2 of 2 ads"):
        weigh([1000, 1000], [0.02, 0.03], adaptive.Parameters(**fault))
