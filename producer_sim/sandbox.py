"""Finds a Kafka to try things on, and an app there that leaves nothing behind."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from consumer.settings import INTERNAL_TOPICS, Settings
from producer_sim import local_kafka

DOCKER_IMAGE = "confluentinc/cp-kafka:7.9.0"
BROKER_SETTING = "ADBANDIT_SIM_BROKER"


class Broker(NamedTuple):
    address: str | None  # None if there is no Kafka to be had.
    description: str
    temporary: bool = True


def docker_is_running() -> bool:
    import docker

    try:
        return bool(docker.from_env(timeout=5).ping())
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def find_broker(address: str | None) -> Iterator[Broker]:
    """The given address, else a local Apache Kafka, else one in Docker."""
    wanted = os.environ.get(BROKER_SETTING) or "auto"
    if wanted not in ("auto", "docker"):
        raise AdbanditError(f"{BROKER_SETTING} must be auto or docker.")
    if address:
        yield Broker(address, f"Kafka at {address}", temporary=False)
    elif wanted == "auto" and not local_kafka.what_is_missing():
        with tempfile.TemporaryDirectory(prefix="adbandit-kafka-") as folder:
            kafka = local_kafka.LocalKafka(Path(folder))
            try:
                kafka.start()
                yield Broker(kafka.address, f"a local Apache Kafka {local_kafka.KAFKA_VERSION}")
            finally:
                kafka.stop(grace_seconds=0)
    elif docker_is_running():
        from testcontainers.community.kafka import KafkaContainer

        with KafkaContainer(DOCKER_IMAGE).with_kraft() as container:
            yield Broker(container.get_bootstrap_server(), "Kafka in Docker")
    elif wanted == "docker":
        raise AdbanditError(f"{BROKER_SETTING} is docker, but no Docker engine is running.")
    else:
        yield Broker(None, f"{local_kafka.what_is_missing()} and Docker is not running")


def scratch_settings(base: Settings, purpose: str, broker: Broker) -> Settings:
    """Keeps only how to connect, under an app id and topics that nothing else uses."""
    app_id = f"adbandit-{purpose}-{secrets.token_hex(4)}"
    own = {"app_id": app_id, "impressions_topic": f"{app_id}.impressions", "clicks_topic": f"{app_id}.clicks"}
    prefixes = ("client",) if broker.temporary else ("client", "oauth", "sasl", "security", "ssl")
    connection = {name: value for name, value in base if name.startswith(prefixes)}
    return Settings.model_validate(connection | own | {"bootstrap_servers": broker.address})


def remove_app(settings: Settings) -> None:
    with closing(connect(settings.connection())) as cluster:
        cluster.delete([*settings.input_topics, *map(settings.topic, INTERNAL_TOPICS)], settings.app_id)
