"""From a PUT to the first decision of `serve`, among few campaigns and among 10,000, and many PUTs at once."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.on_kafka.lab import Lab, cpu_seconds, report
from consumer.web.ui.service import repeating
from tests.support.campaigns_api import Caller, UiProcess
from tests.support.rigs import KafkaApp, impression, wait_for
from tests.support.serving import ServeProcess

DEFINITION = {"ads": [f"ad-{number}" for number in range(4)]}
PUTS, SECONDS_APART = 70, 0.5  # Together longer than the 30 s after which a worker publishes everything again.
CALLERS, BURST = 50, 500


def new_campaigns(lab: Lab) -> None:
    for campaigns in (50, 10_000):
        with lab.app() as app:
            _measure(app, campaigns)


def _measure(app: KafkaApp, campaigns: int) -> None:
    app.apply({f"campaign-{number}": DEFINITION for number in range(campaigns)})
    app.start().wait_until_ready()
    serve, ui = ServeProcess(app).wait_until_ready(), UiProcess(app)
    ui.process.wait_until_ready()
    sample = [f"campaign-{number}" for number in range(0, campaigns, campaigns // 50)]
    wait_for(lambda: all(_is_served(serve, name) for name in sample), 300)

    def trickle() -> float:
        now = time.time_ns()
        app.send([impression(f"{now}-{n}", "ad-0", f"campaign-{(now + n) % campaigns}") for n in range(100)])
        return 1

    with repeating(trickle):
        answered, served = zip(*(_until_served(ui, serve, f"new-{number}") for number in range(PUTS)), strict=True)
        report(f"among {campaigns:,}: a PUT", _spread(answered))
        report(f"among {campaigns:,}: from the PUT to a decision", _spread(served))

        servers = [ui, UiProcess(app)]
        servers[1].process.wait_until_ready()
        began, cpu_before = time.perf_counter(), sum(cpu_seconds(each.process) for each in servers)
        with ThreadPoolExecutor(CALLERS) as pool:
            seconds = list(pool.map(lambda number: _put(servers[number % 2], f"burst-{number}"), range(BURST)))
        rate = BURST / (time.perf_counter() - began)
        report(f"among {campaigns:,}: PUTs of {CALLERS} callers to two servers", f"{_spread(seconds)}; {rate:.0f}/s")
        cpu = sum(cpu_seconds(each.process) for each in servers) - cpu_before
        report(f"among {campaigns:,}: CPU time of both servers for each of those", f"{1000 * cpu / BURST:.0f} ms")


def _is_served(serve: ServeProcess, name: str) -> bool:
    status, answer = serve.evaluate(name, targetingKey="visitor")
    return status == 200 and answer.get("value") in DEFINITION["ads"]


def _put(ui: Caller, name: str) -> float:
    began = time.perf_counter()
    answer = ui.call("PUT", name, DEFINITION)
    assert answer.status == 201, answer.body
    return time.perf_counter() - began


def _until_served(ui: Caller, serve: ServeProcess, name: str) -> tuple[float, float]:
    time.sleep(SECONDS_APART)
    began = time.perf_counter()
    answered = _put(ui, name)
    while not _is_served(serve, name):
        assert time.perf_counter() - began < 60
        time.sleep(0.02)
    return answered, time.perf_counter() - began


def _spread(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"
