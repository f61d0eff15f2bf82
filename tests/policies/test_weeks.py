"""Campaigns that last weeks. `python -m benchmarks.weeks` plays many more of each."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.wording import verdict_in_words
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


def test_the_leaders_night_is_not_taken_for_its_decline():
    run = weeks.Run(weeks.Weeks(weeks.times([0.024, 0.02], weeks.weekly), 12, 1_000_000, 1, 48), "adaptive", seed())
    regrets = [run.regret for _ in run.play()]
    assert regrets[-1] - regrets[0] < 150  # The share that is always spread evenly costs 40.
