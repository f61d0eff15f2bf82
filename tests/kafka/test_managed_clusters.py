"""A real broker that limits how topics are created, as managed services do."""

import os
import shutil
import subprocess

import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import TopicPlan
from consumer.admin.check.run import check
from consumer.storage.topics import all_topics
from producer_sim.brokers import local
from producer_sim.brokers.find import Broker
from tests.support.data import ROOT
from tests.support.needs import unavailable
from tests.support.rigs import KafkaApp, MemoryApp, click, impression


@pytest.fixture(scope="module")
def managed(local_kafka, tmp_path_factory):
    folder, (*java, jars) = tmp_path_factory.mktemp("managed"), local.java_command()
    javac = shutil.which("javac") or unavailable("javac is not installed")
    subprocess.run(
        [javac, "-proc:none", "-cp", jars, "-d", folder, ROOT / "tests/support/TopicPolicy.java"], check=True
    )
    kafka = local.LocalKafka(folder, properties={"create.topic.policy.class.name": "TopicPolicy"})
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local, "java_command", lambda version: [*java, f"{jars}{os.pathsep}{folder}"])
            kafka.start()
        yield Broker(kafka.address, "")
    finally:
        kafka.stop(0)


@pytest.mark.parametrize("limits", ["minimums", "serverless"])
def test_it_starts_wherever_the_needed_settings_can_be_had(managed, client, limits, tmp_path, caplog):
    with KafkaApp(managed, tmp_path, client=client, app_id=f"{limits}-{client}") as app:
        assert "Kafka refuses segment.bytes=16777216" in str(check(app.cluster, app.settings, 10, None).lines)
        app.apply()
        assert "Kafka refuses min.cleanable.dirty.ratio=0.1" in caplog.text
        journal, recommendations = (app.cluster.configs(app.settings.topic(r)) for r in ("journal", "recommendations"))
        assert (journal["retention.ms"], recommendations["cleanup.policy"]) == ("-1", "compact")
        if limits == "minimums":
            assert (journal["segment.bytes"], recommendations["segment.bytes"]) == ("134217728", "52428800")
        app.start()
        app.send([impression(1)], [click(1)])
        app.wait_until_read(2)
        assert app.counts()["A"] == (1, 1)


def test_a_needed_setting_that_is_refused_stops_it_with_the_whole_reason(managed, client, tmp_path):
    with KafkaApp(managed, tmp_path, client=client, app_id="expiring") as app:
        with pytest.raises(AdbanditError, match=r"topic expiring.journal: (Because. ){50}Ask the platform team.$"):
            app.apply()
        assert not app.cluster.describe(all_topics(app.settings))


def test_more_replicas_than_brokers_are_refused(managed, client, tmp_path):
    app = KafkaApp(managed, tmp_path, client=client, replicas=2)
    with app, pytest.raises(AdbanditError, match=r"(?s)2 replicas: .*only 1 broker.*set `replicas`"):
        app.apply()


@pytest.mark.parametrize("configs", [{"offsets.topic.replication.factor": "3"}, {}], ids=["three", "not shown"])
def test_a_cluster_that_looks_small_only_because_brokers_are_down_gets_no_topics(memory, configs):
    memory.cluster.broker_configs = lambda broker: configs
    with pytest.raises(AdbanditError, match="If a broker is down"):
        memory.apply()
    assert not memory.cluster.topics
    MemoryApp(memory.cluster, replicas=1).apply()


def test_check_reports_topics_with_too_few_replicas(app):
    app.cluster.create(TopicPlan(app.settings.topic("dead-letters"), 1, 1, {}))
    app.configure(replicas=3)
    lines = check(app.cluster, app.settings, 10, None).lines
    assert any(level == "FAIL" and "dead-letters has 1 of the 3 replicas" in text for level, text in lines)
