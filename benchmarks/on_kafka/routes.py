"""Every route of `ui`, `serve` and the worker's probes, and every call of the client, on four installations.

A route's figure is the server's CPU time for a request, with its background work meanwhile.
"""

import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks.installations import install
from benchmarks.on_kafka.lab import Lab, cpu_seconds, peak_bytes, report, wait_until_learned
from consumer.web.ui.service import repeating
from policies.counts.zone import DAY_MS
from tests.support.campaigns_api import UiProcess
from tests.support.rigs import KafkaApp, WorkerProcess, click, impression, wait_for
from tests.support.serving import FLAGS, ServeProcess

CAMPAIGN = "campaign-3"  # The one that is asked for.
MONTH_OLD, EVENTS_PER_SECOND = 2_000, 500
ROUTE_SECONDS, BACKGROUND_SECONDS = 1, 30
PAGES = [
    "/healthz",
    "/readyz",
    "/",
    "/?q=campaign&sort=gain",
    *(f"/campaigns/{CAMPAIGN}{query}" for query in ("", "?by=hour", "?from=2001-01-01", "?format=html")),
    *(f"/campaigns/{CAMPAIGN}?format=csv{query}" for query in ("", "&by=hour", "&table=ads")),
    "/openapi.json",
    "/v1/campaigns",
    f"/v1/campaigns/{CAMPAIGN}",
    f"/v1/campaigns/{CAMPAIGN}/result",
    "/?format=csv",
    "/v1/campaigns?show=winner",
]


def plain(app: KafkaApp, campaigns: int, ads: int, days: int) -> list[str]:
    """Each ad has had an impression on each day."""
    app.with_conversions()
    names, ad_names = [f"campaign-{3 + number}" for number in range(campaigns)], [f"ad-{n}" for n in range(ads)]
    app.apply({name: {"ads": ad_names} for name in names})
    now_ms = app.clock.now_ms()
    times = range(now_ms - days * DAY_MS, now_ms, DAY_MS)
    shown = list(enumerate(itertools.product(times, names, ad_names)))
    app.send(
        [impression(id, ad, name, timestamp=at) for id, (at, name, ad) in shown],
        [click(id, name, timestamp=at) for id, (at, name, _) in shown[::23]],
    )
    return names


INSTALLATIONS: dict[str, Callable[[KafkaApp], list[str]]] = {
    "small": partial(plain, campaigns=5, ads=3, days=30),
    "month-old": partial(install, campaigns=MONTH_OLD),
    "10,000 small": partial(plain, campaigns=10_000, ads=3, days=3),
    "1,000 ads": partial(plain, campaigns=1, ads=1_000, days=100),
}


def every_route(lab: Lab) -> None:
    for label, fill in INSTALLATIONS.items():
        with lab.app() as app:
            report("installation", label)
            names = fill(app)
            worker = app.start()
            wait_for(lambda worker=worker: worker.get("/readyz")[0] == 200, 600)
            wait_until_learned(app)
            wait_for(lambda app=app, names=names: len(app.published()) == len(names), 600)
            with repeating(partial(_send_a_second, app, itertools.cycle(names), itertools.count())):
                for path in ("/healthz", "/readyz"):
                    _time(f"worker {path}", worker, lambda path=path, worker=worker: worker.get(path)[0])
                _of_the_client(app)
                _of_serve(app)
                _of_ui(app)


def _send_a_second(app: KafkaApp, names: "itertools.cycle[str]", ids: "itertools.count[int]") -> float:
    with closing(app.cluster.writer()) as writer:
        for _ in range(EVENTS_PER_SECOND):
            number = next(ids)
            writer.send(app.settings.impressions_topic, impression(f"live-{number}", f"ad-{number % 3}", next(names)))
        writer.flush()
    return 1


def _of_the_client(app: KafkaApp) -> None:
    arguments = app.settings.bootstrap_servers, app.settings.app_id, CAMPAIGN
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.on_kafka.client_calls", *arguments])
    for name, figure in json.loads(output).items():
        report(f"client, {name}", figure)


def _of_serve(app: KafkaApp) -> None:
    serve = ServeProcess(app)
    _time_the_start("serve", serve)
    for path in ("/healthz", "/readyz", "/metrics", "/openapi.json"):
        _time(f"serve {path}", serve, lambda path=path: serve.get(path)[0])
    event = {"impression_id": "posted", "campaign": CAMPAIGN, "ad": "ad-0"}
    _time("serve /v1/decisions", serve, lambda: serve.decide(CAMPAIGN, key="visitor")[0])
    _time("serve /v1/decisions, recorded", serve, lambda: serve.decide(CAMPAIGN, record=True)[0])
    _time("serve /v1/events", serve, lambda: serve.send(impressions=[event])[0])
    _time("serve, one flag", serve, lambda: serve.evaluate(CAMPAIGN, targetingKey="visitor")[0])
    _time("serve, all flags", serve, lambda: serve.request(FLAGS, {"context": {"targetingKey": "visitor"}})[0])
    report("serve, peak memory", f"{peak_bytes(serve) / 1e6:.0f} MB")
    serve.stop()


def _of_ui(app: KafkaApp) -> None:
    ui = UiProcess(app)
    _time_the_start("ui", ui.process)
    _time("ui, the first CSV of the list", ui.process, lambda: ui.request("GET", "/?format=csv").status, seconds=0)
    time.sleep(65)  # Until it no longer takes the list for watched.
    _time_the_background("ui, with nobody looking", ui.process)
    with repeating(lambda: 5 if ui.request("GET", "/").status == 200 else 0):
        _time_the_background("ui, with the list open", ui.process)
    for path in PAGES:
        _time(f"ui {path}", ui.process, lambda path=path: ui.request("GET", path).status)
    names, made = (f"new-{number}" for number in itertools.count()), []

    def put() -> int:
        made.append(next(names))
        return ui.call("PUT", made[-1], {"ads": ["A", "B"]}).status

    _time("ui, the first PUT", ui.process, put, seconds=0)
    _time("ui PUT", ui.process, put)
    actions = itertools.cycle(["/pause", "/resume"])
    _time("ui pause and resume", ui.process, lambda: ui.call("POST", made[0], {}, next(actions)).status)
    _time("ui DELETE", ui.process, lambda: ui.call("DELETE", made.pop()).status, seconds=0)
    report("ui, peak memory", f"{peak_bytes(ui.process) / 1e6:.0f} MB")


def _time_the_start(name: str, server: WorkerProcess) -> None:
    wait_for(lambda: server.get("/readyz")[0] == 200, 600)
    report(f"{name}, until ready", f"{cpu_seconds(server):.1f} CPU-seconds")


def _time_the_background(name: str, server: WorkerProcess) -> None:
    before = cpu_seconds(server)
    time.sleep(BACKGROUND_SECONDS)
    report(name, f"{(cpu_seconds(server) - before) / BACKGROUND_SECONDS:.1%} of a core")


def _time(name: str, server: WorkerProcess, request: Callable[[], int | None], seconds: float = ROUTE_SECONDS) -> None:
    before, began, statuses = cpu_seconds(server), time.monotonic(), [request()]
    while time.monotonic() - began < seconds:
        statuses.append(request())
    cpu, waited = ((each / len(statuses)) for each in (cpu_seconds(server) - before, time.monotonic() - began))
    report(name, f"{1000 * cpu:,.1f} ms of CPU, {1000 * waited:,.1f} ms in all, status {set(statuses)}")
