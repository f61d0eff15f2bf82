"""An app to test against: in memory with a manual clock, or as real processes on real Kafka."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from adbandit._kafka import connect
from adbandit._kafka.scan import scan
from adbandit._money import as_decimal
from consumer.admin.backup.export import Export, export
from consumer.admin.backup.import_ import Options, import_
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.campaigns.exclude import exclude
from consumer.admin.status.read import case_of, read_status
from consumer.clock import Clock, iso_time
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import Settings, load_settings
from consumer.journal.rows import Kind
from consumer.storage.restore import StartingPoint
from consumer.storage.state import read_shards
from consumer.storage.topics import existing_layout
from consumer.worker.loop import Worker
from policies.counts.orders import exact_micros
from policies.counts.parts.sales import Sales
from producer_sim.brokers.find import remove_app, scratch_settings
from producer_sim.brokers.local import free_ports
from producer_sim.brokers.memory import MemoryCluster

T0 = 1_780_000_000_000
SUMMER = {"summer": {"ads": ["A", "B"]}}


class ManualClock(Clock):
    def __init__(self):
        self.ms = T0

    def now_ms(self):
        return self.ms

    def monotonic(self):
        return self.ms / 1000

    def thread_seconds(self):
        return self.monotonic()

    def sleep(self, seconds):
        self.ms += round(seconds * 1000)


class WrongClock(Clock):
    def __init__(self, right, off_by_seconds):
        self.right, self.off_by_seconds = right, off_by_seconds
        self.monotonic, self.thread_seconds, self.sleep = right.monotonic, right.thread_seconds, right.sleep

    def now_ms(self):
        return self.right.ms + self.off_by_seconds * 1000


def impression(id, ad="A", campaign="summer", **fields):
    return json.dumps({"impression_id": id, "campaign": campaign, "ad": ad, **fields}).encode()


def click(id, campaign="summer", **fields):
    return json.dumps({"impression_id": id, "campaign": campaign, **fields}).encode()


def conversion(id, conversion_id=None, value=None, campaign="summer", **fields):
    return click(id, campaign, conversion_id=conversion_id, value=value, **fields)


def order(customer, conversion_id=None, value=None, **fields):
    return json.dumps({"customer": customer, "conversion_id": conversion_id, "value": value} | fields).encode()


def refund(conversion_id, value, refund_id=None, **fields):
    return json.dumps({"conversion_id": conversion_id, "value": value, "refund_id": refund_id} | fields).encode()


def refunds_as_in_format_2():
    """Meanwhile, they are journaled as conversions, which take back any amount."""
    return mock.patch(
        "consumer.decoding.orders.Kind", SimpleNamespace(**Kind.__members__ | {"REFUND": Kind.CONVERSION})
    )


def recommendation(weights, sequence=1, age_seconds=0, **more):
    published = iso_time(int((time.time() - age_seconds) * 1000))
    return json.dumps(
        {"campaign": "summer", "weights": weights, "sequence": sequence, "timestamp": published} | more
    ).encode()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def run_command(program, *arguments, env=None, code=0, **options):
    """Runs `adbandit` or `adbandit-sim` as a user would, and checks how it ends."""
    done = subprocess.run(
        [sys.executable, "-m", {"adbandit": "consumer", "adbandit-sim": "producer_sim"}[program]]
        + [str(argument) for argument in arguments],
        env=clean_environment() | (env or {}),
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def clean_environment():
    """numpy's warnings are errors in the processes that tests start, as in the tests themselves."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ADBANDIT_")}
    return kept | {"PYTHONWARNINGS": "error::RuntimeWarning"}


class App:
    expects_faults = False  # Otherwise the product's fall-backs would hide them from the tests.

    def apply(self, declared=SUMMER, prune=False, **counting):
        file = CampaignsFile(campaigns=declared, counting=counting or None)
        return campaigns.apply(self.cluster, self.settings, file, self.clock, prune)

    def command(self, name, *arguments, **options):
        """One of those that change a campaign."""
        return getattr(campaigns, name)(self.cluster, self.settings, *arguments, self.clock, **options)

    def exclude(self, name, start, end, **options):
        return exclude(self.cluster, self.settings, name, start, end, self.clock, **options)

    def export(self, **options):
        return Export.model_validate_json(export(self.cluster, self.settings, self.clock, **options).model_dump_json())

    def import_(self, file, **options):
        return import_(self.cluster, self.settings, file, Options(**options), self.clock)

    def send(self, impressions=(), clicks=(), partition=None, conversions=()):
        with closing(self.cluster.writer()) as writer:
            for topic, values in (
                (self.settings.impressions_topic, impressions),
                (self.settings.clicks_topic, clicks),
                (self.settings.conversions_topic, conversions),
            ):
                for number, value in enumerate(values):
                    writer.send(topic, value, str(number).encode(), partition)
            writer.flush()

    def status(self):
        status = read_status(self.cluster, self.settings, self.clock, exact=True)
        for result in status.campaigns.values():
            if result.answers_fault and not self.expects_faults:
                raise result.answers_fault
        return status.as_json()

    def ledger(self):
        """The outcomes that are not zero."""
        ledger = self.status()["ledger"]
        assert ledger.pop("read") == sum(ledger.values())
        return {outcome: count for outcome, count in ledger.items() if count}

    def counts(self, campaign="summer"):
        ads = self.status()["campaigns"][campaign]["ads"]
        return {ad: (row["impressions"], row["clicks"]) for ad, row in ads.items()}

    def cases(self, names):
        shards = read_shards(self.cluster, existing_layout(self.cluster, self.settings), StartingPoint.shard)
        return {
            name: case_of(shard, shard.catalog.campaigns[name], self.clock.now_ms())
            for shard in shards
            for name in names
            if name in shard.catalog.campaigns
        }

    def case(self, name="summer"):
        return self.cases([name])[name]

    def sales(self, campaign="summer"):
        ads = self.status()["campaigns"][campaign]["ads"]
        return {ad: (row["conversions"], row["revenue"]) for ad, row in ads.items()}

    def after_views(self, names):
        """By campaign, the part of the sales that followed no click, for the ads that have any."""
        found = {}
        for name, case in self.cases(names).items():
            sales = case.history.part(Sales)
            rows = zip(case.ads, sales.after_view_by_ad(len(case.ads)).T.tolist(), strict=True) if sales else ()
            found[name] = {ad: (row[0], as_decimal(exact_micros(*row[1:]))) for ad, row in rows if any(row)}
        return found

    def after_view(self, campaign="summer"):
        return self.after_views([campaign])[campaign]

    def partitions(self, topic):
        return self.cluster.describe([topic])[topic].partitions

    def led(self, topic):
        return self.cluster.describe([topic])[topic].led

    def records(self, role):
        partitions = self.partitions(self.settings.topic(role))
        polls = scan(self.cluster, self.cluster.start_offsets(partitions), self.cluster.end_offsets(partitions))
        return [json.loads(value) for batches in polls for batch in batches for value in batch.values if value]

    def published(self):
        """The campaigns that compaction would leave on the recommendations topic."""
        partitions, latest = self.partitions(self.settings.topic("recommendations")), {}
        for batches in scan(self.cluster, self.cluster.start_offsets(partitions), self.cluster.end_offsets(partitions)):
            for batch in batches:
                latest.update(zip(batch.keys, batch.values, strict=True))
        return {key.decode() for key, value in latest.items() if value}

    def recommendation(self, campaign="summer"):
        return next((r for r in reversed(self.records("recommendations")) if r["campaign"] == campaign), None)


class MemoryApp(App):
    def __init__(self, cluster=None, **settings):
        self.cluster = cluster or MemoryCluster(ManualClock())
        self.clock = self.cluster.clock
        self.settings = Settings(**{"linger_seconds": 0} | settings)
        self.workers = []

    def start(self, **changes):
        self.workers.append(Worker(self.cluster, self.settings.model_copy(update=changes), self.clock))
        return self.workers[-1]

    def kill(self):
        self.workers.clear()
        self.cluster.members.clear()

    def step(self, times=12):
        if not self.workers:
            self.start()
        for _ in range(times):
            for worker in self.workers:
                worker.step()
                assert not worker.faults.policy_failures, "a policy failed"

    def wait(self, seconds):
        """With the workers at work meanwhile, since a shard's clock does not follow a leap."""
        while seconds > 50:
            self.clock.sleep(45)
            before = self.clock.ms
            self.step(2)
            seconds -= 45 + (self.clock.ms - before) / 1000
        self.clock.sleep(seconds)
        self.step()

    def feed(self, impressions=(), clicks=(), partition=None, conversions=()):
        self.send(impressions, clicks, partition, conversions)
        self.step()


class WorkerProcess:
    def __init__(self, app, *flags, cwd=None):
        [self.port] = free_ports(1)
        self._log = app.folder / f"worker-{len(app.workers)}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-X", "faulthandler", "-m", "consumer", "run", "--http-port", str(self.port), *flags],
                env=clean_environment() | app.env,
                cwd=cwd,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def wait_until_ready(self):
        wait_for(lambda: self.get("/readyz")[0] == 200 or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()


class KafkaApp(App):
    """Has its own app id and topics, and removes them."""

    def __init__(self, broker, folder, **settings):
        base = Settings() if broker.temporary else load_settings()
        self.settings = scratch_settings(base, "test", broker)
        self.clock, self.folder, self.workers = Clock(), folder, []
        self.configure(**settings)

    def configure(self, **changes):
        self.settings = Settings(**self.settings.model_dump(exclude_unset=True) | changes)
        self.cluster = connect(self.settings.connection())

    def with_conversions(self):
        self.configure(conversions_topic=f"{self.settings.app_id}.conversions")

    @property
    def env(self):
        def text(value):
            if isinstance(value, SecretStr):
                return value.get_secret_value()
            return json.dumps(value) if isinstance(value, dict) else str(value)

        values = self.settings.model_dump(exclude_defaults=True)
        return {f"ADBANDIT_{name.upper()}": text(value) for name, value in values.items()}

    def start(self, *flags, **options):
        self.workers.append(WorkerProcess(self, *flags, **options))
        return self.workers[-1]

    def run(self, *arguments, **options):
        return run_command("adbandit", *arguments, env=self.env, **options)

    def sim(self, *arguments, **options):
        return run_command("adbandit-sim", *arguments, env=self.env, **options)

    def wait_until_read(self, records):
        wait_for(lambda: self.status()["ledger"]["read"] >= records)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            print(worker.log)
        self.cluster.close()
        remove_app(self.settings)
        assert not any(re.search("its policy failed|working them out failed", each.log) for each in self.workers)
