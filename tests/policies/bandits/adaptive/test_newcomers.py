import numpy as np
import pytest

from tests.policies.bandits.adaptive.rigs import RATES, Campaign, in_most_runs, weigh, with_and_without


@with_and_without("newcomer prior")
def test_a_new_ad_that_starts_well_is_believed_although_the_others_are_all_alike(parameters, holds):
    shown = np.array([[50_000] * 9 + [0], [1000] * 9 + [400]])
    assert (weigh(shown, [0.02] * 9 + [0.01], parameters)[9] < 0.01) == holds


@with_and_without("trial")
def test_an_untried_ad_gets_no_more_than_an_even_share(parameters, holds):
    assert (weigh([9000, 9000, 9000, 0], [0.01, 0.02, 0.03, 0], parameters)[3] <= 0.25) == holds


@pytest.mark.statistical
def test_a_better_new_ad_takes_over_from_ads_that_are_all_alike():
    def takes_over(seed):
        campaign = Campaign(seed)
        campaign.run(np.full(3, 0.02), 150)
        weights = campaign.run(np.array([0.02, 0.02, 0.02, 0.03]), 60)[:, 3]
        return weights[0] > 0.2 and weights[-1] > 0.8

    assert in_most_runs(takes_over)


@pytest.mark.statistical
@with_and_without("trial")
def test_a_trial_lasts_while_the_new_ads_clicks_are_still_on_their_way(parameters, holds):
    def is_held_back(seed):
        campaign = Campaign(seed, delay=600, parameters=parameters)
        campaign.run(RATES[:3], 80)
        return campaign.run(np.append(RATES[:3], 0.01), 5)[:, 3].max() <= 0.25

    assert in_most_runs(is_held_back) == holds
