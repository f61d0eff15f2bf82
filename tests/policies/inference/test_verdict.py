from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.answers.gains.gain import Gain, gain
from policies.answers.judging.contest import find_for_file
from policies.answers.judging.over_time import find_for_campaign
from policies.answers.wording import gain_in_words, verdict_in_words
from policies.counts.evidence import Timeline
from producer_sim.worlds.drifting import CLASSIC_RATES, CONDITIONS, known_rates
from tests.support.seeds import seeds
from tests.worlds.trials import Audience, looks, until_named


def finding(impressions, rates, running=None):
    """After exactly the expected clicks. Both arrays broadcast to a row per period."""
    impressions, rates = np.broadcast_arrays(np.atleast_2d(impressions).astype(float), rates)
    ads = "ABCDEFGH"[: impressions.shape[1]]
    flags = np.array([ad in (running or ads) for ad in ads])
    return find_for_campaign(ads, Timeline(impressions, (impressions * rates).round()), flags, None)


def named(world, policy, seed, every=3, **options):
    return until_named(islice(looks(world, policy, seed, **options), every - 1, None, every))[1] is not None


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("policy", ["thompson", "prove"])
def test_equal_ads_rarely_get_a_winner(policy, condition):
    assert sum(named(known_rates([0.02] * 2, condition, 2000, 60), policy, seed) for seed in seeds(20)) <= 2


@pytest.mark.statistical
def test_repeat_visitors_make_false_winners_only_without_their_ids():
    world = known_rates([0.02] * 2, batch=5000, batches=24)
    blind, told = (
        sum(named(world, "uniform", seed, audience=Audience(5_000, logged=logged)) for seed in seeds(20))
        for logged in (False, True)
    )
    assert told <= 2 < 6 <= blind


def test_of_ads_that_never_ran_side_by_side_the_one_with_the_clicks_leads():
    found = finding([[40, 0], [0, 40]], [0, 0.5])
    assert (found.verdict, found.leader) == ("open", "B")


def test_an_ad_shown_mostly_at_good_times_does_not_win():
    shown, rates = np.array([[90_000, 10_000], [10_000, 90_000]]), np.array([[0.03], [0.01]])
    assert finding(shown.sum(axis=0), (shown * rates).sum(axis=0) / shown.sum(axis=0)).winner == "A"
    assert finding(shown, rates).verdict == "open"


def test_a_winner_must_beat_every_other_ad():
    assert finding(10_000, [0.01, 0.03, 0.02]).winner == "B"
    close = finding(10_000, [0.01, 0.03, 0.028])
    assert (close.verdict, close.leader, close.runner_up, close.beaten) == ("open", "B", "C", ["A"])
    assert close.lift_interval[0] < 0 < close.lift == pytest.approx(30 / 28 - 1)
    assert "B has already beaten A." in verdict_in_words(close, proving=True)


@pytest.mark.parametrize("rates", [(0.9, 0.79), (0.6, 0.5), (1, 0.97)])
def test_a_clear_winner_at_high_rates(rates):
    found = finding(1000, rates)
    assert found.winner == "A"
    assert 0 < found.lift_interval[0] < found.lift == pytest.approx(rates[0] / rates[1] - 1)


def test_one_miss_at_a_high_rate_is_no_evidence():
    assert finding([10_000, 1], [0.9, 0]).verdict == "open"


def test_a_tie_needs_the_leading_ads_shown_to_be_close():
    assert finding(50_000, [0.02, 0.0201, 0.01]).verdict == "open"
    tie = finding(2_000_000, [0.02, 0.0201, 0.01])
    assert (tie.verdict, tie.leader, tie.tied, tie.beaten, tie.winner) == ("tie", "B", ["A"], ["C"], None)
    assert "A is within 5% of B's click rate" in verdict_in_words(tie)


def test_ads_that_were_never_shown_or_no_longer_run_block_nothing():
    unshown = finding([10_000, 10_000, 0], [0.01, 0.03, 0])
    assert (unshown.winner, unshown.left_out) == ("B", ["C"])
    assert finding([10_000, 10_000, 5], [0.01, 0.03, 0], running="AB").winner == "B"
    hardly_shown = finding([10_000, 10_000, 5], [0.01, 0.03, 0])
    assert (hardly_shown.winner, hardly_shown.too_few_impressions) == ("B", ["C"])
    assert finding([10_000, 10_000, 50], [0.01, 0.03, 0]).winner is None
    assert finding(10_000, [0.01, 0.03], running="B").winner == "B"
    assert finding([10_000, 0], [0.01, 0]).leader is None


def test_when_the_rates_flip_the_old_winner_is_withdrawn_and_a_new_one_can_be_named():
    def after(periods):
        return finding(5000, np.repeat([[0.03, 0.02], [0.02, 0.03]], [60, periods], axis=0))

    assert (after(0).winner, after(8).winner) == ("A", "B")
    assert after(2).winner != "A"
    assert "only the time since then" in verdict_in_words(after(8))


def test_the_latest_clicks_overrule_a_verdict_before_the_change_is_certain():
    shown = np.repeat([[5000, 5000], [9000, 20]], [3, 60], axis=0)
    found = finding(shown, np.repeat([[0.035, 0.02], [0.01, 0.03]], [3, 60], axis=0))
    assert found.winner != "A"


def test_a_change_among_the_losers_leaves_the_winner():
    assert finding(5000, np.repeat([[0.03, 0.02, 0.02], [0.03, 0.028, 0.001]], [60, 1], axis=0)).winner == "A"


def test_a_file_whose_lead_changed_hands_has_no_winner():
    shown, rates = np.full((40, 2), 5000.0), np.repeat([[0.03, 0.02], [0.02, 0.03]], [30, 10], axis=0)
    assert find_for_file("AB", Timeline(shown, shown * rates)).winner == "A"
    assert "latest clicks favour B" in verdict_in_words(
        find_for_file("AB", Timeline(shown, shown * rates), np.arange(len(shown)))
    )


@pytest.mark.parametrize(("rates", "per_ad"), [((0.024, 0.02), 5000), ((0.02, 0.02), 100_000), ((0.5, 0.45, 0.3), 400)])
def test_the_impressions_said_to_be_needed_are_about_right(rates, per_ad):
    more = finding(per_ad, rates).impressions_needed / len(rates)
    assert finding(per_ad + more * 0.6, rates).verdict == "open" != finding(per_ad + more * 1.5, rates).verdict


@pytest.mark.statistical
def test_prove_names_the_winner_sooner_and_cheaper_than_an_even_split_and_then_serves_it():
    world = known_rates(CLASSIC_RATES, batch=500)
    even, proved = ([until_named(looks(world, policy, seed)) for seed in seeds(9)] for policy in ("uniform", "prove"))
    assert {ad for _, ad in proved} == {4}
    assert sum(look.served for look, _ in proved) < 0.7 * sum(look.served for look, _ in even)
    assert sum(look.regret for look, _ in proved) < 0.35 * sum(look.regret for look, _ in even)
    *_, last = islice(looks(world, "prove", seeds()[0]), 100)
    assert last.timeline.impressions[-1].argmax() == 4


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(0, 12))
def test_any_counts_give_finite_answers_without_warnings(seed, ads, periods):
    random = np.random.default_rng(seed)
    shown = (10 ** random.uniform(0, random.uniform(0, 11), (periods, ads))).astype(np.int64)
    shown *= random.random(shown.shape) < 0.7
    clicks = random.binomial(shown, random.choice([0, 1e-4, 0.02, 0.5, 1], ads if seed % 2 else shown.shape))
    timeline, running = Timeline(shown.astype(float), clicks.astype(float)), random.random(ads) < 0.8
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        found, gained = find_for_campaign("ABCDEF"[:ads], timeline, running, None), gain(timeline, running)
    gained = gained if isinstance(gained, Gain) else None
    assert not {"nan", "inf"} & set(f"{verdict_in_words(found)} {gain_in_words(gained)}".replace("+", " ").split())
    if gained:
        assert gained.estimate.low <= gained.estimate.amount <= gained.estimate.high < np.inf
    if found.leader:
        assert found.lift_interval[0] <= (np.inf if found.lift_interval[1] is None else found.lift_interval[1])


def test_the_lift_is_put_in_words():
    finding = find_for_file("AB", Timeline(np.array([[1e5, 1e5]]), np.array([[2500.0, 2000.0]])))
    assert "Its lift in click rate over B is +25% (between +" in verdict_in_words(finding)
