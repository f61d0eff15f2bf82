"""Apache Kafka on loopback, from the jars that Maven copies into the user's cache."""

import base64
import os
import re
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from adbandit._errors import AdbanditError
from consumer.config.files import write_text
from producer_sim.brokers.java import find_java, find_maven, java_environment
from producer_sim.brokers.maven import fetch_artifacts

KAFKA_VERSION = "4.4.0"
START_SECONDS = 90
HOW_TO_GET = (
    "For real Apache Kafka, install Java 17+ and Maven (apt install default-jre-headless maven, or brew install maven)."
)


def jars_folder(version: str = KAFKA_VERSION) -> Path:
    return user_cache_path("adbandit") / f"kafka-{version}"


def what_is_missing(version: str = KAFKA_VERSION) -> str | None:
    """Why a local broker cannot start here, if it cannot."""
    try:
        find_java()
        if not os.path.isdir(jars_folder(version)):
            find_maven()
    except AdbanditError as error:
        return str(error)
    return None


def fetch_jars(version: str = KAFKA_VERSION) -> Path:
    artifacts = [f"org.apache.kafka:kafka_2.13:{version}", "org.slf4j:slf4j-simple:1.7.36"]
    return fetch_artifacts("Kafka", artifacts, jars_folder(version))


def java_command(version: str = KAFKA_VERSION) -> list[str]:
    """Runs the class that is named next, with Kafka's jars on the class path."""
    tuning = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    return [find_java().program, *tuning, "-cp", f"{fetch_jars(version).absolute()}{os.sep}*"]


def write_properties(path: Path, mapping: Mapping[str, object]) -> None:
    """Writes a Java properties file, from which Java reads back exactly these names and values."""

    def escaped(text: object, special: str) -> str:
        return re.sub(rf"[^ -~]|\\|{special}", as_utf16_escapes, str(text))

    def as_utf16_escapes(character: re.Match[str]) -> str:
        units = character[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "".join(rf"\u{unit}" for unit in units)

    lines = (f"{escaped(name, '[ =:#!]')}={escaped(value, '^ ')}\n" for name, value in mapping.items())
    write_text(path, "".join(lines))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class LocalKafka:
    """One node that is both broker and controller. Its data stays in the folder across restarts."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
        version: str = KAFKA_VERSION,
    ) -> None:
        self.version = version
        spare, controller = free_ports(2)
        self.port = port or spare
        self.address = f"127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._folder = folder.resolve()
        self._format_options = format_options
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",  # Java runs in the folder, since Kafka would split a full path at its commas.
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            **(properties or {}),
        }

    def start(self) -> None:
        self.launch()
        self.wait_until_up()

    def launch(self) -> None:
        if missing := what_is_missing(self.version):
            raise AdbanditError(f"{missing}. {HOW_TO_GET}")
        try:
            socket.create_server(("127.0.0.1", self.port)).close()
        except OSError as error:
            raise AdbanditError(f"Port {self.port} is in use. Choose another with --port.") from error
        java = java_command(self.version)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise AdbanditError(f"Cannot make the folder {self._folder}: {error.strerror}.") from error
        config = "server.properties"
        write_properties(self._folder / config, self.properties)
        try:
            with (self._folder / "kafka.log").open("wb") as log:
                options: dict[str, Any] = {"cwd": self._folder, "env": java_environment(), "stdout": log, "stderr": log}
                if not (self._folder / "data" / "meta.properties").exists():
                    tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}"]
                    subprocess.run([*java, *tool, "-c", config, *self._format_options], **options)
                self.process = subprocess.Popen([*java, "kafka.Kafka", config], stdin=subprocess.DEVNULL, **options)
        except OSError as error:
            raise AdbanditError(f"Cannot start Kafka in {self._folder}: {error.strerror}.") from error

    def wait_until_up(self) -> None:
        log, deadline = self._folder / "kafka.log", time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in log.read_bytes():
            if not self.process or self.process.poll() is not None or time.monotonic() > deadline:
                causes = re.findall(r".*(?:Exception|ERROR|Error).*", log.read_text("utf-8", "replace"))
                raise AdbanditError(f"Kafka did not start: {causes[-1][:300] if causes else 'no answer'}")
            time.sleep(0.1)

    def stop(self, grace_seconds: float = 20) -> None:
        if self.process:
            try:
                self.process.terminate()
                self.process.wait(grace_seconds)
            except subprocess.TimeoutExpired:
                pass
            finally:
                self.process.kill()
                self.process.wait()
