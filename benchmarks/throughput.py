"""Events per CPU-second: against the peers, and as the state and the number of campaigns grow."""

import json
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable

from adbandit._kafka.api import TopicPlan
from benchmarks.journals import fill_journal
from benchmarks.lab import CLIENTS, Lab, Workload, cpu_seconds, report, wait_until_learned
from tests.rigs import KafkaApp, wait_for

# The ratio to reach with each client.
TARGETS = {"Quix Streams": (4, 10), "hand-made, per event": (6, 15), "hand-made, per poll": (0.9, 2)}
BARE_TARGETS = (0.5, 0.3)


def worker_cpu(lab: Lab, inputs: KafkaApp, workload: Workload, client: str, workers: int = 1) -> list[float]:
    """From the first `apply` until everything is learned. Starting the process is left out, as for the peers."""
    with lab.reading(inputs, client) as app:
        running = [app.start().wait_until_ready() for _ in range(workers)]
        wait_for(lambda: all(worker.metric("adbandit_shard_ready") == 4 // workers for worker in running))
        before = [cpu_seconds(worker) for worker in running]
        app.apply(workload.campaigns)
        wait_until_learned(app)
        used = [cpu_seconds(worker) - start for worker, start in zip(running, before, strict=True)]
        for worker in running:
            worker.kill()
        workload.check(app)
        return used


def peer_cpu(lab: Lab, inputs: KafkaApp, workload: Workload, script: str, *mode: str) -> float:
    with lab.app() as scratch:
        output, settings = scratch.settings.topic("recommendations"), inputs.settings
        scratch.cluster.create(TopicPlan(output, 1, 1, {}))
        total = len(workload.records)
        result = json.loads(lab.peer(script, settings.bootstrap_servers, *settings.input_topics, output, total, *mode))
    clicks = sum(is_click for is_click, _, _ in workload.records)
    assert (result["impressions"], result["clicks"]) == (total - clicks, clicks)
    return result["cpu"]


def bare_cpu(inputs: KafkaApp, events: int, client: str) -> float:
    arguments = [client, inputs.settings.bootstrap_servers, *inputs.settings.input_topics, str(events)]
    return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.bare", "read", *arguments]))["cpu"]


def against_peers(lab: Lab) -> None:
    def rate(name: str, workload: Workload, cpu: Callable[[], float]) -> float:
        rates = sorted(len(workload.records) / cpu() for _ in range(lab.repeats))
        report(
            f"{name}, events per CPU-second", f"{statistics.median(rates):,.0f} ({rates[0]:,.0f} to {rates[-1]:,.0f})"
        )
        return statistics.median(rates)

    full, short = Workload.of(lab.events), Workload.of(lab.slow_peer_events)
    with lab.loaded(full) as inputs, lab.loaded(short) as few:
        ours = [rate(f"adbandit, {c}", full, lambda c=c: worker_cpu(lab, inputs, full, c)[0]) for c in CLIENTS]
        bare = [rate(f"bare read, {c}", full, lambda c=c: bare_cpu(inputs, lab.events, c)) for c in CLIENTS]
        runs = {
            "Quix Streams": (short, lambda: peer_cpu(lab, few, short, "quix.py")),
            "hand-made, per event": (short, lambda: peer_cpu(lab, few, short, "handmade.py", "event")),
            "hand-made, per poll": (full, lambda: peer_cpu(lab, inputs, full, "handmade.py", "poll")),
        }
        peers = {name: rate(name, *run) for name, run in runs.items()}
    for at, client in enumerate(CLIENTS):
        for name, theirs in peers.items():
            report(f"{client} over {name}", f"{ours[at] / theirs:.2f}", f"{TARGETS[name][at]} or more")
        report(f"{client} over its bare read", f"{ours[at] / bare[at]:.2f}", f"{BARE_TARGETS[at]} or more")


def shapes(lab: Lab) -> None:
    """With confluent-kafka, where our own work is the larger share."""
    events, cpu = lab.events // 2, {}
    for campaigns, ads in ((100, 10), (10_000, 10), (1, 1000)):
        workload = Workload.of(events, campaigns, ads)
        with lab.loaded(workload) as inputs:
            [cpu[campaigns]] = worker_cpu(lab, inputs, workload, "confluent")
            if campaigns == 1:
                shares = worker_cpu(lab, inputs, workload, "confluent", workers=2)
    report("speed with 10,000 campaigns, against 100", f"{cpu[100] / cpu[10_000]:.2f}", "0.5 or more")
    report("speed with 1,000 ads in one campaign", f"{cpu[100] / cpu[1]:.2f}", "0.5 or more")
    report("CPU of two workers on one campaign", " and ".join(f"{s / sum(shares):.0%}" for s in shares), "about half")


def growth(lab: Lab) -> None:
    workload, cpu = Workload.of(500_000), []
    for ids in (1_000_000, 10_000_000):
        with lab.app(client="confluent") as app:
            fill_journal(app, ids, 20_000)
            worker = app.start().wait_until_ready()
            wait_until_learned(app)
            worker.process.send_signal(signal.SIGSTOP)  # So that it meets a backlog.
            workload.send(app)
            before = cpu_seconds(worker)
            worker.process.send_signal(signal.SIGCONT)
            wait_until_learned(app)
            cpu.append(cpu_seconds(worker) - before)
            assert worker.metric("adbandit_records_total", outcome="counted") == ids + len(workload.records)
    report("cost per event at 10,000,000 ids, against 1,000,000", f"{cpu[1] / cpu[0]:.2f}", "1.5 or less")
