"""The client's events reach the counts, whatever happens to Kafka or to the process."""

import os
import subprocess
import sys
import threading
import time
import uuid

import pytest

from adbandit import Choice, Client, _sender
from adbandit._errors import Unavailable
from producer_sim.brokers.memory import MemoryWriter
from tests.support.data import ROOT
from tests.support.rigs import recommendation, wait_for


@pytest.fixture
def server(connected):
    connected.cluster.append("adbandit.recommendations", recommendation({"A": 1}, holdout=0.5), b"summer", 0)
    with Client(max_buffered_events=50) as client:
        yield client


def test_an_impression_says_how_it_was_drawn_and_not_to_whom(connected, server):
    choices = [server.choose("summer", key) for key in ("ann@example.org", "ann@example.org", "bob", None)]
    ids = [server.impression(choice) for choice in choices]
    server.click("summer", own := uuid.uuid4())
    server.close()
    sent = {event["impression_id"]: event for event in connected.records("impressions")}
    events = [sent[id] for id in ids]
    assert [(e["ad"], e["probability"], e["holdout"]) for e in events] == [("A", 1, c.holdout) for c in choices]
    assert events[0]["visitor"] == events[1]["visitor"] != events[2]["visitor"]
    assert "visitor" not in events[3]
    assert "ann" not in str(events)
    assert connected.records("clicks")[0]["impression_id"] == str(own)


def test_what_could_not_count_is_refused_at_once(server):
    for choice in (None, Choice("A", 1.0), "A"):
        with pytest.raises(TypeError, match="choose"):
            server.impression(choice)
    for id in (None, "", "x" * 1025, b"a1"):
        with pytest.raises(ValueError, match="impression_id"):
            server.click("summer", id)


def test_a_stuck_kafka_blocks_no_call_and_drops_are_counted_and_logged(connected, server, monkeypatch, caplog):
    back = threading.Event()
    monkeypatch.setattr(_sender, "connect", lambda connection: back.wait(60) and connected.cluster)
    ids = [server.impression(server.choose("summer")) for _ in range(80)]
    server.click("summer", ids[0])
    assert server.dropped_events == 30
    back.set()
    server.close()
    assert {event["impression_id"] for event in connected.records("impressions")} == set(ids[:50])
    assert len(connected.records("clicks")) == 1
    assert sum(int(record.getMessage().split()[1]) for record in caplog.records if "Dropped" in record.msg) == 30
    server.click("summer", ids[1])
    assert server.dropped_events == 31


def test_a_buffer_may_be_bounded_in_bytes_and_has_room_again_once_they_are_confirmed(connected, monkeypatch):
    back = threading.Event()
    monkeypatch.setattr(_sender, "connect", lambda connection: back.wait(60) and connected.cluster)
    sender = _sender.Sender(connected.settings.connection(), "clicks", max_events=100, max_bytes=30)
    for _ in range(5):
        sender.send(b'"12345678"')
    assert (sender.waiting, sender.dropped) == (3, 2)
    back.set()
    wait_for(lambda: sender.confirmed == 3)
    sender.send(b'"12345678"')
    sender.close(time.monotonic() + 60)
    assert (len(connected.records("clicks")), sender.dropped) == (4, 2)


def test_an_unconfirmed_batch_is_sent_again_and_counts_once(connected, server, monkeypatch):
    flush, failures = MemoryWriter.flush, iter([True])

    def fails_once(self):
        if next(failures, False):
            raise Unavailable("Kafka did not confirm a write.")
        return flush(self)

    monkeypatch.setattr(MemoryWriter, "flush", fails_once)
    server.impression(server.choose("summer"))
    server.close()
    connected.step()
    assert (connected.ledger(), server.dropped_events) == ({"counted": 1, "duplicate": 1}, 0)


def test_closing_gives_up_on_a_missing_topic_and_says_so(connected, caplog):
    with Client(clicks_topic="absent") as client:
        client.click("summer", 1)
        wait_for(lambda: "Topic absent does not exist" in caplog.text)
        client.close(timeout_seconds=0.05)
    assert client.dropped_events == 1
    assert "Dropped 1 events for absent" in caplog.text


def loop_settings(app):
    names = {"bootstrap_servers", "app_id", "impressions_topic", "clicks_topic", "client"}
    return app.settings.model_dump(include=names)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_whole_loop_counts_once_through_a_fork(app, client):
    app.configure(client=client)
    app.apply()
    app.start()
    with Client(**loop_settings(app)) as server:

        def serve(visitors):
            for visitor in visitors:
                id = server.impression(server.choose("summer", visitor))
                if visitor % 10 == 0:
                    server.click("summer", id)

        wait_for(lambda: server.choose("summer"))
        serve(range(100))
        app.wait_until_read(110)
        serve(range(100, 200))
        if not (child := os.fork()):
            try:
                serve(range(200, 300))
                server.close()
                os._exit(server.dropped_events)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    app.wait_until_read(330)
    assert app.ledger() == {"counted": 330}
    assert app.status()["campaigns"]["summer"]["visitors_known"]


def test_the_readmes_example_closes_the_loop_even_without_close(app):
    app.apply()
    app.start()
    wait_for(app.recommendation)
    example = (ROOT / "README.md").read_text().split("```python")[1].split("```")[0]
    example = example.replace("client.close()", "").replace(
        'bootstrap_servers="localhost:9092"', f"**{loop_settings(app)}"
    )
    subprocess.run([sys.executable, "-c", example], check=True, timeout=60)
    app.wait_until_read(2)
    assert app.ledger() == {"counted": 2}


def test_the_end_of_the_program_sends_through_the_connection_it_has(app):
    app.apply()
    program = f"""
import time
from adbandit import Client
client = Client(wait_seconds=0, **{loop_settings(app)})
client.click("summer", "first")
while client._clicks._events:
    time.sleep(0.01)
for id in range(3000):
    client.click("summer", id)
"""
    done = subprocess.run([sys.executable, "-c", program], check=True, timeout=60, capture_output=True, text=True)
    assert "Keeping" not in done.stderr
    assert sum(app.cluster.end_offsets(app.partitions(app.settings.clicks_topic)).values()) == 3001


def test_a_signal_handler_may_close_in_the_middle_of_a_call(connected, server):
    def interrupted():
        with server._clicks._lock:
            server.click("summer", 1)
            server.close()

    (thread := threading.Thread(target=interrupted, daemon=True)).start()
    thread.join(20)
    assert (len(connected.records("clicks")), server.dropped_events) == (1, 0)


def test_closing_again_does_not_wait_for_a_stuck_kafka(server, monkeypatch):
    stuck, back = threading.Event(), threading.Event()
    monkeypatch.setattr(MemoryWriter, "flush", lambda self: stuck.set() or back.wait(60))
    server.click("summer", 1)
    assert stuck.wait(60)
    server.close(timeout_seconds=0)
    started = time.monotonic()
    server.close(timeout_seconds=0)
    back.set()
    assert time.monotonic() - started < _sender.FLUSH_SECONDS / 2
    assert server.dropped_events == 1


def test_an_event_waits_when_no_thread_can_be_started(connected, server, monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        server.click("summer", 1)
    server.close()
    assert (len(connected.records("clicks")), server.dropped_events) == (1, 0)
