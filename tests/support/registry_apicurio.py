"""A real registry on loopback: Apicurio, from Maven, through its Confluent-compatible API."""

import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from producer_sim.brokers.local import free_ports, jars_folder
from tests.support.rigs import wait_for

VERSION = "2.3.1.Final"


def runner_jar():
    """Fetched once, and kept beside Kafka's jars."""
    folder = jars_folder().with_name(f"apicurio-{VERSION}")
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            command = [shutil.which("mvn") or "mvn", "-B", "-q", "dependency:copy", artifact, "-DoutputDirectory=."]
            subprocess.run(command, cwd=draft, check=True)
            with tarfile.open(next(Path(draft).glob("*.tar.gz"))) as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none.
                archive.extractall(Path(draft, "files"))
            Path(draft, "files").rename(folder)
    return folder / f"apicurio-registry-app-{VERSION}-runner.jar"


@contextmanager
def apicurio(folder):
    """Gives its URL."""
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    options = ["-Xmx400m", "-XX:TieredStopAtLevel=1", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]

    def answers():
        assert process.poll() is None, (folder / "apicurio.log").read_text()
        with suppress(OSError), urllib.request.urlopen(f"{url}/subjects", timeout=5):
            return True

    with (folder / "apicurio.log").open("wb") as log:
        process = subprocess.Popen(["java", *options, "-jar", runner_jar()], cwd=folder, stdout=log, stderr=log)
    try:
        wait_for(answers, 120)
        yield url
    finally:
        process.kill()
        process.wait()
