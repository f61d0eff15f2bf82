"""Tests subjects on a tenth of a made-up list, and sends the best to the rest. See newsletter.md."""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from adbandit import Client

CAMPAIGN = f"newsletter-{int(time.time())}"
CLICK_RATES = {"Our January offers": 0.04, "Your coat is 30% off until Sunday": 0.12, "New in this week": 0.05}
WAIT = timedelta(seconds=float(sys.argv[1]) if sys.argv[1:] else 20)  # For a real list, a few hours.
# The workers' settings, where they are not the defaults.
KEYS = ("bootstrap_servers", "app_id", "impressions_topic", "clicks_topic")
SETTINGS = {key: os.environ[name] for key in KEYS if (name := f"ADBANDIT_{key.upper()}") in os.environ}

sent: Counter[str] = Counter()


def adbandit(*arguments: str, given: str = "") -> str:
    return subprocess.run(["adbandit", *arguments], input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def send(client: Client, subscriber: str, subjects: list[str] | None = None) -> None:
    choice = client.choose(CAMPAIGN, key=subscriber, eligible=subjects)
    if choice is None:
        sys.exit(f"{CAMPAIGN} is not being served. Is a worker running?")
    impression_id = client.impression(choice)
    sent[choice.ad] += 1  # Here you would send the e-mail, with the impression's id in its links.
    if random.random() < CLICK_RATES[choice.ad]:
        client.click(CAMPAIGN, impression_id)


subscribers = [f"subscriber-{number}" for number in range(20_000)]
random.shuffle(subscribers)
tenth, rest = subscribers[: len(subscribers) // 10], subscribers[len(subscribers) // 10 :]

definition = {
    "ads": list(CLICK_RATES),
    "policy": "uniform",
    "window_seconds": 86_400,
    "ends": (datetime.now(UTC) + WAIT).isoformat(),
    "after_end": "leader",
    "keep_days": 30,
}
adbandit("apply", "-", given=json.dumps({"campaigns": {CAMPAIGN: definition}}))
with Client(**SETTINGS) as client:
    for subscriber in tenth:
        send(client, subscriber)
print(f"The test went to {dict(sent)}.")

while not (result := json.loads(adbandit("status", CAMPAIGN, "--json"))["campaigns"][CAMPAIGN])["ended"]:
    time.sleep(WAIT.total_seconds() / 10)
print(result["summary"])
if result["leader"] is None:
    sys.exit("The subjects could not be compared, so the rest was not sent.")

sent.clear()
with Client(**SETTINGS) as client:
    for subscriber in rest:
        send(client, subscriber, [result["leader"]])
print(f"The rest got {dict(sent)}.")
