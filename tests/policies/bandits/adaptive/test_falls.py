"""An ad that is doing far worse now loses its traffic and its lead, whether or not its fall counts as a silence."""

import numpy as np
import pytest

from tests.support.seeds import seed, seeds
from tests.worlds.falls import Falling

FALLS = pytest.mark.parametrize("left", [0, 1 / 20, 1 / 10, 1 / 6, 1 / 4], ids="{:.2f}".format)


def is_set_back(campaign):
    finding = campaign.finding()
    return campaign.weight() < 0.11 and not (finding.leader == "A" and finding.chance_best)


@pytest.mark.statistical
@FALLS
@pytest.mark.parametrize(
    ("per_second", "healthy_seconds", "seconds"),
    [(20, 300, 240), (20, 300, 900), (200, 300, 60), (0.1, 86_400, 259_200)],
)
def test_a_fall_under_an_even_split_costs_the_traffic_and_the_lead(per_second, healthy_seconds, seconds, left):
    campaigns = [Falling(each, per_second, healthy_seconds) for each in seeds(12)]
    for campaign in campaigns:
        campaign.show(seconds, left)
    assert sum(map(is_set_back, campaigns)) >= 11


@pytest.mark.statistical
def test_an_ad_that_returns_far_worse_is_not_favoured_for_its_past():
    campaigns = [Falling(each, 20, 300) for each in seeds(12)]
    for campaign in campaigns:
        campaign.show(300, left=0.2 / 0.12)
        campaign.show(3600, left=1, weight=0)
        campaign.show(300, left=0.028 / 0.12)
    assert sum(is_set_back(each) and each.finding().favoured_now != "A" for each in campaigns) >= 11


@pytest.mark.statistical
@pytest.mark.parametrize("left", [0, 1 / 20, 1 / 10])
def test_a_leader_that_collapses_loses_its_traffic_within_a_minute_and_does_not_get_it_back(left):
    def stays_down(seed):
        campaign = Falling(seed, 50, 120)
        campaign.serve(3, 10, left=1)
        return campaign.serve(30, 5, left)[12:].max() < 0.2

    assert sum(map(stays_down, seeds(8))) >= 6


@pytest.mark.statistical
@pytest.mark.parametrize("left", [1 / 6, 1 / 4], ids="{:.2f}".format)
def test_the_ads_past_swings_do_not_excuse_the_leaders_fall(left):
    def loses_its_traffic(seed):
        campaign = Falling(seed, 50, 30)
        campaign.swing()
        return campaign.serve(20, 5, left)[12:].mean() < 0.2

    assert sum(map(loses_its_traffic, seeds(8))) >= 7


@pytest.mark.statistical
def test_a_leader_keeps_its_traffic_once_its_rival_has_shown_the_same_fall():
    def mean_weight(seed):
        campaign = Falling(seed, 50, 30)
        campaign.swing()
        return campaign.serve(16, 10, left=1 / 4, rival_left=1 / 4)[6:].mean()

    assert np.median([mean_weight(each) for each in seeds(9)]) > 0.88


def test_a_short_dip_holds_an_ad_back_only_if_the_others_clicks_have_come():
    alone, together = Falling(seed(), 200, 600), Falling(seed(), 200, 600)
    alone.show(40, left=0)
    together.show(40, left=0, rival_left=0)
    assert alone.weight() < 0.11 < 0.85 < together.weight()
    assert not alone.finding().silent_hours


def test_a_dead_leader_soon_leaves_its_rival_enough_to_show_that_clicks_still_come():
    campaign = Falling(seed(), 200, 600)
    campaign.show(60, left=1, weight=1)
    campaign.show(60, left=0, weight=1)
    assert campaign.weight() == pytest.approx(0.9)


@pytest.mark.statistical
@pytest.mark.parametrize("left", [0, 1 / 20])
def test_an_ad_whose_tracker_is_mended_has_its_traffic_back(left):
    campaigns = [Falling(each, 50, 1200) for each in seeds(5)]
    for campaign in campaigns:
        campaign.serve(10, 30, left)
    assert np.median([campaign.serve(15, 30, left=1)[-1] for campaign in campaigns]) > 0.9
