"""From sending an event to reading a recommendation that reflects it, and the cost of choosing an ad."""

import gc
import itertools
import json
import subprocess
import sys
import time
import timeit
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from confluent_kafka import Producer

from adbandit import Client
from adbandit._kafka import Connection, connect
from adbandit._kafka.api import Reader
from benchmarks.on_kafka.lab import CLICK_RATE, CLIENTS, Lab, Workload, report, resident_bytes, wait_until_learned
from policies.bandits.policy import Advice, Beliefs, Departure
from policies.serving.published import context, rule
from tests.support.rigs import KafkaApp, WorkerProcess, click, impression, recommendation, wait_for

WINDOW_SECONDS = 5
PROBE_SECONDS = 4
# `adaptive` costs more as a campaign's history gains periods.
AGES = {"new": 10, "a month old": 30 * 86_400}


@contextmanager
def probe(app: KafkaApp, linger_ms: int) -> Iterator[tuple[Producer, Reader]]:
    """Sends and reads with confluent-kafka and without pauses of its own, which would count as latency."""
    settings = app.settings
    producer = Producer(
        {"bootstrap.servers": settings.bootstrap_servers, "linger.ms": linger_ms, "socket.nagle.disable": True}
    )
    cluster = connect(Connection(bootstrap_servers=settings.bootstrap_servers, client="confluent"))
    with closing(cluster.reader(cluster.end_offsets(app.partitions(settings.topic("recommendations"))))) as reader:
        for topic in settings.input_topics:
            producer.produce(topic, impression(0, campaign="undeclared"))
        assert producer.flush(30) == 0
        reader.poll(0.5)
        gc.disable()
        try:
            yield producer, reader
        finally:
            gc.enable()
    assert producer.flush(30) == 0


def messages(reader: Reader, timeout_seconds: float) -> Iterator[dict[str, Any]]:
    return (json.loads(value) for batch in reader.poll(timeout_seconds) for value in batch.values if value)


def round_trips(app: KafkaApp, campaign: str, impressions: int = 0) -> list[float]:
    """Sends one event at a time. Each carries the count that answers it, which is all that a relay needs."""
    times: list[float] = []
    with probe(app, linger_ms=0) as (producer, reader):
        deadline = time.monotonic() + PROBE_SECONDS
        while time.monotonic() < deadline:
            count, sent_at = impressions + len(times) + 1, time.perf_counter()
            event = impression(str(uuid.uuid4()), f"ad-{count % 10}", campaign, impressions=count)
            producer.produce(app.settings.impressions_topic, event)
            while not any(m["campaign"] == campaign and m["impressions"] >= count for m in messages(reader, 0.5)):
                assert time.monotonic() < deadline + 30, "no answer"
            times.append((time.perf_counter() - sent_at) * 1000)
            time.sleep(0.005)
    return times


def start_with_history(app: KafkaApp, campaigns: int, age: str, **spec: object) -> tuple[WorkerProcess, dict[str, int]]:
    """Returns the worker, once it has learned the history, and each campaign's impressions so far."""
    events = 3_000 * campaigns
    history = Workload.of(events, campaigns, per_second=events / AGES[age])
    app.apply({name: own | spec for name, own in history.campaigns.items()}, grace_seconds=0)
    history.send(app)
    worker = app.start().wait_until_ready()
    wait_until_learned(app)
    shown = {name: sum(history.counts[name, ad, False] for ad in own["ads"]) for name, own in history.campaigns.items()}
    return worker, shown


def quiet(lab: Lab) -> None:
    cases = [*(("adaptive", age) for age in AGES), ("ucb", "new")]
    for client, (policy, age) in itertools.product(CLIENTS, cases):
        pairs = [beside_a_relay(lab, client, policy, age) for _ in range(lab.repeats)]
        ours, bare = np.median(pairs, axis=0)
        result = f"{ours:.1f} ms, {ours / bare:.2f} times a relay's {bare:.1f}"
        report(f"quiet median, {client}, {policy}, {age}", result)


def beside_a_relay(lab: Lab, client: str, policy: str, age: str) -> tuple[float, float]:
    with lab.app(client=client) as app:
        worker, shown = start_with_history(app, 1, age, policy=policy)
        ours = np.median(round_trips(app, "campaign-0", shown["campaign-0"]))
        worker.kill()
        hops = [app.settings.impressions_topic, *map(app.settings.topic, ("journal", "recommendations"))]
        command = [
            sys.executable,
            "-m",
            "benchmarks.on_kafka.bare",
            "relay",
            client,
            app.settings.bootstrap_servers,
            *hops,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
            try:
                relay.stdout.readline()
                return ours, np.median(round_trips(app, "campaign-0"))
            finally:
                relay.kill()


def steady(lab: Lab) -> None:
    for client, age in itertools.product(CLIENTS, AGES):
        runs = [under_load(lab, client, age, windows=4) for _ in range(lab.repeats)]
        median, tail = np.median([np.percentile(delays, [50, 99]) for delays, _ in runs], axis=0)
        result = f"median {median:.0f} ms, 99th percentile {tail:.0f}"
        report(f"at 10,000 a second, {client}, 100 campaigns, {age}", result)


def flat(lab: Lab) -> None:
    _, memory = under_load(lab, "kafka-python", "new", windows=13)
    report("memory in each of ten full windows, MB", " ".join(f"{each:.0f}" for each in memory[-10:]))


def under_load(lab: Lab, client: str, age: str, windows: int, per_second: int = 10_000) -> tuple[list[float], ...]:
    """Every impression's latency in milliseconds, and the worker's megabytes in each window."""
    with lab.app(client=client) as app:
        worker, shown = start_with_history(app, 100, age, window_seconds=WINDOW_SECONDS)
        names, random, settings = list(shown), np.random.default_rng(0), app.settings
        unanswered: dict[str, deque[tuple[int, float]]] = defaultdict(deque)
        with probe(app, linger_ms=5) as (producer, reader):  # The default of Kafka's own producers.
            sent, delays, memory, began = 0, [], [], time.perf_counter()
            while (now := time.perf_counter() - began) < windows * WINDOW_SECONDS or any(unanswered.values()):
                assert now < windows * WINDOW_SECONDS + 30, "no answer"
                while sent < min(now, windows * WINDOW_SECONDS) * per_second:
                    campaign = names[sent % len(names)]
                    event = impression(sent, f"ad-{sent // len(names) % 10}", campaign)
                    producer.produce(settings.impressions_topic, event, campaign.encode())
                    if random.random() < CLICK_RATE:
                        producer.produce(settings.clicks_topic, click(sent, campaign))
                    shown[campaign] += 1
                    unanswered[campaign].append((shown[campaign], now))
                    sent += 1
                time.sleep(0.005)
                producer.poll(0)
                for message in messages(reader, 0):
                    waiting, now = unanswered[message["campaign"]], time.perf_counter() - began
                    while waiting and waiting[0][0] <= message["impressions"]:
                        delays.append((now - waiting.popleft()[1]) * 1000)
                if now > (len(memory) + 1) * WINDOW_SECONDS:
                    memory.append(resident_bytes(worker) / 1e6)
    return delays, memory


def choose(lab: Lab) -> None:
    with lab.app() as app:
        app.apply({str(size): {"ads": [f"ad-{n}" for n in range(size)]} for size in (10, 1000)})
        app.start().wait_until_ready()
        with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id) as client:
            ids = range(5000)  # So that the rule has beliefs to work with.
            shown = [impression(id, f"ad-{id % size}", str(size)) for size in (10, 1000) for id in ids]
            app.send(shown, [click(id, str(size)) for size in (10, 1000) for id in ids[::7]])
            wait_for(
                lambda: all((app.recommendation(name) or {}).get("clicks") == len(ids[::7]) for name in ("10", "1000"))
            )
            wait_for(lambda: client.choose(10) and client.choose(1000))
            time.sleep(1)
            key, five = "user-123456", [f"ad-{n}" for n in range(5)]
            lists = itertools.cycle(itertools.permutations([f"ad-{n}" for n in range(10)], 5))
            for name, size, call in (
                ("choose", 10, lambda: client.choose("10")),
                ("choose with a key", 10, lambda: client.choose("10", key)),
                ("choose among 5 eligible", 10, lambda: client.choose("10", eligible=five)),
                ("choose with a key among 5 eligible", 10, lambda: client.choose("10", key, five)),
                (
                    "choose with a key among 5 eligible, a new list each time",
                    10,
                    lambda: client.choose("10", key, next(lists)),
                ),
                ("choose_many of 3 with a key", 10, lambda: client.choose_many("10", 3, key)),
                ("choose with a key", 1000, lambda: client.choose("1000", key)),
            ):
                river = float(lab.peer("river_pull.py", size))
                ours = min(timeit.repeat(call, number=100_000 // size, repeat=5)) * 10 * size
                report(f"{name}, {size} ads", f"{ours:.1f} µs, {river / ours:.1f} times as fast as River's {river:.0f}")
    with_context(lab)


def with_context(lab: Lab) -> None:
    """Four features and a pair matter. The weights of a context that was seen before are kept."""
    ads, random = [f"ad-{n}" for n in range(10)], np.random.default_rng(0)
    terms = [(0,), (1,), (2,), (3,), (0, 1)]
    shapes = {term: (*[21 if len(term) == 1 else 13] * len(term), 10) for term in terms}
    departures = {
        t: Departure(random.normal(0, 0.2, s), np.full(s, 0.01), np.full(s[:-1], 1e6)) for t, s in shapes.items()
    }
    advice = Advice(np.full(10, 0.1), Beliefs(np.zeros(10), np.full(10, 0.01), 0.002, np.zeros(10, bool)), departures)
    names = {place: (f"feature-{place}", [f"value-{n}" for n in range(20)]) for place in range(4)}
    message = recommendation(
        dict.fromkeys(ads, 0.1),
        rule=rule(advice, ads, np.zeros(10), False),
        context=context(advice, ads, np.zeros(10), names),
    )
    with lab.app() as app:
        app.apply()
        with closing(app.cluster.writer()) as writer:
            writer.send(app.settings.topic("recommendations"), message, b"summer")
            writer.flush()
        with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id) as client:
            contexts = [{name: str(random.choice(values)) for name, values in names.values()} for _ in range(20_000)]
            river = float(lab.peer("river_pull.py", 10))
            for name, own in (("seen before", contexts[:100] * 200), ("new", contexts)):
                runs = timeit.repeat(
                    lambda own=own: [client.choose("summer", "user-123456", context=c) for c in own], number=1, repeat=5
                )
                ours = min(runs) / len(own) * 1e6
                report(
                    f"choose with a key and a context, {name}",
                    f"{ours:.1f} µs, {river / ours:.1f} times as fast as River",
                )
