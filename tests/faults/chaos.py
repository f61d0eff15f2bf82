"""Three workers on real Kafka, under faults, against the oracle.

python -m tests.faults.chaos                 # 1,000,000 events, 24 faults
python -m tests.faults.chaos --brokers 3     # replication 3; the broker faults kill one of them
"""

import argparse
import itertools
import random
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import Producer

from adbandit._errors import Unavailable
from adbandit._kafka.connection import SESSION_TIMEOUT_MS
from producer_sim.brokers.find import Broker
from producer_sim.brokers.local import LocalKafka, free_ports
from tests.support import oracle
from tests.support.rigs import KafkaApp, wait_for

WINDOW_MS = 3_600_000
CAMPAIGNS = {f"c{n}": [f"ad {a}" for a in range(5)] for n in range(20)}
FAULTS = ("kill -9", "scale up", "freeze", "scale down", "kill broker", "kill -9")


def start_brokers(stack, folder, count):
    ports = free_ports(2 * count)
    voters = ",".join(f"{n}@127.0.0.1:{ports[count + n]}" for n in range(count))
    nodes = []
    for n in range(count):
        properties = {
            "node.id": n,
            "controller.quorum.voters": voters,
            "listeners": f"PLAINTEXT://127.0.0.1:{ports[n]},CONTROLLER://127.0.0.1:{ports[count + n]}",
            "offsets.topic.replication.factor": count,
        }
        nodes.append(LocalKafka(folder / f"broker-{n}", ports[n], properties))
        nodes[n].cluster_id = nodes[0].cluster_id
        stack.callback(nodes[n].stop, 0)
        nodes[n].launch()
    for node in nodes:
        node.wait_until_up()
    return nodes


def traffic(draw, events, buying=False):
    now, records, visitors = int(time.time() * 1000), [], itertools.count()
    shoppers = oracle.Shoppers(draw, CAMPAIGNS, WINDOW_MS)
    while len(records) < events:
        own = oracle.visit(draw, next(visitors), CAMPAIGNS, now + len(records), WINDOW_MS, buying)
        for record in own + [each[1:] for each in (shoppers.visit(now + 100 * len(records)) if buying else ())]:
            records.append((len(records) + draw.choice([0, 0, 50, events // 10]), record))
    return [record for _, record in sorted(records[:events], key=lambda pair: pair[0])]


def send(producer, settings, records, seconds):
    for start in range(0, len(records), 200):
        for kind, value in records[start : start + 200]:
            producer.produce(settings.input_topics[kind], value)
        producer.poll(0)
        time.sleep(seconds * 200 / len(records))


def wait_until_healthy(worker):
    try:
        wait_for(lambda: worker.get("/healthz")[0] == 200)
    except AssertionError:
        code = worker.process.poll()
        worker.process.send_signal(signal.SIGABRT)  # Its log then ends with where each thread was.
        worker.process.wait()
        raise AssertionError(f"The worker on port {worker.port} does not answer. Its exit code was {code}.") from None


def inject(fault, draw, app, workers, nodes):
    if fault == "scale up":
        workers.append(app.start())
    elif fault == "scale down":
        assert workers.pop(draw.randrange(len(workers))).stop() in (0, -signal.SIGTERM)
    elif fault == "kill -9":
        workers.pop(draw.randrange(len(workers))).kill()
        workers.append(app.start())
    elif fault == "freeze":
        process = draw.choice(workers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_MS / 1000 + 5)
        process.send_signal(signal.SIGCONT)
    else:
        for worker in workers:  # One that has never reached Kafka would exit, as it should.
            wait_until_healthy(worker)
        node = draw.choice(nodes)
        node.stop(0)
        time.sleep(15 if len(nodes) > 1 else 2)
        node.start()
    time.sleep(draw.uniform(2, 9))


def run(folder, events, faults, brokers=1, seed=0, **settings):
    draw = random.Random(seed)
    records = traffic(draw, events, buying=True)
    with ExitStack() as stack:
        nodes = start_brokers(stack, folder, brokers)
        address = ",".join(node.address for node in nodes)
        app = stack.enter_context(KafkaApp(Broker(address, ""), folder, snapshot_interval_seconds=3, **settings))
        app.with_conversions()
        spec, last = {"context": ["device", "size"], "reward": "revenue"}, list(CAMPAIGNS)[-1]
        app.apply(
            {name: {"ads": ads} | spec | oracle.selling(WINDOW_MS, name != last) for name, ads in CAMPAIGNS.items()}
        )
        journal = app.cluster.configs(app.settings.topic("journal"))
        assert journal["min.insync.replicas"] == ("2" if brokers == 3 else "1")
        workers = [app.start() for _ in range(3)]
        for worker in workers:
            worker.wait_until_ready()
        producer = Producer(
            {
                "bootstrap.servers": address,
                "enable.idempotence": True,
                "queue.buffering.max.messages": 0,
                "log_level": 0,
            }
        )
        plan = list(itertools.islice(itertools.cycle(FAULTS), faults))
        with ThreadPoolExecutor(1) as pool:
            for number, fault in enumerate(plan):
                share = records[number * events // faults : (number + 1) * events // faults]
                sending = pool.submit(send, producer, app.settings, share, 6)
                time.sleep(draw.uniform(0, 2))
                print(f"Fault {number + 1}: {fault}", flush=True)
                inject(fault, draw, app, workers, nodes)
                sending.result()
        assert producer.flush(120) == 0

        def finished():
            assert all(worker.process.poll() is None for worker in workers), "a worker exited"
            app.cluster.close()
            with suppress(Unavailable):
                return app.status()["ledger"]["read"] >= events

        wait_for(finished, 240)
        for worker in workers:
            worker.wait_until_ready()
        assert not any("Traceback" in worker.log for worker in app.workers)
        status = app.status()
        shown, clicks, orders = ([value for own, value in records if own == kind] for kind in range(3))
        segments, sales = {}, {}
        counts, ledger = oracle.expected(shown, clicks, CAMPAIGNS, WINDOW_MS, (), orders, segments, sales)
        in_vain = "orphan", "unclicked", "unattributed", "no_order"
        ledger["waiting"] = sum(ledger.pop(each, 0) for each in in_vain)  # The run is shorter than the window.
        assert (oracle.counts_in(status), oracle.segments_in(status), oracle.sales_in(status, app)) == (
            counts,
            segments,
            sales,
        )
        assert Counter(status["ledger"]) == ledger
        total = sum(shown for shown, _ in counts.values())
        wait_for(lambda: sum(worker.metric("adbandit_impressions_total") for worker in workers) == total)
    return f"Counts and ledger equal the oracle's after {dict(Counter(plan))}: {status['ledger']}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=24)
    parser.add_argument("--brokers", type=int, choices=[1, 3], default=1)
    parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        print(run(Path(folder), **vars(parser.parse_args())))
