"""Kafka, as the rest of adbandit sees it."""

from adbandit._kafka.api import Cluster
from adbandit._kafka.connection import Connection

__all__ = ["Connection", "connect"]


def connect(connection: Connection) -> Cluster:
    from adbandit._kafka.python_client import PythonCluster

    return PythonCluster(connection)
