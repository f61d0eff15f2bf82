"""Fetches Java libraries, with all that they need, into a folder."""

import os
import subprocess
import tempfile
from pathlib import Path

from adbandit._errors import AdbanditError
from producer_sim.brokers.java import find_java, find_maven, java_environment

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>adbandit</groupId><artifactId>libraries</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def fetch_artifacts(product: str, artifacts: list[str], jars: Path) -> Path:
    """The folder appears whole or not at all, however many processes fetch it at once."""
    if os.path.isdir(jars):
        return jars
    dependencies = "".join(DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    # Maven before 3.9 cannot safely share a local repository between processes, so each fetch has its own.
    options = ["-Dmaven.repo.local=repository", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
    command = [find_maven(), "-B", "-q", goal, *options]
    environment = java_environment() | {"JAVA_HOME": find_java().home}
    try:
        jars.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jars.parent, ignore_cleanup_errors=True) as work:
            Path(work, "pom.xml").write_text(POM.format(dependencies))
            done = subprocess.run(command, cwd=work, env=environment, capture_output=True, errors="replace")
            if not done.returncode:
                Path(work, "libs").rename(jars)
            elif not jars.is_dir():
                reason = " ".join((done.stdout + done.stderr).split())[:400]
                raise AdbanditError(f"Maven could not fetch {product}: {reason}")
    except OSError as error:
        if not os.path.isdir(jars):  # Otherwise another process finished first.
            raise AdbanditError(f"Cannot fetch {product} into {jars}: {error.strerror}.") from error
    return jars
