"""Kafka, as the rest of adbandit sees it."""

from importlib.util import find_spec

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from adbandit._kafka.connection import Connection

__all__ = ["Connection", "connect"]


def connect(connection: Connection) -> Cluster:
    if connection.client == "kafka-python":
        from adbandit._kafka.python_client import PythonCluster

        return PythonCluster(connection)
    if not find_spec("confluent_kafka"):
        raise AdbanditError("The confluent client needs the `confluent` extra: pip install '.[confluent]' in a clone.")
    from adbandit._kafka.confluent_client import ConfluentCluster

    return ConfluentCluster(connection)
