"""The leader's chance and its expected loss, against a known truth. `python -m benchmarks.choice` plays many more."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.answers.future import Future
from policies.answers.wording import verdict_in_words
from policies.answers.wording.choice import chance_text, loss_text
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.serving.registry import POLICIES
from producer_sim.worlds.arena import World
from tests.policies.answers.test_agreement import both, counts, of_campaign, of_file
from tests.support.data import DATA
from tests.support.needs import unavailable
from tests.support.rigs import T0, MemoryApp, click, impression
from tests.support.seeds import seeds
from tests.worlds import choices, weeks
from tests.worlds.trials import Audience, looks


@both
def test_the_figures_agree_with_the_verdict_and_are_never_certain(find, seed):
    finding = find(*counts(seed))
    said = verdict_in_words(finding)
    assert find(*counts(seed)) == finding
    if finding.chance_best is None:
        assert (finding.verdict, finding.expected_loss) == ("open", None)
        assert re.search("too few|cannot be compared|Fewer than two|no chance of being the best|Nearly every", said)
        return
    assert (0.95 if finding.winner else 0) <= finding.chance_best < 1
    assert 0 < finding.expected_loss < (np.inf if finding.verdict == "open" else 0.05)
    assert re.search(f"chance of being the best [a-z ]+ is {chance_text(finding.chance_best)}", said)
    if finding.verdict == "open":
        assert "chance of being the best" in said.split(". ")[0]
        assert "is the winner" not in said


def test_nothing_uncertain_is_printed_as_certain():
    assert [chance_text(each) for each in (0.0001, 0.01, 0.724, 0.996)] == ["under 1%", "1%", "72%", "over 99%"]
    assert [loss_text(each) for each in (1e-6, 0.0184, 0.36)] == ["under 0.1%", "1.8%", "36%"]


def test_a_file_has_the_figures_and_asks_for_no_impressions():
    shown, clicks = np.array([[20_000, 20_000]]), np.array([[460, 400]])
    in_file, live = of_file(shown, clicks), of_campaign(shown, clicks)
    assert (in_file.chance_best, in_file.expected_loss) == pytest.approx((live.chance_best, live.expected_loss))
    assert (in_file.impressions_needed, in_file.impressions_needed_with_prove) == (None, None)
    assert "settle" not in verdict_in_words(in_file)


def test_ads_that_ran_on_different_days_get_no_chance():
    finding = of_campaign(np.array([[9000, 0], [0, 9000]]), np.array([[470, 0], [0, 90]]))
    assert (finding.leader, finding.chance_best, finding.expected_loss) == ("A", None, None)


def test_ads_that_take_turns_within_an_hour_get_a_chance_and_no_win():
    finding = choices.last_finding(np.tile([0.01, 0.03], (30, 1)), "ucb", 0, 500)
    assert (finding.verdict, finding.leader, finding.took_turns) == ("open", "1", True)
    assert finding.chance_best > 0.95
    assert "The ads took turns" in verdict_in_words(finding)


def test_a_silent_leader_gets_no_chance():
    run = weeks.Run(replace(weeks.tracker(24), days=3.5), "uniform", 0)
    list(run.play())
    finding = run.answers().finding
    assert (finding.silent_now, finding.leader, finding.chance_best) == (["0"], "0", None)
    assert "no chance of being the best is given" in verdict_in_words(finding)


@pytest.mark.parametrize(
    ("end_day", "waits_for", "has_a_day"), [(40, "week", True), (25, "week", False), (23, None, False)]
)
def test_a_new_leader_is_promised_no_week_that_the_campaign_will_not_have(end_day, waits_for, has_a_day):
    world = weeks.Weeks(lambda hour, _: np.array([0.02, 0.03 if hour < 480 else 0.01]), 23, 100_000, 4, 999)
    run = weeks.Run(world, "uniform", 0)
    list(run.play())
    future = Future(weeks.MONDAY_MS + end_day * DAY_MS, has_ended=end_day == 23)
    finding = answer(run.ads, run.history.timeline(slice(None)), np.ones(2, np.bool_), None, {}, future=future).finding
    assert (finding.leader, finding.waits_for, bool(finding.settles_on)) == ("0", waits_for, has_a_day)
    assert 0.8 < finding.chance_best < 0.95
    assert ("whole week" in verdict_in_words(finding)) == bool(waits_for)


def test_a_lead_that_refunds_will_undo_is_not_trusted():
    run = weeks.Run(replace(weeks.WORLDS["late refunds"], days=3), "uniform", 0)
    list(run.play())
    finding = run.answers().finding
    assert (finding.leader, finding.only_waits) == ("0", True)
    assert 0.9 < finding.chance_best < 0.95
    assert "The chance allows for orders that may still come." in verdict_in_words(finding)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "policy", [pytest.param(name, marks=pytest.mark.slow) if name == "prove" else name for name in POLICIES]
)
def test_on_real_headlines_the_chance_and_the_loss_are_about_right(policy):
    if not (DATA / "upworthy_tests.csv").exists():
        unavailable("The Upworthy files are missing")
    found = choices.endings(zip(choices.headline_tests()[-200:], seeds(200), strict=True), policy)
    assert len(found) == 200
    for band in choices.bands(found):
        assert abs(band.said - band.true) < 0.05 + 3 * np.sqrt(band.said * (1 - band.said) / band.tests)
    expected, true = choices.mean_losses(found)
    assert 1 / 1.7 < expected / true < 1.7


@pytest.mark.statistical
@pytest.mark.parametrize(("policy", "batch", "rise"), [("thompson", 50_000, 1), ("thompson", 500, 3), ("ucb", 500, 3)])
def test_one_of_two_equal_ads_is_seldom_given_95_percent(policy, batch, rise):
    table = np.outer(np.linspace(1, rise, 30), [0.02, 0.02])
    chances = [choices.last_finding(table, policy, each, batch).chance_best for each in seeds(100)]
    assert sum(chance >= choices.SURE for chance in chances) <= 8


@pytest.mark.statistical
def test_nor_when_a_few_people_make_most_of_the_clicks():
    world = World(np.full((20, 2), 0.05), 2000)
    ends = [list(looks(world, "uniform", each, audience=Audience(people=2000)))[-1] for each in seeds(60)]
    assert sum(look.finding().chance_best >= choices.SURE for look in ends) <= 6


@pytest.mark.statistical
@pytest.mark.parametrize("runs", [2, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["daily cycle", "revenue", "slow orders", "late refunds"])
def test_nor_over_weeks(name, runs):
    sure = np.array([choices.sure_looks(choices.EQUAL_WORLDS[name], "adaptive", each) for each in seeds(runs)])
    assert sure[:, -1].sum() <= 1 + runs // 10
    assert sure.mean() <= 0.05 + 1 / runs


@pytest.mark.statistical
def test_of_subjects_that_are_sent_one_after_another_the_best_leads():
    app, rates, shown, clicked = MemoryApp(), {"A": 0.05, "B": 0.12, "C": 0.05}, [], []
    names = list(map(str, seeds(30)))
    app.apply({name: {"ads": list(rates), "policy": "uniform"} for name in names})
    for name in names:
        luck = random.Random(name)
        start_ms, step_ms = T0 - 3 * HOUR_MS + luck.randrange(1_500_000), luck.choice([30, 85, 140, 430, 850])
        ads = [ad for ad in luck.sample(sorted(rates), 3) for _ in range(700)]
        for number, ad in enumerate(ads):
            shown.append(impression(number, ad, name, timestamp=start_ms + number * step_ms))
            if luck.random() < rates[ad]:
                clicked.append(click(number, name, timestamp=start_ms + number * step_ms + 2000))
    app.feed(shown, clicked)
    told = [each for each in app.status()["campaigns"].values() if each["chance_best"] is not None]
    assert len(told) > 20
    assert sum(each["leader"] != "B" for each in told) <= 1
    assert min(each["chance_best"] for each in told) > 0.3
