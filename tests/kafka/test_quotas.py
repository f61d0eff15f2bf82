"""A real broker that slows us down with a quota. A slow write must go on for as long as it progresses."""

import os
import signal
import subprocess
from contextlib import closing

import pytest

from adbandit._errors import Unavailable
from adbandit._kafka import Connection, confluent_client, connect, python_client
from adbandit._kafka.api import Partition, TopicPlan
from producer_sim.brokers import local
from tests.support.data import ROOT

# This limit and the broker's window for quotas are both cut to about a fifth, which keeps the tests short.
REQUEST_SECONDS = 3
BYTES_PER_SECOND = 1 << 20
PART_BYTES = 256 << 10

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def throttling(local_kafka, tmp_path_factory):
    kafka = local.LocalKafka(tmp_path_factory.mktemp("quotas"), properties={"quota.window.num": 2})
    try:
        kafka.start()
        program = ROOT / "tests/support/SetQuota.java"
        subprocess.run([*local.java_command(), program, kafka.address, str(BYTES_PER_SECOND)], check=True)
        yield kafka
    finally:
        kafka.stop(0)


@pytest.fixture
def cluster(throttling, client, monkeypatch):
    for module in (python_client, confluent_client):
        monkeypatch.setattr(module, "REQUEST_SECONDS", REQUEST_SECONDS)
    connection = Connection(bootstrap_servers=throttling.address, client=client, client_options={"client.id": client})
    with closing(connect(connection)) as cluster:
        yield cluster


def test_a_flush_lasts_as_long_as_kafka_keeps_confirming(cluster, client):
    """The clients do not send partitions in the order in which they were given them."""
    cluster.create(TopicPlan(client, 32, 1, {}))
    with closing(cluster.writer()) as writer:
        for partition in reversed(range(32)):
            writer.send(client, os.urandom(PART_BYTES), partition=partition)
        assert writer.flush() == {Partition(client, number): 0 for number in range(32)}


def test_a_flush_fails_once_kafka_confirms_nothing_more(throttling, cluster, client):
    topic = f"silent-{client}"
    cluster.create(TopicPlan(topic, 1, 1, {}))
    with closing(cluster.writer()) as writer:
        writer.send(topic, b"first")
        writer.flush()
        throttling.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, throttling.process.pid, os.WSTOPPED)  # Its threads run on for a moment.
            writer.send(topic, b"second")
            with pytest.raises(Unavailable):
                writer.flush()
        finally:
            throttling.process.send_signal(signal.SIGCONT)
