"""Clicks that carry only an impression id."""

import json
from dataclasses import replace

import pytest

from adbandit._errors import AdbanditError
from consumer.admin.check.run import check
from consumer.admin.reshard import reshard
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from tests.support.rigs import MemoryApp, click, conversion, impression, wait_for

NAMES = [f"c{n}" for n in range(8)]
CAMPAIGNS = {name: {"ads": ["A", "B"], "window_seconds": 60 * (1 + n % 3)} for n, name in enumerate(NAMES)}
NAMELESS = {"campaign": []}


def bare(id, **fields):
    return json.dumps({"impression_id": id, **fields}).encode()


def shown(ids):
    return [impression(id, campaign=NAMES[id % 8]) for id in ids]


def clicks(app):
    return [app.counts(name)["A"][1] for name in NAMES]


@pytest.fixture
def nameless():
    app = MemoryApp(clicks=NAMELESS)
    app.apply(CAMPAIGNS, grace_seconds=10)
    return app


def test_each_click_gets_one_outcome_however_many_shards_see_it(nameless):
    nameless.feed(shown(range(16)), map(bare, [*range(8), 0, 100, 101, "never"]))
    assert nameless.ledger() == {"counted": 24, "duplicate": 1, "waiting": 3}
    nameless.workers[0].stop()
    nameless.kill()
    nameless.feed(shown([100]), [bare(9, timestamp=nameless.clock.ms + 3_600_000)])
    assert clicks(nameless) == [1, 1, 1, 1, 2, 1, 1, 1]
    nameless.wait(300)
    assert nameless.ledger() == {"counted": 26, "duplicate": 1, "late": 1, "orphan": 2}


def test_one_id_for_every_click_does_not_fill_memory(nameless):
    nameless.feed(shown([1]), [bare(1), bare("null")] * 200)
    assert [len(each.held) for s in nameless.workers[0].shards.live for each in s.join.offers.values()].count(32) == 4
    nameless.wait(300)
    assert nameless.ledger() == {"counted": 2, "duplicate": 199, "orphan": 200}


@pytest.mark.parametrize("move", ["reshard", "import"])
def test_clicks_in_flight_count_after_a_move(nameless, move):
    nameless.feed(shown(range(8)), map(bare, [0, 8, 9, "never"]))
    nameless.kill()
    if move == "reshard":
        reshard(nameless.cluster, nameless.settings, 3, nameless.clock)
        assert nameless.ledger() == {"counted": 9, "waiting": 3}
    else:
        file, nameless = nameless.export(), MemoryApp(nameless.cluster, app_id="new", clicks=NAMELESS)
        nameless.import_(file)
    nameless.feed(shown([8, 9]), map(bare, [0, 2]))
    nameless.wait(300)
    assert clicks(nameless) == [2, 1, 1, 0, 0, 0, 0, 0]
    assert nameless.ledger() == {"counted": 5 + 9 * (move == "reshard"), "duplicate": 1, "orphan": 1}


@pytest.mark.parametrize("ids_per_record", [1, 1000])
@pytest.mark.parametrize("conversions", [{}, NAMELESS], ids=["named", "nameless"])
@pytest.mark.parametrize("move", ["reshard", "import"])
def test_an_order_meets_a_click_that_only_another_shard_had_read(monkeypatch, move, conversions, ids_per_record):
    monkeypatch.setattr("consumer.learner.join.carrying.MAX_CARRIED", ids_per_record)
    settings = {"shards": 2, "clicks": NAMELESS, "conversions_topic": "orders", "conversions": conversions}
    app = MemoryApp(**settings)
    app.apply()
    app.feed([impression(1)], conversions=[conversion(1, "first", 5)])
    app.wait(6)
    app.kill()
    journal = app.cluster.topics["adbandit.journal"]
    app.cluster.topics[journal.name] = replace(journal, leaderless=frozenset({shard_of("summer", 2)}))
    app.feed(clicks=[bare(1)])
    app.kill()
    app.cluster.topics[journal.name] = journal
    assert app.counts()["A"] == (1, 0)

    if move == "reshard":
        reshard(app.cluster, app.settings, 1, app.clock)
        app.settings = app.settings.model_copy(update={"shards": 1})
    else:
        file = app.export()
        app = MemoryApp(app.cluster, app_id="new", **settings)
        app.import_(file)
    app.feed(conversions=[conversion(1, "second", 7)])
    assert (app.counts()["A"], app.sales()["A"]) == ((1, 1), (2, 12))


def read_by_one_shard(app, shard, clicks, partition, then_wait=0):
    """A worker journals these for that shard alone, and dies."""
    journal = app.cluster.topics["adbandit.journal"]
    app.cluster.topics[journal.name] = replace(journal, leaderless=frozenset({1 - shard}))
    app.feed(clicks=clicks, partition=partition)
    app.wait(then_wait)
    app.kill()
    app.cluster.topics[journal.name] = journal


def test_a_reshard_keeps_every_orphan_when_each_shard_is_ahead_in_another_partition():
    app = MemoryApp(shards=2, clicks=NAMELESS)
    app.apply()
    app.feed([impression(1)], [bare(1)])
    app.wait(6)
    app.kill()
    read_by_one_shard(app, 0, [bare("first"), bare("second")], partition=0)
    topic = app.cluster.topics["clicks"]
    logs = app.cluster.logs
    hidden, logs[topic.partitions[0]].records = logs[topic.partitions[0]].records, []
    read_by_one_shard(app, 1, [bare("third")], partition=1)
    logs[topic.partitions[0]].records = hidden

    reshard(app.cluster, app.settings, 1, app.clock)
    assert app.ledger() == {"counted": 2, "waiting": 3}


def test_a_reshard_refuses_while_one_shard_has_forgotten_what_another_has_yet_to_read():
    app = MemoryApp(shards=2, clicks=NAMELESS)
    app.apply({"summer": {"ads": ["A"], "window_seconds": 60}}, grace_seconds=10)
    app.feed([impression(1)], map(bare, range(100, 110)), partition=0)
    app.wait(6)
    app.kill()
    read_by_one_shard(app, 1 - shard_of("summer", 2), [bare(1)], partition=0, then_wait=300)

    with pytest.raises(AdbanditError, match="A shard is far behind"):
        reshard(app.cluster, app.settings, 1, app.clock)
    app.wait(6)
    app.kill()
    reshard(app.cluster, app.settings, 1, app.clock)
    assert app.counts()["A"] == (1, 1)


def test_going_back_to_clicks_with_a_campaign_loses_none(nameless):
    nameless.feed(shown([3]))
    nameless.kill()
    nameless.settings = Settings(linger_seconds=0)
    nameless.feed(clicks=[click(3, "c3")])
    assert nameless.ledger() == {"counted": 2}


def test_check_suggests_it_and_finds_ids_that_campaigns_share(nameless):
    def findings(settings):
        return "\n".join(" ".join(line) for line in check(nameless.cluster, settings, 1000, None).lines)

    nameless.send(shown(range(40)), map(bare, range(10)))
    assert "set campaign = [] under [clicks]" in findings(Settings())
    assert "ok 10 of 10 recent clicks join" in findings(nameless.settings)
    nameless.send([impression(0, campaign="c1")])
    assert "FAIL 1 impressions have an id that another campaign has too" in findings(nameless.settings)


def test_an_impression_must_name_its_campaign():
    with pytest.raises(ValueError, match="An impression must name its campaign"):
        Settings(impressions=NAMELESS)


def test_on_kafka_with_two_workers(app, tmp_path):
    (config := tmp_path / "settings.toml").write_text("[clicks]\ncampaign = []\n")
    app.apply(CAMPAIGNS)
    workers = [app.start("--config", config) for _ in range(2)]
    app.send(shown(range(400)), map(bare, range(0, 410, 5)))
    wait_for(lambda: app.ledger() == {"counted": 480, "waiting": 2})
    assert clicks(app) == [10] * 8
    wait_for(lambda: sum(worker.metric("adbandit_nameless_claimed_total", event="click") for worker in workers) == 80)
