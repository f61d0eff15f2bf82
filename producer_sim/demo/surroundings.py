"""What every demo needs of the machine: an app on a broker, and the way to type a command."""

import logging
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adbandit._errors import Unavailable
from consumer.cli.terminal import err, say
from consumer.config.settings import Settings
from producer_sim.brokers import local
from producer_sim.brokers.find import find_broker, remove_app, scratch_settings


@contextmanager
def scratch_app(base: Settings, sales: bool = False) -> Iterator[Settings | None]:
    """The settings of a scratch app, or None if there is no broker to be had."""
    logging.getLogger("consumer").setLevel(logging.ERROR)  # Ctrl-C stops the broker under the worker.
    given = base.bootstrap_servers if "bootstrap_servers" in base.model_fields_set else None
    starting = err.status("Starting Kafka (the first run downloads 43 MB)")
    starting.start()
    try:
        with find_broker(given) as broker:
            starting.stop()
            if broker.address:
                why = f", because {broker.passed_over}" if broker.passed_over else ""
                say(f"Running on {broker.description}{why}.")
            else:
                say(f"Running in-process, without Kafka: {broker.description}.")
                if local.what_is_missing():
                    say(local.HOW_TO_GET)
            settings = scratch_settings(base, "demo", broker) if broker.address else None
            if settings and sales:
                settings = settings.model_copy(update={"conversions_topic": f"{settings.app_id}.conversions"})
            try:
                yield settings
            finally:
                if settings and not broker.temporary:
                    with suppress(Unavailable):
                        remove_app(settings)
    finally:
        starting.stop()


def as_typed(program: str) -> str:
    """One of this package's commands, with its folder if that is not on the PATH, as under `make demo`."""
    running = Path(sys.argv[0])
    if running.name == "adbandit-sim" and not shutil.which(program):
        return shlex.quote(str(running.with_name(program)))
    return program
