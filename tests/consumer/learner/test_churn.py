"""A campaign whose ads are replaced again and again loses nothing, and keeps few columns."""

from collections import Counter
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest

from consumer.admin.backup.export import Export
from consumer.admin.status.subject import read_subject
from consumer.learner.counts import shelving
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from consumer.results.sections.ads_table import ads_table
from consumer.results.sections.breakdown import By, breakdown
from consumer.results.sections.holdout import holdout_groups
from consumer.results.weights.recommendation import Moment, decide
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.split import find_mismatches
from tests.support.rigs import T0, MemoryApp, click, conversion, impression
from tests.support.seeds import seed, seeds
from tests.support.state import contents
from tests.worlds.churn import Churn, Churning

LIVE, ROUNDS = 25, 4


def declare(app, number, **more):
    ads = [f"ad-{number}-{each}" for each in range(LIVE)]
    app.apply({"summer": {"ads": ads, "context": ["device"]} | more})
    return ads


@pytest.fixture
def app():
    """Each ad has had two impressions, of which the first was clicked."""
    app = MemoryApp(conversions_topic="conversions")
    for number in range(ROUNDS):
        ads = declare(app, number)
        shown = [impression(f"{ad}/{n}", ad, context={"device": "phone"}) for ad in ads for n in range(2)]
        app.feed(shown, [click(f"{ad}/0") for ad in ads])
        app.wait(40)
    assert app.case().used.counts.shape[2] == LIVE + shelving.MOST_REMOVED // 2 + 1
    return app


def removed(app, ad="ad-0-0"):
    entry = app.status()["campaigns"]["summer"]["removed_ads"][ad]
    return {key: entry[key] for key in ("impressions", "clicks", "conversions", "revenue")}


def test_late_clicks_and_orders_count_and_are_there_when_the_ad_returns(app):
    app.feed(clicks=[click("ad-0-0/1")], conversions=[conversion("ad-0-0/0", "order", 12.5)])
    assert removed(app) == {"impressions": 2, "clicks": 2, "conversions": 1, "revenue": 12.5}
    app.kill()
    declare(app, 0, limits={"ad-0-0": {"max_daily_impressions": 100}})
    app.step()
    campaign = app.status()["campaigns"]["summer"]
    assert (app.counts()["ad-0-0"], app.sales()["ad-0-0"]) == ((2, 2), (1, 12.5))
    assert campaign["ads"]["ad-0-0"]["limits"]["impressions_today"] == 2
    [segment] = app.case().result().answers.context["device"].values.values()
    assert segment.impressions == 2 * LIVE * ROUNDS
    assert segment.ads["ad-0-0"] == {"impressions": 2, "clicks": 2, "conversions": 1, "revenue": 12.5}


def test_a_reset_is_undone_with_the_clicks_that_came_meanwhile(app):
    app.command("reset", "summer")
    app.feed(clicks=[click("ad-0-0/1")])
    assert app.status()["campaigns"]["summer"]["totals"]["impressions"] == 0
    app.command("undo", "summer")
    assert (removed(app)["clicks"], removed(app, "ad-1-3")["impressions"]) == (2, 2)
    assert app.case().used.counts.shape[2] <= LIVE + shelving.MOST_REMOVED + 1


@pytest.mark.parametrize("has_other_ads", [False, True])
def test_an_export_brings_all_of_it_to_another_app(app, has_other_ads):
    other = MemoryApp(conversions_topic="conversions")
    if has_other_ads:
        other.apply({"summer": {"ads": ["ad-1-7", "another", "ad-0-0"], "context": ["device"]}})
    other.import_(app.export(with_ids=False), overwrite=True, resume_from="latest")
    assert sorted(map(str, breakdown(other.case(), By.HOUR))) == sorted(map(str, breakdown(app.case(), By.HOUR)))
    for each in (app, other):
        declare(each, 0)
    ours, theirs = (each.case().result().answers.context["device"].values["phone"] for each in (app, other))
    assert ours.ads["ad-0-0"] == theirs.ads["ad-0-0"] == {"impressions": 2, "clicks": 1}
    assert app.counts() == other.counts()


def test_its_page_lists_every_ad_with_its_rate(app):
    view = CampaignView(read_subject(app.cluster, app.settings, "summer", app.clock), Span())
    assert {row.name: row.rate.mean for row in view.ads} == {
        f"ad-{number}-{each}": 0.5 for number in range(ROUNDS) for each in range(LIVE)
    }
    assert "ad-0-0" in view.html(app.clock.now_ms())
    assert set(view.finding.left_out) == {row.name for row in view.ads if row.state == "removed"}


def twins(world):
    """The second never uses its shelf."""
    shelved = Churning(world, seed()).play()
    with mock.patch.object(shelving, "MOST_REMOVED", 10**6):
        return shelved, Churning(world, seed()).play()


def test_the_weights_and_past_days_are_as_without_a_shelf():
    shelved, plain = twins(Churn(days=6, features=0, revenue=True, visitors=True, control=True))
    moment = Moment(plain.now_ms, plain.now_ms)
    ours, theirs = (decide(each.shard.counts, each.campaign, moment).split.weights for each in (shelved, plain))
    assert ours == pytest.approx(theirs)
    assert not find_mismatches(shelved.case().used)

    day = plain.campaign.spec.zone.time_of(plain.now_ms).date() - timedelta(5)
    ours, theirs = (each.case().result(day, day) for each in (shelved, plain))
    assert ours.counts == theirs.counts
    assert ours.answers.finding.leader == theirs.answers.finding.leader is not None
    assert ours.answers.finding.left_out == theirs.answers.finding.left_out
    assert ours.answers.finding.lift_interval == pytest.approx(theirs.answers.finding.lift_interval, rel=0.02)
    ran = [ad for ad, counts in ours.counts.items() if counts.impressions]
    assert ours.answers.lifts.by_ad.keys() == set(ran)
    assert np.array([ours.answers.rates[ad] for ad in ran]) == pytest.approx(
        np.array([theirs.answers.rates[ad] for ad in ran]), rel=0.02
    )


def test_the_state_does_not_depend_on_when_it_is_read():
    world = Churn(days=5, per_hour=20, revenue=True, visitors=True)
    often = Churning(world).play()
    seldom = Churning(world)
    with mock.patch.object(Churning, "read"):
        seldom.play()
    assert contents(seldom.case().used) == contents(often.case().used)


@pytest.mark.statistical
@pytest.mark.parametrize("spread", [0, 0.3])
def test_the_gain_covers_the_ads_on_the_shelf(spread):
    played = [Churning(Churn(days=10, features=0, per_hour=800, spread=spread), own).play() for own in seeds(4)]
    gains = np.array([each.gain for each in played])
    amounts, lows, highs = np.array([each.case().result().answers.gain.estimate for each in played]).T
    assert ((lows <= gains + 1e-6) & (gains <= highs)).sum() >= 3
    assert amounts.mean() == pytest.approx(gains.mean(), rel=0.2, abs=20)


def test_removed_ads_that_were_imported_without_a_history_keep_their_totals():
    app, tallies = MemoryApp(), {f"old-{number}": {"impressions": 100, "clicks": number} for number in range(60)}
    campaign = {"definition": {"ads": ["A", "B"]}, "ads": tallies}
    app.import_(Export.model_validate({"campaigns": {"summer": campaign}}), resume_from="earliest")
    app.feed([impression(number, "AB"[number % 2]) for number in range(60)], [click(number) for number in range(20)])
    assert app.case().used.shelf
    found = app.status()["campaigns"]["summer"]["removed_ads"]
    assert {ad: {kind: row[kind] for kind in ("impressions", "clicks")} for ad, row in found.items()} == tallies


def test_the_table_of_status_adds_up_the_earlier_ads(app):
    _, rows = ads_table(app.case().result())
    assert len(rows) == LIVE + shelving.MOST_REMOVED // 2 + 1
    assert (rows[-1][0], rows[-1][-1]) == ("55 earlier ads", "removed")
    assert sum(int(row[1]) for row in rows) == 2 * LIVE * ROUNDS


def play_hours(app, first_hour, hours, shown, rates, held_out=()):
    """Each hour, every ad gets exactly the clicks that its rate gives. `held_out` lists the holdout's impressions."""
    impressions, clicks, so_far = [], [], Counter()
    for hour in range(first_hour, first_hour + hours):
        at_ms, ads = T0 + hour * HOUR_MS, [ad for ad, count in shown.items() for _ in range(count)]
        for number, ad in enumerate([*ads, *held_out]):
            id, is_held_out = f"{hour}/{number}", number >= len(ads)
            impressions.append(impression(id, ad, timestamp=at_ms, holdout=is_held_out))
            so_far[ad, is_held_out] += 1
            if so_far[ad, is_held_out] % round(1 / rates[ad]) == 0:
                clicks.append(click(id, timestamp=at_ms))
    app.feed(impressions, clicks)


@pytest.mark.parametrize("had_a_control", [True, False])
def test_a_holdout_of_former_ads_measures_the_gain_only_if_it_was_split_evenly(had_a_control):
    app, rates = MemoryApp(), {"star": 0.5, "old": 0.1, "other": 0.1}
    app.apply({"summer": {"ads": list(rates), "holdout": 0.1} | ({"control": "old"} if had_a_control else {})})
    shown, held_out = {"star": 840, "old": 120, "other": 120}, ["old"] * 120 if had_a_control else list(rates) * 40
    play_hours(app, -30, 3, shown, rates, held_out)
    for number in range(ROUNDS):
        ads = declare(app, number)
        play_hours(app, number - 10, 1, dict.fromkeys(ads, 10), dict.fromkeys(ads, 0.1))
    case = app.case()
    assert "old" not in case.used.column_names(case.ads)

    stars = shown["star"] + held_out.count("star")
    gain = case.result().answers.gain
    assert gain.estimate.amount == pytest.approx(3 * (stars - 1200 / 3) * (0.5 - 0.1), rel=0.1)
    assert gain.method == ("model" if had_a_control else "holdout")
    assert ("Holdout" if had_a_control else "Holdout, split evenly") in holdout_groups(case)


def test_its_page_lists_the_live_ads_before_the_removed_ones(app):
    ads = declare(app, ROUNDS)
    app.step()
    view = CampaignView(read_subject(app.cluster, app.settings, "summer", app.clock), Span())
    assert {row.name for row in view.ads[: LIVE + 1]} == {view.finding.leader, *ads}
