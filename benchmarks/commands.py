"""What each command costs on a small and a large installation of month-old campaigns."""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from typing import NamedTuple

import numpy as np

from benchmarks.installations import ADS, SPEC, contexts, install
from benchmarks.lab import Lab, cpu_seconds, report, resident_bytes
from consumer.storage.state import starting_points
from consumer.storage.topics import existing_layout
from tests.support.rigs import KafkaApp, clean_environment, click, conversion, impression, wait_for

SIZES = (10, 2_000)
PER_SECOND, TRAFFIC_SECONDS = 500, 220  # Long enough for snapshots that are no longer kept.
MOVED_CAMPAIGNS = 500
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000)
"""


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float


def cost_of(app: KafkaApp, *arguments: str) -> Cost:
    command = [sys.executable, "-c", METER, sys.executable, "-m", "consumer", *arguments]
    done = subprocess.run(command, env=clean_environment() | app.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return Cost(*map(float, done.stdout.split()))


def send_traffic(app: KafkaApp, names: list[str], seconds: float) -> None:
    """Evenly over the campaigns, ten times a second. Three in a hundred are clicked, and a tenth of those sell."""
    random, began, each_time = np.random.default_rng(0), time.monotonic(), PER_SECOND // 10
    writer = app.cluster.writer()
    for turn in range(int(seconds * 10)):
        for context in contexts(random, each_time):
            id, name, luck = str(uuid.uuid4()), names[random.integers(len(names))], random.random()
            events = [impression(id, ADS[random.integers(len(ADS))], name, context=context)]
            if luck < 0.03:
                events.append(click(id, name))
            if luck < 0.003:
                events.append(conversion(id, value=30, campaign=name))
            for topic, event in zip(app.settings.input_topics, events, strict=False):
                writer.send(topic, event, id.encode())
        writer.flush()
        time.sleep(max(0, began + turn / 10 - time.monotonic()))
    writer.close()


def snapshot_megabytes(app: KafkaApp) -> float:
    layout = existing_layout(app.cluster, app.settings)
    origins = starting_points(app.cluster, layout, range(layout.shards), depth=None)
    snapshots = [origin.snapshot for origin in origins if origin.snapshot]
    return sum(len(each.body) + sum(len(blob.read()) for blob in each.blobs.values()) for each in snapshots) / 1e6


def commands_on(app: KafkaApp, name: str, other: str) -> list[list[str]]:
    file = app.folder / "one.json"
    file.write_text(json.dumps({"campaigns": {name: SPEC | {"ads": [*ADS, uuid.uuid4().hex]}}}))
    an_hour_ago = time.strftime("%Y-%m-%dT%H:00", time.gmtime(time.time() - 3600))
    return [
        ["status", name],
        ["status", name, "--by", "hour"],
        ["report", name, "--html", str(app.folder / "report.html")],
        ["pause", name],
        ["resume", name],
        ["apply", str(file)],
        ["exclude", name, "--from", an_hour_ago, "--to", "now"],
        ["reset", name],
        ["undo", name],
        ["reset", name, "--feature", "device"],
        ["changes", name],
        ["retire", other],
        ["delete", other],
        ["changes"],
        ["check"],
        ["status"],
    ]


def report_costs(app: KafkaApp, label: str, commands: list[list[str]]) -> None:
    least = min(cost_of(app, "--help").cpu_seconds for _ in range(3))
    for arguments in commands:
        seconds, megabytes = cost_of(app, *arguments)
        words = " ".join(word for word in arguments if not word.startswith(tempfile.gettempdir()))
        report(
            f"{words}, {label}", f"{seconds:.1f} CPU-seconds, {seconds / least:.1f} times --help, {megabytes:.0f} MB"
        )


def among_many(lab: Lab) -> None:
    """The worker is killed first, which leaves a tail in the journal."""
    for size in SIZES:
        with lab.app() as app:
            names = install(app, size)
            worker = app.start()
            wait_for(lambda worker=worker: worker.get("/readyz")[0] == 200, 600)
            report(f"a restore of {size:,} campaigns", f"{cpu_seconds(worker):.1f} CPU-seconds")
            send_traffic(app, names, TRAFFIC_SECONDS)
            report(f"their worker at {PER_SECOND} a second", f"{resident_bytes(worker) / 1e6:.0f} MB")
            worker.kill()
            wait_for(lambda app=app: not app.cluster.client_ids(app.settings.app_id))
            report_costs(app, f"among {size:,}", commands_on(app, names[3], names[4]))


def moving_everything(lab: Lab) -> None:
    with lab.app() as old, lab.app() as new:
        install(old, MOVED_CAMPAIGNS)
        label, file = f"of {MOVED_CAMPAIGNS} campaigns", str(old.folder / "export.json")
        report_costs(old, label, [["export", file], ["report", "--all", "--csv", str(old.folder / "all.csv")]])
        new.with_conversions()
        report_costs(new, label, [["import", file], ["pause", "campaign-0"]])
        for app, kind in ((old, "counted"), (new, "imported")):
            worker = app.start()
            wait_for(lambda worker=worker: worker.get("/readyz")[0] == 200, 600)
            worker.stop()
            restarted = app.start().wait_until_ready()
            sizes = f"{snapshot_megabytes(app):.0f} MB of snapshots, {resident_bytes(restarted) / 1e6:.0f} MB of memory"
            report(f"{MOVED_CAMPAIGNS} {kind} campaigns", sizes)
            restarted.stop()
        report_costs(old, label, [["reshard", "3"]])
