"""Counting conversions and revenue."""

import itertools
import json
import random
from decimal import Decimal

import pytest

from adbandit import Client
from adbandit._errors import AdbanditError
from adbandit._kafka.api import Partition, TopicPlan
from consumer.admin.backup.export import Export
from consumer.admin.check import acls
from consumer.admin.check.run import check
from consumer.admin.reshard import reshard
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from consumer.config.settings import Settings
from tests.support.rigs import MemoryApp, click, conversion, impression, wait_for


def summer(**spec):
    return {"summer": {"ads": ["A", "B"], "window_seconds": 60} | spec}


def shop(cluster=None, **settings):
    return MemoryApp(cluster, **{"conversions_topic": "conversions"} | settings)


@pytest.fixture(params=["named", "nameless"])
def store(request):
    app = shop(conversions={"campaign": []} if request.param == "nameless" else {})
    app.apply(summer(conversion_window_seconds=1000, refund_window_seconds=1000), grace_seconds=10)
    return app


def restart(app):
    app.workers[0].stop()
    app.kill()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_three_events_may_come_in_any_order_with_restarts_between(store, order):
    events = [{"impressions": [impression(1)]}, {"clicks": [click(1)]}, {"conversions": [conversion(1, "o", 59.9)]}]
    for place in order:
        store.feed(**events[place])
        restart(store)
    assert (store.sales(), store.ledger()) == ({"A": (1, 59.9), "B": (0, 0)}, {"counted": 3})


def test_repeats_second_orders_refunds_and_impressions_that_were_never_clicked(store):
    store.feed([impression(1), impression(2, "B"), impression(3), impression(4, "B")], [click(1), click(2), click(4)])
    orders = [
        (1, "a", "59.90"),
        (1, "a", 59.9),
        (1, "b", 10),
        (2, "a", 59.9),
        (2, "c", 30),
        (3, "d", 99),
        ("x", "e", 1),
    ]
    refunds = [(1, "a", -9.9), (1, "a", "-9.90"), (1, "a", -20), (2, "refund of c", -30)]
    for event in [*orders, *refunds, (4,), (4,)]:
        store.feed(conversions=[conversion(*event)])
    store.wait(100)
    assert store.sales() == {"A": (2, 40), "B": (2, 0)}
    named, nameless = {"counted": 14, "duplicate": 4}, {"counted": 11, "duplicate": 3, "shared": 4}
    assert store.ledger() == (named if store.settings.conversions.campaign else nameless) | {"unclicked": 2}


def test_only_clicked_ids_are_kept_for_the_long_window_and_the_journal_is_trimmed(store):
    store.settings = store.settings.model_copy(update={"snapshot_interval_seconds": 120})
    shown_at = store.clock.ms
    store.feed(map(impression, range(100)), [click(1), click(2)])
    written = store.cluster.end_offsets(store.partitions("adbandit.journal"))
    store.wait(900)
    shards = store.workers[0].shards.live
    assert [
        sum(each) for each in zip(*((s.join.remembered, len(s.join.conversions.clicked)) for s in shards), strict=True)
    ] == [0, 2]
    assert all(start >= written[p] for p, start in store.cluster.start_offsets(written).items())
    restart(store)
    store.feed(conversions=[conversion(1, "a", 5), conversion(2, "b", 7, timestamp=shown_at + 1_002_000)])
    assert (store.sales()["A"], store.ledger()["late"]) == ((1, 5), 1)
    store.wait(1200)
    assert not any(len(memo) for s in store.workers[0].shards.live for memo in s.join.conversions.memos.values())


def test_money_is_exact_whatever_the_order_and_however_large():
    values = [0.1, 0.2, "0.000001", 1e9, "-999999999.999999", 19.999, 7] * 30 + [1e9] * 10_000
    totals = []
    for seed in range(2):
        app = shop()
        app.apply(summer())
        events = [conversion(n % 50, n, value) for n, value in enumerate(values)]
        random.Random(seed).shuffle(events)
        app.feed(map(impression, range(50)), map(click, range(50)))
        app.feed(conversions=events)
        totals.append(app.export().campaigns["summer"].ads["A"].revenue)
    assert totals == [sum(Decimal(str(value)) for value in values)] * 2


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        *(
            ({"value": bad}, "value: Not a decimal")
            for bad in (float("nan"), "NaN", "59,90", "$5", True, [1], "1e999x")
        ),
        *(({"value": bad}, "value: Over the limit of 1,000,000,000") for bad in (1e9 + 1, "-1e30", "1e999999")),
        ({"conversion_id": {"a": 1}}, "conversion_id: "),
        ({"currency": "€"}, "currency: Not a code"),
    ],
)
def test_what_makes_no_sense_is_a_dead_letter_that_names_the_field(fields, reason):
    app = shop()
    app.apply(summer())
    app.feed([impression(1)], [click(1)], conversions=[conversion(1, **fields), conversion(1, "good", 1)])
    assert app.records("dead-letters")[0]["reason"].startswith(reason)
    assert (app.sales()["A"], app.ledger()) == ((1, 1), {"counted": 3, "invalid": 1})


@pytest.mark.parametrize(("declared", "revenue"), [(None, 111), ("USD", 1100)])
def test_currencies_are_never_added_up(declared, revenue):
    app = shop()
    app.apply(summer(currency=declared))
    app.feed([impression(1)], [click(1)])
    for value, currency in [(1, "EUR"), (10, "eur"), (100, None), (1000, "USD")]:
        app.feed(conversions=[conversion(1, value, value, currency=currency)])
    assert (app.sales()["A"][1], app.status()["campaigns"]["summer"]["currency"]) == (revenue, declared or "EUR")
    assert app.ledger()["other_currency"] == (2 if declared else 1)
    advice = "Add EUR to `exchange_rates`" if declared else "are in EUR, USD"
    assert advice in str(check(app.cluster, app.settings, 100, None).lines)


def test_all_three_can_share_a_topic_and_be_mapped():
    formats = {kind: {"filter": {"type": kind}} for kind in ("impressions", "clicks", "conversions")}
    formats["conversions"] |= {"conversion_id": ["shop", "order.id"], "value": "order.total"}
    app = shop(**formats, **{f"{kind}_topic": "events" for kind in formats})
    app.apply(summer())
    orders = [conversion(1, type="conversions", shop=name, order={"id": 7, "total": "2.50"}) for name in "xyx"]
    app.feed([impression(1, type="impressions"), click(1, type="clicks"), *orders])
    assert app.sales()["A"] == (2, 5)
    with pytest.raises(ValueError, match="clicks and conversions need filters"):
        Settings(conversions_topic="clicks")


def test_it_can_be_switched_on_for_a_topic_that_has_begun_to_expire(memory):
    memory.apply(summer())
    memory.feed([impression(1), impression(2)], [click(1)])
    assert "unclicked" not in memory.status()["ledger"]
    assert not any(len(shard.join.conversions.clicked) for shard in memory.workers[0].shards.live)
    with pytest.raises(AdbanditError, match="conversions_topic is not set"):
        memory.apply(summer(reward="revenue"))
    restart(memory)
    memory.cluster.create(TopicPlan("conversions", 1, 1, {}))
    memory = shop(memory.cluster)
    memory.send(conversions=[conversion("old"), conversion(2, "a", 3)])
    memory.cluster.trim(Partition("conversions", 0), 1)
    memory.apply(summer(reward="revenue"))
    memory.feed(clicks=[click(2)])
    assert (memory.counts()["A"], memory.sales()["A"]) == ((2, 2), (1, 3))
    assert {"resource": "topic", "name": "conversions", "operations": ["Read"]} in acls.request(memory.settings, 1)[
        "worker_acls"
    ]


@pytest.mark.parametrize("move", ["reshard", "import", "reset and undo"])
def test_clicked_ids_orders_and_waiting_conversions_survive_a_move(store, move):
    store.feed(
        map(impression, range(3)), [click(0), click(1)], conversions=[conversion(0, "a", 1), conversion(2, "w", 100)]
    )
    store.kill()
    if move == "reshard":
        reshard(store.cluster, store.settings, 3, store.clock)
    elif move == "import":
        file, store = (
            store.export(),
            shop(store.cluster, app_id="new", conversions=store.settings.conversions),
        )
        store.import_(file)
    else:
        store.command("reset", "summer")
    store.feed(clicks=[click(2)], conversions=[conversion(0, "a", 1), conversion(1, "b", 10)])
    if move == "reset and undo":
        assert store.sales()["A"] == (0, 0)
        store.command("undo", "summer")
    assert store.sales()["A"] == (3, 111)
    assert "waiting" not in store.ledger()


def test_a_plain_export_keeps_the_clicks_that_may_yet_convert(store):
    store.feed([impression(1)], [click(1)])
    new = shop(store.cluster, app_id="new", conversions=store.settings.conversions)
    store.kill()
    new.import_(store.export())
    new.feed(conversions=[conversion(1, "a", 2.5)])
    assert new.sales()["A"] == (1, 2.5)


def test_totals_from_elsewhere_can_hold_revenue():
    ads = {"A": {"impressions": 90_000, "clicks": 2000, "conversions": 100, "revenue": "4000.50"}}
    ads["B"] = ads["A"] | {"revenue": 12_000}
    app = shop()
    app.import_(
        Export.model_validate({"campaigns": {"summer": {"definition": summer(reward="revenue")["summer"], "ads": ads}}})
    )
    app.step()
    assert (app.sales()["A"], app.recommendation()["weights"]["B"] > 0.95) == ((100, 4000.5), True)
    file = json.loads(app.export().model_dump_json())
    file["campaigns"]["summer"]["ads"]["A"]["revenue"] = 1
    with pytest.raises(ValueError, match="differ from `history`"):
        Export.model_validate(file)


def test_the_cap_on_clicked_ids_evicts_the_oldest_and_says_so():
    app = shop(shards=1)
    app.apply(summer(), max_clicked_ids=2)
    for id in range(3):
        app.feed([impression(id)], [click(id)])
    app.feed(conversions=[conversion(0, "a", 1), conversion(2, "b", 10)])
    assert (app.sales()["A"], app.status()["shards"][0]["evicted_ids"]) == ((1, 10), 1)


def clickbait(count, context=False):
    """A is clicked twice as often, and B sells four times as well. With context, only on desktop."""
    luck, events = random.Random(0), ([], [], [])
    for id in range(count):
        ad, device = luck.choice("AB"), luck.choice(["mobile", "desktop"])
        events[0].append(impression(id, ad, context={"device": device}))
        if luck.random() < (0.4 if ad == "A" else 0.2):
            events[1].append(click(id))
            if luck.random() < (0.8 if ad == "B" and (device == "desktop" or not context) else 0.2):
                events[2].append(conversion(id, id, round(luck.lognormvariate(3, 0.5), 2), currency="EUR"))
    return {"impressions": events[0], "clicks": events[1], "conversions": events[2]}


def test_changing_the_reward_keeps_all_counts_and_the_answers_follow_it(capsys):
    app, seen = shop(), {}
    app.apply(summer())
    app.feed(**clickbait(5000))
    for reward, policy in [
        ("clicks", "adaptive"),
        ("conversions", "thompson"),
        ("revenue", "prove"),
        ("revenue", "adaptive"),
    ]:
        app.apply(summer(reward=reward, policy=policy))
        app.step()
        weights, campaign = app.recommendation()["weights"], app.status()["campaigns"]["summer"]
        assert campaign["winner"] if reward == "clicks" else campaign["only_waits"]
        seen[reward, policy] = campaign["leader"], max(weights, key=weights.get), app.sales()
    assert list(seen.values()) == [(ad, ad, app.sales()) for ad in "ABBB"]
    low, high = campaign["ads"]["B"]["reward_interval"]
    assert low < 0.2 * 0.8 * 22.76 < high < 2 * low
    print_status(read_status(app.cluster, app.settings, app.clock))
    text = " ".join(capsys.readouterr().out.split())
    assert all(each in text for each in ("(adaptive, for revenue)", "B leads", "lift in revenue per impression", "EUR"))


def test_each_segment_gets_the_ad_that_sells_there():
    app = shop()
    app.apply(summer(reward="revenue", context=["device"]))
    app.feed(**clickbait(12_000, context=True))
    campaign = app.status()["campaigns"]["summer"]
    values = campaign["context"]["device"]["values"]
    assert {value: row["leader"] for value, row in values.items()} == {"mobile": "A", "desktop": "B"}
    assert sum(row["revenue"] for row in values.values()) == pytest.approx(sum(r for _, r in app.sales().values()))
    rows = {values[0]: means for values, means, _ in app.recommendation()["context"]["terms"][0]["rows"]}
    main = app.recommendation()["context"]["means"]
    assert [main[0] + rows[d][0] > main[1] + rows[d][1] for d in ("mobile", "desktop")] == [True, False]


def test_on_kafka_from_the_client_to_the_metrics(app):
    app.with_conversions()
    app.apply(summer(reward="revenue"))
    worker = app.start()
    names = {"bootstrap_servers", "app_id", *(f"{kind}_topic" for kind in app.settings.inputs)}
    with Client(**app.settings.model_dump(include=names)) as server:
        id = server.impression(wait_for(lambda: server.choose("summer")))
        server.click("summer", id)
        for order, value in [("a", 59.90), ("a", "59.90"), ("b", Decimal("0.10")), ("a", -10)]:
            server.conversion("summer", id, conversion_id=order, value=value)
        with pytest.raises(ValueError, match="value: Not a decimal"):
            server.conversion("summer", id, value=float("nan"))
    wait_for(lambda: worker.metric("adbandit_records_read_total") == 6)
    assert [worker.metric(f"adbandit_{name}") for name in ("conversions_total", "revenue")] == [2, 50]
    assert "4 conversions" in app.run("check").stdout


def test_a_campaign_changes_its_currency_only_after_a_reset():
    app = shop()
    app.apply(summer())
    app.feed([impression(1)], [click(1)], conversions=[conversion(1, "a", 10_000, currency="JPY")])
    with pytest.raises(AdbanditError, match="has revenue in JPY"):
        app.apply(summer(currency="EUR"))
    app.command("reset", "summer")
    app.feed(conversions=[conversion(1, "b", 5, currency="USD")])
    app.feed([impression(2)], [click(2)], conversions=[conversion(2, "c", 7, currency="EUR")])
    assert app.sales()["A"] == (1, 7)


def test_a_deleted_campaign_forgets_its_orders():
    app = shop()
    for id in range(2):
        app.apply(summer())
        app.feed([impression(id)], [click(id)], conversions=[conversion(id, "order-1", 3)])
        assert app.sales()["A"] == (1, 3)
        app.apply({"other": {"ads": []}}, prune=True)
        app.command("delete", ["summer"])


@pytest.mark.parametrize("policy", ["adaptive", "thompson"])
def test_the_time_before_conversions_were_read_or_after_they_stopped_misleads_nothing(memory, policy):
    def silent(first):
        ids = range(first, first + 12_000)
        memory.feed([impression(n, "B", holdout=n % 10 == 0) for n in ids], map(click, ids[::5]))

    memory.apply(summer(holdout=0.1, policy=policy))
    silent(100_000)
    memory.wait(300)
    restart(memory)
    memory = shop(memory.cluster)
    memory.apply(summer(holdout=0.1, policy=policy, reward="conversions"))
    memory.feed(**clickbait(4000))
    memory.wait(300)
    silent(200_000)
    campaign = json.loads(json.dumps(memory.status(), allow_nan=False))["campaigns"]["summer"]
    assert (campaign["leader"], campaign["only_waits"]) == ("B", True)
    assert memory.recommendation()["weights"]["B"] > 0.95
    assert [campaign["ads"][ad]["impressions_left_out"] for ad in "AB"] == [0, 24_000]
    assert campaign["ads"]["B"]["reward_rate"] == pytest.approx(0.16, rel=0.2)


def test_an_order_that_is_refunded_in_parts_leaves_the_verdict_as_it_was():
    app = shop()
    app.apply(summer(reward="revenue"))
    app.feed(**clickbait(5000))
    app.feed([impression("x")], [click("x")], conversions=[conversion("x", "x", v) for v in (20_000, -12_000, -8_000)])
    campaign = app.status()["campaigns"]["summer"]
    assert (campaign["leader"], campaign["only_waits"]) == ("B", True)
