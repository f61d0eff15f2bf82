"""Deleted campaigns on real Kafka, for today's readers and those of the last release."""

import subprocess
import sys

import pytest

from adbandit import Client
from adbandit._kafka import connect
from consumer.storage.restore import StartingPoint
from consumer.storage.state import read_shards
from consumer.storage.topics import existing_layout
from consumer.worker import tombstones
from consumer.worker.loop import Worker
from tests.support.release import LAST_RELEASE, unpack_release
from tests.support.rigs import click, impression, wait_for
from tests.support.serving import FLAGS, ServeProcess, publish

WINTER = {"winter": {"ads": ["X"]}}
OLD_CLIENT = """
import sys, time
from adbandit import Client

with Client(sys.argv[1], topic=sys.argv[2]) as client:
    for wanted in (True, False, True):
        while bool(choice := client.choose("summer")) != wanted:
            time.sleep(0.05)
        print(choice and choice.ad, flush=True)
"""


@pytest.fixture
def step_until(app, client, monkeypatch):
    """Runs a worker in this process, which waits less than usual."""
    for name, value in (("TOMBSTONE_AFTER_SECONDS", 1), ("LOOK_SECONDS", 1), ("QUIET_MS", 1000)):
        monkeypatch.setattr(tombstones, name, value)
    app.configure(client=client, shards=2)
    worker = Worker(connect(app.settings.connection()), app.settings, app.clock)
    yield lambda condition: wait_for(lambda: worker.step() or condition())
    worker.disconnect()


def test_a_deleted_campaign_leaves_the_topic_and_the_clients(app, step_until):
    app.apply({"summer": {"ads": ["A"]}, "retired": {"ads": ["R"]}} | WINTER)
    publish(app, "left over", {"L": 1})
    serve = ServeProcess(app)
    with Client(topic=app.settings.topic("recommendations"), **vars(app.settings.connection())) as reader:
        step_until(lambda: reader.choose("summer"))
        app.apply(WINTER, prune=True)
        app.command("delete", ["summer"])
        step_until(lambda: app.published() == set(reader.campaigns) == {"retired", "winter"})
        serve.wait_until_ready()
        wait_for(lambda: [flag["key"] for flag in serve.request(FLAGS, {})[1]["flags"]] == ["winter"])
        assert serve.evaluate("summer")[1]["errorCode"] == "FLAG_NOT_FOUND"
        assert serve.evaluate("retired")[1]["reason"] == "DISABLED"
        app.apply({"summer": {"ads": ["new"]}})
        assert step_until(lambda: reader.choose("summer")).ad == "new"


@pytest.mark.slow
def test_the_last_releases_client_stops_serving_it_and_finds_its_successor(app, tmp_path):
    app.apply({"summer": {"ads": ["A"]}} | WINTER)
    worker, topic = app.start(), app.settings.topic("recommendations")
    command = [sys.executable, "-c", OLD_CLIENT, app.settings.bootstrap_servers, topic]
    old = subprocess.Popen(command, cwd=unpack_release(tmp_path, LAST_RELEASE), stdout=subprocess.PIPE, text=True)
    try:
        assert old.stdout.readline() == "A\n"
        worker.stop()
        app.apply(WINTER, prune=True)
        app.command("delete", ["summer"])
        app.start()
        wait_for(lambda: app.published() == {"winter"}, 90)
        app.apply({"summer": {"ads": ["new"]}})
        assert old.communicate(timeout=60)[0] == "None\nnew\n"
    finally:
        old.kill()


@pytest.mark.slow
def test_what_the_last_release_deleted_is_shed(app, tmp_path):
    release, file = unpack_release(tmp_path, LAST_RELEASE), tmp_path / "c.toml"
    app.configure(shards=1)
    file.write_text('[campaigns.summer]\nads = ["A"]\n[campaigns.winter]\nads = ["X"]\n')
    app.run("apply", file, cwd=release)
    old = app.start(cwd=release)
    app.send([impression(1, "X", "winter"), impression(1), impression(2, "X", "winter")], [click("early")])
    wait_for(lambda: old.metric("adbandit_records_read_total") == 4)
    file.write_text('[campaigns.winter]\nads = ["X"]\n')
    app.run("apply", file, "--prune", cwd=release)
    app.run("delete", "summer", cwd=release)
    assert old.stop() == 0
    assert app.published() == {"summer", "winter"}

    new = app.start()
    wait_for(lambda: app.published() == {"winter"}, 90)
    assert new.stop() == 0
    [shard] = read_shards(app.cluster, existing_layout(app.cluster, app.settings), StartingPoint.shard)
    assert ([each.name for each in shard.catalog.by_number], list(shard.changes.notes)) == (["winter"], ["winter"])
    assert "summer" in app.run("changes").stdout
    app.apply({"summer": {"ads": ["B"]}})
    app.send(clicks=[click(1), click(2, "winter")])
    app.start()
    app.wait_until_read(6)
    assert (app.counts(), app.counts("winter")) == ({"B": (0, 0)}, {"X": (2, 1)})
    assert app.ledger() == {"counted": 4, "orphan": 1, "waiting": 1}
