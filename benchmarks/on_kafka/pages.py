"""How long a page takes with 10,000 campaigns of 10 ads, and with 1,000 ads over a year, while events arrive."""

import statistics
import sys
import time

from benchmarks.on_kafka.lab import Lab, Workload, peak_bytes, report, wait_until_learned
from consumer.web.ui.service import repeating
from policies.counts.zone import DAY_MS
from tests.support.rigs import click, impression, wait_for
from tests.support.serving import ServeProcess

ADS, DAYS, REQUESTS = 1000, 365, 20
PAGES = {
    "the list": "/",
    "the list, searched and sorted": "/?q=campaign&sort=gain&page=100",
    "a campaign of 10 ads": "/campaigns/campaign-7",
    "a campaign of 1,000 ads": "/campaigns/wide",
    "the same, for a range": "/campaigns/wide?from=2001-01-01",
}


def page_speed(lab: Lab) -> None:
    """The pages are asked for as soon as the state is read, while the verdicts are still being worked out."""
    workload = Workload.of(lab.events, 10_000, per_second=lab.events / (7 * 86_400))
    with lab.loaded(workload) as app:
        app.apply(workload.campaigns | {"wide": {"ads": [f"ad-{n}" for n in range(ADS)]}})
        times = [app.clock.now_ms() - (DAYS - n // ADS) * DAY_MS for n in range(ADS * DAYS)]
        app.send(
            [impression(n, f"ad-{n % ADS}", "wide", timestamp=at) for n, at in enumerate(times)],
            [click(n, "wide", timestamp=times[n]) for n in range(0, len(times), 23)],
        )
        app.start("--client", "confluent").wait_until_ready()
        wait_until_learned(app)
        began, ui = time.monotonic(), ServeProcess(app, command=(sys.executable, "-m", "consumer", "ui"))
        wait_for(lambda: ui.get("/readyz")[0] == 200, 300)
        report("ui, until it has read the state", f"{time.monotonic() - began:.0f} s")

        def trickle() -> float:
            now = time.time_ns()
            app.send([impression(f"{now}-{n}", "ad-0", f"campaign-{(now + n) % 10_000}") for n in range(100)])
            return 1

        with repeating(trickle):
            for name, path in PAGES.items():
                seconds = [_timed(ui, path) for _ in range(REQUESTS)]
                report(name, f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
        report("ui, peak memory", f"{peak_bytes(ui) / 1e6:.0f} MB")


def _timed(ui: ServeProcess, path: str) -> float:
    time.sleep(0.1)
    began = time.perf_counter()
    assert ui.get(path)[0] == 200
    return time.perf_counter() - began
