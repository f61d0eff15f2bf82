"""However a campaign was deleted, it is last published with nothing to show, and then leaves the topic."""

import json

import pytest

from adbandit._kafka.api import Partition
from consumer.admin.reshard import reshard
from consumer.worker import tombstones
from consumer.worker.metrics import WorkerCollector
from tests.support.rigs import MemoryApp, impression, recommendation

TOPIC = Partition("adbandit.recommendations", 0)
WINTER = {"winter": {"ads": ["X"]}}


@pytest.fixture
def served():
    app = MemoryApp(shards=2)
    app.apply({"summer": {"ads": ["A", "B"]}} | WINTER)
    app.feed([impression(1)])
    return app


def delete(app):
    app.apply(WINTER, prune=True)
    app.command("delete", ["summer"])


def of_summer(app):
    """Each record's time, and its message or None."""
    records = app.cluster.logs[TOPIC].records
    return [(time_ms, value and json.loads(value)) for _, time_ms, key, value in records if key == b"summer"]


def assert_it_goes(app):
    for _ in range(5):
        app.wait(31)
    (said_ms, last), (buried_ms, tombstone) = of_summer(app)[-2:]
    assert (last["weights"], last["ad"], last["deleted"], tombstone) == ({}, None, True, None)
    assert last["sequence"] == max(message["sequence"] for _, message in of_summer(app) if message)
    assert buried_ms - said_ms >= 1000 * tombstones.TOMBSTONE_AFTER_SECONDS
    assert app.published() == {"winter"}
    written = len(of_summer(app))
    app.wait(200)
    assert len(of_summer(app)) == written


def test_with_a_worker_running(served):
    delete(served)
    served.step(2)
    assert served.recommendation()["deleted"]
    assert "summer" not in served.workers[0].publisher.latest
    assert_it_goes(served)


def test_with_no_worker_running(served):
    served.workers.pop().stop()
    delete(served)
    served.step()
    assert served.recommendation()["deleted"]
    assert_it_goes(served)


def test_with_a_worker_that_stops_before_the_tombstone(served):
    delete(served)
    served.wait(20)
    served.workers.pop().stop()
    assert_it_goes(served)


def test_with_a_reshard_before_any_worker_has_seen_it(served):
    served.kill()
    delete(served)
    reshard(served.cluster, served.settings, 3, served.clock)
    served.settings = served.settings.model_copy(update={"shards": 3})
    assert_it_goes(served)


def test_with_a_stalled_workers_word_after_the_tombstone(served):
    late = json.dumps(served.recommendation()).encode()
    delete(served)
    assert_it_goes(served)
    served.cluster.append(TOPIC.topic, late, b"summer", 0)
    assert_it_goes(served)


def test_a_name_that_is_used_again_gets_no_tombstone(served):
    delete(served)
    served.step()
    deleted = served.recommendation()
    served.apply({"summer": {"ads": ["C"]}})
    served.step()
    assert served.recommendation()["weights"] == {"C": 1}
    assert served.recommendation()["sequence"] > deleted["sequence"]
    served.wait(200)
    assert all(message for _, message in of_summer(served))


def test_a_campaign_that_somebody_goes_on_publishing_is_left_alone(served):
    for _ in range(6):
        served.cluster.append(TOPIC.topic, recommendation({"A": 1}, campaign="other"), b"other", 0)
        served.wait(30)
    assert all(each["weights"] for each in served.records("recommendations"))


def test_a_journal_that_is_being_rebuilt_takes_nothing_off_the_topic(served):
    served.kill()
    served.cluster.delete(["adbandit.journal", "adbandit.snapshots"], "adbandit")
    served.wait(300)
    assert served.published() == {"summer", "winter"}


def test_a_worker_that_is_alone_does_not_read_its_own_recommendations(served, monkeypatch):
    monkeypatch.setattr(tombstones, "scan", None)
    delete(served)
    assert_it_goes(served)


@pytest.mark.parametrize("step", ["_attention_samples", "_busiest", "_revisions", "_look"])
def test_a_delete_in_the_middle_of_a_scrape_does_not_fail_it(served, monkeypatch, step):
    collector, usual = WorkerCollector(served.workers[0], served.clock), getattr(WorkerCollector, step)

    def after_a_delete(*arguments):
        if "summer" in served.export().campaigns:
            delete(served)
            served.wait(20)
        return usual(*arguments)

    monkeypatch.setattr(WorkerCollector, step, after_a_delete)
    list(collector.collect())
    samples = [sample for family in collector.collect() for sample in family.samples]
    assert {sample.labels.get("campaign") for sample in samples} == {None, "winter"}
