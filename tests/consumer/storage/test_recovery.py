"""Snapshots, restores and gaps, with real workers on the in-memory broker."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Partition, TopicPlan
from consumer.storage import snapshot_store
from consumer.storage.snapshot_store import Shelf, parts_of
from consumer.worker.service import Service
from producer_sim.brokers.memory import Log, MemoryWriter
from tests.support.rigs import SUMMER, MemoryApp, click, impression

JOURNAL, SNAPSHOTS = Partition("adbandit.journal", 0), Partition("adbandit.snapshots", 0)


@pytest.fixture
def trimmed():
    """Has run long enough for its journal to be trimmed."""
    app = MemoryApp(shards=1)
    app.apply()
    for hour in range(5):
        app.feed([impression(f"{hour}-{n}", "AB"[n % 2]) for n in range(10)], [click(f"{hour}-0")])
        app.wait(3000)
    assert app.cluster.logs[JOURNAL].start > 0
    return app


COUNTS = {"A": (25, 5), "B": (25, 0)}


def shelf(app):
    shelf = Shelf(0)
    for batch in app.cluster.reader({SNAPSHOTS: 0}).poll(0):
        shelf.add(batch)
    return shelf


def restart(app, **changes):
    app.kill()
    worker = app.start(**changes)
    app.step(30)
    return worker


def test_two_snapshots_are_kept_and_the_journal_is_trimmed_to_the_older(trimmed):
    _, older = shelf(trimmed).complete()
    assert trimmed.cluster.logs[JOURNAL].start == older.header.needs_from < older.offset


@pytest.mark.parametrize("damage", ["corrupt", "half written"])
def test_a_broken_snapshot_gives_way_to_the_one_before(trimmed, monkeypatch, caplog, damage):
    monkeypatch.setattr(snapshot_store, "PART_BYTES", 100)
    trimmed.wait(61)
    key = list(parts_of(next(shelf(trimmed).complete())))[1]
    trimmed.cluster.append(SNAPSHOTS.topic, b"x" * 100 if damage == "corrupt" else None, key, 0)
    restart(trimmed)
    trimmed.feed([impression("4-1")], [click("4-0"), click("4-1")])
    assert trimmed.counts() == {"A": (25, 5), "B": (25, 1)}
    assert "incomplete or corrupt snapshot" in caplog.text
    trimmed.wait(61)
    assert key not in shelf(trimmed).parts


def test_nothing_is_deleted_or_trimmed_until_the_new_snapshot_is_acknowledged(trimmed, monkeypatch):
    before, start, send = set(shelf(trimmed).parts), trimmed.cluster.logs[JOURNAL].start, MemoryWriter.send

    def lose_parts(writer, topic, value, key=None, partition=None):
        if topic == SNAPSHOTS.topic and value:
            writer.flush = Mock(side_effect=Unavailable("The write was not confirmed."))
        else:
            send(writer, topic, value, key, partition)

    monkeypatch.setattr(MemoryWriter, "send", lose_parts)
    with pytest.raises(Unavailable):
        trimmed.wait(3000)
    assert (set(shelf(trimmed).parts), trimmed.cluster.logs[JOURNAL].start) == (before, start)


def test_with_no_usable_snapshot_the_worker_does_not_start_empty(trimmed):
    for key in shelf(trimmed).parts:
        trimmed.cluster.append(SNAPSHOTS.topic, b"junk", key, 0)
    with pytest.raises(AdbanditError, match="no complete snapshot"):
        restart(trimmed)


def test_a_restored_worker_decides_as_the_first_did(trimmed):
    before = trimmed.recommendation()
    restart(trimmed)
    after = trimmed.recommendation()
    assert after["sequence"] >= before["sequence"]
    assert [after[key] for key in ("ad", "weights", "clicks")] == [before[key] for key in ("ad", "weights", "clicks")]


def test_what_is_applied_while_no_worker_runs_overrides_the_snapshot(trimmed):
    trimmed.kill()
    trimmed.apply({"summer": {"ads": ["B", "C"], "policy": "uniform"}}, max_remembered_ids=5)
    [shard] = restart(trimmed).shards.live
    assert trimmed.recommendation()["weights"] == {"B": 0.5, "C": 0.5}
    assert shard.catalog.counting.max_remembered_ids == 5
    trimmed.apply()
    assert trimmed.counts() == COUNTS


def test_nothing_is_published_until_caught_up_and_a_long_restore_is_healthy(trimmed):
    for n in range(30):
        trimmed.feed([impression(n)])
    trimmed.kill()
    trimmed.cluster.poll_limit = lambda partition: 1
    published, service = len(trimmed.records("recommendations")), Service(trimmed.start(), trimmed.clock)
    answers = []

    def slow_step(step=trimmed.workers[0].step):
        step()
        trimmed.clock.sleep(4)
        for path in ("/healthz", "/readyz"):
            service.respond({"PATH_INFO": path}, lambda status, _, path=path: answers.append((path, status[:3])))
        if trimmed.workers[0].ready:
            service.stopping.set()

    trimmed.workers[0].step = slow_step
    service.run()
    assert {r["impressions"] for r in trimmed.records("recommendations")[published:]} == {80}
    assert answers.count(("/readyz", "503")) > 30
    assert answers[-1] == ("/readyz", "200")
    assert ("/healthz", "503") not in answers
    trimmed.clock.sleep(121)
    service.respond({"PATH_INFO": "/healthz"}, lambda status, _: answers.append(status[:3]))
    assert answers[-1] == "503"


def test_an_unchanged_campaign_is_published_again_every_30_seconds(trimmed):
    published = len(trimmed.records("recommendations"))
    trimmed.wait(25)
    assert len(trimmed.records("recommendations")) == published
    trimmed.wait(4)
    assert len(trimmed.records("recommendations")) == published + 1


@pytest.mark.parametrize("steps_before", range(1, 8))
def test_a_rebalance_at_any_point_of_a_restore(steps_before):
    app = MemoryApp(shards=2)
    app.apply({name: {"ads": ["A"]} for name in "abcd"})
    for n in range(5):
        app.feed([impression(n, campaign=name) for name in "abcd"])
    app.wait(61)
    app.kill()
    app.cluster.poll_limit = lambda partition: 2
    first = app.start()
    app.step(steps_before)
    held = {number: each.shard for number, each in first.shards.owned.items() if each.shard}
    app.start()
    app.send([], [click(0, name) for name in "abcd"])
    app.step(30)
    assert [app.recommendation(name)["clicks"] for name in "abcd"] == [1] * 4
    [stayed] = first.shards.live
    assert held.get(stayed.number, stayed) is stayed


def test_a_restore_does_not_wait_for_offsets_that_hold_no_record(trimmed):
    for partition in (JOURNAL, SNAPSHOTS):
        trimmed.cluster.logs[partition].end += 3
    assert restart(trimmed).ready
    assert trimmed.counts() == COUNTS


def test_expired_commits_resume_from_the_journal(trimmed):
    trimmed.cluster.commits.clear()
    for partition in trimmed.partitions("impressions"):
        trimmed.cluster.trim(partition, trimmed.cluster.logs[partition].end)
    trimmed.send([impression("new")])
    restart(trimmed)
    assert trimmed.ledger() == {"counted": 56}


@pytest.mark.parametrize("commits_expired", [False, True])
def test_input_that_fell_out_of_retention_stops_the_worker_until_accepted(trimmed, commits_expired):
    trimmed.kill()
    if commits_expired:
        trimmed.cluster.commits.clear()
    partition = Partition("impressions", 0)
    trimmed.send([impression(n) for n in range(5)], partition=0)
    trimmed.cluster.trim(partition, trimmed.cluster.logs[partition].end - 2)
    with pytest.raises(AdbanditError, match=r"impressions\[0\] has a gap.*--accept-gap"):
        restart(trimmed)
    restart(trimmed, accept_gap=True)
    trimmed.wait(2)
    restart(trimmed)
    assert trimmed.counts()["A"] == (27, 5)


def test_offsets_that_kafka_lost_and_uses_again_count_once_accepted(trimmed):
    trimmed.kill()
    trimmed.cluster.logs[Partition("impressions", 0)] = Log()
    with pytest.raises(AdbanditError, match="Kafka lost records"):
        restart(trimmed)
    restart(trimmed, accept_gap=True)
    trimmed.feed([impression("new")], partition=0)
    assert trimmed.counts()["A"] == (26, 5)


def test_a_gap_in_the_journal_stops_the_worker(trimmed):
    trimmed.cluster.trim(JOURNAL, trimmed.cluster.logs[JOURNAL].end)
    with pytest.raises(AdbanditError, match=r"has a gap.*export --from-snapshots"):
        restart(trimmed)


def test_a_record_missing_from_the_stretch_stops_the_worker(trimmed):
    log = trimmed.cluster.logs[JOURNAL]
    del log.records[log.index(next(shelf(trimmed).complete()).header.needs_from)]
    trimmed.wait(6)
    with pytest.raises(AdbanditError, match="follows a gap"):
        restart(trimmed)


def test_a_changed_shard_count_stops_the_worker(trimmed):
    with pytest.raises(AdbanditError, match="shards is set to 2"):
        trimmed.start(shards=2)
    for name in (JOURNAL.topic, SNAPSHOTS.topic):
        trimmed.cluster.topics[name] = replace(trimmed.cluster.topics[name], size=2)
        trimmed.cluster.logs[Partition(name, 1)] = Log()
    with pytest.raises(AdbanditError, match="written for 1 shards"):
        trimmed.wait(6)
    with pytest.raises(AdbanditError, match="written for 1 shards"):
        restart(trimmed, shards=None)
    assert list(trimmed.export(from_snapshots=True).campaigns) == ["summer"]


def test_a_lost_journal_stops_the_worker_and_the_advice_recovers_every_count(trimmed):
    sequence = trimmed.recommendation()["sequence"]
    trimmed.feed([impression("after the snapshot")])
    configs = trimmed.cluster.configs(JOURNAL.topic)
    trimmed.cluster.delete([JOURNAL.topic], "")
    with pytest.raises(Unavailable):
        trimmed.step()
    with pytest.raises(AdbanditError, match="is gone"):
        trimmed.start()
    trimmed.cluster.create(TopicPlan(JOURNAL.topic, 1, 1, configs))
    with pytest.raises(AdbanditError, match="re-created"):
        trimmed.step()
    with pytest.raises(AdbanditError, match="re-created"):
        restart(trimmed)

    saved = trimmed.export(from_snapshots=True)
    trimmed.cluster.delete([JOURNAL.topic, SNAPSHOTS.topic], "")
    trimmed.import_(saved)
    restart(trimmed)
    assert trimmed.counts() == COUNTS | {"A": (26, 5)}
    assert trimmed.recommendation()["sequence"] > sequence


@pytest.mark.parametrize(
    ("topic", "configs", "fix"),
    [
        ("adbandit.journal", {}, "retention.ms=-1"),
        ("adbandit.snapshots", {}, "cleanup.policy=compact"),
        ("adbandit.snapshots", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
    ],
)
def test_a_topic_setting_that_would_lose_state_is_refused_with_the_fix(memory, topic, configs, fix):
    memory.cluster.create(TopicPlan(topic, 4, 1, configs))
    with pytest.raises(AdbanditError, match=f"--topic {topic} --add-config {fix}$"):
        memory.apply(SUMMER)
