"""What live traffic costs a worker: in 100 busy campaigns, and in 2,000 old ones with features and revenue."""

import itertools
import json
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from adbandit._kafka import Connection, connect
from benchmarks import installations
from benchmarks.on_kafka.lab import CLICK_RATE, CLIENTS, Lab, Workload, cpu_seconds, report, wait_until_learned
from benchmarks.on_kafka.latency import AGES
from tests.support.rigs import KafkaApp, WorkerProcess, click, conversion, impression, wait_for

TICK_SECONDS = 0.005
WARM_UP_SECONDS, MEASURED_SECONDS = 8, 30
SCRAPE_SECONDS = 15


@contextmanager
def traffic(app: KafkaApp, names: list[str], per_second: float, with_sales: bool = False) -> Iterator[None]:
    """Sends impressions to random campaigns meanwhile. With sales, they also have a context."""
    settings, random, stop = app.settings, np.random.default_rng(0), threading.Event()
    producer = Producer({"bootstrap.servers": settings.bootstrap_servers})
    contexts = itertools.cycle(installations.contexts(random, 10_000))

    def send_one(name: str, ad: int, luck: float) -> None:
        id, fields = str(uuid.uuid4()), {"context": next(contexts)} if with_sales else {}
        producer.produce(settings.impressions_topic, impression(id, f"ad-{ad}", name, **fields), id)
        if luck < CLICK_RATE:
            producer.produce(settings.clicks_topic, click(id, name), id)
        if with_sales and luck < CLICK_RATE / 10:
            producer.produce(settings.conversions_topic, conversion(id, id, 40, name), id)

    def send() -> None:
        began, sent = time.monotonic(), 0
        while not stop.wait(TICK_SECONDS):
            count = int((time.monotonic() - began) * per_second) - sent
            for campaign, ad, luck in random.random((count, 3)).tolist():
                send_one(names[int(campaign * len(names))], int(ad * 10), luck)
            sent += count
            producer.poll(0)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()
        assert producer.flush(30) == 0


@contextmanager
def publications(app: KafkaApp) -> Iterator[dict[str, list[tuple[float, bool]]]]:
    """Notes when each campaign's recommendations arrive, and whether they have an ad to show."""
    seen: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    cluster = connect(Connection(bootstrap_servers=app.settings.bootstrap_servers, client="confluent"))
    stop = threading.Event()
    ends = cluster.end_offsets(app.partitions(app.settings.topic("recommendations")))

    def follow() -> None:
        with closing(cluster.reader(ends)) as reader:
            while not stop.is_set():
                for batch in reader.poll(0.1):
                    for message in map(json.loads, batch.values):
                        seen[message["campaign"]].append((time.monotonic(), message["ad"] is not None))

    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield seen
    finally:
        stop.set()
        follower.join()


def share_of_a_core(worker: WorkerProcess, seconds: float) -> float:
    before = cpu_seconds(worker)
    time.sleep(seconds)
    return (cpu_seconds(worker) - before) / seconds


def busy_campaigns(lab: Lab) -> None:
    for client, age, per_second in itertools.product(CLIENTS, AGES, (200, 10_000)):
        share = cost_of_traffic(lab, client, age, per_second)
        report(f"{per_second:,} a second in 100 campaigns, {client}, {age}", f"{share:.3f} of a core")


def cost_of_traffic(lab: Lab, client: str, age: str, per_second: int, checkout: Path | None = None) -> float:
    """`checkout` holds another version of the worker, to compare with."""
    events = 1_000 if age == "new" else 300_000
    history = Workload.of(events, per_second=events / AGES[age])
    with lab.app(client=client) as app:
        app.apply(history.campaigns)
        history.send(app)
        worker = app.start(cwd=checkout).wait_until_ready()
        wait_until_learned(app)
        with traffic(app, list(history.campaigns), per_second):
            time.sleep(WARM_UP_SECONDS)
            return share_of_a_core(worker, MEASURED_SECONDS)


def old_campaigns(lab: Lab, campaigns: int = 2_000, minutes: int = 7) -> None:
    """From the start of a worker, with a scrape and a `pause` every 15 s."""
    with lab.app() as app:
        names = installations.install(app, campaigns)
        with publications(app) as seen, traffic(app, names, campaigns / 4, with_sales=True):
            began, worker = time.monotonic(), app.start().wait_until_ready()
            scrapes, pauses, shares, verdicts_after = [], [], [], None
            for _ in range(minutes):
                minute_began, cpu_before = time.monotonic(), cpu_seconds(worker)
                for turn in range(1, 60 // SCRAPE_SECONDS + 1):
                    scrape_began, (_, text) = time.monotonic(), worker.get("/metrics")
                    scrapes.append(time.monotonic() - scrape_began)
                    if not verdicts_after and text.count("\nadbandit_verdict{") == campaigns:
                        verdicts_after = round(time.monotonic() - began)
                    pauses.append(time_to_pause(app, names[len(pauses)], seen))
                    time.sleep(max(0, minute_began + turn * SCRAPE_SECONDS - time.monotonic()))
                shares.append((cpu_seconds(worker) - cpu_before) / (time.monotonic() - minute_began))
            ended = time.monotonic()
    times = [[at for at, _ in seen[name]] + [ended] for name in names]
    report("share of a core, in each minute", " ".join(f"{share:.2f}" for share in shares))
    report("from the start until every campaign is published", f"{max(each[0] for each in times) - began:.0f} s")
    report("longest wait for a repeat", f"{max(np.diff(each).max(initial=0) for each in times):.1f} s")
    report("a pause is served in", f"median {np.median(pauses):.2f} s, at most {max(pauses):.2f}")
    report("from the start until every verdict is in a scrape", f"{verdicts_after} s" if verdicts_after else "never")
    report("a scrape", f"median {np.median(scrapes):.1f} s, at most {max(scrapes):.1f}")


def time_to_pause(app: KafkaApp, name: str, seen: dict[str, list[tuple[float, bool]]]) -> float:
    """From the end of the command."""
    app.command("pause", name, None, True)
    sent_at = time.monotonic()
    served_at = wait_for(lambda: next((at for at, has_ad in seen[name] if not has_ad), None), 120)
    return max(0, served_at - sent_at)
