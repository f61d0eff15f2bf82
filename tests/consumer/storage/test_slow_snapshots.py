"""Under a quota, a snapshot may take longer than a step of the worker may."""

import pytest

from adbandit._kafka.api import Partition
from consumer.storage import snapshot_store
from consumer.storage.snapshot_store import Shelf
from consumer.worker.service import STUCK_SECONDS
from producer_sim.brokers.memory import MemoryWriter
from tests.support.rigs import MemoryApp, impression


@pytest.fixture
def throttled(monkeypatch):
    """Each part of a snapshot takes ten seconds, and there are dozens."""
    app, send = MemoryApp(shards=1), MemoryWriter.send

    def throttled_send(writer, topic, value, key=None, partition=None):
        if topic == "adbandit.snapshots" and value:
            app.clock.sleep(10)
        send(writer, topic, value, key, partition)

    monkeypatch.setattr(snapshot_store, "PART_BYTES", 20)
    monkeypatch.setattr(MemoryWriter, "send", throttled_send)
    app.apply()
    app.start()
    return app


def complete_snapshots(app):
    shelf = Shelf(0)
    for batch in app.cluster.reader({Partition("adbandit.snapshots", 0): 0}).poll(0):
        shelf.add(batch)
    return list(shelf.complete())


def test_the_worker_stays_healthy_and_publishes_a_pause_meanwhile(throttled):
    started = throttled.clock.monotonic()
    throttled.step(4)
    assert throttled.clock.monotonic() - started < STUCK_SECONDS
    throttled.command("pause", "summer", "A", True)
    throttled.step(4)
    assert throttled.recommendation()["weights"] == {"B": 1}
    assert not complete_snapshots(throttled)
    throttled.step(100)
    assert complete_snapshots(throttled)


def test_a_stop_in_the_middle_of_one_saves_everything(throttled):
    throttled.step(4)
    throttled.send([impression(1)])
    throttled.step(4)
    [worker] = throttled.workers
    worker.stop()
    assert complete_snapshots(throttled)[0].offset == throttled.cluster.logs[Partition("adbandit.journal", 0)].end
