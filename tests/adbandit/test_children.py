"""Children of `multiprocessing` run no exit handlers, and a pool ends its workers with a signal."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import pytest

from adbandit import Client
from adbandit._kafka.scan import scan
from tests.support.data import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_their_events_are_sent(app, method):
    app.apply()
    settings = app.settings.model_dump(include={"bootstrap_servers", "app_id", "clicks_topic"})
    environment = os.environ | {"CLIENT_SETTINGS": json.dumps(settings)}
    command = [sys.executable, "-m", "tests.adbandit.children", method]
    subprocess.run(command, env=environment, cwd=ROOT, check=True, timeout=120)
    partitions = app.partitions(app.settings.clicks_topic)
    polls = scan(app.cluster, app.cluster.start_offsets(partitions), app.cluster.end_offsets(partitions))
    sent = [json.loads(value)["impression_id"] for batches in polls for batch in batches for value in batch.values]
    assert sorted(sent) == ["executor", "pool-1", "pool-2", "pool-3", "process", "terminated", "thread"]


def exit_code_of(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


def test_a_handler_of_the_program_is_left_in_place(connected):
    def child():
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        Client().click("summer", 1)
        signal.raise_signal(signal.SIGTERM)

    assert exit_code_of(child) == 7


def test_a_child_ends_even_if_the_signal_does_not_wake_its_main_thread(connected):
    def child():
        Client().click("summer", 1)
        threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM]).start()
        threading.Event().wait()

    assert exit_code_of(child) == -signal.SIGTERM


def test_a_grandchild_is_terminated_alone(connected):
    def child():
        Client().click("summer", 1)
        assert exit_code_of(lambda: signal.raise_signal(signal.SIGTERM)) == -signal.SIGTERM
        threading.Event().wait(0.5)

    assert exit_code_of(child) == 0


def test_its_threads_import_nothing_that_a_fork_could_leave_half_done(app, client):
    app.apply()
    settings = app.settings.model_dump(include={"bootstrap_servers", "app_id", "clicks_topic"}) | {"client": client}
    program = f"""
import sys, threading
from adbandit import Client

class Watcher:
    def find_spec(name, *_):
        if threading.current_thread() is not threading.main_thread():
            print(name)

sys.meta_path.insert(0, Watcher)
with Client(**{settings}) as client:
    assert client.ready
    client.click("summer", 1)
assert not client.dropped_events
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120) == ""
