"""What the age of the weights costs, when ads are served in real time through Kafka and nobody waits for the worker."""

import time
from pathlib import Path

import numpy as np

from adbandit import Client
from benchmarks.on_kafka.lab import Lab, cpu_seconds, report
from tests.support.rigs import wait_for

RATES = np.array([0.2, 0.12, 0.1, 0.08, 0.05])
ADS = [f"ad-{number}" for number in range(len(RATES))]
SECONDS, TICK_SECONDS = 60, 0.02


def in_real_time(lab: Lab) -> None:
    for policy in ("adaptive", "thompson", "ucb"):
        report(f"clicks lost by a campaign, {policy}", regret(lab, policy))


def regret(lab: Lab, policy: str, campaigns: int = 50, per_second: int = 1500, checkout: Path | None = None) -> str:
    """Half way, the best ad and the worst change places. `checkout` holds another version of the worker."""
    names, random = [f"campaign-{number}" for number in range(campaigns)], np.random.default_rng(0)
    lost, served, impressions = np.zeros((2, campaigns)), 0, SECONDS * per_second
    with lab.app() as app:
        app.apply({name: {"ads": ADS, "policy": policy} for name in names})
        worker, settings = app.start(cwd=checkout).wait_until_ready(), app.settings
        topics = {"impressions_topic": settings.impressions_topic, "clicks_topic": settings.clicks_topic}
        with Client(settings.bootstrap_servers, app_id=settings.app_id, client="confluent", **topics) as client:
            wait_for(lambda: all(map(client.choose, names)))
            began, cpu_before = time.monotonic(), cpu_seconds(worker)
            while served < impressions:
                time.sleep(TICK_SECONDS)
                while served < min((time.monotonic() - began) * per_second, impressions):
                    half, campaign = 2 * served // impressions, int(random.integers(campaigns))
                    choice = client.choose(names[campaign], served)
                    rate = (RATES[::-1] if half else RATES)[ADS.index(choice.ad)]
                    client.impression(choice, served)
                    if random.random() < rate:
                        client.click(names[campaign], served)
                    lost[half, campaign] += RATES.max() - rate
                    served += 1
            share = (cpu_seconds(worker) - cpu_before) / SECONDS
    first, second = (f"{half.mean():.1f} ± {half.std() / campaigns**0.5:.1f}" for half in lost)
    return f"{first} from the start, {second} after the change, for {share:.2f} of a core"
