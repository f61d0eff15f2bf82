"""Kafka, as the rest of adbandit sees it."""

import codecs
from collections.abc import Callable
from importlib.util import find_spec

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from adbandit._kafka.connection import Connection

__all__ = ["Connection", "check_installation", "connect"]


def connect(connection: Connection) -> Cluster:
    return _import_client(connection)(connection)


def check_installation(connection: Connection) -> None:
    """Raises if a package, a file or a function that the settings name cannot be loaded. It makes no connection.

    It also keeps these imports out of background threads, where a fork would leave them half done for good.
    """
    _import_client(connection)
    codecs.lookup("idna")  # The first name lookup would import it.
    connection.load_credentials()


def _import_client(connection: Connection) -> Callable[[Connection], Cluster]:
    if connection.client == "confluent" and not find_spec("confluent_kafka"):
        raise AdbanditError("The confluent client needs the `confluent` extra, which installs confluent-kafka.")
    try:
        if connection.client == "confluent":
            from adbandit._kafka.confluent_client import ConfluentCluster

            return ConfluentCluster
        from adbandit._kafka.python_client import PythonCluster

        return PythonCluster
    except ImportError as error:
        raise AdbanditError(
            f"The {connection.client} client is missing, or is a version that adbandit cannot use ({error}). "
            "Run `pip check`, and install the version that it asks for."
        ) from error
