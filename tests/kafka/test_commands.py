"""The commands that move or take back state, as a user runs them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy

import pytest

from adbandit._kafka.api import Partition, TopicPlan
from consumer.storage.topics import spare_topic
from tests.support.rigs import clean_environment, click, impression, wait_for


@pytest.mark.parametrize("client", ["kafka-python", pytest.param("confluent", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_undo_changes_and_a_reshard_that_is_killed(app, client):
    app.configure(client=client)
    app.apply()
    at = app.clock.now_ms()  # The reshards may take longer than the clocks' tolerance.
    app.send([impression(1), impression(2), impression(3, "a")], [click(1), click("early", timestamp=at)])
    worker = app.start()
    app.wait_until_read(5)
    app.command("reset", "summer")
    assert "Taking back from summer: reset." in app.run("undo", "summer").stdout
    assert "ad 'a' in 'summer', 1 records. The nearest declared name is 'A'." in app.run("status", "summer").stdout
    assert "Stop the workers" in app.run("reshard", 2, code=1).stderr
    worker.stop()

    journal = app.settings.topic("journal")
    old = app.cluster.describe([journal])[journal].id
    command = [sys.executable, "-m", "consumer", "reshard", "2"]
    with subprocess.Popen(command, env=clean_environment() | app.env) as first:
        wait_for(lambda: getattr(app.cluster.describe([journal]).get(journal), "id", None) != old)
        first.kill()
    app.run("reshard", 2)
    assert not app.cluster.describe([spare_topic(app.settings)])

    app.send([impression("early", "B", timestamp=at), impression(1)], [click(2)])
    app.start()
    app.wait_until_read(8)
    assert app.counts() == {"A": (2, 2), "B": (1, 1)}
    assert (app.ledger(), len(app.status()["shards"])) == ({"counted": 6, "duplicate": 1, "undeclared": 1}, 2)
    changes = json.loads(app.run("changes", "--json").stdout)
    assert [each["change"] for each in changes] == ["2 ads, policy adaptive", "reset", "undo of: reset"]


def test_of_several_applies_at_once_one_wins_whole(app):
    app.apply()
    files = [{f"{side} {n}": {"ads": ["A"]} for n in range(12)} for side in "xyz"]

    def apply(declared):
        own = copy(app)
        own.configure()
        with closing(own.cluster):
            own.apply(declared, prune=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(apply, files))
    assert set(app.status()["campaigns"]) in map(set, files)


@pytest.mark.slow
def test_a_worker_with_another_mapping_waits_and_is_named(app, client):
    app.configure(client=client)
    app.apply()
    app.send([impression("first", creative="B")])
    old = app.start().wait_until_ready()
    app.wait_until_read(1)
    wait_for(lambda: app.cluster.committed(app.settings.app_id, app.partitions(app.settings.impressions_topic)))
    app.configure(impressions={"ad": "creative"})
    new = app.start().wait_until_ready()
    wait_for(lambda: new.metric("adbandit_partition_blocked", cause="mapping"))
    assert f"-{new.process.pid}-mapping-" in app.run("status").stdout
    for partition in range(4):
        app.send([impression(partition, creative="B")], partition=partition)
    app.wait_until_read(3)
    assert app.counts() == {"A": (3, 0), "B": (0, 0)}
    old.stop()
    app.wait_until_read(5)
    assert app.counts() == {"A": (3, 0), "B": (2, 0)}


def test_a_first_start_skips_impressions_whose_clicks_are_gone(app):
    for name in app.settings.input_topics:
        app.cluster.create(TopicPlan(name, 1, 1, {}))
    app.send([impression(n) for n in range(100)], [click(n) for n in range(4)])
    app.cluster.trim(Partition(app.settings.clicks_topic, 0), 4)
    app.send([], [click(99)])
    app.send([impression(n) for n in range(100, 200)], [click(n) for n in range(100, 104)])
    app.apply()
    worker = app.start()
    app.wait_until_read(105)
    assert app.counts()["A"] == (100, 4)
    assert "earlier impressions are skipped" in worker.log


def test_campaigns_are_piped_in_and_an_ad_is_paused_everywhere(app):
    campaigns = json.dumps({"campaigns": {name: {"ads": ["A", "B"]} for name in ("x", "y")}})
    assert "+ y: 2 ads" in app.run("apply", "-", input=campaigns).stdout
    assert "Standard input: campaigns: Field required" in app.run("apply", "-", "--prune", input="", code=1).stderr
    assert "Paused A in 2 campaigns: x, y." in app.run("pause", "--everywhere", "A").stdout
    assert "either a campaign" in app.run("pause", code=2).stderr
    assert [each["ads"]["A"]["paused"] for each in app.status()["campaigns"].values()] == [True, True]
