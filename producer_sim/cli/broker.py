"""`adbandit-sim broker`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from adbandit._errors import AdbanditError
from consumer.cli.terminal import say
from producer_sim.brokers.local import KAFKA_VERSION, LocalKafka


def broker(
    port: Annotated[int, Option(min=1, max=65535)] = 9092,
    folder: Annotated[Path | None, Option("--dir", help="Keeps the data. Default: deleted on exit.")] = None,
) -> None:
    """Run a local Apache Kafka until Ctrl-C. Needs Java 17+ and Maven."""
    with ExitStack() as stack:
        kafka = LocalKafka(folder or Path(stack.enter_context(tempfile.TemporaryDirectory())), port)
        stack.callback(kafka.stop, 20 if folder else 0)
        kafka.start()
        say(f"Apache Kafka {KAFKA_VERSION} is ready at {kafka.address}. Ctrl-C stops it.")
        if kafka.process and kafka.process.wait():
            raise AdbanditError(f"Kafka stopped with exit code {kafka.process.returncode}.")
