"""The client in the workers of real uWSGI and gunicorn, on real Kafka."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from adbandit import AdbanditError, Client
from tests.support.data import ROOT
from tests.support.rigs import recommendation, wait_for

MODULE = "tests.adbandit.wsgi_app"
UWSGI = [Path(sys.executable).with_name("pyuwsgi"), "--module", MODULE, "--need-app", "--http-socket", "fd://{fd}"]
MASTER = ["--master", "--hook-master-start", "unix_signal:15 gracefully_kill_them_all"]
GUNICORN = [sys.executable, "-m", "gunicorn", MODULE, "--bind", "fd://{fd}", "--no-control-socket"]
SERVERS = {
    "uwsgi": [*UWSGI, *MASTER, "--processes", "2"],
    "uwsgi, hook replaced": [*UWSGI, *MASTER, "--threads", "2"],
    "uwsgi, lazy": [*UWSGI, *MASTER, "--lazy-apps"],
    "uwsgi, no master": UWSGI,
    "gunicorn": GUNICORN,
    "gunicorn, preload": [*GUNICORN, "--preload", "--workers", "2"],
}


class WebServer:
    def __init__(self, process, port):
        self.process, self.port, self.ads_shown = process, port, 0

    def ask(self):
        with urlopen(f"http://127.0.0.1:{self.port}", timeout=60) as response:
            answer = json.load(response)
        if answer["ad"]:
            self.ads_shown += 1
        return answer

    def wait_until_all_show(self, ad, workers):
        """Returns their process ids."""
        showing = set()

        def all_show_it():
            for answer in (self.ask() for _ in range(10)):
                if answer["ad"] == ad:
                    showing.add(answer["pid"])
            return len(showing) >= workers

        wait_for(all_show_it, 30)
        return showing


@contextmanager
def web_server(name, app):
    settings = app.settings.model_dump(include={"bootstrap_servers", "app_id", "impressions_topic", "client"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [str(word).format(fd=listener.fileno()) for word in SERVERS[name]],
            env=os.environ | {"CLIENT_SETTINGS": json.dumps(settings), "SERVER": name},
            cwd=ROOT,
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        port = listener.getsockname()[1]
    try:
        yield WebServer(process, port)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def publish(app, ad, sequence):
    with closing(app.cluster.writer()) as writer:
        writer.send(app.settings.topic("recommendations"), recommendation({ad: 1}, sequence), b"summer")
        writer.flush()


def impressions(app):
    return sum(app.cluster.end_offsets(app.partitions(app.settings.impressions_topic)).values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "client"), [*((name, "kafka-python") for name in SERVERS), ("uwsgi", "confluent")], ids=str
)
def test_every_worker_follows_a_pause_and_sends_its_events(app, name, client):
    app.configure(client=client)
    app.apply()
    publish(app, "paused", 1)
    workers = 2 if name in ("uwsgi", "gunicorn, preload") else 1
    with web_server(name, app) as server:
        first = server.ask()
        # Without its hook, a worker starts to read at its first request.
        assert first["ad"] == (None if "hook replaced" in name else "paused")
        publish(app, "B", 2)
        pids = server.wait_until_all_show("B", workers)

        if name == "uwsgi":
            assert first["threads_at_import"] == 1, "a thread in the master can make a new worker hang"

        if name != "uwsgi, no master":
            # Their successors are forked from a process that was loaded before the pause.
            wait_for(lambda: impressions(app) == server.ads_shown)
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            assert {server.ask()["ad"] for _ in range(10)} <= {"B", None if "hook replaced" in name else "B"}
            assert not server.wait_until_all_show("B", workers) & pids

        server.process.send_signal(signal.SIGHUP if name == "uwsgi, no master" else signal.SIGTERM)
        server.process.wait(60)
    assert impressions(app) == server.ads_shown


def test_a_uwsgi_without_threads_is_refused(monkeypatch):
    """Releases before 2.0.27 have none by default."""
    monkeypatch.setitem(sys.modules, "uwsgi", SimpleNamespace(has_threads=0))
    with pytest.raises(AdbanditError, match="--enable-threads"):
        Client("127.0.0.1:1")
