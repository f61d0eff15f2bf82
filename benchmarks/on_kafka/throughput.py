"""Events per CPU-second: against the peers, and as the state and the number of campaigns grow."""

import itertools
import json
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from adbandit._kafka.api import TopicPlan
from benchmarks.on_kafka.journals import fill_journal
from benchmarks.on_kafka.lab import CLIENTS, Lab, Workload, cpu_seconds, report, wait_until_learned
from tests.support.release import RELEASES, unpack_release
from tests.support.rigs import KafkaApp, wait_for

RELEASE = RELEASES["0.1.0"]


def worker_cpu(
    lab: Lab, inputs: KafkaApp, workload: Workload, client: str, workers: int = 1, code: Path | None = None
) -> list[float]:
    """From the first `apply` until everything is learned. Starting the process is left out, as for the peers."""
    with lab.reading(inputs, client) as app:
        running = [app.start(cwd=code).wait_until_ready() for _ in range(workers)]
        wait_for(lambda: all(worker.metric("adbandit_shard_ready") == 4 // workers for worker in running))
        before = [cpu_seconds(worker) for worker in running]
        lines = (
            f"campaigns.{name}.{key} = {spec[key]!r}\n" for name, spec in workload.campaigns.items() for key in spec
        )
        (app.folder / "campaigns.toml").write_text("".join(lines))
        app.run("apply", app.folder / "campaigns.toml", cwd=code)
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
    command = [sys.executable, "-m", "benchmarks.on_kafka.bare", "read", *arguments]
    return json.loads(subprocess.check_output(command))["cpu"]


def medians(lab: Lab, runs: dict[str, Callable[[], float]]) -> dict[str, float]:
    """The runs take turns, so that a slow minute on the machine does not fall on one of them."""
    rounds = [{name: run() for name, run in runs.items()} for _ in range(lab.repeats)]
    rates = {name: sorted(each[name] for each in rounds) for name in runs}
    for name, own in rates.items():
        report(f"{name}, events per CPU-second", f"{statistics.median(own):,.0f} ({own[0]:,.0f} to {own[-1]:,.0f})")
    return {name: statistics.median(own) for name, own in rates.items()}


def against_peers(lab: Lab) -> None:
    full, short = Workload.of(lab.events), Workload.of(lab.slow_peer_events)
    with lab.loaded(full) as inputs, lab.loaded(short) as few:
        runs = {}
        for client in CLIENTS:
            runs[f"adbandit, {client}"] = lambda c=client: lab.events / worker_cpu(lab, inputs, full, c)[0]
            runs[f"bare read, {client}"] = lambda c=client: lab.events / bare_cpu(inputs, lab.events, c)
        runs |= {
            "hand-made, per poll": lambda: lab.events / peer_cpu(lab, inputs, full, "handmade.py", "poll"),
            "hand-made, per event": lambda: lab.slow_peer_events / peer_cpu(lab, few, short, "handmade.py", "event"),
        }
        rates = medians(lab, runs)
    for client in CLIENTS:
        for name in ("hand-made, per poll", "hand-made, per event", f"bare read, {client}"):
            report(f"{client} over {name}", f"{rates[f'adbandit, {client}'] / rates[name]:.2f}")


def against_quix(lab: Lab) -> None:
    """Keyed by campaign, Quix Streams needs no repartitioning, which is its best case. adbandit takes any key."""
    for key in ("campaign", "impression id"):
        full, short = Workload.of(lab.events), Workload.of(lab.slow_peer_events)
        if key == "campaign":
            full, short = full.keyed_by_campaign(), short.keyed_by_campaign()
        with lab.loaded(full) as inputs, lab.loaded(short) as few:
            runs = {
                f"{client}, keyed by {key}": lambda c=client, w=full: lab.events / worker_cpu(lab, inputs, w, c)[0]
                for client in CLIENTS
            }
            quix = f"Quix Streams, keyed by {key}"
            runs[quix] = lambda w=short, k=key: lab.slow_peer_events / peer_cpu(lab, few, w, "quix.py", k)
            rates = medians(lab, runs)
        for name in runs.keys() - {quix}:
            report(f"{name}, over Quix Streams", f"{rates[name] / rates[quix]:.1f}")


def against_release(lab: Lab) -> None:
    workload = Workload.of(lab.events)
    with lab.loaded(workload) as inputs, TemporaryDirectory() as folder:
        versions = {"now": None, RELEASE: unpack_release(Path(folder), RELEASE)}
        runs = {
            f"{client}, {version}": lambda c=client, at=code: (
                lab.events / worker_cpu(lab, inputs, workload, c, code=at)[0]
            )
            for client in CLIENTS
            for version, code in versions.items()
        }
        rates = medians(lab, runs)
    for client in CLIENTS:
        report(f"{client}, now over {RELEASE}", f"{rates[f'{client}, now'] / rates[f'{client}, {RELEASE}']:.2f}")


def with_features(lab: Lab) -> None:
    plain = Workload.of(lab.events)
    workloads = {"plain": plain, "with three features": plain.with_context()}
    workloads["with those and revenue"] = workloads["with three features"].with_conversions()
    workloads["with visitors"] = plain.with_visitors()
    workloads["with orders by customer"] = plain.with_customers()
    workloads["with eligible ads"] = plain.with_eligible(different_lists=1000)
    with ExitStack() as stack:
        inputs = {name: stack.enter_context(lab.loaded(workload)) for name, workload in workloads.items()}
        runs = {
            f"{client}, {name}": lambda c=client, n=name, w=own: len(w.records) / worker_cpu(lab, inputs[n], w, c)[0]
            for client in CLIENTS
            for name, own in workloads.items()
        }
        rates = medians(lab, runs)
    for client, name in itertools.product(CLIENTS, list(workloads)[1:]):
        report(f"{client}, {name}, over plain", f"{rates[f'{client}, {name}'] / rates[f'{client}, plain']:.2f}")


def shapes(lab: Lab) -> None:
    """With confluent-kafka, where our own work is the larger share."""
    events, runs = lab.events // 2, {}
    with ExitStack() as stack:
        for name, shape in {
            "100 campaigns": (100, 10),
            "10,000 campaigns": (10_000, 10),
            "1,000 ads": (1, 1000),
        }.items():
            inputs = stack.enter_context(lab.loaded(workload := Workload.of(events, *shape)))
            runs[name] = lambda i=inputs, w=workload: events / worker_cpu(lab, i, w, "confluent")[0]
        rates = medians(lab, runs)
    usual = rates.pop("100 campaigns")
    for name, rate in rates.items():
        report(f"speed with {name}, against 100 campaigns of 10", f"{rate / usual:.2f}")


def sharing(lab: Lab) -> None:
    for campaigns in (100, 1):
        with lab.loaded(workload := Workload.of(lab.events // 2, campaigns)) as inputs:
            for client in CLIENTS:
                used = sorted(worker_cpu(lab, inputs, workload, client, workers=2))
                shares = " and ".join(f"{each / sum(used):.0%}" for each in used)
                report(f"CPU of two workers, {client}, campaigns: {campaigns}", shares)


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
    report("cost per event at 10,000,000 ids, against 1,000,000", f"{cpu[1] / cpu[0]:.2f}")
