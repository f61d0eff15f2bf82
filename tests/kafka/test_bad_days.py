"""Ordinary mishaps on real Kafka, with both clients."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer

from adbandit import Client
from adbandit._errors import AdbanditError
from adbandit._kafka.api import Partition, TopicPlan
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.check.run import check
from consumer.journal.hashing import shard_of
from consumer.storage.topic_plans import plans
from consumer.storage.topics import find_topics
from producer_sim.brokers.find import Broker
from tests.faults import chaos
from tests.support.needs import without_credentials
from tests.support.rigs import SUMMER, KafkaApp, click, impression, wait_for

CLIENTS = ("kafka-python", "confluent")


@pytest.fixture
def app(app, client):
    return without_credentials(app, client)


@pytest.mark.slow
def test_an_outage_leaks_no_thread_or_descriptor(local_kafka, tmp_path):
    if not Path("/proc/self/task").is_dir():
        pytest.skip("threads and descriptors are counted in /proc")
    with ExitStack() as stack:
        [node] = chaos.start_brokers(stack, tmp_path, 1)
        command = [sys.executable, "-m", "tests.support.outage", node.address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        runs = [stack.enter_context(subprocess.Popen([*command, client], **pipes)) for client in CLIENTS]
        for run in runs:
            stack.callback(run.kill)
            assert run.stdout.readline() == "connected\n"
        node.stop(0)
        for run in runs:
            usage = json.loads(run.communicate(timeout=180)[0])
            early, late = usage["attempts"][:3], usage["attempts"][-3:]
            for resource in ("threads", "descriptors"):
                assert min(each[resource] for each in late) <= max(each[resource] for each in early), usage
            assert usage["after"] == usage["before"]


class RawName(str):
    def encode(self, *_):
        return b"trace-\xff\xfe"


def test_no_single_record_stops_a_partition(app):
    topic = app.settings.impressions_topic
    app.cluster.create(TopicPlan(topic, 1, 1, {"max.message.bytes": str(30 << 20)}))
    app.apply()
    for codec in (None, "gzip"):
        options = {"bootstrap_servers": app.settings.bootstrap_servers, "max_request_size": 30 << 20}
        with closing(KafkaProducer(**options, compression_type=codec)) as producer:
            producer.send(topic, impression(f"{codec} before"))
            producer.send(topic, impression(f"{codec} odd"), headers=[(RawName("x"), b"\xff"), ("é", b"")])
            producer.send(topic, impression(f"{codec} after")).get(30)
            producer.send(topic, os.urandom(12 << 20) if codec is None else b"\0" * (20 << 20)).get(30)
    app.send([impression("last")])
    app.start()
    app.wait_until_read(9)
    assert app.ledger() == {"counted": 7, "invalid": 2}
    with closing(app.cluster.reader({Partition(topic, 0): 0}, headers=True)) as reader:
        [batch] = wait_for(lambda: reader.poll(0.1))
        assert len(batch.headers) == len(batch.values)
        assert {type(value) for value in batch.values} == {bytes}


@pytest.mark.slow
def test_clicks_behind_an_open_transaction_count_when_it_ends(app):
    app.apply({"summer": {"ads": ["A"], "window_seconds": 1}}, grace_seconds=0)
    now, clicks = int(time.time() * 1000), app.settings.clicks_topic
    worker = app.start()
    wait_for(lambda: app.status()["data_age_seconds"])
    stuck = transactional(app)
    stuck.begin_transaction()
    stuck.produce(clicks, click(0, timestamp=now), partition=0)
    assert stuck.flush(30) == 0
    app.send([impression(n, timestamp=now) for n in range(20)], [click(n, timestamp=now) for n in range(1, 20)], 0)

    # Several surveys pass, any of which would have let the impressions go.
    wait_for(lambda: worker.metric("adbandit_partition_blocked", topic=clicks, cause="open_transaction"))
    wait_for(lambda: app.status()["data_age_seconds"] > 12)
    assert worker.metric("adbandit_input_lag_records") == app.status()["input_lag"] == 20
    assert f"{clicks}[0] has 20 records behind an open transaction" in app.run("status").stdout
    assert check(app.cluster, app.settings, 100, None).passed
    stuck.commit_transaction(30)
    app.wait_until_read(40)
    assert app.counts() == {"A": (20, 20)}
    wait_for(lambda: app.status()["data_age_seconds"] < 10)


def transactional(app):
    producer = Producer({"bootstrap.servers": app.settings.bootstrap_servers, "transactional.id": app.settings.app_id})
    producer.init_transactions(30)
    return producer


def write_uncommitted(producer, topic, count):
    producer.begin_transaction()
    for _ in range(count):
        producer.produce(topic, b"junk", partition=0)
    assert producer.flush(30) == 0


@pytest.mark.parametrize("ids_match", [True, False])
def test_check_names_an_open_transaction_and_judges_only_the_clicks_before_it(app, ids_match):
    app.apply()
    now, topic, stuck = int(time.time() * 1000), app.settings.impressions_topic, transactional(app)
    shown = [impression(n, timestamp=now - 9000 + 100 * n) for n in range(20)]
    app.send(shown, [click(n if ids_match else f"x{n}", timestamp=now - 8000) for n in range(5)], 0)
    write_uncommitted(stuck, topic, 1)
    app.send([impression(n, timestamp=now) for n in range(20, 70)], [click(n, timestamp=now) for n in range(20, 70)], 0)
    findings = check(app.cluster, app.settings, 1000, None)
    stuck.abort_transaction(30)
    assert any(f"{topic}[0] has 51 records behind an open transaction" in text for _, text in findings.lines)
    assert findings.facts["clicks"] == {"judged": 5, "joined": 5 if ids_match else 0, "outside_window": 0}
    assert findings.passed == ids_match


def test_check_looks_past_aborted_records(app):
    app.apply()
    topic, producer = app.settings.impressions_topic, transactional(app)
    app.send([impression(n, "old" if n < 100 else "A") for n in range(200)], partition=0)
    for aborted in (topic, app.settings.clicks_topic):
        write_uncommitted(producer, aborted, 2500)
        producer.abort_transaction(30)
    wait_for(lambda: "behind_transactions" not in check(app.cluster, app.settings, 1, None).facts)
    partitions = find_topics(app.cluster, [topic])[topic].size
    findings = check(app.cluster, app.settings, 100 * partitions, None)
    assert (findings.facts["topics"][topic]["impressions"], findings.facts["undeclared"]) == (100, {})
    assert any(f"{app.settings.clicks_topic} has no recent committed record" in text for _, text in findings.lines)


def test_a_burst_of_invalid_records_gets_a_letter_each(app):
    app.apply()
    producer = Producer({"bootstrap.servers": app.settings.bootstrap_servers})
    for _ in range(40_000):
        producer.produce(app.settings.impressions_topic, b"{}", partition=0)
    assert producer.flush(60) == 0
    worker = app.start()
    wait_for(lambda: worker.metric("adbandit_records_total") == 40_000 or worker.process.poll() is not None)
    assert {letter["offset"] for letter in app.records("dead-letters")} == set(range(40_000))


CAMPAIGNS = {f"c{number}": {"ads": ["A", "B"]} for number in range(12)}


def one_replica_for(app, *topics):
    """Three partitions of one replica each, so that every broker is the only home of one."""
    for name, plan in plans(app.settings, 3, 1).items():
        if name in topics:
            app.cluster.create(plan._replace(partitions=3))


def an_input_partition_has_no_leader(app):
    one_replica_for(app, app.settings.impressions_topic)
    app.apply()
    worker = app.start().wait_until_ready()
    for number in range(3):
        app.send([impression(number)], partition=number)
    app.wait_until_read(3)
    yield
    topic = wait_until_leaderless(app, app.settings.impressions_topic)
    [lost] = topic.leaderless
    for partition in topic.led:
        app.send([impression(f"during-{partition}")], [click(partition.number)], partition.number)
    yield
    wait_for(lambda: worker.metric("adbandit_records_read_total") == 7, 90)
    assert worker.metric("adbandit_partition_blocked", topic=topic.name, partition=str(lost), cause="no_leader") == 1
    assert f"No leader: {topic.name}[{lost}]" in app.run("status").stdout
    assert "A worker has acted on it" in app.run("pause", "summer", "B").stdout
    assert f"No leader: {topic.name}[{lost}]" in app.run("check", code=1).stdout
    assert '"clicks":2' in app.run("export").stdout
    yield
    app.send([impression("after")], [click(lost)], lost)
    wait_for(lambda: worker.metric("adbandit_records_read_total") == 9, 90)
    assert app.counts()["A"] == (6, 3)


def a_shard_has_no_leader(app):
    app.configure(shards=3)
    one_replica_for(app, app.settings.topic("journal"))
    app.apply(CAMPAIGNS)
    worker = app.start().wait_until_ready()
    wait_for(lambda: app.status()["input_lag"] == 0)
    yield
    [lost] = wait_until_leaderless(app, app.settings.topic("journal")).leaderless
    served = [name for name in CAMPAIGNS if shard_of(name, 3) != lost]
    app.send([impression(1, campaign=name) for name in CAMPAIGNS], [click(1, name) for name in CAMPAIGNS])
    yield
    wait_for(lambda: worker.metric("adbandit_clicks_total") == len(served), 90)
    assert sorted(app.status()["campaigns"]) == sorted(served)
    assert f"these shards are not shown: {lost}" in app.run("status").stdout
    app.apply({served[0]: {"ads": ["A", "B", "C"]}})
    with pytest.raises(AdbanditError, match=rf"journal\[{lost}\] has no leader"):
        campaigns.reset(app.cluster, app.settings, min(CAMPAIGNS.keys() - served), app.clock)
    yield
    wait_for(lambda: worker.metric("adbandit_clicks_total") == len(CAMPAIGNS), 90)
    assert app.ledger() == {"counted": 2 * len(CAMPAIGNS)}


def a_broker_is_down_at_the_first_start(app):
    one_replica_for(app, app.settings.impressions_topic)
    for number in range(3):
        app.send([impression(f"{number}-{n}") for n in range(2)], partition=number)
        app.cluster.trim(Partition(app.settings.impressions_topic, number), 1)
    yield
    wait_until_leaderless(app, app.settings.impressions_topic)
    app.apply(SUMMER)
    worker = app.start()
    yield
    journal = app.cluster.describe([app.settings.topic("journal")])[app.settings.topic("journal")]
    assert (journal.replicas, app.cluster.configs(journal.name)["min.insync.replicas"]) == (3, "2")
    wait_for(lambda: worker.metric("adbandit_impressions_total") == 2, 90)
    with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id, client=app.settings.client) as ad_server:
        wait_for(lambda: ad_server.choose("summer"))
    yield
    # A broker that was killed may have forgotten the trim, and then holds both of its records.
    partitions = wait_for(lambda: len(led := app.led(app.settings.impressions_topic)) == 3 and led)
    held = 6 - sum(app.cluster.start_offsets(partitions).values())
    wait_for(lambda: worker.metric("adbandit_impressions_total") == held, 90)


def wait_until_leaderless(app, name):
    app.cluster.close()
    wait_for(lambda: app.cluster.describe([name])[name].leaderless)
    return app.cluster.describe([name])[name]


@pytest.mark.slow
def test_one_broker_of_three_goes_down_and_comes_back(local_kafka, tmp_path):
    """Each story runs up to its next `yield` in turn, so that all share one outage."""
    with ExitStack() as stack:
        nodes = chaos.start_brokers(stack, tmp_path, 3)
        broker, stories = Broker(",".join(node.address for node in nodes), ""), []
        for story in (an_input_partition_has_no_leader, a_shard_has_no_leader, a_broker_is_down_at_the_first_start):
            for client in CLIENTS:
                (folder := tmp_path / f"{story.__name__}-{client}").mkdir()
                stories.append(story(stack.enter_context(KafkaApp(broker, folder, client=client))))

        def tell():
            for story in stories:
                next(story, None)

        tell()
        nodes[2].stop(0)
        tell()
        tell()
        nodes[2].start()
        tell()
