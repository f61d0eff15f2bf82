"""What `ui` needs beside 30,000,000 remembered ids, and how soon it shows a command among them."""

import time

from benchmarks.on_kafka.journals import fill_journal
from benchmarks.on_kafka.lab import Lab, cpu_seconds, peak_bytes, report, wait_until_learned
from tests.support.campaigns_api import UiProcess
from tests.support.rigs import wait_for

IDS = 30_000_000


def many_ids(lab: Lab) -> None:
    """One `ui` runs while the journal is filled as fast as Kafka takes it. The next two start on that state."""
    with lab.app() as app:
        app.apply({})
        during = _ready(UiProcess(app), "on an empty app")
        began = time.monotonic()
        fill_journal(app, IDS, 2_000)
        report("ids written a second", f"{IDS / (time.monotonic() - began):,.0f}")
        _time_a_pause(during, "right after that")
        before_a_worker = _ready(UiProcess(app), "with no snapshot yet")
        app.start("--snapshot-interval", "10")
        wait_until_learned(app)
        for ui in (during, before_a_worker):
            wait_for(lambda ui=ui: _impressions(ui) == IDS, 120)
        afterwards = _ready(UiProcess(app), "from the snapshots")
        assert _impressions(afterwards) == IDS
        _time_a_pause(afterwards, "among the snapshots")
        for when, ui in (("throughout", during), ("before any snapshot", before_a_worker), ("afterwards", afterwards)):
            used = f"{peak_bytes(ui.process) / 1e6:.0f} MB, {cpu_seconds(ui.process):.1f} CPU-seconds"
            report(f"ui that ran {when}, peak memory and time", used)


def _ready(ui: UiProcess, when: str) -> UiProcess:
    began = time.monotonic()
    wait_for(lambda: ui.process.get("/readyz")[0] == 200, 300)
    report(f"ui ready, {when}", f"{time.monotonic() - began:.1f} s, {cpu_seconds(ui.process):.1f} CPU-seconds")
    return ui


def _impressions(ui: UiProcess) -> int:
    return sum(each["impressions"] for each in ui.request("GET", "/v1/campaigns?page_size=1000").body["campaigns"])


def _time_a_pause(ui: UiProcess, when: str) -> None:
    for action in ("/resume", "/pause"):  # The first change also reads the outlines.
        began = time.monotonic()
        assert ui.call("POST", "campaign-0", {"ad": "ad-0"}, action).status == 200
        assert ui.call("GET", "campaign-0", action="/result").body["ads"]["ad-0"]["paused"] == (action == "/pause")
        report(f"POST {action} until the result shows it, {when}", f"{time.monotonic() - began:.2f} s")
