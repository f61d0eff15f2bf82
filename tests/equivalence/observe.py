"""Prints all that users are told of the apps in a folder. It runs in any checkout, so it uses few of its modules."""

import json
import logging
import pickle
import re
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from typer.testing import CliRunner

from adbandit._kafka.api import Partition, TopicPlan
from consumer.cli import flags, main
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.worker.loop import Worker
from consumer.worker.metrics import WorkerCollector
from producer_sim.brokers.memory import Log, MemoryCluster


def load(path):
    state = pickle.loads(path.read_bytes())
    Clock.now_ms = lambda _: state["now_ms"]
    Clock.monotonic = lambda _: state["now_ms"] / 1000
    Clock.sleep = lambda _, seconds: state.update(now_ms=state["now_ms"] + round(1000 * seconds))
    cluster, settings = MemoryCluster(Clock()), Settings(**state["settings"] | {"shards": None})
    for name, id, size, configs in state["topics"]:
        cluster.create(TopicPlan(name, size, 1, configs))
        cluster.topics[name] = replace(cluster.topics[name], id=id)
    cluster.logs = {Partition(*partition): Log(*log) for partition, log in state["logs"].items()}
    flags.connect, flags.load_settings = (lambda _: cluster), (lambda **_: settings)
    return cluster, settings


def run(*words):
    result = CliRunner().invoke(main.app, words)
    return result.stdout if result.exit_code == 0 else repr(result.exception)


def words_on_the_page(*arguments):
    page = run("report", *arguments, "--html", "-")
    cards = re.findall(r'<section class="card[^>]*id="(?:answer|ads)".*?</section>', page, re.DOTALL)
    return " ".join(re.sub("<[^>]*>", " ", " ".join(cards)).split())


def from_commands(with_pages):
    status = json.loads(run("status", "--json", "--exact"))
    seen = {"status": status, "text": run("status", "--all", "--exact").splitlines(), "changes": run("changes")}
    recently = f"{datetime.fromtimestamp(Clock().now_ms() / 1000, UTC) - timedelta(days=4):%Y-%m-%d}"
    for name in status["campaigns"]:
        seen[f"days of {name}"] = run("report", name, "--csv", "-").splitlines()
        if with_pages:
            seen[f"pages of {name}"] = [words_on_the_page(name), words_on_the_page(name, "--from", recently)]
    return seen


def from_a_worker(cluster, settings):
    worker = Worker(cluster, settings, Clock())
    for _ in range(12):
        worker.step()
        Clock().sleep(1)
    published = [
        json.loads(value) for *_, value in cluster.logs[Partition(settings.topic("recommendations"), 0)].records
    ]
    families = WorkerCollector(worker, Clock()).collect()
    metrics = {f"{sample.name}{sample.labels}": sample.value for family in families for sample in family.samples}
    worker.stop()
    return {"published": {each["campaign"]: each for each in published}, "metrics": metrics}


def observe(path):
    cluster, settings = load(path)
    seen = {"as stored": from_commands(with_pages=path.name.startswith("days"))}
    seen["with a worker"] = from_a_worker(cluster, settings)
    for name in seen["as stored"]["status"]["campaigns"]:
        if "reset" in run("undo", name, "--dry-run") or "import" in run("undo", name, "--dry-run"):
            run("undo", name)
    seen["undone"] = json.loads(run("status", "--json", "--exact"))
    run("reshard", "4")
    seen["resharded"] = from_a_worker(cluster, settings), json.loads(run("status", "--json", "--exact"))
    return seen


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    observed = {path.stem: observe(path) for path in sorted(Path(sys.argv[1]).glob("*.pickle"))}
    Path(sys.argv[2]).write_text(json.dumps(observed))
