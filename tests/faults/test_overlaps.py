"""Reshards, commands and workers that overlap end in a refusal or in right counts, wherever one is frozen."""

import random
from contextlib import suppress
from copy import deepcopy
from itertools import count
from types import SimpleNamespace

import pytest

from adbandit._errors import AdbanditError
from consumer.admin.backup.export import export
from consumer.admin.backup.import_ import Options, import_
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.reshard import reshard
from consumer.config.campaigns_file import CampaignsFile
from consumer.worker.loop import Worker
from tests.faults.turns import Process
from tests.support.rigs import MemoryApp, click, impression
from tests.support.seeds import seeds

pytestmark = pytest.mark.heavy

NAMES = ["one", "two", "three"]
DECLARED = {name: {"ads": ["A", "B"], "policy": "uniform"} for name in NAMES}


@pytest.fixture(autouse=True)
def no_real_waiting(monkeypatch):
    seconds = count(step=5)
    monkeypatch.setattr("adbandit._retry.time", SimpleNamespace(monotonic=lambda: next(seconds), sleep=lambda _: None))


@pytest.fixture
def stopped():
    """Each campaign has had three impressions, whose clicks are yet to come. The journal has been trimmed."""
    app = MemoryApp(snapshot_interval_seconds=1)
    app.start(shards=2)
    app.apply(DECLARED, grace_seconds=0)
    app.wait(6)
    app.wait(6)
    app.feed([impression(n, campaign=name) for name in NAMES for n in range(3)])
    app.kill()
    return app


def click_on(app, id):
    app.feed([], [click(id, name) for name in NAMES])


def resharding(app, shards):
    return Process(app.cluster, lambda cluster: reshard(cluster, app.settings, shards, app.clock))


def at_every_call(stopped, start):
    """Yields a copy of the app with a process that is frozen before its first call, its second, and so on."""
    for calls in count():
        app = deepcopy(stopped)
        frozen = start(app).advance(calls)
        if frozen.finished:
            assert calls > 5
            return
        yield app, frozen


def assert_counts(app, clicks):
    """Also for a worker that has to restore them."""
    app.kill()
    app.step()
    ads = {name: campaign["ads"]["A"] for name, campaign in app.status()["campaigns"].items()}
    assert [(ads[name]["impressions"], ads[name]["clicks"]) for name in NAMES] == [(3, clicks)] * len(NAMES)


@pytest.mark.parametrize("later", [[3], pytest.param([3, 1], marks=pytest.mark.slow)], ids=str)
def test_a_reshard_that_wakes_after_others_have_finished(stopped, later):
    for app, frozen in at_every_call(stopped, lambda app: resharding(app, 3)):
        for shards in later:
            reshard(app.cluster, app.settings, shards, app.clock)
        click_on(app, 0)
        app.command("pause", "one", "B", True)
        frozen.advance()
        click_on(app, 1)
        assert_counts(app, clicks=2)
        assert app.recommendation("one")["weights"] == {"A": 1}


COMMANDS = {
    "pause": lambda cluster, app: campaigns.pause(cluster, app.settings, "one", "B", True, app.clock),
    "apply": lambda cluster, app: campaigns.apply(
        cluster, app.settings, CampaignsFile(campaigns={"one": {"ads": ["A"]}}), app.clock
    ),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("reshard_calls", [pytest.param(35, marks=pytest.mark.slow), 100_000], ids=["during", "after"])
def test_a_command_that_wakes_takes_effect_or_says_that_it_may_not_have(stopped, command, reshard_calls):
    def start(app):
        return Process(app.cluster, lambda cluster: COMMANDS[command](cluster, app))

    for app, frozen in at_every_call(stopped, start):
        other = resharding(app, 3).advance(reshard_calls)
        frozen.advance()
        assert other.advance().succeeded
        click_on(app, 0)
        assert_counts(app, clicks=1)
        assert frozen.refusal or app.recommendation("one")["weights"] == {"A": 1}
        assert "To recover" not in (frozen.refusal or "")


def test_an_export_that_wakes_is_whole_or_refused(stopped):
    def start(app):
        return Process(app.cluster, lambda cluster: export(cluster, app.settings, app.clock))

    for app, frozen in at_every_call(stopped, start):
        reshard(app.cluster, app.settings, 3, app.clock)
        if frozen.advance().succeeded:
            assert [frozen.result.campaigns[name].ads["A"].impressions for name in NAMES] == [3] * len(NAMES)


def test_an_import_that_wakes_after_it_was_run_again(stopped):
    file = stopped.export()
    new = MemoryApp(stopped.cluster, app_id="new", shards=2)

    def start(app):
        return Process(app.cluster, lambda cluster: import_(cluster, app.settings, file, Options(), app.clock))

    for app, frozen in at_every_call(new, start):
        app.import_(file, overwrite=True)
        click_on(app, 0)
        frozen.advance()
        click_on(app, 1)
        assert_counts(app, clicks=2)


def working(app):
    def work(cluster):
        worker = Worker(cluster, app.settings, app.clock)
        for _ in range(7):
            worker.step()
            app.clock.sleep(2)

    return Process(app.cluster, work)


@pytest.mark.parametrize("shards", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_a_worker_that_wakes_after_a_reshard(stopped, shards):
    stopped.send([], [click(0, name) for name in NAMES])
    for app, frozen in at_every_call(stopped, working):
        app.kill()  # Kafka has missed it.
        reshard(app.cluster, app.settings, shards, app.clock)
        if frozen.next_call == "trim":  # Kafka cannot fence this one call. docs/guarantees.md says what follows.
            frozen.kill()
        frozen.advance()
        app.kill()
        click_on(app, 1)
        assert_counts(app, clicks=2)
        assert "To recover" not in (frozen.refusal or "")


@pytest.mark.parametrize("runs", [15, pytest.param(150, marks=pytest.mark.slow)])
def test_all_of_them_at_once_in_any_order(stopped, runs):
    for seed in seeds(runs):
        luck, app = random.Random(seed), deepcopy(stopped)
        app.send([], [click(0, name) for name in NAMES])
        pause = Process(app.cluster, lambda cluster, app=app: COMMANDS["pause"](cluster, app))
        running = [pause, working(app), *(resharding(app, luck.randint(1, 4)) for _ in range(4))]
        while running := [process for process in running if not process.finished]:
            process = luck.choice(running)
            if process.next_call == "trim" or luck.random() < 0.02:
                process.kill()
            else:
                process.advance(luck.choice([1, 2, 5, 20, 40]))
            app.kill()
        with suppress(AdbanditError):
            reshard(app.cluster, app.settings, 2, app.clock)
        click_on(app, 1)
        assert_counts(app, clicks=2)
        assert not pause.succeeded or app.recommendation("one")["weights"] == {"A": 1}, seed
