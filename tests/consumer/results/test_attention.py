"""What needs attention: the same in `status`, on the pages and in the metrics, and gone when its cause is."""

from html import unescape
from itertools import count

import numpy as np
import pytest

from consumer.learner.commands.pause import Pause
from consumer.worker.metrics import WorkerCollector
from policies.answers.wording import verdict_in_words
from policies.counts.zone import HOUR_MS
from tests.support.pages import Pages
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, order, wait_for
from tests.support.seeds import seed
from tests.worlds import dirty
from tests.worlds.weeks import MONDAY_MS

IDS = count()


def traffic(app, shown, rate=0.1, campaign="summer", **fields):
    ids = [(next(IDS), ad) for ad, number in shown.items() for _ in range(number)]
    clicks = [click(id, campaign) for id, _ in ids[:: round(1 / rate)]] if rate else []
    app.feed([impression(id, ad, campaign, **fields) for id, ad in ids], clicks)


def attention(app):
    """The sentences, and the metric's causes and ads. All three places must agree."""
    app.wait(11)
    app.wait(11)
    status, pages = app.status(), Pages(app).follow()
    sentences = status["campaigns"]["summer"]["attention"]
    listed, own = unescape(pages.get("/")), unescape(pages.get("/campaigns/summer"))
    assert all(sentence in listed and sentence in own for sentence in sentences)
    assert all(sentence in listed for sentence in status["attention"])
    assert ("<strong>Needs attention" in own) == bool(sentences)
    [metric] = [
        each for each in WorkerCollector(app.workers[0], app.clock).collect() if each.name == "adbandit_attention"
    ]
    assert len(metric.samples) == len(sentences) + len(status["attention"])
    return " ".join([*sentences, *status["attention"]]), [(s.labels["cause"], s.labels["ad"]) for s in metric.samples]


def goes_on(app, minutes, shown):
    for _ in range(minutes // 5):
        traffic(app, shown)
        app.wait(300)


@pytest.mark.parametrize("mend", ["declare it", "correct the sender"])
def test_an_ad_in_the_wrong_case_is_named_and_not_blamed_on_timing(memory, mend):
    memory.apply({"summer": {"ads": ["A", "Blue"]}})
    traffic(memory, {"A": 800, "blue": 1200})
    text, causes = attention(memory)
    assert text == (
        "Since 28 May 2026 20:26 UTC, 1,200 impressions of the ad 'blue' have not counted, because it is not declared. "
        "It differs from 'Blue' only in letter case."
    )
    assert causes == [("undeclared_ad", "blue")]
    if mend == "declare it":
        memory.apply({"summer": {"ads": ["A", "blue"]}})
    else:
        goes_on(memory, 20, {"A": 300, "Blue": 300})
    assert attention(memory) == ("", [])


def test_an_undeclared_campaign_is_listed_with_the_nearest_name(memory):
    memory.apply()
    traffic(memory, {"A": 30, "B": 30}, campaign="sumer <b>")
    text, causes = attention(memory)
    assert "60 events of the campaign 'sumer <b>' have not counted" in text
    assert text.endswith("The nearest declared name is 'summer'.")
    assert causes == [("undeclared_campaign", "")]
    assert "sumer <b>" not in Pages(memory).follow().get("/")


def test_a_campaign_without_traffic_needs_attention_only_while_it_should_be_running(memory):
    memory.apply({"summer": {"ads": ["A"]}, "later": {"ads": ["A"], "starts": "2026-07-01"}, "off": {"ads": ["A"]}})
    memory.command("pause", "off", None, True)
    memory.wait(1200)
    assert attention(memory) == ("", [])
    memory.wait(700)
    text, causes = attention(memory)
    assert (text, causes) == (
        "It should have been running since 28 May 2026 20:26 UTC, but has had no impression.",
        [("no_traffic", "")],
    )
    traffic(memory, {"A": 600})
    assert attention(memory) == ("", [])
    memory.wait(1900)
    assert attention(memory) == (
        "It should be running, but has had no impression since 28 May 2026 20:59 UTC.",
        [("lost_traffic", "")],
    )
    memory.command("pause", "summer", None, True)
    assert attention(memory) == ("", [])


def test_a_replay_of_old_events_has_not_lost_its_traffic(memory):
    memory.apply()
    for turn in range(8):
        traffic(memory, {"A": 300}, rate=0, timestamp=T0 - 9000 * HOUR_MS + turn * 300_000)
        memory.wait(300)
    assert attention(memory) == ("", [])


@pytest.mark.parametrize("is_imported", [False, True])
def test_history_that_is_replayed_or_imported_gets_half_an_hour_for_its_traffic_to_go_on(memory, is_imported):
    memory.apply({"summer": {"ads": ["A"]}, "never": {"ads": ["A"], "starts": "2026-05-01"}})
    traffic(memory, {"A": 600}, timestamp=T0 - 5 * HOUR_MS)
    if is_imported:
        memory.workers.pop().stop()
        file, memory = memory.export(), MemoryApp(memory.cluster, app_id="new")
        memory.import_(file)
        memory.step()

    def after(seconds):
        memory.wait(seconds)
        memory.wait(11)
        return {name: " ".join(each["attention"]) for name, each in memory.status()["campaigns"].items()}

    assert after(1500) == {"summer": "", "never": ""}
    found = after(400)
    assert found["summer"] == "It should be running, but has had no impression since 28 May 2026 15:26 UTC."
    assert found["never"].endswith("but has had no impression.")


@pytest.mark.parametrize(("left", "words"), [(0, "had no impression"), (0.02, "lost nearly all its traffic")])
def test_traffic_that_is_lost_in_the_second_week_is_found_within_two_hours_and_so_is_its_return(left, words):
    site, found = dirty.Site(0, policy="uniform"), {}
    for hour in range(24 * 10):
        count = round(300 * dirty.day_and_night(hour) * (left if 196 <= hour < 230 else 1))
        site.count(1, np.arange(count) % 4, np.arange(count) % 7 == 0)
        found[hour] = site.troubles()
    assert [hour for hour, troubles in found.items() if troubles] in (list(range(196, 230)), list(range(197, 230)))
    assert words in found[229][0].text
    assert found[229][0].since_ms == pytest.approx(MONDAY_MS + 196 * HOUR_MS, abs=60_000)


def test_a_wrong_split_names_the_ad_that_is_short_and_no_winner(memory):
    memory.apply({"summer": {"ads": ["A", "B"], "policy": "uniform"}})
    for _ in range(10):
        traffic(memory, {"A": 300}, 0.15, probability=0.5)
        traffic(memory, {"B": 170}, 0.25, probability=0.5)
        memory.wait(50)
    text, causes = attention(memory)
    assert (
        "Since 28 May 2026 20:26 UTC, B has had 36% of the impressions, where the logged probabilities give it 50%"
        in text
    )
    assert (causes, memory.status()["campaigns"]["summer"]["winner"]) == ([("split", "B")], None)
    memory.exclude("summer", "2026-05-28", "now")
    assert attention(memory) == ("", [])


def test_an_ad_whose_clicks_stop_is_named_until_they_are_back():
    site, found = dirty.Site(0, policy="uniform"), {}
    for hour in range(48):
        ads = np.arange(4000) % 4
        site.count(1, ads, (site.random.random(4000) < 0.03) & ~((ads == 2) & (24 <= hour < 30)))
        found[hour] = site.troubles()
    assert [hour for hour, troubles in found.items() if troubles] in (list(range(24, 30)), list(range(25, 30)))
    assert [(each.cause, each.ad) for each in found[29]] == [("ad_without_clicks", "C")]
    assert found[29][0].since_ms == pytest.approx(MONDAY_MS + 24 * HOUR_MS, abs=HOUR_MS / 2)


def hours_of(site, hours, rates, shown=333):
    """Of an even split among the ads that have a rate."""
    for _ in range(hours):
        ads = np.arange(shown) % len(rates)
        site.count(1, ads, site.random.random(shown) < np.array(rates)[ads])


@pytest.mark.statistical
def test_two_trackers_that_break_together_are_both_named_in_the_campaigns_time():
    site = dirty.Site(seed(), ads=["A", "B", "C"], timezone="Europe/Berlin")
    hours_of(site, 16, [0.12, 0.08, 0.06])
    hours_of(site, 8, [0, 0, 0.06])
    assert sorted(each.ad for each in site.troubles()) == ["A", "B"]
    assert site.weights()[2] > 0.85
    verdict = verdict_in_words(site.result().answers.finding, zone=site.campaign.spec.zone)
    assert "favour" not in verdict
    assert verdict.count(" CET") == 2


def test_an_ad_without_a_first_click_is_named_once_that_is_telling_and_until_it_has_one():
    site = dirty.Site(0, ads=["A", "B", "C"])
    hours_of(site, 3, [0, 0.02, 0.02])
    assert site.troubles() == []
    hours_of(site, 12, [0, 0.02, 0.02])
    [trouble] = site.troubles()
    assert trouble.text.startswith("A has never been clicked, in 1,665 impressions since 6 Jan 2020 00:00 UTC.")
    hours_of(site, 1, [0.04, 0.02, 0.02])
    assert site.troubles() == []


@pytest.mark.parametrize(("before", "last"), [(0.1, 0.1), (0.1, 0), (0, 0)])
def test_a_paused_ad_is_not_expected_to_have_clicks(before, last):
    site = dirty.Site(0, ads=["A", "B", "C"])
    hours_of(site, 12, [0.1, 0.1, before])
    hours_of(site, 6, [0.1, 0.1, last])
    assert len(site.troubles()) == (last == 0)
    site.command(Pause(campaign="summer", ad="C", paused=True))
    hours_of(site, 12, [0.1, 0.1])
    assert site.troubles() == []
    site.command(Pause(campaign="summer", ad="C", paused=False))
    hours_of(site, 2, [0.1, 0.1, 0.1])
    assert site.troubles() == []


def test_late_and_unmet_clicks_are_judged_by_what_came_lately(memory):
    memory.apply()
    goes_on(memory, 30, {"A": 3000})
    memory.feed([impression(-n, timestamp=T0 - 2 * HOUR_MS) for n in range(1, 400)], [click(-n) for n in range(1, 800)])
    assert attention(memory)[1] == [("late_events", ""), ("clicks_without_impressions", "")]
    goes_on(memory, 25, {"A": 1000})
    assert attention(memory) == ("", [])


@pytest.mark.parametrize(("others_rate", "cause"), [(0, ("no_clicks", "")), (0.1, ("ad_without_clicks", "B"))])
def test_an_ad_that_sells_after_views_need_not_be_clicked(others_rate, cause):
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue", "view_window_seconds": 86_400}})
    traffic(app, {"B": 9000}, rate=0)
    traffic(app, {"A": 2000}, others_rate)
    app.feed([impression("seen", "B", customer="c")])
    assert attention(app)[1] == [cause]
    app.feed(conversions=[order("c", "first", 20, campaign="summer")])
    app.wait(600)
    traffic(app, {"B": 6000}, rate=0)
    assert attention(app) == ("", [])
    traffic(app, {"A": 1000}, rate=0)
    assert attention(app)[1] == ([("no_clicks", "")] if others_rate else [])


def test_another_currency_is_flagged_while_it_keeps_coming():
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A"], "currency": "EUR"}})
    app.feed([impression("a")], [click("a")], conversions=[conversion("a", n, 1, currency="USD") for n in range(6)])
    assert attention(app)[1] == [("other_currency", "")]
    app.wait(1000)
    assert attention(app) == ("", [])


@pytest.mark.statistical
@pytest.mark.parametrize("name", ["all of these", "a daily e-mail", "office hours"])
def test_a_healthy_campaign_needs_no_attention(name):
    assert dirty.flags(dirty.HEALTHY[name], seed()) == (set(), 0)


def test_on_kafka_the_worker_looks_up_an_undeclared_name_for_the_alert(app):
    app.apply()
    worker = app.start()
    app.send([impression(n, "a") for n in range(50)])
    assert (
        wait_for(lambda: worker.metric("adbandit_attention", campaign="summer", cause="undeclared_ad", ad="a"))
        > T0 / 1000
    )
