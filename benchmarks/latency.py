"""From sending an event to reading a recommendation that reflects it, and the cost of choosing an ad."""

import itertools
import json
import subprocess
import sys
import time
import timeit
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import closing

import numpy as np

from adbandit import Client
from adbandit._kafka import Connection, connect
from benchmarks.journals import CAMPAIGNS
from benchmarks.lab import CLIENTS, Lab, report, resident_bytes
from tests.rigs import KafkaApp, click, impression

WINDOW_SECONDS = 5


def round_trips(app: KafkaApp, seconds: float, answers: Callable[[dict[str, int], int], bool]) -> list[float]:
    """Sends one event at a time, through the light client so that the probe itself costs little."""
    settings, times = app.settings, []
    cluster = connect(Connection(bootstrap_servers=settings.bootstrap_servers, client="confluent"))
    ends = cluster.end_offsets(app.partitions(settings.topic("recommendations")))
    with closing(cluster.reader(ends)) as reader, closing(cluster.writer()) as writer:
        reader.poll(0.5)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            number, sent_at = len(times) + 1, time.perf_counter()
            event = impression(str(uuid.uuid4()), f"ad-{number % 10}", "probe", impressions=number)
            writer.send(settings.impressions_topic, event)
            while not any(
                answers(message, number)
                for batch in reader.poll(0.5)
                for message in map(json.loads, batch.values)
                if message["campaign"] == "probe"
            ):
                assert time.monotonic() < deadline + 30, "no answer"
            times.append((time.perf_counter() - sent_at) * 1000)
            time.sleep(0.005)
    return times


def reflects(message: dict[str, int], number: int) -> bool:
    return message["impressions"] >= number


def quiet(lab: Lab) -> None:
    for client, policy in itertools.product(CLIENTS, ("adaptive", "ucb")):
        with lab.app(client=client) as app:
            app.apply({"probe": CAMPAIGNS["campaign-0"] | {"policy": policy}})
            shown = [impression(n, f"ad-{n % 10}", "probe") for n in range(1000)]
            app.send(shown, [click(n, "probe") for n in range(0, 1000, 21)])  # So that the policy has work to do.
            worker = app.start()
            app.wait_until_read(1048)
            ours = np.median(round_trips(app, 6, lambda message, number: reflects(message, number + 1000)))
            worker.kill()
            hops = [app.settings.impressions_topic, *map(app.settings.topic, ("journal", "recommendations"))]
            command = [sys.executable, "-m", "benchmarks.bare", "relay", client, app.settings.bootstrap_servers, *hops]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
                try:
                    relay.stdout.readline()
                    bare = np.median(round_trips(app, 6, reflects))
                finally:
                    relay.kill()
        report(
            f"quiet median, {client}, {policy}",
            f"{ours:.1f} ms, {ours / bare:.2f} times a relay's {bare:.1f}",
            "1.5 times",
        )


def steady(lab: Lab) -> None:
    """The first run lasts ten windows after memory has filled, to show whether it stays flat."""
    memory = under_load(lab, "kafka-python", campaigns=100, windows=12)
    report("memory in each of ten full windows, MB", " ".join(f"{each:.0f}" for each in memory), "flat")
    under_load(lab, "confluent", campaigns=100, windows=4)
    under_load(lab, "kafka-python", campaigns=10, windows=4)


def under_load(lab: Lab, client: str, campaigns: int, windows: int, per_second: int = 10_000) -> list[float]:
    with lab.app(client=client) as app:
        app.apply(
            {name: spec | {"window_seconds": WINDOW_SECONDS} for name, spec in CAMPAIGNS.items()}, grace_seconds=0
        )
        worker, settings = app.start().wait_until_ready(), app.settings
        batching = {"linger.ms": 5}  # The default of Kafka's own producers.
        cluster = connect(
            Connection(bootstrap_servers=settings.bootstrap_servers, client="confluent", client_options=batching)
        )
        reader = cluster.reader(cluster.end_offsets(app.partitions(settings.topic("recommendations"))))
        writer, random = cluster.writer(), np.random.default_rng(0)
        unanswered: dict[str, deque[tuple[int, float]]] = defaultdict(deque)
        sent, delays, memory, began = 0, [], [], time.perf_counter()
        while (now := time.perf_counter() - began) < windows * WINDOW_SECONDS:
            while sent < now * per_second:
                campaign = f"campaign-{sent % campaigns}"
                event = impression(sent, f"ad-{sent // campaigns % 10}", campaign)
                writer.send(settings.impressions_topic, event, campaign.encode())
                if random.random() < 0.02:
                    writer.send(settings.clicks_topic, click(sent, campaign))
                unanswered[campaign].append((sent // campaigns + 1, now))
                sent += 1
            time.sleep(0.005)
            for message in (json.loads(value) for batch in reader.poll(0) for value in batch.values):
                waiting, now = unanswered[message["campaign"]], time.perf_counter() - began
                while waiting and waiting[0][0] <= message["impressions"]:
                    delays.append((now - waiting.popleft()[1]) * 1000)
            if now > (len(memory) + 2) * WINDOW_SECONDS and len(memory) < 10:
                writer.flush()
                memory.append(resident_bytes(worker) / 1e6)
        reader.close()
        writer.close()
    median, tail = np.percentile(delays, [50, 99])
    report(
        f"at {per_second:,} a second, {client}, {campaigns} campaigns",
        f"median {median:.0f} ms, 99th percentile {tail:.0f}",
        "500 ms",
    )
    return memory


def choose(lab: Lab) -> None:
    with lab.app() as app:
        app.apply(CAMPAIGNS)
        app.start().wait_until_ready()
        river = float(lab.peer("river_pull.py"))
        with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id) as client:
            assert client.choose("campaign-0")
            for name, options in {
                "choose": {},
                "choose with a key": {"key": "user-123456"},
                "choose among 5 eligible": {"eligible": [f"ad-{n}" for n in range(5)]},
            }.items():
                call = timeit.Timer(lambda options=options: client.choose("campaign-0", **options))
                ours = min(call.repeat(5, 10_000)) * 100
                report(name, f"{ours:.1f} µs, {river / ours:.0f} times as fast as River's {river:.0f}", "5 times")
