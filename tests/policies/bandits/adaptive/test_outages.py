import numpy as np
import pytest

from producer_sim.worlds.underway import Underway
from tests.policies.bandits.adaptive.rigs import RATES, Campaign, in_most_runs, weigh, with_and_without


@with_and_without("outages")
def test_an_outage_does_not_count_against_the_ad_that_was_shown_most(parameters, holds):
    shown = np.vstack([np.full((20, 2), 1000), np.tile([1990, 10], (20, 1))])
    rates = np.vstack([np.tile([0.03, 0.02], (20, 1)), np.zeros((20, 2))])
    assert (weigh(shown, rates, parameters)[0] > 0.99) == holds


@pytest.mark.statistical
@pytest.mark.parametrize(("delay", "batch"), [(0, 2000), (0, 40), (60, 2000)])
def test_it_holds_its_weights_while_clicks_are_down(delay, batch):
    def holds(seed):
        campaign = Campaign(seed, delay=delay, batch=batch)
        before = campaign.run(RATES * [1, 1, 1.5, 1], 200)[-1]
        campaign.learner._underway = Underway()
        campaign.run(RATES * 0.3, 1)
        during = campaign.run(RATES * 0, 100)
        after = campaign.run(RATES * [1, 1, 1.5, 1], 40)
        return abs(during[15:] - before).max() < 0.15 and after[10:, 2].mean() > 0.8

    assert in_most_runs(holds)


@pytest.mark.statistical
def test_it_leaves_a_leader_whose_link_is_broken():
    def leaves(seed):
        campaign = Campaign(seed)
        campaign.run(RATES, 100)
        return campaign.run(RATES * [1, 1, 0, 1], 60)[-10:, 2].max() < 0.05

    assert in_most_runs(leaves)
