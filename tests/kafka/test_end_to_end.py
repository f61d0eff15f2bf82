"""The main job, through real processes on real Kafka."""

import json
import random
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest
from confluent_kafka import Producer

from adbandit import Client
from adbandit._kafka import connect
from adbandit._kafka.api import TopicPlan
from producer_sim.brokers.find import docker_is_running
from tests.support import textbook
from tests.support.data import write_csv
from tests.support.rigs import click, impression, run_command, wait_for


@pytest.mark.parametrize("source", ["generated", pytest.param("the classic file", marks=pytest.mark.slow)])
def test_ucb_reproduces_the_textbook_loop(app, source, tmp_path, request):
    if source == "generated":
        file = write_csv(tmp_path / "ads.csv", 500)
        shown, clicks = textbook.ucb(np.loadtxt(file, int, delimiter=",", skiprows=1).tolist())
    else:
        file = request.getfixturevalue("data") / "Ads_CTR_Optimisation.csv"
        shown = [705, 387, 186, 345, 6323, 150, 292, 1170, 256, 186]
        clicks = [120, 47, 7, 38, 1675, 1, 27, 236, 20, 7]
    worker = app.start().wait_until_ready()
    result = json.loads(app.sim("replay", file, "--policy", "ucb", "--json").stdout)
    expected = {f"Ad {n}": pair for n, pair in enumerate(zip(shown, clicks, strict=True), 1)}
    assert {ad: (row["impressions"], row["clicks"]) for ad, row in result["ads"].items()} == expected
    assert result["clicks"] == sum(clicks)
    assert app.counts(result["campaign"]) == expected
    assert worker.metric("adbandit_clicks_total", ad="Ad 5") == clicks[4]
    assert worker.metric("adbandit_weight") == 1
    assert worker.metric("adbandit_records_total", outcome="counted") == sum(shown) + sum(clicks)


def test_a_campaign_runs_from_apply_to_choose(app, client, tmp_path):
    app.configure(client=client)
    (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A", "B"]\npolicy = "ucb"\n')
    app.run("apply", tmp_path / "c.toml")
    worker = app.start()
    app.send([impression(n, "AB"[n % 2]) for n in range(800)], [click(n) for n in range(1, 800, 2)])
    with Client(app_id=app.settings.app_id, **asdict(app.settings.connection())) as ad_server:
        wait_for(lambda: (app.recommendation() or {}).get("clicks") == 400)
        wait_for(lambda: (choice := ad_server.choose("summer")) and (choice.ad, choice.probability) == ("B", 1))
    assert "400 of 400 recent clicks join" in app.run("check").stdout
    assert "B is the winner" in app.run("status").stdout
    assert worker.stop() == 0
    assert "WARNING" not in worker.log


@pytest.mark.slow
def test_a_seed_gives_the_same_ads_in_process_and_through_kafka(app, tmp_path):
    file = write_csv(tmp_path / "ads.csv", 400)
    app.start().wait_until_ready()

    def ads(*flags):
        return json.loads(app.sim("replay", file, "--json", *flags).stdout)["ads"]

    for flags in (["--policy", "thompson"], ["--batch", "7"]):
        assert ads("--seed", "3", *flags) == ads("--seed", "3", "--in-process", *flags)
    assert ads("--seed", "3", "--in-process") != ads("--seed", "4", "--in-process")


def test_another_clients_events_count_however_they_are_keyed(app):
    app.cluster.create(TopicPlan(app.settings.impressions_topic, 5, 1, {}))
    app.cluster.create(TopicPlan(app.settings.clicks_topic, 2, 1, {}))
    app.apply()
    app.start(), app.start()
    producer, choose = (
        Producer({"bootstrap.servers": app.settings.bootstrap_servers}),
        random.Random(0).choice,
    )
    for n in range(3000):
        if n % 10 == 0:
            producer.produce(app.settings.clicks_topic, click(str(n)), choose([None, "summer", str(n)]))
        producer.produce(app.settings.impressions_topic, impression(n, "AB"[n % 3 == 0]), choose([None, "x", str(n)]))
    assert producer.flush(30) == 0
    app.wait_until_read(3300)
    assert app.counts() == {"A": (2000, 200), "B": (1000, 100)}
    assert app.ledger() == {"counted": 3300}


def test_a_worker_carries_on_after_a_stop_and_after_a_kill(app):
    app.apply()
    app.send([impression(n) for n in range(100)], [click(500)])
    worker = app.start()
    app.wait_until_read(101)
    assert worker.stop() == 0

    worker = app.start("--snapshot-interval", "0.2")
    app.send([impression(0), impression(500, "B")], [click(1)])
    app.wait_until_read(104)
    worker.kill()

    app.send([impression(2)], [click(1), click(2)])
    app.start()
    wait_for(lambda: (app.recommendation() or {}).get("clicks") == 3)
    app.wait_until_read(107)
    assert app.counts() == {"A": (100, 2), "B": (1, 1)}
    assert app.ledger() == {"counted": 104, "duplicate": 3}


def test_a_malformed_event_is_dead_lettered_without_its_payload(app, tmp_path):
    (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A", "[red]B"]\n')
    app.run("apply", tmp_path / "c.toml")
    worker = app.start()
    app.send([impression(1), impression(2, timestamp="ann@example.org"), impression(3)], partition=1)
    app.wait_until_read(3)
    [letter] = app.records("dead-letters")
    assert letter.pop("reason").startswith("timestamp: ")
    assert letter == {"topic": app.settings.impressions_topic, "partition": 1, "offset": 1}
    assert "ann@" not in worker.log + str(app.records("dead-letters"))
    assert json.loads(app.run("status", "--json").stdout)["campaigns"]["summer"]["ads"]["A"]["impressions"] == 2
    assert "[red]B" in app.run("status").stdout


def test_replay_refuses_real_traffic_unless_forced(app, tmp_path):
    file = write_csv(tmp_path / "ads.csv", 20)
    app.apply()
    app.send([impression(1)])
    assert "real traffic" in app.sim("replay", file, code=1).stderr
    assert list(app.status()["campaigns"]) == ["summer"]
    app.start()
    assert json.loads(app.sim("replay", file, "--force", "--json").stdout)["impressions"] == 20


def test_the_demo_leaves_nothing_on_a_given_cluster(app, broker, tmp_path):
    if not broker.temporary:
        pytest.skip("this test compares all of a cluster's topics")
    with closing(connect(app.settings.connection())) as cluster:
        before = set(cluster._admin.list_topics())
        output = app.sim("demo", write_csv(tmp_path / "ads.csv", 300), cwd=tmp_path).stdout
        wait_for(lambda: set(cluster._admin.list_topics()) <= before | {"__consumer_offsets"})
    assert output.startswith(f"Running on Kafka at {broker.address}")
    assert "Best ad in hindsight: Ad 5" in output
    assert (tmp_path / "adbandit-demo.png").read_bytes().startswith(b"\x89PNG")
    assert "<b>300</b>" in (tmp_path / "adbandit-demo.html").read_text()
    assert "adbandit-sim demo --live\n" in output


@pytest.mark.heavy
def test_without_java_the_demo_runs_in_process_and_says_so(tmp_path):
    if docker_is_running():
        pytest.skip("the demo would use Docker")
    file = write_csv(tmp_path / "ads.csv", 300)
    nowhere = dict.fromkeys(["PATH", "JAVA_HOME", "HOMEBREW_PREFIX"], "")
    first, second, *_ = run_command("adbandit-sim", "demo", file, env=nowhere, cwd=tmp_path).stdout.split("\n")
    assert first.startswith("Running in-process")
    assert "Java 17+ and Maven" in second


def test_workers_on_either_client_share_an_app(app):
    app.apply()
    app.start().wait_until_ready()
    app.send([impression(n) for n in range(50)])
    app.wait_until_read(50)
    confluent = app.start("--client", "confluent").wait_until_ready()
    assert app.workers[0].stop() == 0
    app.send([impression(n) for n in range(100)], [click(0)])
    wait_for(lambda: confluent.metric("adbandit_records_read_total") == 151)
    assert app.ledger() == {"counted": 101, "duplicate": 50}
