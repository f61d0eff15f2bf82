"""What a large state costs: memory, restores, snapshots and failover."""

import json
import time
from contextlib import closing

from benchmarks.on_kafka.journals import CAMPAIGNS, fill_journal
from benchmarks.on_kafka.lab import CLIENTS, Lab, cpu_seconds, report, resident_bytes, wait_until_learned
from benchmarks.on_kafka.latency import round_trips

IDS = 10_000_000


def idle(lab: Lab) -> None:
    with lab.app(client=CLIENTS[0]) as first, lab.app(client=CLIENTS[1]) as second:
        workers = []
        for app in (first, second):
            app.apply(CAMPAIGNS)
            workers.append(app.start().wait_until_ready())
        time.sleep(3)
        before = list(map(cpu_seconds, workers))
        time.sleep(30)
        for client, worker, start in zip(CLIENTS, workers, before, strict=True):
            used = (cpu_seconds(worker) - start) / 30
            report(f"idle, {client}", f"{used:.1%} of a core, {resident_bytes(worker) / 1e6:.0f} MB")


def large(lab: Lab) -> None:
    """A backlog leaves few, large journal records. Live traffic leaves many small ones."""
    for rows_per_record in (20_000, 110):
        report("rows in each journal record", rows_per_record)
        with_large_state(lab, rows_per_record)


def with_large_state(lab: Lab, rows_per_record: int) -> None:
    with lab.app() as app:
        empty = resident_bytes(worker := app.start().wait_until_ready())
        fill_journal(app, IDS, rows_per_record)
        wait_until_learned(app)
        assert worker.metric("adbandit_remembered_ids") == IDS
        report(f"memory per id at {IDS:,}", f"{(resident_bytes(worker) - empty) / IDS:.1f} bytes")
        app.apply({"probe": CAMPAIGNS["campaign-0"]})
        asked_at = time.monotonic()
        assert worker.stop() == 0
        report("SIGTERM to exit at that size", f"{time.monotonic() - asked_at:.1f} s")

        app.configure(linger_seconds=0)  # Or the longest wait would be a linger.
        started_at = time.monotonic()
        worker = app.start("--snapshot-interval", "1").wait_until_ready()
        report("start and restore at that size", f"{time.monotonic() - started_at:.1f} s")
        assert worker.metric("adbandit_remembered_ids") == IDS
        time.sleep(1)
        report("longest round trip, a snapshot every second", f"{max(round_trips(app, 'probe')):.0f} ms")


def failover(lab: Lab) -> None:
    """The slow case: 1,000,000 ids that trickled in over a whole window, so in 90,000 journal records."""
    with lab.app() as app:
        fill_journal(app, 1_000_000, 11)
        app.start().wait_until_ready().stop()
        app.start().wait_until_ready().kill()
        killed_at, successor, silent = time.monotonic(), app.start(), set(CAMPAIGNS)
        ends = app.cluster.end_offsets(app.partitions(app.settings.topic("recommendations")))
        with closing(app.cluster.reader(ends)) as reader:
            while silent and time.monotonic() < killed_at + 300:
                silent -= {json.loads(value)["campaign"] for batch in reader.poll(0.5) for value in batch.values}
        report("kill -9 until all campaigns are published", f"{time.monotonic() - killed_at:.1f} s")
        assert successor.metric("adbandit_remembered_ids") == 1_000_000
