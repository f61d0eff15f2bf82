"""Times each call of the client, in a process of its own. routes.py runs it: BOOTSTRAP_SERVERS APP_ID CAMPAIGN."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from adbandit import Client

CALLS, IDLE_SECONDS = 2_000, 30
CONTEXT = {"device": "device-0"}


def microseconds(call: Callable[[int], object]) -> str:
    began = time.thread_time()
    for number in range(CALLS):
        call(number)
    return f"{(time.thread_time() - began) / CALLS * 1e6:.1f} µs"


def measure(servers: str, app_id: str, campaign: str) -> dict[str, str]:
    topics = {f"{role}_topic": f"{app_id}.{role}" for role in ("impressions", "clicks", "conversions")}
    began = time.process_time()
    client = Client(servers, app_id=app_id, wait_seconds=120, **topics)
    found = {"start-up": f"{time.process_time() - began:.2f} CPU-seconds"}
    choice = client.choose(campaign)
    assert choice

    began = time.process_time()
    time.sleep(IDLE_SECONDS)
    found["background"] = f"{(time.process_time() - began) / IDLE_SECONDS:.1%} of a core"
    found["memory"] = f"{int(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0]) / 1000:.0f} MB"

    calls: dict[str, Callable[[int], object]] = {
        "choose": lambda number: client.choose(campaign, number),
        "choose with context": lambda number: client.choose(campaign, number, context=CONTEXT),
        "choose among two": lambda number: client.choose(campaign, number, ["ad-0", "ad-1"]),
        "choose_many of three": lambda number: client.choose_many(campaign, 3, number),
        "impression": lambda number: client.impression(choice, f"client-{number}"),
        "click": lambda number: client.click(campaign, f"client-{number}"),
        "conversion": lambda number: client.conversion(campaign, f"client-{number}", number, "9.90"),
    }
    found |= {name: microseconds(call) for name, call in calls.items()}
    began = time.monotonic()
    client.close()
    assert not client.dropped_events
    return found | {"close, which sends what is left": f"{time.monotonic() - began:.2f} s"}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
