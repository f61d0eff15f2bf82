"""10,000 campaigns of 10 ads: the cost of `status` and of a scrape."""

import statistics
import time

from benchmarks.on_kafka.commands import command_cpu
from benchmarks.on_kafka.lab import Lab, Workload, cpu_seconds, report, wait_until_learned
from tests.support.rigs import WorkerProcess, wait_for


def is_idle(worker: WorkerProcess) -> bool:
    before = cpu_seconds(worker)
    time.sleep(1)
    return cpu_seconds(worker) - before < 0.05


def many_campaigns(lab: Lab) -> None:
    """The events are spread over a week."""
    workload = Workload.of(lab.events, 10_000, per_second=lab.events / (7 * 86_400))
    with lab.loaded(workload) as app:
        app.apply(workload.campaigns)
        worker = app.start("--client", "confluent").wait_until_ready()
        wait_until_learned(app)
        wait_for(lambda: is_idle(worker), 300)
        scrapes = []
        for _ in range(lab.repeats):
            before, (_, text) = cpu_seconds(worker), worker.get("/metrics")
            scrapes.append(cpu_seconds(worker) - before)
        series = sum(not line.startswith("#") for line in text.splitlines())
        report("a scrape", f"{series:,} series, {len(text) / 1e6:.1f} MB, {statistics.median(scrapes):.1f} CPU-seconds")
        worker.stop()
        baseline, ours = (command_cpu(app, lab.repeats, argument) for argument in ("--help", "status"))
        report("status", f"{ours:.1f} CPU-seconds, {ours / baseline:.1f} times --help")
