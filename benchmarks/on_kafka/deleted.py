"""What 50 live campaigns cost after 20,000 others have come and gone, against what they cost alone.

Kafka compacts only closed segments. Here they close after 10 s in place of 10 minutes, so that a run need not wait.
"""

import json
import sys
import time
from contextlib import closing
from unittest import mock

from benchmarks.on_kafka.commands import command_cpu, snapshot_megabytes
from benchmarks.on_kafka.lab import Lab, Workload, cpu_seconds, report, resident_bytes, wait_until_learned
from consumer.admin.campaigns.sending import input_ends
from consumer.journal import record
from consumer.journal.entry import Entry
from consumer.journal.hashing import shard_of
from consumer.learner.commands.delete import Delete
from consumer.storage import topic_plans
from consumer.storage.topics import existing_layout
from tests.support.rigs import KafkaApp, WorkerProcess, click, impression, wait_for
from tests.support.serving import FLAGS, ServeProcess

LIVE, LIVE_EVENTS, DELETED, IMPRESSIONS_EACH = 50, 50_000, 20_000, 10
SETTLE_SECONDS, IDLE_SECONDS = 90, 30
WORKER = ("--client", "confluent", "--snapshot-interval", "20")
UI = (sys.executable, "-m", "consumer", "ui")
Costs = dict[str, float]


def after_many_deletes(lab: Lab) -> None:
    alone = costs_after(lab, 0)
    for name, cost in alone.items():
        report(f"alone: {name}", f"{cost:,.2f}")
    for at_a_time in (500, DELETED):
        for name, cost in costs_after(lab, at_a_time).items():
            report(f"{at_a_time:,} at a time: {name}", f"{cost:,.2f}, or {cost / alone[name]:.2f} times")


def costs_after(lab: Lab, at_a_time: int) -> Costs:
    live = Workload.of(LIVE_EVENTS, LIVE)
    short = {role: topic_plans.TUNING[role] | {"segment.ms": "10000"} for role in ("snapshots", "recommendations")}
    with lab.loaded(live) as app:
        with mock.patch.dict(topic_plans.TUNING, short):
            app.apply(live.campaigns)
        running = start_all(app)
        wait_until_learned(app)
        for first in range(0, DELETED, at_a_time) if at_a_time else ():
            come_and_go(app, live, [f"headline-{number}" for number in range(first, first + at_a_time)])
        wait_for(lambda: app.published() == live.campaigns.keys(), 300)
        time.sleep(SETTLE_SECONDS)
        costs = of_running(app, running) | of_commands(app, live, lab.repeats)
        for process in running.values():
            process.stop()
        for name, process in start_all(app).items():
            costs[f"{name}, CPU-seconds to start"] = cpu_seconds(process)
            costs[f"{name}, MB after a start"] = resident_bytes(process) / 1e6
        return costs


def start_all(app: KafkaApp) -> dict[str, WorkerProcess]:
    """`serve` is a client with a port."""
    return {
        "worker": app.start(*WORKER).wait_until_ready(),
        "ui": ServeProcess(app, command=UI).wait_until_ready(),
        "serve": ServeProcess(app).wait_until_ready(),
    }


def come_and_go(app: KafkaApp, live: Workload, names: list[str]) -> None:
    """Each is deleted by a command of its own."""
    app.apply({name: {"ads": ["A", "B", "C"]} for name in names})
    shown = [
        impression(number, "ABC"[number % 3], name, visitor=number + 1)
        for number in range(IMPRESSIONS_EACH)
        for name in names
    ]
    app.send(shown, [click(0, name) for name in names])
    wait_until_learned(app)
    if len(names) == DELETED:
        wait_for(lambda: len(app.published()) == LIVE + DELETED, 300)
    app.apply(live.campaigns, prune=True)
    layout, ends = existing_layout(app.cluster, app.settings), input_ends(app.cluster, app.settings)
    with closing(app.cluster.writer()) as writer:
        for name in names:
            entry = Entry(layout.shards, app.clock.now_ms(), Delete(campaigns=[name], ends=ends), layout.address)
            writer.send(layout.journal.name, record.encode(entry), partition=shard_of(name, layout.shards))
        writer.flush()


def of_running(app: KafkaApp, running: dict[str, WorkerProcess]) -> Costs:
    before = {name: cpu_seconds(process) for name, process in running.items()}
    time.sleep(IDLE_SECONDS)
    costs = {f"{name}, CPU-seconds idle": cpu_seconds(process) - before[name] for name, process in running.items()}
    costs |= {f"{name}, MB": resident_bytes(process) / 1e6 for name, process in running.items()}
    worker, serve, scrapes = running["worker"], running["serve"], []
    for _ in range(21):
        began, (_, text) = cpu_seconds(worker), worker.get("/metrics")
        scrapes.append(cpu_seconds(worker) - began)
    costs["/metrics, CPU-seconds for 20"], costs["/metrics, kB"] = sum(scrapes[1:]), len(text) / 1000
    assert isinstance(serve, ServeProcess)
    costs["flags in a bulk evaluation"] = len(serve.request(FLAGS, {})[1]["flags"])
    costs["snapshots, kB"] = snapshot_megabytes(app) * 1000
    return costs


def of_commands(app: KafkaApp, live: Workload, repeats: int) -> Costs:
    file, export = app.folder / "campaigns.json", app.folder / "export.json"
    file.write_text(json.dumps({"campaigns": live.campaigns}))
    commands = {"status": [], "apply": [str(file)], "changes": [], "export": [str(export)]}
    costs = {f"{name}, CPU-seconds": command_cpu(app, repeats, name, *more) for name, more in commands.items()}
    return costs | {"an export, kB": export.stat().st_size / 1000}
