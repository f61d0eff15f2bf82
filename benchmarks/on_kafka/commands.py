"""What each command costs on a small and a large installation of month-old campaigns."""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from statistics import median
from typing import NamedTuple

from benchmarks.installations import ADS, SPEC, install
from benchmarks.on_kafka.lab import Lab, cpu_seconds, report, resident_bytes
from benchmarks.on_kafka.live import traffic
from consumer.storage.state import starting_points
from consumer.storage.topics import existing_layout
from tests.support.rigs import KafkaApp, clean_environment, wait_for

SIZES = (10, 2_000)
PER_SECOND, TRAFFIC_SECONDS = 500, 220  # Long enough for snapshots that are no longer kept.
READ_WHOLE = 500  # Campaigns, for the commands that need every history.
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


def command_cpu(app: KafkaApp, repeats: int, *arguments: str) -> float:
    return median(cost_of(app, *arguments).cpu_seconds for _ in range(repeats))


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
            with traffic(app, names, PER_SECOND, with_sales=True):
                time.sleep(TRAFFIC_SECONDS)
            report(f"their worker at {PER_SECOND} a second", f"{resident_bytes(worker) / 1e6:.0f} MB")
            worker.kill()
            wait_for(lambda app=app: not app.cluster.client_ids(app.settings.app_id))
            report_costs(app, f"among {size:,}", commands_on(app, names[3], names[4]))


def moving_everything(lab: Lab) -> None:
    with lab.app() as old, lab.app() as new:
        install(old, READ_WHOLE)
        label, file = f"of {READ_WHOLE} campaigns", str(old.folder / "export.json")
        report_costs(old, label, [["export", file], ["report", "--all", "--csv", str(old.folder / "all.csv")]])
        new.with_conversions()
        report_costs(new, label, [["import", file], ["pause", "campaign-0"]])
        for app, kind in ((old, "counted"), (new, "imported")):
            worker = app.start()
            wait_for(lambda worker=worker: worker.get("/readyz")[0] == 200, 600)
            worker.stop()
            restarted = app.start().wait_until_ready()
            sizes = f"{snapshot_megabytes(app):.0f} MB of snapshots, {resident_bytes(restarted) / 1e6:.0f} MB of memory"
            report(f"{READ_WHOLE} {kind} campaigns", sizes)
            restarted.stop()
        report_costs(old, label, [["reshard", "3"]])


def status_as_json(lab: Lab) -> None:
    with lab.app() as app:
        install(app, READ_WHOLE)
        seconds = command_cpu(app, lab.repeats, "status", "--json")
    report(f"status --json, {READ_WHOLE} month-old campaigns", f"{seconds:.1f} CPU-seconds")
