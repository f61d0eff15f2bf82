"""Campaigns that last weeks. `python -m benchmarks.weeks` plays many more of each."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.judging.over_time import find_for_campaign
from policies.answers.wording import verdict_in_words
from policies.counts.calendar import Windows
from policies.counts.history import NO_CLICK, History
from policies.counts.zone import HOUR_MS
from tests.support.seeds import seed, seeds
from tests.worlds import weeks

pytestmark = pytest.mark.statistical


@pytest.mark.parametrize("name", weeks.WORLDS)
@pytest.mark.parametrize(
    ("policy", "runs"), [("adaptive", 3), pytest.param("prove", 12, marks=pytest.mark.slow)], ids=["adaptive", "prove"]
)
def test_no_false_winner_stands_and_the_gain_holds(name, policy, runs):
    world = replace(weeks.WORLDS[name], days=min(weeks.WORLDS[name].days, 30))
    results = [weeks.judged(world, policy, each) for each in seeds(runs)]
    assert sum(each.false_at_the_end if name == "fading" else each.false_winner for each in results) <= 1 + runs // 10
    assert sum(not each.gain_held for each in results) <= 1 + runs // 4
    assert {each.gain_given for each in results} == {name != "wear-out"}


def test_the_ad_with_late_orders_is_served_and_named():
    results = [weeks.judged(weeks.WORLDS["late orders"], "prove", each) for each in seeds(3)]
    assert sum(each.named_at_the_end for each in results) >= 2
    ours, even = (
        sum(weeks.regret(weeks.WORLDS["late orders"], p, s) for s in seeds(4)) for p in ("adaptive", "uniform")
    )
    assert ours < 0.7 * even


def test_a_holdout_measures_the_gain_while_visitors_tire_and_a_better_ad_still_wins():
    run = weeks.Run(replace(weeks.WORLDS["wear-out"], rates=weeks.times([0.04, 0.08]), holdout=0.1), "prove", seed())
    list(run.play())
    answers = run.answers()
    assert (answers.finding.winner, answers.finding.first_views_only, answers.gain.method) == ("1", True, "holdout")


@pytest.mark.parametrize(("name", "when"), [("by the hour", "from "), ("at weekends", "at weekends")])
def test_a_lead_that_comes_and_goes_is_no_win(name, when):
    world = weeks.MOVING[name]
    run = weeks.Run(replace(world, rates=lambda hour, _: world.rates(hour, 0)), "uniform", seed())
    findings = {hour: run.answers().finding for hour in run.play()}
    assert [each.winner for hour, each in findings.items() if hour > 170] == [None] * 19
    last = findings[21 * 24]
    assert (last.leader, last.also_leads, last.whole_week) == ("0", "1", True)
    assert f"1 does better {when}" in verdict_in_words(last)
    assert "which is not yet a whole week" in verdict_in_words(findings[72])


def test_a_new_leader_is_named_once_it_has_led_for_a_week():
    world = weeks.Weeks(lambda hour, _: np.array([0.02, 0.03 if hour < 480 else 0.01]), 28, 100_000, 4, 24)
    run = weeks.Run(world, "uniform", seed())
    findings = {hour // 24: run.answers().finding for hour in run.play()}
    assert [findings[day].winner for day in (20, 21, 26, 28)] == ["1", None, None, "0"]
    assert (findings[23].leader, findings[23].waits_for) == ("0", "week")
    assert findings[23].settles_on in ("2020-02-01", "2020-02-02")


def last_finding(world, policy="uniform"):
    run = weeks.Run(world, policy, seed())
    list(run.play())
    return run.answers().finding


@pytest.mark.parametrize(
    ("is_on", "when"),
    [(lambda hour: (hour + 2) % 24 < 4, "from 22:00 to 02:00"), (lambda hour: hour // 24 % 7 == 4, "on Fridays")],
)
@pytest.mark.parametrize("days", [25, 28.5])
def test_a_turn_is_named_whether_or_not_it_is_under_way(is_on, when, days):
    found = last_finding(
        weeks.Weeks(lambda hour, _: np.array([0.3, 0.55 if is_on(hour) else 0.2]), days + 1 / 24, 4800, 1, 999)
    )
    assert (found.winner, found.leader, found.also_leads, found.also_leads_when) == (None, "0", "1", when)


@pytest.mark.parametrize("from_day", [9, 19])
def test_a_winner_stays_when_its_lead_widens_for_a_while(from_day):
    world = weeks.Weeks(
        lambda hour, _: np.array([0.6 if 0 <= hour / 24 - from_day < 2 else 0.24, 0.2]), 21, 2400, 2, 999
    )
    assert last_finding(world).winner == "0"


def test_orders_that_are_still_to_come_are_taken_for_no_change():
    sales = weeks.Sales((0.3, 0.3), (0.1, 24))
    found = last_finding(weeks.Weeks(weeks.times([0.3, 0.3]), 5.5, 5000, 1, 999, sales=sales, reward="conversions"))
    assert (found.verdict, found.waits_for, found.changed, found.also_leads) == ("open", "orders", False, None)
    assert found.lift_interval[0] < 0.1


def test_a_small_part_of_one_ads_clicks_that_comes_days_late_is_waited_for():
    luck, history, count = np.random.default_rng(seed()), History(), 20_000
    ads, shown_ms = np.arange(count) % 2, weeks.MONDAY_MS + np.sort(luck.integers(0, 48 * HOUR_MS, count))
    is_late = (ads == 1) & (luck.random(count) < 0.25)
    delays_ms = np.where(is_late, luck.integers(HOUR_MS, 144 * HOUR_MS, count), luck.integers(1000, 20_000, count))
    clicked = (luck.random(count) < 0.3) & (shown_ms + delays_ms < shown_ms[-1])
    history.add(ads, shown_ms, np.full(count, NO_CLICK))
    history.add(ads[clicked], shown_ms[clicked], delays_ms[clicked])
    timeline = history.timeline(slice(None), windows=Windows(click_ms=168 * HOUR_MS))
    found = find_for_campaign("AB", timeline, np.ones(2, np.bool_), None)
    assert (found.winner, found.waits_for) == (None, "clicks")


def test_the_days_of_a_verdict_are_those_of_its_leader():
    late = weeks.Weeks(
        weeks.times([0.1, 0.1, 0.3]), 21, 2400, 2, 999, may_run=lambda hour: [True, True, hour >= 18 * 24]
    )
    found = last_finding(late)
    assert (found.winner, found.first_day, found.whole_week) == ("2", "2020-01-24", False)


def test_the_leaders_night_is_not_taken_for_its_decline():
    run = weeks.Run(weeks.Weeks(weeks.times([0.024, 0.02], weeks.weekly), 12, 1_000_000, 1, 48), "adaptive", seed())
    regrets = [run.regret for _ in run.play()]
    assert regrets[-1] - regrets[0] < 150  # The share that is always spread evenly costs 40.
