"""One suite for every implementation of the Kafka interface, so that tests in memory can be trusted."""

import secrets
import time
from contextlib import closing

import pytest

from adbandit._errors import AdbanditError, TooFewBrokers
from adbandit._kafka.api import Commit, OffsetGone, Partition, TopicPlan
from adbandit._kafka.scan import scan
from consumer.clock import Clock
from producer_sim.brokers.memory import MemoryCluster
from tests.support.rigs import wait_for


@pytest.fixture(params=["memory", *(pytest.param(c, marks=pytest.mark.kafka) for c in ("kafka-python", "confluent"))])
def cluster(request):
    if request.param == "memory":
        return MemoryCluster(Clock())
    app = request.getfixturevalue("app")
    app.configure(client=request.param)
    return app.cluster


@pytest.fixture
def topic(cluster):
    name = f"adbandit-test-{secrets.token_hex(4)}"
    cluster.create(TopicPlan(name, 2, 1, {"retention.ms": "-1"}))
    yield name
    cluster.delete([name], name)


def write(cluster, topic, values, partition=0):
    with closing(cluster.writer()) as writer:
        for value in values:
            writer.send(topic, value, b"key", partition)
        writer.flush()


def assignment(member):
    def poll():
        assert member.poll(0.1) == []
        return member.take_assignment()

    return wait_for(poll)


def test_topics_are_described_and_get_a_new_id_when_made_again(cluster, topic):
    first = cluster.describe([topic, f"{topic}-absent"])
    assert [(t.name, t.size, len(bytes.fromhex(t.id))) for t in first.values()] == [(topic, 2, 16)]
    assert cluster.configs(topic).items() >= {"retention.ms": "-1", "cleanup.policy": "delete"}.items()
    assert cluster.rights(topic) >= {"READ", "WRITE", "DESCRIBE_CONFIGS"}
    cluster.create(TopicPlan(f"{topic}-absent", 1, 1, {}), dry_run=True)
    assert not cluster.describe([f"{topic}-absent"])
    cluster.create(TopicPlan(topic, 5, 1, {}))
    assert cluster.describe([topic]) == first
    cluster.delete([topic], topic)
    wait_for(lambda: not cluster.describe([topic]))
    cluster.create(TopicPlan(topic, 2, 1, {}))
    assert cluster.describe([topic])[topic].id != first[topic].id


def test_deleting_by_id_spares_a_later_topic_of_that_name(cluster, topic):
    first = cluster.describe([topic])[topic]
    cluster.delete_by_id(first)
    wait_for(lambda: not cluster.describe([topic]))
    cluster.delete_by_id(first)
    cluster.create(TopicPlan(topic, 1, 1, {}))
    cluster.delete_by_id(first)
    write(cluster, topic, [b"kept"])
    assert cluster.end_offsets([Partition(topic, 0)]) == {Partition(topic, 0): 1}


def test_the_brokers_and_the_replicas_are_known(cluster, topic):
    brokers, described = cluster.brokers(), cluster.describe([topic])[topic]
    assert (described.replicas, described.led) == (1, described.partitions)
    assert 1 <= int(cluster.broker_configs(brokers[0])["offsets.topic.replication.factor"]) <= len(brokers)
    with pytest.raises(TooFewBrokers, match="broker"):
        cluster.create(TopicPlan(f"{topic}-absent", 1, len(brokers) + 1, {}), dry_run=True)


def test_a_flush_says_where_the_last_records_landed(cluster, topic):
    write(cluster, topic, [b"a", b"b"])
    with closing(cluster.writer()) as writer:
        for partition in (0, 1, 0):
            writer.send(topic, b"c", partition=partition)
        assert writer.flush() == {Partition(topic, 0): 3, Partition(topic, 1): 0}
        writer.send(topic, b"d", partition=1)
        assert writer.flush() == {Partition(topic, 1): 1}


def test_records_come_back_in_order_with_keys_and_nulls(cluster, topic):
    write(cluster, topic, [b"a", b"b", None])
    both = [Partition(topic, 0), Partition(topic, 1)]
    assert cluster.end_offsets(both) == cluster.high_watermarks(both) == {both[0]: 3, both[1]: 0}
    batches = [b for poll in scan(cluster, {both[0]: 1, both[1]: 0}, cluster.end_offsets(both)) for b in poll]
    records = [record for b in batches for record in zip(b.offsets, b.keys, b.values, strict=True)]
    assert records == [(1, b"key", b"b"), (2, b"key", None)]
    assert batches[0].timestamps[0] == pytest.approx(time.time() * 1000, abs=60_000)
    assert cluster.offsets_at(both, 0) == {both[0]: 0, both[1]: 0}
    assert cluster.offsets_at(both, int(time.time() * 1000) + 60_000) == {both[0]: 3, both[1]: 0}


def test_a_trimmed_offset_is_an_error_and_is_not_reset(cluster, topic):
    partition = Partition(topic, 0)
    write(cluster, topic, [b"a", b"b", b"c"])
    cluster.trim(partition, 2)
    cluster.trim(partition, 1)
    assert cluster.start_offsets([partition]) == {partition: 2}
    with closing(cluster.reader({partition: 0})) as reader, pytest.raises(OffsetGone) as gone:
        wait_for(lambda: reader.poll(0.1))
    assert gone.value.partition == partition


def test_an_assignment_arrives_paused_and_commits_keep_their_note(cluster, topic):
    partition = Partition(topic, 0)
    write(cluster, topic, [b"a", b"b"])
    with closing(cluster.join(topic, [topic])) as member:
        assert assignment(member) == {partition, Partition(topic, 1)}
        assert (member.poll(0.3), member.take_assignment()) == ([], None)
        member.seek(partition, 1)
        member.resume(partition)
        assert list(wait_for(lambda: member.poll(0.1))[0].values) == [b"b"]
        assert member.position(partition) == 2
        member.pause(partition)
        write(cluster, topic, [b"c"])
        assert member.poll(0.3) == []
        member.resume(partition)
        assert list(wait_for(lambda: member.poll(0.1))[0].values) == [b"c"]
        assert member.commit({partition: Commit(2, "note")})
        # A note's length decides what confluent-kafka finds behind it.
        for note in ("n" * length for length in range(0, 130, 8)):
            assert member.commit({partition: Commit(2, note)})
            assert cluster.committed(topic, [partition, Partition(topic, 1)]) == {partition: Commit(2, note)}


def test_members_share_partitions_and_take_over_from_one_that_leaves(cluster, topic):
    with closing(cluster.join(topic, [topic])) as first:
        assert len(assignment(first)) == 2
        with closing(cluster.join(topic, [topic])) as second:
            owned = {}

            def settled():
                for member in (first, second):
                    member.poll(0.1)
                    owned[member] = member.take_assignment() or owned.get(member, set())
                return [len(each) for each in owned.values()] == [1, 1]

            wait_for(settled)
            assert owned[first] != owned[second]
            assert cluster.client_ids(topic) == ["adbandit"] * 2
        assert len(assignment(first)) == 2


def values_in(cluster, topic):
    partitions = cluster.describe([topic])[topic].partitions
    polls = scan(cluster, cluster.start_offsets(partitions), cluster.end_offsets(partitions))
    return sorted(value for batches in polls for batch in batches for value in batch.values)


def test_records_sent_together_all_arrive_among_single_ones(cluster, topic):
    values = [b"%0300d" % number for number in range(3000)]  # Several batches.
    with closing(cluster.writer()) as writer:
        writer.send_all(topic, [])
        writer.send_all(topic, values[:-2])
        for partition, value in enumerate(values[-2:]):
            writer.send(topic, value, partition=partition)
        last_offsets = writer.flush()
    assert sum(offset + 1 for offset in last_offsets.values()) == len(values)
    assert values_in(cluster, topic) == values


def test_kafka_python_confirms_each_part_of_a_batch_that_it_has_to_split(app):
    topic, values = app.settings.clicks_topic, [b"%0300d" % number for number in range(40)]
    app.cluster.create(TopicPlan(topic, 1, 1, {"max.message.bytes": "2000"}))
    with closing(app.cluster.writer()) as writer:
        writer.send_all(topic, values)
        assert writer.flush() == {Partition(topic, 0): len(values) - 1}
        assert values_in(app.cluster, topic) == values
        writer.send_all(topic, [b"too large" * 300, b"small"])
        with pytest.raises(AdbanditError):
            writer.flush()
