"""The client never serves from a record that a later one in the topic has replaced."""

import os
import sys
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from adbandit import AdbanditError, Client, _background, _follower
from adbandit._errors import Unavailable
from adbandit._kafka import python_repairs
from adbandit._kafka.api import Partition, TopicPlan
from producer_sim.brokers.local import free_ports
from producer_sim.brokers.memory import MemoryReader
from tests.support.rigs import recommendation, wait_for

TOPIC = "adbandit.recommendations"


class Gate:
    """Lets readers take one record a poll, as far as `stop_at`."""

    def __init__(self, cluster):
        self.cluster, self.stop_at, self.down = cluster, None, False
        self.reached, self.failed = threading.Event(), threading.Event()

    def publish(self, *records):
        for record in records:
            self.cluster.append(TOPIC, record, b"", 0)

    def recreate(self, *records):
        self.down = True
        assert self.failed.wait(60)
        self.cluster.delete([TOPIC])
        self.cluster.create(TopicPlan(TOPIC, 1, 1, {}))
        self.publish(*records)
        self.down = False


@pytest.fixture
def gate(connected, monkeypatch):
    gate, poll = Gate(connected.cluster), MemoryReader.poll

    def gated_poll(reader, timeout_seconds):
        if gate.down:
            gate.failed.set()
            raise Unavailable("Kafka is down.")
        if gate.stop_at in reader._positions.values():
            gate.reached.set()
            return []
        return poll(reader, timeout_seconds)

    monkeypatch.setattr(MemoryReader, "poll", gated_poll)
    monkeypatch.setattr(connected.cluster, "poll_limit", lambda partition: 1)
    monkeypatch.setattr(_follower, "LOOK_AROUND_SECONDS", 0.01)
    return gate


def test_nothing_is_served_until_it_is_ready(gate):
    gate.publish(recommendation({"paused": 1}, 1), recommendation({"B": 1}, 2))
    gate.stop_at = 1
    with Client(wait_seconds=0) as client:
        assert gate.reached.wait(60)
        assert (client.ready, client.choose("summer"), client.choose_many("summer", 2)) == (False, None, [])
        assert (client.campaigns, client.age_seconds("summer")) == ([], None)
        gate.stop_at = None
        wait_for(lambda: client.ready)
        assert client.choose("summer").ad == "B"


@pytest.mark.parametrize("old_sequence", [2, 9], ids=["the same sequence", "before a rollback"])
def test_it_serves_its_last_weights_through_an_outage_and_while_it_reads_the_topic_again(gate, old_sequence):
    gate.publish(recommendation({"paused": 1}, old_sequence, age_seconds=100), recommendation({"B": 1}, 2))
    with Client() as client:
        gate.down = True
        assert gate.failed.wait(60)
        assert (client.ready, client.choose("summer").ad) == (True, "B")
        gate.stop_at, gate.down = 1, False
        assert gate.reached.wait(60)
        assert (client.ready, client.choose("summer").ad) == (True, "B")
        gate.publish(recommendation({"C": 1}, 3))
        gate.stop_at = None
        wait_for(lambda: client.choose("summer").ad == "C")


def test_a_pause_in_a_recreated_topic_counts_whatever_its_sequence(gate):
    gate.publish(recommendation({"paused": 1}, 900), recommendation({"A": 1}, 900, campaign="winter"))
    with Client() as client:
        gate.recreate(recommendation({"B": 1}, 1), recommendation({"A": 1}, campaign="new"))
        wait_for(lambda: client.choose("new"))
        assert (client.choose("summer").ad, client.choose("winter").ad) == ("B", "A")
        gate.publish(recommendation({}, 2, campaign="winter"))
        wait_for(lambda: client.choose("winter") is None, 10)


def test_a_campaign_that_the_workers_leave_out_of_a_recreated_topic_is_forgotten(gate):
    gate.publish(recommendation({"A": 1}, age_seconds=300, campaign="gone"))
    with Client() as client:
        gate.recreate(recommendation({"B": 1}, age_seconds=130))
        wait_for(lambda: client.choose("summer"))
        assert client.choose("gone").ad == "A"
        gate.publish(recommendation({"B": 1}))
        wait_for(lambda: client.campaigns == ["summer"], 10)


def test_a_partition_without_a_leader_keeps_its_campaigns_and_the_others_go_on(gate):
    cluster = gate.cluster
    cluster.delete([TOPIC])
    cluster.create(TopicPlan(TOPIC, 2, 1, {}))
    cluster.append(TOPIC, recommendation({"A": 1}, campaign="winter"), b"", 1)
    with Client() as client:
        gate.down = True
        assert gate.failed.wait(60)
        cluster.topics[TOPIC] = replace(cluster.topics[TOPIC], leaderless=frozenset({1}))
        gate.publish(recommendation({"A": 1}, age_seconds=200), recommendation({"B": 1}, 2))
        gate.down = False
        assert wait_for(lambda: client.choose("summer")).ad == "B"
        gate.publish(recommendation({"C": 1}, 3))
        wait_for(lambda: client.choose("summer").ad == "C")
        assert client.choose("winter").ad == "A"


def test_a_fork_that_runs_no_hook_is_noticed_and_its_copied_weights_are_not_served(gate, monkeypatch):
    monkeypatch.setattr(_background, "LOOK_AGAIN_SECONDS", -1)
    gate.publish(recommendation({"paused": 1}, 1))
    with Client() as client:
        assert client.choose("summer").ad == "paused"
        client._background._follower.stop()
        monkeypatch.setattr(os, "getpid", lambda: 1)
        gate.stop_at = 1
        gate.publish(recommendation({"B": 1}, 2))
        assert (client.choose("summer"), client.ready) == (None, False)
        gate.stop_at = None
        assert wait_for(lambda: client.choose("summer")).ad == "B"


@pytest.fixture
def nowhere():
    return f"127.0.0.1:{free_ports(1)[0]}"


def test_a_kafka_python_without_a_module_that_we_use_is_refused_at_once(nowhere, monkeypatch):
    for name in ("python_client", "python_repairs"):
        monkeypatch.delitem(sys.modules, f"adbandit._kafka.{name}", raising=False)
        monkeypatch.delattr(f"adbandit._kafka.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "kafka.net.compat", None)
    with pytest.raises(AdbanditError, match=r"kafka-python.*kafka\.net\.compat.*install"):
        Client(nowhere, wait_seconds=0)


def test_an_error_that_is_no_outage_is_raised(nowhere, monkeypatch):
    monkeypatch.setattr(python_repairs, "_mend_transports", lambda manager: manager.dropped_name)
    with pytest.raises(AdbanditError, match=r"AttributeError.*dropped_name"):
        Client(nowhere)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"security_protocol": "SSL", "ssl_ca_file": "absent.pem"}, "ssl_ca_file"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER", "oauth_token_provider": "a:b"}, "a:b"),
    ],
)
def test_a_missing_file_or_function_is_raised_even_without_waiting(nowhere, settings, cause):
    with pytest.raises(AdbanditError, match=cause):
        Client(nowhere, wait_seconds=0, **settings)


def tombstone(gate, campaign):
    gate.cluster.append(TOPIC, None, campaign.encode(), 0)


def test_a_deleted_campaign_goes_despite_a_stalled_worker_and_its_name_can_be_used_again(gate):
    gate.publish(recommendation({"A": 1}, 1), recommendation({"X": 1}, campaign="winter"))
    with Client() as client:
        gate.publish(recommendation({}, 3, deleted=True))
        wait_for(lambda: client.campaigns == ["winter"])
        tombstone(gate, "summer")
        gate.publish(recommendation({"A": 1}, 2))
        tombstone(gate, "winter")
        wait_for(lambda: client.campaigns == [])
        gate.publish(recommendation({"new": 1}, 4))
        assert wait_for(lambda: client.choose("summer")).ad == "new"


@pytest.mark.parametrize("left", ["a tombstone", "nothing"])
def test_a_campaign_that_was_deleted_and_compacted_during_an_outage_goes(gate, left):
    gate.publish(recommendation({"A": 1}), recommendation({"X": 1}, campaign="winter"))
    with Client() as client:
        gate.down = True
        assert gate.failed.wait(60)
        del gate.cluster.logs[Partition(TOPIC, 0)].records[0]
        if left == "a tombstone":
            tombstone(gate, "summer")
        gate.down = False
        wait_for(lambda: client.campaigns == ["winter"])


def test_a_process_that_was_paused_reads_the_topic_again(gate, monkeypatch):
    gate.publish(recommendation({"A": 1}))
    with Client() as client:
        gate.cluster.logs[Partition(TOPIC, 0)].records.clear()
        now = time.time
        monkeypatch.setattr(_follower, "time", SimpleNamespace(time=lambda: now() + 3600, monotonic=time.monotonic))
        wait_for(lambda: client.campaigns == [])
