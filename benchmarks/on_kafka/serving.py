"""Requests a second of `adbandit serve`, by turns with empty endpoints on the same server."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.on_kafka.lab import Lab, cpu_seconds, report
from tests.support.rigs import wait_for
from tests.support.serving import FLAGS, TOKEN, ServeProcess

ADS = [f"ad-{number}" for number in range(10)]
TURNS_PER_REPEAT, TURN_SECONDS = 3, 1
SCRIPT = """
wrk.method = "POST"
wrk.body = [[{body}]]
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {token}"
"""
EVALUATION = {"context": {"targetingKey": "visitor-1"}}
DECISION = {"campaign": "summer", "key": "visitor-1"}
STARLETTE = "empty, starlette"


class Case(NamedTuple):
    server: ServeProcess
    path: str
    body: dict[str, Any]
    connections: int = 32


def load(case: Case, folder: Path) -> tuple[float, float]:
    """Requests per second, and per CPU-second of the server. Both include sending what was recorded."""
    server, script = case.server, folder / "request.lua"
    script.write_text(SCRIPT.format(body=json.dumps(case.body), token=TOKEN))
    before = cpu_seconds(server)
    command = ["wrk", "-t1", f"-c{case.connections}", f"-d{TURN_SECONDS}s", "-s", script, server.url + case.path]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert not re.search("Non-2xx|Socket errors", output), output
    [requests], [rate] = re.findall(r"(\d+) requests in", output), re.findall(r"Requests/sec: +(\S+)", output)
    seconds, ended = int(requests) / float(rate), time.monotonic()
    while case.body.get("record") and server.metric("adbandit_serve_waiting_impressions"):
        time.sleep(0.01)
    seconds += time.monotonic() - ended
    return int(requests) / seconds, int(requests) / (cpu_seconds(server) - before)


def clicks(count: int) -> dict[str, Any]:
    return {"clicks": [{"impression_id": f"{number:032}", "campaign": "summer"} for number in range(count)]}


def against_empty(lab: Lab) -> None:
    if not shutil.which("wrk"):
        sys.exit("The part `serve` needs wrk, such as Debian's package of that name.")
    with lab.app() as app:
        app.apply({"summer": {"ads": ADS, "holdout": 0.05}})
        worker, serve = app.start(), ServeProcess(app, TOKEN).wait_until_ready()
        wait_for(lambda: "value" in serve.evaluate("summer")[1])
        worker.stop()
        cases = {
            "OFREP": Case(serve, f"{FLAGS}/summer", EVALUATION),
            "decisions": Case(serve, "/v1/decisions", DECISION),
            "decisions, recorded": Case(serve, "/v1/decisions", DECISION | {"record": True}),
        }
        for kind in ("starlette", "bare"):
            command = [sys.executable, "-m", "benchmarks.on_kafka.empty", kind]
            empty = ServeProcess(app, command=command).wait_until_ready()
            cases[f"empty, {kind}"] = Case(empty, "/v1/decisions", DECISION)
        cases["events, 1 a batch"] = Case(serve, "/v1/events", clicks(1))
        cases["events, 1 a batch, one caller"] = Case(serve, "/v1/events", clicks(1), connections=1)
        cases["events, 1,000 a batch"] = Case(serve, "/v1/events", clicks(1000), connections=2)
        serve.decide(record=True)  # These two make the connections to Kafka.
        serve.send(**clicks(1))
        turns = [
            {name: load(case, app.folder) for name, case in cases.items()}
            for _ in range(lab.repeats * TURNS_PER_REPEAT)
        ]
        assert serve.metric("adbandit_serve_requests_total", outcome="default") == 0
        assert serve.metric("adbandit_serve_api_requests_total", outcome="default") == 0
        assert serve.metric("adbandit_serve_recorded_impressions_total", outcome="lost") == 0
    for column, unit in enumerate(("second", "CPU-second")):
        for name in cases:
            text = f"{median(turn[name][column] for turn in turns):,.0f}"
            if not name.startswith(("events", STARLETTE)):
                shares = [turn[name][column] / turn[STARLETTE][column] for turn in turns]
                text += f"; {median(shares):.2f} of Starlette's ({min(shares):.2f} to {max(shares):.2f})"
            report(f"{name}: requests a {unit}", text)
