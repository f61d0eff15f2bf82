"""Orders that name a customer, and no impression."""

import itertools
import json
import random
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from consumer.admin.reshard import reshard
from consumer.journal.hashing import shard_of
from consumer.learner.join.sales import customers
from consumer.learner.tables.memo import Memo
from tests.support import oracle
from tests.support.rigs import MemoryApp, click, conversion, impression, order, refund

SECOND = 1000


def shop(views=600, campaigns=("summer",), counting=None, **settings):
    app = MemoryApp(**{"conversions_topic": "conversions"} | settings)
    spec = {"ads": ["A", "B"], "window_seconds": 60, "conversion_window_seconds": 1000, "view_window_seconds": views}
    app.apply(dict.fromkeys(campaigns, spec), grace_seconds=10, **counting or {})
    return app


def restart(app):
    app.workers[0].stop()
    app.kill()


def moved(app, move, shards):
    if move == "reshard":
        app.kill()
        reshard(app.cluster, app.settings, shards, app.clock)
        app.settings = app.settings.model_copy(update={"shards": shards})
        return app
    new = MemoryApp(app.cluster, app_id="new", conversions_topic="conversions", shards=shards)
    new.import_(app.export())
    return new


def kept(app, name):
    return sum(len(shard.join.conversions.memos[name]) for shard in app.workers[0].shards.live)


@pytest.mark.parametrize("arrivals", list(itertools.permutations(range(4))))
def test_the_last_click_gets_the_order_and_its_refund_whatever_comes_first(arrivals):
    app = shop(shards=1)
    at = app.clock.ms - 50 * SECOND
    app.feed([impression(1, "A", customer=7, timestamp=at), impression(3, "A", customer=7, timestamp=at + 30 * SECOND)])
    events = [
        {"impressions": [impression(2, "B", customer="7", timestamp=at + SECOND)]},
        {"clicks": [click(2, timestamp=at + 20 * SECOND), click(1, timestamp=at + 10 * SECOND)]},
        {"conversions": [order(7, "o", 59.9, campaign="summer", timestamp=at + 40 * SECOND)]},
        {"conversions": [refund("o", -20, campaign="summer")]},
    ]
    for place in arrivals:
        app.feed(**events[place])
        restart(app)
    assert (app.sales(), app.after_view()) == ({"A": (0, 0), "B": (1, 39.9)}, {})
    assert app.ledger() == {"counted": 7}
    assert app.case().history.days.hourly().counts[:, 2].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("views", "age", "clicked", "sold", "viewed"),
    [
        (600, 600, False, 1, 1),
        (600, 601, False, 0, 0),
        (0, 0, False, 0, 0),
        (600, -1, False, 0, 0),
        (0, 1000, True, 1, 0),
        (600, 1001, True, 0, 0),
        (2000, 1001, True, 1, 1),
    ],
)
def test_the_windows(views, age, clicked, sold, viewed):
    app = shop(views)
    at = app.clock.ms
    bought = order("ann", "o", 5, campaign="summer", timestamp=at + age * SECOND)
    app.feed([impression(1, customer="ann", timestamp=at)], [click(1, timestamp=at)] * clicked, conversions=[bought])
    app.wait(100)
    assert (app.sales()["A"][0], len(app.after_view())) == (sold, viewed)
    assert app.ledger().get("unattributed", 0) == 1 - sold


def test_a_conversion_with_an_impression_id_counts_by_that_alone():
    app = shop()
    app.feed([impression(1, "A", customer="ann"), impression(2, "B", customer="ann"), impression(3, customer="bo")])
    app.feed(clicks=[click(1)])
    app.feed(clicks=[click(2)])
    app.feed(conversions=[conversion(1, "a", 5, customer="ann"), conversion(3, "b", 7, customer="bo")])
    app.wait(100)
    assert (app.sales(), app.ledger()["unclicked"]) == ({"A": (1, 5), "B": (0, 0)}, 1)


def test_an_order_without_a_campaign_counts_in_each_that_reached_the_customer():
    names = [f"c{n}" for n in range(6)]
    app = shop(campaigns=names, shards=3)
    app.feed([impression(name, "B", name, customer="ann") for name in names[:5]], [click("c0", "c0")])
    app.feed(conversions=[order("ann", "o", 50), order("ann", "o", 50), order("stranger", "p", 9)])
    app.feed(conversions=[refund("o", -10), refund("o", -5, campaign="c1")])
    assert [app.sales(name)["B"] for name in names] == [(1, 40), (1, 35), (1, 40), (1, 40), (1, 40), (0, 0)]
    assert [app.after_view(name) for name in names[:2]] == [{}, {"B": (1, 35)}]
    assert app.ledger() == {"counted": 7, "shared": 4}


def test_without_an_id_an_order_is_known_by_its_customer_time_and_value():
    app = shop()
    at = app.clock.ms + 5 * SECOND
    orders = [order("ann", None, value, campaign="summer", timestamp=at + ms) for value, ms in [(5, 0), (5, 1), (6, 0)]]
    app.feed([impression(1, customer="ann")], conversions=orders * 2)
    assert (app.sales()["A"], app.ledger()["duplicate"]) == ((3, 16), 3)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"value": 5}, "impression_id: Field required, unless it has a customer"),
        ({"customer": "", "value": 5}, "unless it has a customer"),
        ({"customer": {"id": 7}, "value": 5}, "as text or an integer"),
        ({"customer": "ann", "value": -5}, "unless it has its order's conversion_id"),
        ({"customer": "ann", "conversion_id": "o", "refund_id": "r", "value": 5}, "not negative"),
        ({"conversion_id": "o", "value": "-5,00"}, "value: Not a decimal"),
        ({"customer": "ann", "impression_id": [1], "campaign": "summer"}, "impression_id: "),
        ({"impression_id": 1, "value": 5}, "campaign: Field required"),
    ],
)
def test_what_cannot_be_placed_is_a_dead_letter_that_says_why(event, reason):
    app = shop()
    app.feed(conversions=[json.dumps(event).encode()])
    assert reason in app.records("dead-letters")[0]["reason"]


def test_only_hashes_are_stored_and_only_where_they_are_of_use():
    app, plain = shop(views=0, snapshot_interval_seconds=1), MemoryApp()
    plain.apply()
    for each in (app, plain):
        each.feed([impression(n, customer=f"ann{n}@example.org") for n in range(50)], [click(1)])
    app.feed(conversions=[order("ann1@example.org", "o", 5)])
    app.wait(5)
    assert (kept(app, "customer_clicks"), kept(app, "customer_views"), app.sales()["A"]) == (1, 0, (1, 5))
    assert not any("customer" in shard.join.impressions.ids for shard in plain.workers[0].shards.live)
    stored = [
        record[3] or b"" for at, log in app.cluster.logs.items() if "adbandit." in at.topic for record in log.records
    ]
    assert not any(b"example.org" in value for value in stored)
    app.wait(1200)
    assert kept(app, "customer_clicks") == kept(app, "held_orders") == 0


def test_at_the_cap_each_customer_keeps_their_last_view():
    app = shop(counting={"max_customer_views": 40}, shards=1)
    for visit in range(8):
        app.feed([impression(f"{visit} {n}", "AB"[visit == 7], customer=n) for n in range(10)])
        app.wait(15)
    app.feed(conversions=[order(n, n, 1) for n in range(10)])
    assert kept(app, "customer_views") <= 40
    assert app.sales() == {"A": (0, 0), "B": (10, 10)}
    assert app.workers[0].shards.live[0].join.conversions.facts.evicted == 0
    app.feed([impression(f"new {n}", customer=f"new {n}") for n in range(100)])
    assert kept(app, "customer_views") <= 40 < app.workers[0].shards.live[0].join.conversions.facts.evicted


def test_one_id_for_everybody_does_not_hide_the_others(monkeypatch):
    monkeypatch.setattr(customers, "MOST_PER_CUSTOMER", 8)
    app = shop(shards=1)
    app.feed([impression("own", "B", customer="ann"), *(impression(n, customer="guest") for n in range(500))])
    app.feed(conversions=[order("ann", "a", 5), order("guest", "b", 7)])
    assert app.sales() == {"A": (1, 7), "B": (1, 5)}


def test_an_order_that_follows_a_view_from_before_a_reset_counts_once_that_is_undone():
    app = shop()
    app.feed([impression(1, customer="ann")])
    app.command("reset", "summer")
    app.feed(conversions=[order("ann", "a", 5, campaign="summer"), order("ann", "b", 7)])
    assert (app.sales()["A"], app.ledger()) == ((0, 0), {"counted": 1, "late": 1, "shared": 1})
    app.command("undo", "summer")
    assert (app.sales()["A"], app.ledger()) == ((2, 12), {"counted": 2, "shared": 1})


def test_a_deleted_campaign_forgets_its_customers():
    app = shop()
    app.feed([impression(1, customer="ann")], [click(1)])
    app.apply({"other": {"ads": ["A"]}}, prune=True)
    app.command("delete", ["summer"])
    app.feed(conversions=[order("ann", "a", 5, campaign="summer")])
    app.wait(15)
    assert kept(app, "customer_clicks") == kept(app, "customer_views") == 0
    assert app.ledger()["undeclared"] == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("move", ["reshard", "export"])
def test_shuffled_shoppers_equal_the_oracle_through_a_move(seed, move):
    draw, campaigns, window_ms = random.Random(seed), {f"c{n}": ["a", "b"] for n in range(4)}, 3_600_000
    app = MemoryApp(conversions_topic="conversions", shards=2)
    app.apply({name: {"ads": ads} | oracle.selling(window_ms, name != "c3") for name, ads in campaigns.items()})
    shoppers = oracle.Shoppers(draw, campaigns, window_ms)
    records = [record[1:] for n in range(300) for record in shoppers.visit(app.clock.ms + (n - 900) * 60_000)]
    draw.shuffle(records)

    def by_kind(own):
        return [[value for kind, value in own if kind == wanted] for wanted in range(3)]

    for start in range(0, len(records), 100):
        shown, clicks, orders = by_kind(records[start : start + 100])
        app.feed(shown, clicks, conversions=orders)
        if start == 300:
            app = moved(app, move, shards=3 if move == "reshard" else 1)
    (shown, clicks, orders), sales = by_kind(records), {}
    _, ledger = oracle.expected(shown, clicks, campaigns, window_ms, conversions=orders, sales=sales)
    assert oracle.sales_in(app.status(), app) == sales
    assert sum(own[3] for own in sales.values()) > Decimal(500)
    ledger["waiting"] = ledger.pop("unattributed") + ledger.pop("no_order")
    assert Counter(app.status()["ledger"]) == ledger or move == "export"


@pytest.mark.parametrize("has_read_it", [True, False], ids=["held", "unread"])
@pytest.mark.parametrize("move", ["reshard", "export"])
def test_an_order_that_one_shard_has_forgotten_counts_once_after_a_move_with_one_that_is_behind(move, has_read_it):
    app = MemoryApp(conversions_topic="conversions", shards=2)
    behind = 1 - shard_of("summer", 2)
    other = next(name for name in map(str, range(9)) if shard_of(name, 2) == behind)
    windows = {f"{kind}window_seconds": 100 for kind in ("", "conversion_", "view_", "refund_")}
    app.apply(dict.fromkeys(["summer", other], {"ads": ["A"]} | windows), grace_seconds=10)
    at, journal = app.clock.ms, app.cluster.topics["adbandit.journal"]
    sale = [order(7, "o", 5, timestamp=at + 2)]
    app.feed([impression(1, customer=7, timestamp=at)], conversions=sale * has_read_it)
    app.wait(6)  # For a commit, without which no input is read while a shard has no leader.
    app.kill()
    app.cluster.topics[journal.name] = replace(journal, leaderless=frozenset({behind}))
    app.feed(conversions=sale * (not has_read_it))
    app.wait(60)
    app.feed([impression(2, customer=7, timestamp=at + 1)])  # This view is kept for longer than the order.
    app.wait(70)
    assert (kept(app, "orders"), kept(app, "customer_views")) == (0, 1)
    app.kill()
    app.cluster.topics[journal.name] = journal

    app = moved(app, move, shards=1)
    app.feed([impression(3, campaign=other, customer=7, timestamp=at)])
    assert app.sales() == app.sales(other) == {"A": (1, 5)}


def test_the_newest_rows_of_a_key_are_found_however_they_were_added():
    luck, memo = np.random.default_rng(0), Memo()
    for _ in range(200):
        memo.add(luck.integers(0, 30, luck.integers(0, 40)).astype(np.uint64), steady=0)
        memo.forget(min(len(memo), luck.integers(0, 30)))
        if luck.random() < 0.5:
            keys = luck.integers(0, 32, 5).astype(np.uint64)
            asked, at = memo.newest("key", keys, 7)
            for place, key in enumerate(keys):
                assert sorted(at[asked == place]) == np.flatnonzero(memo["key"] == key)[-7:].tolist()


@pytest.mark.parametrize("field", ["customer", "user"])
def test_a_campaign_needs_attention_if_only_the_orders_name_customers(field):
    app = MemoryApp(conversions_topic="conversions")
    app.apply({"summer": {"ads": ["A"], "reward": "revenue"}})
    app.feed(
        [impression(n, **{field: n}) for n in range(60)], map(click, range(60)), conversions=[order("new", "o", 5)]
    )
    assert ("no impression has a `customer`" in str(app.status()["campaigns"]["summer"]["attention"])) == (
        field == "user"
    )


@pytest.mark.parametrize("named_by", [order, conversion])
def test_one_buyer_does_not_decide_a_campaign(named_by):
    app = MemoryApp(conversions_topic="conversions", shards=1)
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue"}})
    app.feed([impression(n, "AB"[n % 2], customer=n) for n in range(4000)], map(click, range(1000)))
    app.feed(conversions=[named_by(n, n, 20) for n in range(1000) if n % 4 == 0 or n % 20 == 1])
    app.feed(conversions=[named_by(3, f"test {n}", 20) for n in range(500)])
    app.feed(conversions=[refund(f"test {n}", -20) for n in range(500) if n % 2])
    ads = app.status()["campaigns"]["summer"]["ads"]
    assert (ads["B"]["conversions"], ads["B"]["revenue"]) == (550, 6000)
    assert (ads["B"]["surplus"]["conversions"], ads["A"]["surplus"]["conversions"]) == (480, 0)
    assert ads["A"]["weight"] > 0.95


def test_orders_are_not_taken_for_those_of_a_campaign_with_their_id_for_a_name():
    app = shop(campaigns=["1", "2", "3"], shards=1)
    app.feed([impression(name, "A", name, customer="ann") for name in "123"])
    app.feed(conversions=[order("ann", id, 10 * id) for id in (1, 2, 3)])
    app.feed(conversions=[refund(id, -1) for id in (1, 2, 3)])
    assert [app.sales(name)["A"] for name in "123"] == [(3, 57)] * 3


@pytest.mark.parametrize("clicked", [False, True])
def test_a_tie_goes_the_same_way_in_any_order_and_favours_no_ad(clicked):
    results = []
    for ads in ("AB", "BA"):
        app = shop(shards=1)
        at = app.clock.ms
        app.feed(conversions=[order(n, n, 1, timestamp=at + 5) for n in range(200)])
        for ad in ads:
            shown = [impression(f"{ad}{n}", ad, customer=n, timestamp=at) for n in range(200)]
            app.feed(shown, [click(f"{ad}{n}", timestamp=at) for n in range(200 * clicked)])
        results.append(app.sales())
    assert results[0] == results[1]
    assert 70 < results[0]["A"][0] < 130


@pytest.mark.parametrize("arrivals", list(itertools.permutations(range(4))))
def test_of_two_copies_of_an_order_the_one_with_an_impression_id_decides(arrivals):
    app = shop(shards=1)
    at = app.clock.ms - 30 * SECOND
    app.feed([impression(1, "A", timestamp=at), impression(2, "B", customer="ann", timestamp=at)], [click(1)])
    events = [
        {"conversions": [order("ann", "o", 50)]},
        {"conversions": [conversion(1, "o", 50)]},
        {"conversions": [refund("o", -20)]},
        {"clicks": [click(2, timestamp=at + SECOND)]},
    ]
    for place in arrivals:
        app.feed(**events[place])
    app.feed(conversions=[conversion(1, None, -5)])
    assert (app.sales(), app.after_view()) == ({"A": (1, 25), "B": (0, 0)}, {})
