"""Events per CPU-second beside Apache Flink, which is the fastest peer. It needs a JDK and Maven."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from benchmarks.on_kafka.lab import CLIENTS, PEERS, Lab, Workload, report
from benchmarks.on_kafka.throughput import medians, worker_cpu
from producer_sim.brokers.java import find_java
from producer_sim.brokers.maven import fetch_artifacts
from tests.support.rigs import KafkaApp

VERSION = "2.2.1"
ARTIFACTS = [
    *(f"org.apache.flink:flink-{part}:{VERSION}" for part in ("clients", "streaming-java", "connector-base")),
    "org.apache.flink:flink-connector-kafka:5.0.0-2.2",
]
# Of Java's collectors, this one takes the least CPU. The heap is large enough for it never to collect in full.
JAVA_OPTIONS = ["-XX:+UseSerialGC", "-Xms4g", "-Xmx4g"]


def flink_rate(inputs: KafkaApp, workload: Workload) -> float:
    jars = fetch_artifacts("Flink", ARTIFACTS, user_cache_path("adbandit") / f"flink-{VERSION}")
    programs, events, settings = Path(find_java().home, "bin"), len(workload.records), inputs.settings
    with TemporaryDirectory() as folder:
        classes = ["-cp", f"{folder}{os.pathsep}{jars / '*'}"]
        source = PEERS / "FlinkCounts.java"
        subprocess.run([programs / "javac", *classes, "-d", folder, source], check=True)
        arguments = [settings.bootstrap_servers, *settings.input_topics, str(events), Path(folder).as_uri()]
        command = [programs / "java", *JAVA_OPTIONS, f"-Djava.io.tmpdir={folder}", *classes, "FlinkCounts", *arguments]
        result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    clicks = sum(is_click for is_click, _, _ in workload.records)
    assert (result["impressions"], result["clicks"]) == (events - clicks, clicks)
    return events / 2 / result["cpu"]


def against_flink(lab: Lab) -> None:
    small = Workload.of(lab.events)
    for name, workload in {"140 bytes, 100 to a batch": small, "800 bytes, 5": small.as_from_many_servers()}.items():
        with lab.loaded(workload) as inputs:
            runs = {
                f"{name}, {client}": lambda c=client, w=workload: lab.events / worker_cpu(lab, inputs, w, c)[0]
                for client in CLIENTS
            }
            rates = medians(lab, runs | {f"{name}, Flink": lambda w=workload: flink_rate(inputs, w)})
        for ours in runs:
            report(f"{ours}, over Flink", f"{rates[ours] / rates[f'{name}, Flink']:.2f}")
