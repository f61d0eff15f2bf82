"""Lifts and the gain against a control, where the truth is known. `python -m benchmarks.control` plays many more."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.answers.wording.control import lift_in_words
from policies.counts.evidence import Timeline
from policies.counts.zone import DAY_MS
from policies.inference.strata import Span
from tests.support.release import old_menus
from tests.support.rigs import T0, MemoryApp, click, impression
from tests.support.seeds import seed, seeds
from tests.worlds import controlled, dirty, fleets, weeks


def of_totals(impressions, clicks):
    """As for a file, which has no calendar. The first ad is the control."""
    ads, timeline = (
        list("ABCDEFGHIJ"[: len(clicks)]),
        Timeline(np.array([impressions], float), np.array([clicks], float)),
    )
    return answer(ads, timeline, np.ones(len(ads), np.bool_), None, {}, control="A")


@pytest.mark.parametrize(
    ("impressions", "clicks", "words"),
    [
        ([1000, 1000], [100, 110], "but that could still be chance."),
        ([1000, 1000, 1000], [200, 20, 100], "C's click rate is about 50% lower than that of the control, A (-"),
        ([1000, 1000], [100, 100], "B's click rate is level with that of the control"),
        ([1000, 1000], [0, 100], "B does better than the control, A, which has no clicks"),
        ([1000, 1000], [0, 0], "B cannot be compared"),
        ([1000, 0], [100, 0], "No ad has run beside the control"),
        ([100, 10_000], [9, 1000], "it takes a holdout or a min_weight"),
    ],
)
def test_the_sentence_says_what_is_known(impressions, clicks, words):
    answers = of_totals(impressions, clicks)
    assert words in lift_in_words(answers.lifts, answers.finding)


def test_the_intervals_widen_with_the_number_of_ads():
    few, many = (of_totals([5000] * ads, [500] * ads).lifts.by_ad["B"] for ads in (2, 10))
    assert many.low < few.low < 0 < few.high < many.high


@pytest.mark.statistical
@pytest.mark.parametrize("holdout", [0, 0.1])
def test_the_lifts_and_the_gain_hold_over_weeks(holdout):
    names = ["five equal ads", "equal revenue", "a starved control", "paused on day 5", "late refunds", "wear-out"]
    worlds = [replace(controlled.STEADY[name], days=12, step_hours=6, look_hours=72) for name in names]
    results = [controlled.judged(world, "adaptive", holdout, each) for world in worlds for each in seeds(3)]
    lifts_held, gain_given, gain_held, _ = np.sum(results, axis=0)
    assert min(lifts_held, gain_held) >= len(results) - 3
    assert gain_given == (18 if holdout else 15)  # While visitors tire, it takes a holdout.


@pytest.mark.statistical
@pytest.mark.parametrize("name", fleets.WORLDS)
def test_the_gain_is_right_however_the_control_was_served(name, tmp_path):
    world = replace(fleets.WORLDS[name], steps=8, step_hours=6, per_step=1500)
    old_menu = old_menus(tmp_path) if world.old_clients else None
    lifts_held, gain_held, flagged, error = np.mean([fleets.judged(world, each, old_menu) for each in seeds(3)], axis=0)
    assert (min(lifts_held, gain_held) > 0, flagged) == (True, 0)
    assert abs(error) < (0.15 if world.spec.get("holdout", 1) and name != "capped" else 0.45)


@pytest.mark.statistical
def test_old_clients_with_a_better_audience_make_no_winner_and_no_gain(tmp_path):
    world = replace(fleets.WORLDS["old clients"], rates=dict.fromkeys("ABCD", 0.1), steps=8, per_step=2000)
    old_menu = old_menus(tmp_path)
    answers = [fleets.play(world, each, old_menu)[0].result().answers for each in seeds(3)]
    assert sum(each.finding.winner is not None or each.gain.estimate.low > 0 for each in answers) <= 1
    assert {each.gain.method for each in answers} == {"holdout"}


@pytest.mark.statistical
@pytest.mark.parametrize("name", fleets.HEALTHY)
def test_a_controls_holdout_raises_no_flag(name):
    assert dirty.flags(replace(fleets.HEALTHY[name], days=2), seed()) == (set(), 0)


@pytest.mark.statistical
def test_a_thin_holdout_of_the_good_hours_does_not_stand_for_the_whole_day():
    rates = weeks.times([0.1, 0.1], lambda hour: 3 if hour % 24 < 6 else 1)
    world = weeks.Weeks(rates, 10, 2400, 2, 999, may_run=lambda hour: [hour % 24 < 6, True], control=0, holdout=0.06)
    run = weeks.Run(world, "uniform", seed())
    list(run.play())
    assert abs(run.answers().gain.estimate.amount) < 900  # The morning's rate would give -3,600.


@pytest.mark.statistical
def test_a_range_of_days_has_its_own_lift_and_gain():
    world = weeks.Weeks(lambda hour, _: np.array([0.1, 0.2 if hour < 96 else 0.05]), 8, 40_000, 6, 96)
    run = weeks.Run(replace(world, control=0, holdout=0.2), "uniform", seed())
    halfway_gain, whole_gain = (run.gain for _ in run.play())
    halfway_ms = weeks.MONDAY_MS + 4 * DAY_MS
    for span, lift, gain in (
        (Span(end_ms=halfway_ms), 1, halfway_gain),
        (Span(halfway_ms), -0.5, whole_gain - halfway_gain),
    ):
        answers = run.answers(span)
        assert answers.lifts.by_ad["1"].estimate == pytest.approx(lift, rel=0.15)
        assert (answers.gain.estimate.amount, answers.gain.method) == (pytest.approx(gain, rel=0.4), "holdout")
    now = run.answers()
    assert lift_in_words(now.lifts, now.finding).count("lower than") == (now.finding.leader == "0")


@pytest.mark.statistical
def test_orders_that_may_still_come_give_an_estimate_and_no_interval():
    run = weeks.Run(replace(weeks.WORLDS["late orders"], days=3, control=0), "uniform", seed())
    list(run.play())
    answers = run.answers()
    estimate, low, high = answers.lifts.by_ad["1"]
    assert (estimate is not None, low, high) == (True, -1, None)
    assert "still to come may change that" in lift_in_words(answers.lifts, answers.finding)


def spread_over_three_days(control, *groups):
    """Each group is an ad, its impressions and clicks, and the ads that were eligible. Gives the status."""
    app, events, clicks = MemoryApp(), [], []
    app.apply({"summer": {"ads": [group[0] for group in groups], "policy": "uniform", "control": control}})
    for ad, shown, clicked, eligible in groups:
        for number in range(shown):
            id, time_ms = f"{ad}{number}", T0 - 120_000 - 3 * 86_400_000 * (shown - number) // shown
            events.append((time_ms, impression(id, ad, timestamp=time_ms, eligible=eligible)))
            if (number + 1) * clicked // shown > number * clicked // shown:
                clicks.append(click(id, timestamp=time_ms + 2000))
    app.feed([event for _, event in sorted(events)], clicks)
    return app.status()["campaigns"]["summer"]


def test_an_ad_that_was_never_eligible_beside_the_control_has_no_lift():
    both = ["A", "B"]
    campaign = spread_over_three_days("A", ("A", 1500, 45, both), ("B", 1500, 120, both), ("C", 1500, 150, ["C"]))
    assert campaign["ads"]["C"]["lift_over_control"] is None
    assert campaign["control_summary"].startswith("B's click rate is about 167% higher")


@pytest.mark.parametrize("control_clicks", [0, 3])
def test_the_gain_over_a_control_that_is_hardly_clicked_is_most_of_the_clicks(control_clicks):
    campaign = spread_over_three_days("B", ("A", 2000, 100, None), ("B", 2000, control_clicks, None))
    low, high = campaign["clicks_gained_interval"]
    assert 50 < low < 100 - control_clicks <= high < 102 + control_clicks
