"""What commit 3caff1c stored opens whole.

It wrote a journal of two shards with their snapshots, an export with ids, and the counts that it showed for them. They
cover three days, with context, revenue, a holdout, pages, a pruned campaign and an earlier reshard. The reset of `news`
has yet to be undone, and a click, an impression and two orders are in flight.
"""

import base64
from dataclasses import replace

import pytest

from adbandit._kafka.api import Partition, TopicPlan
from consumer.admin.backup.export import Export
from consumer.admin.reshard import reshard
from consumer.config.event_format import EventFormat
from consumer.storage.topics import prepare_topics
from producer_sim.brokers.memory import Log
from tests.support.data import fixture
from tests.support.days import daily
from tests.support.rigs import MemoryApp, click, conversion, impression

STORED, SHOWN = fixture("format-2.json"), fixture("format-2-shown.json")
TOTALS = ("impressions", "clicks", "conversions", "revenue")


def app_with_topics(names):
    app = MemoryApp(conversions_topic="conversions", conversions=EventFormat(campaign=[]))
    app.clock.ms = STORED["now_ms"]
    for name in app.settings.input_topics:
        app.cluster.create(TopicPlan(name, 1, 1, {}))
    prepare_topics(app.cluster, app.settings.model_copy(update={"shards": 2}))
    for name in names:
        topic = STORED["topics"][name]
        app.cluster.topics[name] = replace(app.cluster.topics[name], id=topic["id"])
        for number, log in enumerate(topic["partitions"]):
            records = [(at, 0, key.encode() if key else None, base64.b64decode(v)) for at, key, v in log["records"]]
            start = records[0][0] if records else log["end"]
            app.cluster.logs[Partition(name, number)] = Log(records, start, log["end"])
    return app


def from_the_journal():
    return app_with_topics(STORED["topics"])


def from_todays_snapshots():
    app = from_the_journal()
    app.wait(6)
    app.workers.pop().stop()
    return app


def after_a_reshard():
    app = from_the_journal()
    reshard(app.cluster, app.settings, 3, app.clock)
    return app


def from_the_export():
    app = app_with_topics(["impressions", "clicks", "conversions"])
    app.import_(Export.model_validate(fixture("export-2.json")))
    return app


EVERY_WAY = [from_the_journal, from_todays_snapshots, after_a_reshard, from_the_export]


def segment_as_then(row):
    """That release gave no sales by segment and ad."""
    ads = {ad: {key: own[key] for key in ("impressions", "clicks")} for ad, own in row["ads"].items()}
    return {key: row[key] for key in TOTALS} | {"ads": ads}


def shown(app, name):
    campaign = app.status()["campaigns"][name]
    context = {
        feature: {value: segment_as_then(row) for value, row in finding["values"].items()}
        for feature, finding in campaign.get("context", {}).items()
    }
    return {
        "ads": {ad: {key: row[key] for key in (*TOTALS, "paused")} for ad, row in campaign["ads"].items()},
        "ledger": campaign["ledger"],
        "currency": campaign["currency"],
        "context": context,
        "days": [[str(day), ad, *counts[:3], str(counts.revenue)] for day, ad, counts in daily(app.case(name))],
    }


@pytest.mark.parametrize("opened", EVERY_WAY)
def test_every_count_segment_day_and_pause_is_there(opened):
    app = opened()
    assert app.status()["campaigns"].keys() == SHOWN["as_stored"]["campaigns"].keys()
    for name, expected in SHOWN["as_stored"]["campaigns"].items():
        actual = shown(app, name)
        actual["ledger"]["undeclared"] = expected["ledger"]["undeclared"]  # Named from the input, which is not kept.
        if opened is from_the_export:  # An export holds no ledger.
            actual["ledger"] = expected["ledger"]
        assert actual == expected
    assert opened is from_the_export or app.status()["ledger"] == SHOWN["as_stored"]["ledger"]
    assert not app.export().campaigns["gone"].declared


@pytest.mark.parametrize("opened", [from_the_journal, from_todays_snapshots])
def test_the_pending_undo_brings_the_counts_back(opened):
    app = opened()
    app.command("undo", "news")
    assert shown(app, "news") == SHOWN["after_undo_of_news"]["campaigns"]["news"]


@pytest.mark.parametrize("opened", EVERY_WAY)
def test_an_order_that_it_counted_can_be_refunded(opened):
    app = opened()
    before = shown(app, "shop")["ads"]
    app.feed(conversions=[conversion(385, "o385", "-0.50")] * 2)
    after = shown(app, "shop")["ads"]
    assert sum(after[ad]["revenue"] - before[ad]["revenue"] for ad in before) == pytest.approx(-0.5)


@pytest.mark.parametrize("opened", EVERY_WAY)
def test_what_was_in_flight_counts(opened):
    app = opened()
    before = shown(app, "shop")
    app.feed(
        [impression("early", "B", "shop"), impression("in flight", "B", "shop")],
        [click("in flight", "shop"), click("buyer", "shop"), click("clicked", "shop")],
        conversions=[conversion("clicked", "late order", "10.00")],
    )
    after = shown(app, "shop")

    def added(old, new):
        return [round(new[total] - old[total], 2) for total in TOTALS]

    assert added(before["ads"]["A"], after["ads"]["A"]) == [0, 0, 1, 10]
    assert added(before["ads"]["B"], after["ads"]["B"]) == [1, 3, 1, 12.34]
    assert added(before["context"]["country"]["FR"], after["context"]["country"]["FR"]) == [0, 1, 0, 0]
    assert added(before["context"]["country"]["DE"], after["context"]["country"]["DE"]) == [0, 0, 1, 10]
