"""The gain of a campaign with context, against known truth."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.counts.history import NO_CLICK, History
from policies.counts.parts.segments import PLACES
from producer_sim.worlds.underway import START_MS
from tests.support.seeds import seeds
from tests.worlds.segmented import NAMES, Played, World

DIFFERING = World(days=3, per_day=200_000, by_both=0.4)


def outcomes(world, runs):
    """How many intervals missed the truth, how many were above 0, and the mean error as a share of the clicks."""
    played = [Played(world, seed) for seed in seeds(runs)]
    truths, clicks = np.array([(each.true_gain, each.clicks) for each in played]).T
    amounts, lows, highs = np.array([each.gain() for each in played]).T
    missed = (truths < lows - 1e-6) | (highs + 1e-6 < truths)
    return missed.sum(), (lows > 0).sum(), ((amounts - truths) / clicks).mean()


@pytest.mark.statistical
@pytest.mark.parametrize("replaced_daily", [False, True])
def test_equal_ads_gain_nothing_although_the_segments_click_differently(replaced_daily):
    missed, _, error = outcomes(World(days=2, by_ad=0, replaced_daily=replaced_daily), 10)
    assert missed <= 1
    assert abs(error) < 0.04


@pytest.mark.statistical
@pytest.mark.parametrize("control", [False, True])
def test_the_gain_is_held_where_each_segment_has_its_own_best_ad(control):
    missed, _, error = outcomes(replace(DIFFERING, control=control), 12)
    assert missed <= 2
    assert abs(error) < 0.06


@pytest.mark.statistical
def test_it_is_held_where_new_ads_are_always_tried_at_the_same_hour():
    missed, shown, error = outcomes(replace(DIFFERING, days=6, replaced_daily=True), 20)
    assert missed <= 1
    assert shown == 20
    assert abs(error) < 0.04


@pytest.mark.statistical
def test_it_is_held_where_the_ad_server_knows_more_than_the_counts():
    world = World(live=20, days=12, per_day=15_000, by_both=0.4, replaced_daily=True, targeted=True, cycle=0)
    missed, shown, _ = outcomes(world, 12)
    assert missed <= 1
    assert shown >= 10


def mirrored(impressions):
    """Each of two ads has nine tenths of the segment in which it gets 4%, and the other 2%. Also returns the gain."""
    shown = np.array([0.45, 0.05, 0.05, 0.45]) * impressions
    clicks = shown * [0.04, 0.02, 0.02, 0.04]
    history, codes = History(), np.zeros((4, PLACES), np.uint8)
    codes[:, 0] = [1, 1, 2, 2]
    for delay_ms, counts in ((NO_CLICK, shown), (0, clicks)):
        repeats = counts.round().astype(np.int64)
        history.add(np.array([0, 1, 0, 1]), np.full(4, START_MS), np.full(4, delay_ms), repeats, codes=codes)
    answers = answer(["A", "B"], history.timeline(slice(None), NAMES), np.ones(2, np.bool_), None, NAMES)
    return answers, clicks.sum() - 0.03 * impressions


def test_what_the_policy_only_suspects_counts_towards_the_estimate_but_shows_no_gain():
    answers, truth = mirrored(8000)
    amount, low, high = answers.gain.estimate
    assert not answers.context["device"].matters
    assert low <= 0 < truth / 2 < amount < truth < high


def test_with_plenty_of_clicks_it_is_the_plain_difference():
    answers, truth = mirrored(2_000_000)
    assert answers.context["device"].matters
    assert answers.gain.estimate == pytest.approx((truth, truth, truth), rel=0.25)
    assert answers.gain.estimate.amount == pytest.approx(truth, rel=0.02)
