"""The split against its logged probabilities."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.wording import verdict_in_words
from policies.counts.zone import HOUR_MS
from policies.inference.split import find_mismatches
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
    [{}, {"keys": True}, {"eligible": True, "keys": True}, {"page": 2}, {"spec": dirty.CAPS | EVEN.spec}],
    ids=str,
)
def test_lost_impressions_are_found_with_their_ad_and_their_start(options):
    *_, site = dirty.serve(replace(EVEN, lost=lambda hour, ad: 0.4 * (ad == "B" and hour >= 30), **options), seed())
    [found] = mismatches(site)
    assert (found.ad, found.end_ms) == (1, None)
    assert abs(found.start_ms - MONDAY_MS - 30 * HOUR_MS) <= 4 * HOUR_MS
    assert found.share / found.due_share == pytest.approx(0.67, abs=0.1)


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
