"""What kafka-python gets wrong, mended for our own clients only. It uses private names.

Each repair has a test in tests/kafka/, which shows when a new release
breaks it or makes it needless.
"""

import logging
import traceback
from collections.abc import Collection
from typing import Any
from weakref import WeakSet

from kafka import errors
from kafka.net.compat import KafkaNetClient

from adbandit._errors import NotYet
from adbandit._kafka.python_responses import receive_whole_responses


class Networks:
    """The network halves of clients, each with a thread and sockets. A client that fails to start leaks its own."""

    def __init__(self) -> None:
        self._open: WeakSet[Any] = WeakSet()

    def start(self, kind: Any, config: dict[str, Any]) -> Any:
        made = []

        def make_network(**settings: Any) -> Any:
            made.append(KafkaNetClient(**settings))
            self._open.update(made)
            _mend_transports(made[-1]._manager)
            return made[-1]

        try:
            return kind(**config, kafka_client=make_network)
        except BaseException:
            for network in made:
                network.close()
            raise

    def interrupt(self) -> None:
        for network in list(self._open):
            network._net._fail_pending_waiters(errors.Cancelled())


def _mend_transports(manager: Any) -> None:
    """A socket that fails to connect is never closed, and its error's traceback keeps it until a full collection."""
    build = manager._build_transport

    async def build_transport(*arguments: Any, **options: Any) -> Any:
        try:
            transport = await build(*arguments, **options)
        except errors.KafkaError as error:
            cause: BaseException | None = error
            while cause:
                traceback.clear_frames(cause.__traceback__)
                cause = cause.__context__
            raise
        receive_whole_responses(transport)
        return transport

    manager._build_transport = build_transport


def keep_logins_out_of_logs() -> None:
    """At the debug level, it logs its settings and its requests, with the password or token in them.

    Loggers are shared, so the program's other kafka-python clients lose these lines too.
    """
    for name in ("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser"):
        logging.getLogger(name).addFilter(_holds_no_login)


def _holds_no_login(record: logging.LogRecord) -> bool:
    if record.levelno > logging.DEBUG:
        return True
    if "with configuration" in str(record.msg) or "Send: " in str(record.msg):
        return False
    return not any(type(argument).__name__.startswith("Sasl") for argument in record.args or ())


def close_consumer(consumer: Any) -> None:
    try:
        consumer.close(autocommit=False, timeout_ms=2_000)
    except errors.KafkaError:  # Failing to leave the group keeps it from closing its network.
        consumer._client.close()


def close_producer(producer: Any) -> None:
    try:
        producer.close(timeout=1)
    except errors.KafkaError:  # With sends outstanding, it gives up before it stops the thread that retries them.
        producer._sender.force_close()
        producer._closed = True


def broker_ids(admin: Any) -> list[int]:
    """`describe_cluster` raises KeyError on Kafka 2.8 to 3.6."""
    return [broker["node_id"] for broker in admin._manager.run(admin._get_cluster_metadata, [])["brokers"]]


def require_metadata(consumer: Any, topics: Collection[str]) -> None:
    """A member that joins before it has heard of its topics leads the group into an assignment without them."""
    if unknown := [topic for topic in topics if consumer._cluster.partitions_for_topic(topic) is None]:
        consumer._cluster.request_update()
        raise NotYet(f"Kafka has not described topic {unknown[0]}.")
