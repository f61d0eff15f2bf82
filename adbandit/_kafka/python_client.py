"""The interface on kafka-python."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.structs import OffsetAndMetadata, TopicPartition

from adbandit._errors import AdbanditError, Denied, NotYet, Refused, TooFewBrokers, Unavailable
from adbandit._kafka import python_repairs as repairs
from adbandit._kafka.api import NOTE_END, Batch, Commit, OffsetGone, Partition, Topic, TopicPlan
from adbandit._kafka.connection import (
    CONNECT_SECONDS,
    DELIVERY_MS,
    HEARTBEAT_MS,
    MAX_RESPONSE_BYTES,
    PARTITION_FETCH_BYTES,
    REQUEST_SECONDS,
    SESSION_TIMEOUT_MS,
    Connection,
)
from adbandit._kafka.creation import create_and_wait
from adbandit._kafka.oauth import Token
from adbandit._kafka.python_bundles import send_bundled
from adbandit._kafka.python_fetches import read_in_columns
from adbandit._retry import retry

REQUEST_MS = int(REQUEST_SECONDS * 1000)
CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "allow_auto_create_topics": False,
    "isolation_level": "read_committed",
    "fetch_max_bytes": 8 << 20,
    "max_partition_fetch_bytes": PARTITION_FETCH_BYTES,
    "receive_message_max_bytes": MAX_RESPONSE_BYTES,
    "metadata_max_age_ms": 30_000,
    "metrics_enabled": False,
}
PRODUCER = {
    "acks": "all",
    "allow_auto_create_topics": False,
    "batch_size": 256 << 10,
    "delivery_timeout_ms": DELIVERY_MS,
    "max_block_ms": REQUEST_MS,
    "metrics_enabled": False,
}

# After these, the next attempt may find another broker.
ONE_BROKER_DOWN = (errors.KafkaConnectionError, errors.NodeNotReadyError, errors.UnknownBrokerIdError)
REFUSALS = (
    errors.IncompatibleBrokerVersion,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
)


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        if error.args and isinstance(error.args[0], dict):
            raise OffsetGone(Partition(*next(iter(error.args[0])))) from error
        raise Unavailable(f"Could not {action}: the offset is out of range.") from error
    except errors.AuthorizationError as error:
        raise Denied.for_action(action, type(error).__name__) from error
    except errors.InvalidReplicationFactorError as error:
        raise TooFewBrokers(action, reason_in(error)) from error
    except REFUSALS as error:
        raise Refused(action, reason_in(error)) from error
    except (errors.KafkaError, OSError) as error:
        passing = isinstance(error, ONE_BROKER_DOWN) or (
            isinstance(error, errors.BrokerResponseError) and error.retriable
        )
        raise (NotYet if passing else Unavailable)(f"Could not {action}: {type(error).__name__}.") from error


def reason_in(error: Exception) -> str:
    return str(error.args[0] if error.args and error.args[0] else type(error).__name__)


class Complaints(logging.Handler):
    """kafka-python raises one timeout for every failed bootstrap. The cause is only in its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, source: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._source, self._extensions = source, extensions

    def token(self) -> str:
        return self._source().value

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


def open_client(kind: Any, connection: Connection, networks: repairs.Networks, **config: Any) -> Any:
    options = {name.replace(".", "_"): value for name, value in connection.options.items()}
    known = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaAdminClient.DEFAULT_CONFIG
    if unknown := sorted(options.keys() - known.keys()):
        raise AdbanditError(f"client_options: kafka-python has no option {unknown[0].replace('_', '.')}.")
    if connection.uses_sasl:
        repairs.keep_logins_out_of_logs()
    tokens = connection.token_source()
    config |= {
        "bootstrap_servers": connection.servers,
        "client_id": config.get("client_id", "adbandit"),
        "bootstrap_timeout_ms": int(CONNECT_SECONDS * 1000),
        "request_timeout_ms": REQUEST_MS,
        "reconnect_backoff_max_ms": 2_000,
        "security_protocol": connection.security_protocol,
        "ssl_context": connection.tls_context() if connection.uses_tls else None,
        "sasl_mechanism": connection.sasl_mechanism if connection.uses_sasl else None,
        "sasl_plain_username": connection.sasl_username,
        "sasl_plain_password": connection.sasl_password,
        "sasl_oauth_token_provider": tokens and TokenProvider(tokens, connection.sasl_extensions),
    }
    config |= {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
    complaints = Complaints()
    logging.getLogger("kafka").addHandler(complaints)
    try:
        return networks.start(kind, config)
    except (errors.KafkaConfigurationError, TypeError, ValueError) as error:
        raise AdbanditError(f"kafka-python refused its settings: {error}") from error
    except errors.KafkaError as error:
        raise connection.explain([repr(error), *complaints.lines]) from error
    finally:
        logging.getLogger("kafka").removeHandler(complaints)


class PythonReader:
    def __init__(self, consumer: Any, headers: bool, keys: bool = True) -> None:
        self._consumer = consumer
        read_in_columns(consumer, keys, headers)

    def poll(self, timeout_seconds: float) -> list[Batch]:
        with translated("read"):
            polled = self._consumer.poll(timeout_ms=timeout_seconds * 1000)
        return [batch for batches in polled.values() for batch in batches]

    def position(self, partition: Partition) -> int:
        with translated(f"read {partition}"):
            return self._consumer.position(TopicPartition(*partition), timeout_ms=0)

    def close(self) -> None:
        repairs.close_consumer(self._consumer)


class PythonMember(PythonReader, ConsumerRebalanceListener):  # type: ignore[misc]
    """The listener methods run on the client's IO thread, so they only take notes."""

    def __init__(self, consumer: Any, topics: Collection[str], headers: bool) -> None:
        super().__init__(consumer, headers, keys=False)
        self.rebalancing = True
        self._assignment: set[Partition] | None = None
        consumer.subscribe(sorted(topics), listener=self)
        try:
            retry(lambda: repairs.require_metadata(consumer, topics), NotYet, CONNECT_SECONDS)
        except NotYet:
            self.close()
            raise

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.rebalancing = True

    def on_partitions_lost(self, lost: Any) -> None:
        self.rebalancing = True

    def on_partitions_assigned(self, assigned: Any) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # A placeholder, without which the poll raises.
        self._assignment = {Partition(*partition) for partition in assigned}
        self.rebalancing = False

    def poll(self, timeout_seconds: float) -> list[Batch]:
        batches = super().poll(timeout_seconds)
        # A join that completes between two polls is thrown away, so leave no room between them.
        deadline = time.monotonic() + 2
        while self.rebalancing and time.monotonic() < deadline:
            super().poll(0.25)
        return [] if self.rebalancing or self._assignment is not None else batches

    def take_assignment(self) -> set[Partition] | None:
        assignment, self._assignment = self._assignment, None
        return assignment

    def seek(self, partition: Partition, offset: int) -> None:
        self._consumer.seek(TopicPartition(*partition), offset)

    def pause(self, partition: Partition) -> None:
        self._consumer.pause(TopicPartition(*partition))

    def resume(self, partition: Partition) -> None:
        self._consumer.resume(TopicPartition(*partition))

    def commit(self, offsets: Mapping[Partition, Commit]) -> bool:
        commits = {TopicPartition(*p): OffsetAndMetadata(at, note + NOTE_END, -1) for p, (at, note) in offsets.items()}
        with translated("commit offsets"):
            try:
                self._consumer.commit(commits, timeout_ms=REQUEST_MS)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                return False
        return True


class PythonWriter:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._unconfirmed: list[tuple[str, Any]] = []

    def send(self, topic: str, value: bytes | None, key: bytes | None = None, partition: int | None = None) -> None:
        with translated(f"write to {topic}"):
            self._unconfirmed.append((topic, self._producer.send(topic, value, key, partition=partition)))

    def send_all(self, topic: str, values: Sequence[bytes]) -> None:
        unconfirmed = self._unconfirmed
        with translated(f"write to {topic}"):
            send_bundled(self._producer, topic, values, lambda future: unconfirmed.append((topic, future)))

    def flush(self) -> dict[Partition, int]:
        # The producer's own flush only logs a failed batch.
        for topic, future in self._unconfirmed:
            if not future.succeeded():
                with translated(f"write to {topic}"):
                    self._wait_for(future)
        confirmed, self._unconfirmed = self._unconfirmed, []
        return {Partition(topic, future.value.partition): future.value.offset for topic, future in confirmed}

    def _wait_for(self, future: Any) -> None:
        """Other partitions' records may go first, and it waits for as long as Kafka confirms any of them."""
        confirmed = 0
        while True:
            try:
                future.get(timeout=REQUEST_SECONDS)
                return
            except errors.KafkaTimeoutError:
                confirmed_before = confirmed
                confirmed = sum(each.succeeded() for _, each in self._unconfirmed)
                if future.failed() or confirmed == confirmed_before:
                    raise

    def close(self) -> None:
        repairs.close_producer(self._producer)


class PythonCluster:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._networks = repairs.Networks()
        self._client: Any = None

    def _open(self, kind: Any, **config: Any) -> Any:
        return open_client(kind, self._connection, self._networks, **config)

    @property
    def _admin(self) -> Any:
        if self._client is None:
            self._client = self._open(KafkaAdminClient)
        return self._client

    def _ask(self, action: str, request: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            with translated(action):
                try:
                    return request()
                except errors.UnknownBrokerIdError:  # It has come back since the client last listed the brokers.
                    self.close()
                    raise

        return retry(attempt, NotYet, CONNECT_SECONDS)

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        return self._ask("describe topics", lambda: dict(self._descriptions(topics)))

    def _descriptions(self, topics: Collection[str]) -> Iterator[tuple[str, Topic]]:
        for answer in self._admin.describe_topics(list(topics)):
            name, error, partitions = answer["name"], errors.for_code(answer["error_code"]), answer["partitions"]
            if error is errors.NoError:
                id = UUID(str(answer.get("topic_id") or UUID(int=0)))
                leaderless = frozenset(each["partition_index"] for each in partitions if each["leader_id"] < 0)
                replicas = min(len(each["replica_nodes"]) for each in partitions)
                yield name, Topic(name, id.hex if id.int else "", len(partitions), leaderless, replicas)
            elif error is not errors.UnknownTopicOrPartitionError:
                with translated(f"describe topic {name}"):
                    raise error()

    def configs(self, topic: str) -> dict[str, str]:
        def attempt() -> dict[str, str]:
            if configs := self._configs("topic", topic):
                return configs
            # The client drops the error code, and a broker that has not heard of a new topic gives none either.
            answer = self._description(topic)
            unknown = answer["error_code"] == errors.UnknownTopicOrPartitionError.errno
            if unknown or "DESCRIBE_CONFIGS" in (answer["authorized_operations"] or ()):
                raise NotYet(f"Could not read the settings of {topic}.")
            raise Denied.for_action(f"read the settings of {topic}", "DescribeConfigs")

        return retry(attempt, NotYet, CONNECT_SECONDS)

    def _configs(self, kind: str, name: str) -> dict[str, str]:
        resources = [ConfigResource(kind.upper(), name)]
        found = self._ask(
            f"read the settings of {kind} {name}", lambda: self._admin.describe_configs(resources, config_filter="all")
        )
        return {key: config["value"] for key, config in found[kind][name].items()}

    def rights(self, topic: str) -> set[str]:
        return set(self._description(topic)["authorized_operations"])

    def _description(self, topic: str) -> Any:
        [answer] = self._ask(f"describe topic {topic}", lambda: self._admin.describe_topics([topic]))
        return answer

    def client_ids(self, group: str) -> list[str]:
        answer = self._ask(f"describe group {group}", lambda: self._admin.describe_groups([group])[group])
        return [member["client_id"] for member in answer["members"]]

    def brokers(self) -> list[int]:
        return self._ask("describe the cluster", lambda: repairs.broker_ids(self._admin))

    def broker_configs(self, broker: int) -> dict[str, str]:
        return self._configs("broker", str(broker))

    def create(self, plan: TopicPlan, dry_run: bool = False) -> None:
        create_and_wait(self, plan.name, lambda: self._request_topic(plan, dry_run), dry_run)

    def _request_topic(self, plan: TopicPlan, dry_run: bool) -> None:
        spec = {"num_partitions": plan.partitions, "replication_factor": plan.replicas, "configs": plan.configs}
        with translated(f"create topic {plan.name}"):
            # The error that the client would raise buries the broker's reason in a dump of the request.
            [answer] = self._admin.create_topics({plan.name: spec}, validate_only=dry_run, raise_errors=False)["topics"]
            error = errors.for_code(answer["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise error(answer["error_message"])

    def delete(self, topics: Collection[str], group: str | None = None) -> None:
        if existing := list(self.describe(topics)):
            with translated("delete topics"):
                self._admin.delete_topics(existing)
        if group:
            self._ask(f"delete group {group}", lambda: self._admin.delete_groups([group]))

    def delete_by_id(self, topic: Topic) -> None:
        is_gone = (errors.UnknownTopicIdError, errors.UnknownTopicOrPartitionError)  # Kafka 2.8 may say the second.
        with translated(f"delete topic {topic.name}"), suppress(*is_gone):
            self._admin.delete_topics([UUID(topic.id)])

    def _offsets(
        self, partitions: Collection[Partition], spec: Any, level: str = "read_committed"
    ) -> dict[Partition, int]:
        specs = {TopicPartition(*partition): spec for partition in partitions}
        if not specs:
            return {}
        found = self._ask("list offsets", lambda: self._admin.list_partition_offsets(specs, level))
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST)

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST)

    def high_watermarks(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.LATEST, "read_uncommitted")

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> dict[Partition, int]:
        ends = self.end_offsets(partitions)
        return ends | {p: at for p, at in self._offsets(partitions, time_ms).items() if at >= 0}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        found = self._ask(f"read group {group}", lambda: self._admin.list_group_offsets(group)[group])
        wanted = set(partitions)
        commits = ((p, c.offset, c.metadata or "") for p, c in found.items() if c.offset >= 0 and p in wanted)
        return {Partition(*p): Commit(at, note.partition(NOTE_END)[0]) for p, at, note in commits}

    def trim(self, partition: Partition, before: int) -> None:
        with translated(f"delete old records of {partition}"):
            self._admin.delete_records({TopicPartition(*partition): before})

    def reader(self, positions: Mapping[Partition, int], headers: bool = False) -> PythonReader:
        consumer = self._open(KafkaConsumer, **CONSUMER)
        consumer.assign([TopicPartition(*partition) for partition in positions])
        for partition, offset in positions.items():
            consumer.seek(TopicPartition(*partition), offset)
        return PythonReader(consumer, headers)

    def join(
        self, group: str, topics: Collection[str], headers: bool = False, client_id: str = "adbandit"
    ) -> PythonMember:
        consumer = self._open(
            KafkaConsumer,
            group_id=group,
            client_id=client_id,
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            **CONSUMER,
        )
        return PythonMember(consumer, topics, headers)

    def writer(self) -> PythonWriter:
        return PythonWriter(self._open(KafkaProducer, **PRODUCER))

    def interrupt(self) -> None:
        self._networks.interrupt()

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()
