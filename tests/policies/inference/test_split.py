"""The split against its logged probabilities."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from policies.answers.wording import verdict_in_words
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.split import find_mismatches
from tests.support.data import DATA
from tests.support.needs import unavailable
from tests.support.seeds import seed
from tests.worlds import dirty
from tests.worlds.weeks import MONDAY_MS

pytestmark = pytest.mark.statistical
EVEN = dirty.Served({"policy": "uniform"}, traffic=lambda _: 1, per_hour=400, days=2)


def mismatches(site):
    return find_mismatches(site.shard.counts.history(site.campaign))


def test_real_tests_with_a_skewed_split_are_found_and_the_sound_ones_are_not():
    if not (DATA / "upworthy_faulty.csv").exists():
        unavailable("The Upworthy files are missing")
    faulty, sound = (
        np.array(
            [
                dirty.flagged_as_even_split(seed() + n, each, 5)
                for n, each in enumerate(dirty.upworthy_impressions(name))
            ]
        )
        for name in ("upworthy_faulty.csv", "upworthy_tests.csv")
    )
    assert faulty[:, -1].mean() >= 0.4
    assert sound.any(axis=1).mean() <= 0.01


@pytest.mark.parametrize("name", dirty.HEALTHY)
def test_a_healthy_campaign_never_has_a_wrong_split(name):
    world = dirty.HEALTHY[name]
    assert not any(mismatches(site) for site in dirty.serve(replace(world, days=min(world.days, 2)), seed()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keys": True},
        {"eligible": True, "keys": True, "per_hour": 1600},
        {"page": 2},
        {"spec": dirty.CAPS | EVEN.spec},
    ],
    ids=str,
)
def test_lost_impressions_are_found_with_their_ad_and_their_start(options):
    *_, site = dirty.serve(replace(EVEN, lost=lambda hour, ad: 0.4 * (ad == "B" and hour >= 30), **options), seed())
    [found] = mismatches(site)
    assert (found.ad, found.end_ms) == (1, None)
    assert abs(found.start_ms - MONDAY_MS - 30 * HOUR_MS) <= 4 * HOUR_MS
    assert found.share / found.due_share == pytest.approx(0.67, abs=0.15)


def test_no_winner_is_named_while_it_lasts_and_its_time_is_left_out_afterwards():
    def lost(hour, ad):
        return 0.5 * (ad == "C" and 10 <= hour < 20)

    looks = [(site.result().answers, site.troubles()) for site in dirty.serve(replace(EVEN, lost=lost), seed())]
    (during, troubles), (after, none) = looks[19], looks[-1]
    assert (during.finding.leader, during.gain, [(each.cause, each.ad) for each in troubles]) == (
        None,
        None,
        [("split", "C")],
    )
    assert "where the logged probabilities give it 2" in verdict_in_words(during.finding)
    assert (none, after.finding.wrong_split_now, after.finding.leader is None) == ([], None, False)
    assert "Left out, because the split did not match" in verdict_in_words(after.finding)


LED, RATES = [0.97, 0.02, 0.005, 0.005], [0.1, 0.08, 0.06, 0.05]


def is_flagged(site):
    return any(each.cause == "split" for each in site.troubles())


@pytest.mark.parametrize("weights", [LED, [0.9985, 0.0005, 0.0005, 0.0005], [0.9, 0.03, 0.03, 0.04]], ids=str)
def test_a_cache_that_replaces_a_clear_leader_is_found_with_the_share_that_was_logged(weights):
    site, flagged = dirty.Site(seed()), []
    for hour in range(24):
        cached = site.random.random(400) < 0.3 * (10 <= hour < 16)
        site.count_strangers(1, 400, weights, RATES, partial(np.where, cached, 3))
        flagged.append(is_flagged(site))
    assert flagged[:10] + flagged[12:16] + flagged[18:] == [False] * 10 + [True] * 4 + [False] * 6
    [found] = site.result().answers.finding.wrong_splits
    assert (found.ad, found.favoured) == ("A", "D")
    assert (found.share, found.due_share) == pytest.approx((0.7 * weights[0], weights[0]), abs=0.06)


@pytest.mark.parametrize(("policy", "hours_each"), [("adaptive", 5), ("ucb", 0.05)])
def test_a_change_of_leader_is_no_cache(policy, hours_each):
    site = dirty.Site(seed(), policy=policy)
    for turn in range(40):
        site.count_strangers(hours_each, 200, LED if turn % 2 else LED[::-1], RATES)
        assert not is_flagged(site)


@pytest.mark.parametrize(("clicked", "probability"), [(True, 0.005), (False, 0.005), (False, 0.97)])
def test_a_few_visitors_on_a_rare_ad_do_not_fail_it(clicked, probability):
    site = dirty.Site(seed())
    for hour in range(24):
        site.count_strangers(1, 400, LED, RATES)
        if 10 <= hour < 16:
            site.now_ms -= HOUR_MS
            bots = dirty.visitor_hashes(10**7 + site.random.integers(0, 5, 40))
            site.count(1, np.full(40, 3), np.full(40, clicked), visitor=bots, probability=probability)
        assert not is_flagged(site)


def test_a_flag_that_has_gone_stays_gone_and_its_time_is_that_of_the_fault():
    site, flagged = dirty.Site(seed()), []
    for hour in range(48):
        site.count_strangers(1, 400, LED, RATES)
        if 10 <= hour < 16:
            site.now_ms -= HOUR_MS
            bots = dirty.visitor_hashes(10**7 + 40 * hour + np.arange(40))
            site.count(1, np.full(40, 3), np.zeros(40, bool), visitor=bots, probability=0.005)
        flagged.append(is_flagged(site))
    assert (flagged[15], np.count_nonzero(np.diff(flagged))) == (True, 2)
    [found] = mismatches(site)
    assert (np.array([found.start_ms, found.end_ms]) - MONDAY_MS) / HOUR_MS == pytest.approx([10, 16], abs=1.5)


def test_it_ends_once_enough_traffic_has_come_without_probabilities():
    *_, site = dirty.serve(replace(EVEN, lost=lambda _, ad: 0.6 * (ad == "B"), days=0.5), seed())
    flagged = []
    for _ in range(6):
        site.count(1, site.random.integers(0, 4, 400), site.random.random(400) < 0.05)
        flagged.append(is_flagged(site))
    assert flagged == [True] * 2 + [False] * 4
    [found] = mismatches(site)
    assert (found.end_ms - MONDAY_MS) / HOUR_MS == pytest.approx(12, abs=0.6)
    assert site.result().answers.finding.leader is not None

    site.count_strangers(0.1, 20, [0.25] * 4, RATES)
    assert not is_flagged(site)
