"""One visitor must not decide a campaign."""

import numpy as np
import pytest

from consumer.admin.reshard import reshard
from consumer.learner.counts.heavy_visitors import HeavyVisitors, Traffic, Visits
from consumer.learner.tables.renumbering import Renumbering
from tests.support.rigs import MemoryApp, click, conversion, impression
from tests.support.seeds import seed, seeds
from tests.worlds import dirty


def a_round(app, number, context=None, with_orders=False):
    """A is clicked by 5% of people and B by 2%, but a crawler clicks B every time."""
    shown, clicked = [], []
    for ad, count, clicks, visitor in (("A", 200, 10, None), ("B", 200, 4, None), ("B", 20, 20, "crawler")):
        ids = [f"{number}-{ad}-{visitor}-{n}" for n in range(count)]
        shown += [impression(id, ad, visitor=visitor or id, context=context) for id in ids]
        clicked += ids[:clicks]
    app.feed(shown, map(click, clicked), conversions=[conversion(id, id, 10) for id in clicked if with_orders])
    app.clock.sleep(30)


def summer(app):
    return app.status()["campaigns"]["summer"]


@pytest.mark.parametrize("policy", ["adaptive", "thompson", "prove"])
def test_a_crawler_is_counted_but_gets_its_ad_neither_traffic_nor_the_verdict(memory, policy):
    memory.apply({"summer": {"ads": ["A", "B"], "policy": policy}})
    for number in range(10):
        a_round(memory, number)
    found = summer(memory)
    assert memory.counts() == {"A": (2000, 100), "B": (2200, 240)}
    assert memory.recommendation()["weights"]["A"] > 0.5
    assert (found["leader"], found["ads"]["A"]["surplus"]["clicks"]) == ("A", 0)
    assert 185 < found["ads"]["B"]["surplus"]["clicks"] < 200
    [sentence] = found["attention"]
    assert "Since 28 May 2026 20:26 UTC, one visitor or a few" in sentence
    assert "of its clicks, on B." in sentence

    memory.clock.sleep(2 * 3600)
    memory.feed([impression(n, "A", visitor=n) for n in range(100)], [click(0)])
    assert summer(memory)["attention"] == []


def test_its_orders_and_its_segment_are_left_out_too():
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue", "context": ["device"]}})
    for number in range(10):
        a_round(app, number, {"device": "tv"}, with_orders=True)
    found = summer(app)
    assert app.sales() == {"A": (100, 1000), "B": (240, 2400)}
    assert found["ads"]["B"]["surplus"]["revenue"] == 10 * found["ads"]["B"]["surplus"]["clicks"] > 1800
    assert found["context"]["device"]["values"]["tv"]["ads"]["B"]["clicks"] < 55
    assert app.recommendation()["weights"]["A"] > 0.9


def test_its_impressions_still_use_up_a_cap(memory):
    memory.apply({"summer": {"ads": ["A", "B"], "limits": {"B": {"max_daily_impressions": 900}}}})
    memory.feed([impression(n, "B", visitor="crawler") for n in range(1000)])
    memory.wait(6)
    ad = summer(memory)["ads"]["B"]
    assert (ad["surplus"]["impressions"] > 800, ad["not_shown"]) == (True, "max_daily_impressions")


@pytest.mark.parametrize("move", ["restart", "reshard", "export"])
def test_it_stays_known_and_so_do_its_impressions(memory, move):
    memory.apply()
    memory.feed([impression(n, "B", visitor="crawler") for n in range(1000)])
    app, before = memory, summer(memory)["ads"]["B"]["surplus"]["impressions"]
    memory.workers.pop().stop()
    if move == "reshard":
        reshard(app.cluster, app.settings, 3, app.clock)
        app.settings = app.settings.model_copy(update={"shards": 3})
    elif move == "export":
        app = MemoryApp(memory.cluster, app_id="new")
        app.import_(memory.export())
    app.feed([impression("more", "B", visitor="crawler")], [click(999)])
    surplus = summer(app)["ads"]["B"]["surplus"]
    assert (surplus["impressions"], surplus["clicks"], app.counts()["B"]) == (before + 1, 1, (1001, 1))


def test_nobody_is_ever_overcounted_and_a_heavy_one_is_found_in_a_crowd():
    random, heavy, seen = np.random.default_rng(0), HeavyVisitors(), np.zeros((2, 20_000), np.int64)
    found = 0
    for _ in range(200):
        people, campaigns = np.append(random.integers(1, 20_000, 500), [0] * 10), random.integers(0, 2, 510)
        nothing = np.zeros(510, np.int64)
        visitors, traffic = dirty.visitor_hashes(people).astype(np.uint32), Traffic(*[nothing] * 3)
        surplus = heavy.learn_clicks(Visits(visitors, campaigns, nothing, np.ones(510), traffic), nothing == 0)
        np.add.at(seen, (campaigns, people), 1)
        assert (seen[campaigns, people][surplus] > 2).all()
        found += np.count_nonzero(surplus[people == 0])
    assert found > 1900
    kept = np.array([False, True])
    heavy.renumber(Renumbering(kept, kept, set(), set()))
    assert (heavy.for_export(1), heavy.for_export(0).unpack()[1].max()) == (None, 16)


def settled(seed, share, **spec):
    """A, B and C have had a day of even traffic, and then one in which B and C had that share each."""
    site = dirty.Site(seed, ads=["A", "B", "C"], **spec)
    for weights in ([1 / 3] * 3, [1 - 2 * share, share, share]):
        site.count_strangers(23.8, 8000, weights, [0.04, 0.02, 0.01])
    return site


def click_on_c(site, times, records=1):
    site.now_ms -= 720_000
    for _ in range(records):
        site.count(0.2 / records, np.full(times // records, 2), np.ones(times // records, bool), visitor=dirty.BOT)


@pytest.mark.parametrize("share", [0.0007, 0.02, 1 / 3])
@pytest.mark.parametrize(("clicks", "records"), [(12, 1), (12, 12), (60, 1), (60, 6)])
def test_a_burst_of_clicks_does_not_give_the_worst_ad_the_traffic(share, clicks, records):
    click_on_c(site := settled(0, share), clicks, records)
    assert site.weights()[2] < 0.05


@pytest.mark.parametrize("each", range(3))
def test_five_clicks_on_a_starved_ad_leave_the_gain_and_the_leader(each):
    before = (site := settled(each, 0.0007)).result().answers
    click_on_c(site, 5)
    after = site.result().answers
    assert (after.finding.leader, site.result().apart.surplus["C"].clicks) == ("A", 4)
    assert after.gain.estimate == pytest.approx(before.gain.estimate, abs=15)


def test_impressions_without_clicks_do_not_buy_more_clicks_on_a_starved_ad():
    site = settled(0, 0.0007)
    for _ in range(20):
        site.count(0.001, np.full(3, 2), np.zeros(3, bool), visitor=dirty.BOT)
    click_on_c(site, 5)
    assert site.result().apart.surplus["C"].clicks == 4


def test_people_who_click_again_and_again_do_not_lower_a_thin_ads_rate():
    site, weights = dirty.Site(0), np.array([0.985, 0.005, 0.005, 0.005])
    for hour in range(400):
        people = np.arange(500) + 25 * hour  # Each keeps their ad, and sees it 20 times.
        ads = weights.cumsum().searchsorted(dirty.visitor_hashes(people) * 7919 % 1009 / 1009)
        site.count(0.1, ads, site.random.random(500) < 0.2, visitor=dirty.visitor_hashes(people))
    impressions, clicks = site.shard.counts.used_totals(site.campaign, ["B", "C", "D"])
    assert sum(each.clicks for ad, each in site.result().apart.surplus.items() if ad != "A") > 100
    assert clicks.sum() / impressions.sum() == pytest.approx(0.2, abs=0.035)


@pytest.mark.statistical
def test_ten_thousand_impressions_from_one_id_cost_next_to_nothing():
    regrets = [
        [dirty.with_bot("adaptive", bot, 0, each, days=5, ids=ids).regret for each in seeds(3)]
        for bot, ids in ((None, True), (dirty.Bot(10_000, 0, 0), True), (dirty.Bot(10_000, 0, 0), False))
    ]
    clean, limited, unlimited = np.median(regrets, axis=1)
    assert limited < 1.3 * clean + 10 < unlimited


@pytest.mark.statistical
def test_honest_heavy_users_are_hardly_ever_left_out():
    assert dirty.with_bot("adaptive", None, 1, seed(), days=4).left_out < 0.002
