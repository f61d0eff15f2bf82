"""The broker, the workloads and the bookkeeping that all measurements share."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from confluent_kafka import Producer
from platformdirs import user_cache_path

from adbandit._kafka.api import TopicPlan
from benchmarks.installations import FEATURES
from consumer.clock import iso_time
from producer_sim.brokers.find import Broker
from tests.support.rigs import KafkaApp, WorkerProcess, wait_for
from tests.worlds.audiences import MIXES

PEERS = Path(__file__).parents[1] / "peers"
CLIENTS = ("kafka-python", "confluent")
CLICK_RATE = 0.02
MAX_DELAY_MS = 4_000


@dataclass
class Workload:
    campaigns: dict[str, dict[str, Any]]
    records: list[tuple[int, str, str]] = field(default_factory=list)  # Which input topic, key, value.
    counts: Counter[tuple[str, str, bool]] = field(default_factory=Counter)  # by campaign, ad, is a click
    per_batch: int = 100  # The most records in a batch of Kafka's.

    @classmethod
    def of(cls, events: int, campaigns: int = 100, ads: int = 10, per_second: float = 10_000) -> "Workload":
        """The events end at about the present."""
        workload = cls({f"campaign-{c}": {"ads": [f"ad-{a}" for a in range(ads)]} for c in range(campaigns)})
        random, start_ms = np.random.default_rng(0), time.time() * 1000 - events / per_second * 1000
        draws = (random.integers(0, campaigns, events), random.integers(0, ads, events), random.random(events))
        for number, (c, a, luck) in enumerate(zip(*(draw.tolist() for draw in draws), strict=True)):
            shown_ms = int(start_ms + number / per_second * 1000)
            id, campaign, ad = str(uuid.uuid4()), f"campaign-{c}", f"ad-{a}"
            for is_click in (False, True)[: 1 + (luck < CLICK_RATE)]:
                if len(workload.records) == events:
                    return workload
                when = iso_time(shown_ms + is_click * (number % MAX_DELAY_MS))
                common = f'{{"impression_id": "{id}", "campaign": "{campaign}", "timestamp": "{when}"'
                workload.records.append((is_click, id, f"{common}}}" if is_click else f'{common}, "ad": "{ad}"}}'))
                workload.counts[campaign, ad, is_click] += 1
        return workload

    def with_context(self) -> "Workload":
        random, records = np.random.default_rng(1), []
        values = zip(
            *(random.choice(len(mix), len(self.records), p=mix).tolist() for mix in MIXES.values()), strict=True
        )
        for (is_click, key, value), own in zip(self.records, values, strict=True):
            context = json.dumps({name: f"{name}-{code}" for name, code in zip(FEATURES, own, strict=False)})
            records.append((is_click, key, value if is_click else f'{value[:-1]}, "context": {context}}}'))
        campaigns = {name: spec | {"context": FEATURES} for name, spec in self.campaigns.items()}
        return replace(self, campaigns=campaigns, records=records)

    def with_eligible(self, different_lists: int) -> "Workload":
        """Each list has about half of the ads, and the one that was shown."""
        random, records = np.random.default_rng(2), []
        ads = np.array(next(iter(self.campaigns.values()))["ads"])
        lists = [ads[flags].tolist() for flags in random.random((different_lists, len(ads))) < 0.5]
        for (kind, key, value), at in zip(self.records, random.integers(0, len(lists), len(self.records)), strict=True):
            eligible = "" if kind else json.dumps(sorted({*lists[at], json.loads(value)["ad"]}))
            records.append((kind, key, value if kind else f'{value[:-1]}, "eligible": {eligible}}}'))
        return replace(self, records=records)

    def with_visitors(self) -> "Workload":
        """Each sees a campaign about three times."""
        people = np.random.default_rng(3).integers(0, len(self.records) // len(self.campaigns) // 3, len(self.records))
        records = [
            (kind, key, value if kind else f'{value[:-1]}, "visitor": "visitor-{person}"}}')
            for (kind, key, value), person in zip(self.records, people.tolist(), strict=True)
        ]
        return replace(self, records=records)

    def with_conversions(self) -> "Workload":
        """One click in ten has one."""
        records = []
        for number, (kind, key, value) in enumerate(self.records):
            records.append((kind, key, value))
            if kind and number % 10 == 0:
                records.append((2, key, f'{value[:-1]}, "conversion_id": "{number}", "value": {number % 9000 / 100}}}'))
        campaigns = {name: spec | {"reward": "revenue"} for name, spec in self.campaigns.items()}
        return replace(self, campaigns=campaigns, records=records)

    def with_customers(self) -> "Workload":
        """Each sees about ten impressions, and one in a hundred is followed by an order that names only them."""
        people, records = np.random.default_rng(4).integers(0, len(self.records) // 10, len(self.records)), []
        for number, ((kind, key, value), person) in enumerate(zip(self.records, people.tolist(), strict=True)):
            records.append((kind, key, value if kind else f'{value[:-1]}, "customer": "customer-{person}"}}'))
            if not kind and number % 100 == 0:
                order = {"conversion_id": number, "timestamp": json.loads(value)["timestamp"]}
                sale = order | {"customer": f"customer-{person}", "value": number % 9000 / 100 + 5}
                events = [sale, order | {"value": -5}] if number % 2000 == 0 else [sale]
                records += [(2, key, json.dumps(event)) for event in events]
        selling = {"reward": "revenue", "view_window_seconds": 86_400}
        return replace(self, campaigns={name: spec | selling for name, spec in self.campaigns.items()}, records=records)

    def as_from_many_servers(self) -> "Workload":
        """Events of 800 bytes, most of which nobody reads, in batches of five."""
        page = {"url": "https://shop.example/" + "shoes/" * 14, "title": "The summer sale, with all sizes in stock"}
        visit = {"agent": "Mozilla/5.0 (X11; Linux x86_64) " * 4, "page": page, "address": "192.0.2.1"}
        unread = json.dumps({"visit": visit, "properties": {f"p{number}": number for number in range(29)}})
        records = [(kind, key, f"{value[:-1]}, {unread[1:]}") for kind, key, value in self.records]
        return replace(self, records=records, per_batch=5)

    def keyed_by_campaign(self) -> "Workload":
        records = [(is_click, json.loads(value)["campaign"], value) for is_click, _, value in self.records]
        return replace(self, records=records)

    def send(self, app: KafkaApp) -> None:
        batching = {"queue.buffering.max.messages": 0, "linger.ms": 50, "batch.num.messages": self.per_batch}
        room = {"queue.buffering.max.kbytes": 4 << 20}
        producer = Producer({"bootstrap.servers": app.settings.bootstrap_servers} | batching | room)
        topics = app.settings.input_topics
        for kind, key, value in self.records:
            producer.produce(topics[kind], value, key)
        assert producer.flush(600) == 0

    def check(self, app: KafkaApp) -> None:
        status = app.status()  # Only once, since it judges every campaign.
        ledger = status["ledger"]
        assert ledger["read"] == sum(ledger.get(outcome, 0) for outcome in ("counted", "shared"))
        for name, campaign in status["campaigns"].items():
            for ad, row in campaign["ads"].items():
                assert row["clicks"] == self.counts[name, ad, True]
                assert row["impressions"] == self.counts[name, ad, False]


@dataclass
class Lab:
    broker: Broker
    events: int
    slow_peer_events: int
    repeats: int
    peers_python: Path

    @contextmanager
    def app(self, **settings: Any) -> Iterator[KafkaApp]:
        with ExitStack() as stack:
            app = KafkaApp(self.broker, Path(stack.enter_context(tempfile.TemporaryDirectory())), **settings)
            try:
                yield app
            finally:
                with redirect_stdout(io.StringIO()):  # The workers' logs.
                    app.__exit__()

    @contextmanager
    def loaded(self, workload: Workload) -> Iterator[KafkaApp]:
        """An app whose input topics hold the workload."""
        with self.app() as app:
            if any(kind == 2 for kind, _, _ in workload.records):
                app.with_conversions()
            for topic in app.settings.input_topics:
                app.cluster.create(TopicPlan(topic, 4, 1, {}))
            workload.send(app)
            yield app

    @contextmanager
    def reading(self, inputs: KafkaApp, client: str) -> Iterator[KafkaApp]:
        """A new app on another's input topics."""
        with self.app(client=client) as app:
            own = {
                name: getattr(app.settings, name) for name in ("impressions_topic", "clicks_topic", "conversions_topic")
            }
            app.configure(**{name: getattr(inputs.settings, name) for name in own})
            try:
                yield app
            finally:
                app.configure(**own)  # So that the shared inputs outlive it.

    def peer(self, script: str, *arguments: object) -> str:
        command = [self.peers_python, PEERS / script, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]


def peers_python(requirements: str = "requirements") -> Path:
    """Peers get environments of their own, since they pin their own versions of our libraries."""
    folder = user_cache_path("adbandit") / f"peers-{requirements}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--requirement", PEERS / f"{requirements}.txt"], check=True)
    return folder / "bin/python"


def report(name: str, value: object) -> None:
    print(f"| {name} | {value} |", flush=True)


def cpu_seconds(worker: WorkerProcess) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(worker: WorkerProcess) -> int:
    return int(Path(f"/proc/{worker.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_bytes(worker: WorkerProcess) -> int:
    return int(Path(f"/proc/{worker.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def wait_until_learned(app: KafkaApp) -> None:
    """Goes by the group's commits, which costs the worker nothing."""
    for topics in (app.settings.input_topics, [app.settings.topic("journal")]):
        ends = app.cluster.end_offsets([partition for topic in topics for partition in app.partitions(topic)])

        def reached(ends: dict[Any, int] = ends) -> bool:
            committed = app.cluster.committed(app.settings.app_id, ends)
            return all(committed.get(partition, [0])[0] >= end for partition, end in ends.items())

        wait_for(reached, 600)
