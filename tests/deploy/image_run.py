"""Builds the image without a daemon, and counts events through it on real Kafka. `make test-image` runs this file.

Its name keeps it out of the other suites, because it needs root, buildah and debootstrap.
"""

import json
import os
import ssl
import subprocess
import sys

import pytest

from producer_sim.brokers.local import free_ports, jars_folder
from tests.support.data import ROOT
from tests.support.registry_stand_in import StandIn
from tests.support.rigs import WorkerProcess, impression

CAMPAIGNS = '[campaigns.summer]\nads = ["A", "B"]\n'
CLICK_SCHEMA = 'syntax = "proto3"; message Click { string impression_id = 1; string campaign = 2; }'


def protobuf_click(id):
    """With the schema id 1."""
    text = str(id).encode()
    return b"\0\0\0\0\1\0" + b"\x0a" + bytes([len(text)]) + text + b"\x12\6summer"


def output(*command, input=""):
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def debian_folder():
    """Made once, and kept beside Kafka's jars."""
    folder = jars_folder().with_name("debian-bookworm")
    if not folder.is_dir():
        output(ROOT / "deploy/debian-base.sh", folder)
    return folder


def pip_mounts(folder):
    """Lends the build this machine's package index and certificates, as mounts that leave nothing in the image."""
    pip_config = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    index = os.environ.get("PIP_INDEX_URL") or subprocess.run(pip_config, capture_output=True, text=True).stdout.strip()
    lines = ["[global]", "cert = /run/certificates.pem"]
    if index:
        lines.append(f"index-url = {index}")
    (folder / "pip.conf").write_text("\n".join(lines))
    certificates = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
    return [f"--volume={folder}/pip.conf:/etc/pip.conf:ro", f"--volume={certificates}:/run/certificates.pem:ro"]


class Image:
    def __init__(self, folder):
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/state"]
        base = self.buildah("from", "scratch")
        self.buildah("add", base, debian_folder(), "/")
        self.buildah("commit", "--rm", base, "localhost/base")
        options = ["--isolation=chroot", "--build-arg=BASE=localhost/base", "--build-arg=EXTRAS=[registry,web]"]
        options += pip_mounts(folder)
        self.buildah("build", *options, "--file", ROOT / "deploy/Dockerfile", "--tag=localhost/adbandit", ROOT)
        self.config = json.loads(self.buildah("inspect", "--type=image", "localhost/adbandit"))["OCIv1"]["config"]
        self._container = self.buildah("from", "localhost/adbandit")

    def buildah(self, *arguments):
        return output(*self._buildah, *arguments)

    def command(self, env, *arguments):
        """Runs as the image's user. Unlike Docker, buildah does not put the entry point first by itself."""
        variables = [f"--env={name}={value}" for name, value in env.items()]
        run = [*self._buildah, "run", "--isolation=chroot", *variables, self._container]
        return [*run, "--", *self.config["Entrypoint"], *arguments]

    def remove(self):
        self.buildah("rm", "--all")
        self.buildah("rmi", "--all", "--force")


class ImageWorker(WorkerProcess):
    def __init__(self, app, image, env):
        [self.port] = free_ports(1)
        self._log = app.folder / "image.log"
        command = image.command(env | {"ADBANDIT_HTTP_PORT": self.port}, *image.config["Cmd"])
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        app.workers.append(self)

    def kill(self):
        """Buildah passes SIGTERM on to the worker. After SIGKILL, it could not."""
        self.stop()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("image"))
    yield image
    image.remove()


@pytest.fixture
def registry():
    registry = StandIn()
    registry.register("click", {"schemaType": "PROTOBUF", "schema": CLICK_SCHEMA})
    yield registry
    registry.stop()


@pytest.mark.timeout(1800)
def test_events_are_counted_through_the_image(app, image, registry):
    app.configure(schema_registry_url=registry.url)
    assert image.config["User"] == "10001:10001"
    # The image listens on every interface, which here would be this machine's.
    env = app.env | {"ADBANDIT_BOOTSTRAP_SERVERS": app.settings.bootstrap_servers, "ADBANDIT_HTTP_HOST": "127.0.0.1"}
    for file in ("-", "/dev/stdin"):
        output(*image.command(env, "apply", file), input=CAMPAIGNS)

    worker = ImageWorker(app, image, env).wait_until_ready()
    app.send([impression(n, "AB"[n % 2]) for n in range(1000)], [protobuf_click(n) for n in range(1, 200, 2)])
    app.wait_until_read(1100)
    status = json.loads(output(*image.command(env, "status", "--json")))
    ads = status["campaigns"]["summer"]["ads"]
    assert {ad: (row["impressions"], row["clicks"]) for ad, row in ads.items()} == {"A": (500, 0), "B": (500, 100)}
    assert status["ledger"]["read"] == status["ledger"]["counted"] == 1100
    assert "summer" in json.loads(output(*image.command(env, "export")))["campaigns"]
    assert ",500,100" in output(*image.command(env, "report", "summer", "--csv", "/dev/stdout"))
    worker.stop()
    assert worker.get("/healthz") == (None, "")
    assert "Traceback" not in worker.log
