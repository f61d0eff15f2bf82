"""One visitor must not decide a campaign."""

import numpy as np
import pytest

from consumer.admin.reshard import reshard
from consumer.learner.counts.heavy_visitors import HeavyVisitors, Traffic
from policies.counts.kinds import CLICKS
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
        surplus = heavy.learn(
            CLICKS, dirty.visitor_hashes(people).astype(np.uint32), campaigns, Traffic(*[nothing] * 3)
        )
        np.add.at(seen, (campaigns, people), 1)
        assert (seen[campaigns, people][surplus] > 8).all()
        found += np.count_nonzero(surplus[people == 0])
    assert found > 1900
    heavy.forget(0)
    assert (heavy.for_export(0), heavy.for_export(1).unpack()[1].max()) == (None, 16)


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
