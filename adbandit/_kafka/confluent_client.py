"""The interface on confluent-kafka, which reads several times as fast as kafka-python."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any

import confluent_kafka as ck
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from adbandit._errors import AdbanditError, Denied, NotYet, Refused, TooFewBrokers, Unavailable
from adbandit._kafka.api import NOTE_END, Batch, Commit, Headers, OffsetGone, Partition, Topic, TopicPlan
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
from adbandit._retry import retry

CHUNK_RECORDS = 500  # Their messages stay in the processor's cache until they are columns.
POLL_CHUNKS = 80
CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,  # It gives the position past offsets that hold no record.
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.max.bytes": 8 << 20,
    "max.partition.fetch.bytes": PARTITION_FETCH_BYTES,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 16_384,
    "receive.message.max.bytes": MAX_RESPONSE_BYTES,
    "topic.metadata.refresh.interval.ms": 30_000,
}
PRODUCER = {
    "enable.idempotence": True,
    "allow.auto.create.topics": False,
    "delivery.timeout.ms": DELIVERY_MS,
    "linger.ms": 0,
    "batch.size": 256 << 10,  # The client underestimates a batch of small records, so leave room below the limit.
    "message.max.bytes": 1_048_576,
    "partitioner": "murmur2_random",  # As kafka-python and Java place keys.
    "queue.buffering.max.messages": 0,
}
# Errors that retrying does not mend, and errors that only mean the group has moved on.
REFUSALS = {"INVALID_CONFIG", "INVALID_REQUEST", "INVALID_SESSION_TIMEOUT", "MSG_SIZE_TOO_LARGE", "POLICY_VIOLATION"}
REFUSALS |= {"TOPIC_EXCEPTION", "_UNSUPPORTED_FEATURE"}
FENCED = {"REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID", "_ASSIGNMENT_LOST", "_STATE"}
NOT_YET = {"UNKNOWN_TOPIC_OR_PART", "NOT_LEADER_FOR_PARTITION", "LEADER_NOT_AVAILABLE", "_UNKNOWN_PARTITION"}
NOT_YET |= {"COORDINATOR_LOAD_IN_PROGRESS", "COORDINATOR_NOT_AVAILABLE", "NOT_COORDINATOR", "_TRANSPORT"}


def failure(action: str, error: KafkaError) -> AdbanditError:
    name = error.name()
    if name.endswith("AUTHORIZATION_FAILED"):
        return Denied.for_action(action, name)
    if name == "INVALID_REPLICATION_FACTOR":
        return TooFewBrokers(action, error.str())
    if name in REFUSALS:
        return Refused(action, error.str())
    return (NotYet if name in NOT_YET else Unavailable)(f"Could not {action}: {name.strip('_')}.")


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(action, error.args[0]) from error


def open_client(kind: Any, connection: Connection, config: Mapping[str, Any]) -> Any:
    common: dict[str, Any] = {
        "bootstrap.servers": ",".join(connection.servers),
        "client.id": "adbandit",
        "socket.nagle.disable": True,
        "socket.timeout.ms": int(REQUEST_SECONDS * 1000),
        "reconnect.backoff.max.ms": 2_000,
        "security.protocol": connection.security_protocol,
        "logger": logging.getLogger("kafka.confluent"),
    }
    if connection.uses_tls:
        connection.tls_context()  # For the same messages about the files as with kafka-python.
        files = {"ca": connection.ssl_ca_file, "certificate": connection.ssl_cert_file}
        files["key"] = connection.ssl_cert_file and (connection.ssl_key_file or connection.ssl_cert_file)
        common |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
        common["ssl.key.password"] = connection.ssl_key_password
    if connection.uses_sasl:
        common |= {"sasl.mechanism": connection.sasl_mechanism, "sasl.username": connection.sasl_username}
        common["sasl.password"] = connection.sasl_password
        if tokens := connection.token_source():
            common["oauth_cb"] = lambda _: (*tokens(), "", dict(connection.sasl_extensions))
    try:
        return kind({k: v for k, v in common.items() if v is not None} | dict(config) | connection.options)
    except (KafkaException, TypeError, ValueError) as error:
        reason = error.args[0].str() if isinstance(error, KafkaException) else error
        raise AdbanditError(f"client_options or security settings: confluent-kafka says: {reason}") from error


def note_of(commit: Any) -> str:
    try:
        note = commit.metadata or ""
    except UnicodeDecodeError as error:
        note = error.object.decode(errors="ignore")
    return note.partition(NOTE_END)[0]


def headers_of(message: Any) -> Headers:
    try:
        return message.headers() or ()
    except (UnicodeDecodeError, SystemError):  # One name that is not UTF-8 makes the client refuse them all.
        return ()


class ConfluentReader:
    """Keeps its own positions, and assigns the client exactly the partitions that are being read."""

    _in_group = False

    def __init__(self, consumer: Any, positions: Mapping[Partition, int], headers: bool) -> None:
        self._consumer, self._headers = consumer, headers
        self._positions = dict(positions)
        self._reading = set(positions)
        self._moved = bool(positions)

    def poll(self, timeout_seconds: float) -> list[Batch]:
        columns: dict[Partition, tuple[list[Any], ...]] = defaultdict(lambda: ([], [], [], [], []))
        notes: list[Message] = []
        for messages in self._chunks(timeout_seconds):
            if own_notes := list(filter(Message.error, messages)):
                notes += own_notes
                messages = list(filterfalse(Message.error, messages))
            for topic, of_topic in groupby(messages, Message.topic):
                for number, of_partition in groupby(of_topic, Message.partition):
                    run = list(of_partition)
                    offsets, times, keys, values, headers = columns[Partition(str(topic), number or 0)]
                    offsets += map(Message.offset, run)
                    times += map(itemgetter(1), map(Message.timestamp, run))
                    keys += [None] * len(run) if self._in_group else map(Message.key, run)
                    values += map(Message.value, run)
                    if self._headers:
                        headers += map(headers_of, run)
        for message in notes:
            self._note(message)
        # A rebalance during the poll may have taken partitions away.
        batches = [Batch(partition, *own) for partition, own in columns.items() if partition in self._reading]
        for batch in batches:
            self._positions[batch.partition] = max(self._positions[batch.partition], batch.offsets[-1] + 1)
        return batches

    def _chunks(self, timeout_seconds: float) -> Iterator[list[Message]]:
        with translated("read"):
            if self._moved:
                self._moved = False
                self._consumer.assign([TopicPartition(*p, self._positions[p]) for p in self._reading])
            # consume() waits for the whole number, so wait for one and take what is there with it.
            messages = self._consumer.consume(1, timeout_seconds)
            for _ in range(POLL_CHUNKS if messages else 0):
                messages += self._consumer.consume(CHUNK_RECORDS, 0)
                yield messages
                if len(messages) < CHUNK_RECORDS:
                    return
                messages = []

    def _note(self, message: Any) -> None:
        error, partition = message.error(), Partition(message.topic(), message.partition())
        if error.name() == "_PARTITION_EOF":
            if partition in self._reading:
                self._positions[partition] = max(self._positions[partition], message.offset())
        elif error.name() == "_AUTO_OFFSET_RESET":
            raise OffsetGone(partition)
        elif self._in_group or error.name() != "GROUP_AUTHORIZATION_FAILED":
            raise failure("read", error)

    def position(self, partition: Partition) -> int:
        return self._positions.get(partition, 0)

    def close(self) -> None:
        with suppress(KafkaException, RuntimeError):
            self._consumer.close()


class ConfluentMember(ConfluentReader):
    _in_group = True

    def __init__(self, consumer: Any, topics: Collection[str], headers: bool) -> None:
        super().__init__(consumer, {}, headers)
        self.rebalancing = True
        self._assignment: set[Partition] | None = None
        consumer.subscribe(sorted(topics), on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _revoked(self, consumer: Any, partitions: list[Any]) -> None:
        self.rebalancing, self._reading, self._moved = True, set(), False

    def _assigned(self, consumer: Any, partitions: list[Any]) -> None:
        consumer.assign([])
        self._assignment = {Partition(each.topic, each.partition) for each in partitions}
        self.rebalancing, self._reading, self._positions = False, set(), {}

    def poll(self, timeout_seconds: float) -> list[Batch]:
        return super().poll(0.1 if self.rebalancing else timeout_seconds)

    def take_assignment(self) -> set[Partition] | None:
        assignment, self._assignment = self._assignment, None
        return assignment

    def seek(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = offset
        self._moved |= partition in self._reading

    def pause(self, partition: Partition) -> None:
        self._reading.discard(partition)
        self._moved = True

    def resume(self, partition: Partition) -> None:
        self._reading.add(partition)
        self._moved = True

    def commit(self, offsets: Mapping[Partition, Commit]) -> bool:
        commits = [TopicPartition(*partition, at, note + NOTE_END) for partition, (at, note) in offsets.items()]
        try:
            errors = [each.error for each in self._consumer.commit(offsets=commits, asynchronous=False) if each.error]
        except KafkaException as error:
            errors = [error.args[0]]
        if errors and errors[0].name() not in FENCED:
            raise failure("commit offsets", errors[0])
        return not errors


class ConfluentWriter:
    def __init__(self, connection: Connection) -> None:
        self._failures: list[AdbanditError] = []
        self._offsets: dict[Partition, int] = {}
        failures, offsets = self._failures, self._offsets

        def delivered(error: KafkaError | None, message: Any) -> None:
            if error:
                failures.append(failure(f"write to {message.topic()}", error))
            else:
                offsets[Partition(message.topic(), message.partition())] = message.offset()

        self._producer: Any = open_client(ck.Producer, connection, PRODUCER | {"on_delivery": delivered})

    def send(self, topic: str, value: bytes | None, key: bytes | None = None, partition: int | None = None) -> None:
        with translated(f"write to {topic}"):
            self._producer.produce(topic, value, key, -1 if partition is None else partition)

    def send_all(self, topic: str, values: Sequence[bytes]) -> None:
        for value in values:
            self.send(topic, value)

    def flush(self) -> dict[Partition, int]:
        unconfirmed = len(self._producer)
        while True:
            unconfirmed_before = unconfirmed
            with translated("write"):
                unconfirmed = self._producer.flush(REQUEST_SECONDS)
            if self._failures:
                raise self._failures[0]
            if not unconfirmed:
                break
            if unconfirmed >= unconfirmed_before:
                raise Unavailable("Kafka did not confirm a write.")
        offsets = self._offsets.copy()
        self._offsets.clear()
        return offsets

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.flush(1)
            self._producer.purge()
        self._producer = None  # Its threads end with the last reference to it.


class ConfluentCluster:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client: Any = None
        self._interrupted = False

    @property
    def _admin(self) -> Any:
        """No frame keeps the client in a variable, since its threads last as long as any traceback that holds it."""
        if self._client is None:
            complaints: list[str] = []

            def complain(error: KafkaError) -> None:
                complaints[:] = [*complaints[-20:], error.str()]

            self._client = open_client(AdminClient, self._connection, {"error_cb": complain})
            if self._settled(self._client.describe_cluster(request_timeout=CONNECT_SECONDS)).exception():
                self.close()
                raise self._connection.explain(complaints)
        return self._client

    def _settled(self, answer: Future[Any]) -> Future[Any]:
        while True:
            self._client.poll(0)  # Serves the callbacks for errors and tokens.
            if wait([answer], 0.01).done:
                return answer
            if self._interrupted:
                self.close()
                raise Unavailable("The request was interrupted.")

    def _send(self, request: str, *arguments: Any, **options: Any) -> dict[Any, Future[Any]]:
        answers = getattr(self._admin, request)(*arguments, request_timeout=REQUEST_SECONDS, **options)
        return {key: self._settled(answer) for key, answer in answers.items()}

    def _ask(self, action: str, request: str, *arguments: Any, **options: Any) -> dict[Any, Any]:
        def attempt() -> dict[Any, Any]:
            with translated(action):
                return {key: answer.result() for key, answer in self._send(request, *arguments, **options).items()}

        return retry(attempt, NotYet, CONNECT_SECONDS)

    def _descriptions(self, topics: Collection[str]) -> Iterator[Any]:
        answers = self._send("describe_topics", ck.TopicCollection(list(topics)), include_authorized_operations=True)
        for name, answer in answers.items():
            if not (error := answer.exception()):
                yield answer.result()
            elif error.args[0].name() != "UNKNOWN_TOPIC_OR_PART":
                raise failure(f"describe topic {name}", error.args[0])

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        found = {}
        for each in retry(lambda: list(self._descriptions(topics)), NotYet, CONNECT_SECONDS):
            halves = each.topic_id.get_most_significant_bits(), each.topic_id.get_least_significant_bits()
            id = "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else ""
            leaderless = frozenset(partition.id for partition in each.partitions if not partition.leader)
            replicas = min(len(partition.replicas) for partition in each.partitions)
            found[each.name] = Topic(each.name, id, len(each.partitions), leaderless, replicas)
        return found

    def configs(self, topic: str) -> dict[str, str]:
        resource = ConfigResource("topic", topic)
        [entries] = self._ask(f"read the settings of {topic}", "describe_configs", [resource]).values()
        return {name: entry.value for name, entry in entries.items()}

    def rights(self, topic: str) -> set[str]:
        return {right.name for each in self._descriptions([topic]) for right in each.authorized_operations}

    def client_ids(self, group: str) -> list[str]:
        answer = self._ask(f"describe group {group}", "describe_consumer_groups", [group])[group]
        return [member.client_id for member in answer.members]

    def brokers(self) -> list[int]:
        with translated("describe the cluster"):
            answer = self._settled(self._admin.describe_cluster(request_timeout=REQUEST_SECONDS))
            return [node.id for node in answer.result().nodes]

    def broker_configs(self, broker: int) -> dict[str, str]:
        resource = ConfigResource("broker", str(broker))
        try:
            [entries] = self._ask(f"read the settings of broker {broker}", "describe_configs", [resource]).values()
        except (Denied, Refused):
            return {}
        return {name: entry.value for name, entry in entries.items()}

    def create(self, plan: TopicPlan, dry_run: bool = False) -> None:
        create_and_wait(self, plan.name, lambda: self._request_topic(plan, dry_run), dry_run)

    def _request_topic(self, plan: TopicPlan, dry_run: bool) -> None:
        topic = NewTopic(plan.name, plan.partitions, plan.replicas, config=plan.configs)
        error = self._send("create_topics", [topic], validate_only=dry_run)[plan.name].exception()
        if error and error.args[0].name() != "TOPIC_ALREADY_EXISTS":
            raise failure(f"create topic {plan.name}", error.args[0])

    def delete(self, topics: Collection[str], group: str | None = None) -> None:
        if existing := list(self.describe(topics)):
            self._ask("delete topics", "delete_topics", existing)
        if group:
            self._send("delete_consumer_groups", [group])  # It may never have existed.

    def delete_by_id(self, topic: Topic) -> None:
        """librdkafka deletes only by name, so a moment lies between the look at the id and the deletion."""
        if any(found.id == topic.id for found in self.describe([topic.name]).values()):
            self._ask(f"delete topic {topic.name}", "delete_topics", [topic.name])

    def _offsets(
        self, partitions: Collection[Partition], spec: Any, level: str = "READ_COMMITTED"
    ) -> dict[Partition, int]:
        if not (specs := {TopicPartition(*partition): spec for partition in partitions}):
            return {}
        found = self._ask("list offsets", "list_offsets", specs, isolation_level=ck.IsolationLevel[level])
        return {Partition(each.topic, each.partition): answer.offset for each, answer in found.items()}

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest())

    def high_watermarks(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest(), "READ_UNCOMMITTED")

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> dict[Partition, int]:
        ends, found = self.end_offsets(partitions), self._offsets(partitions, OffsetSpec.for_timestamp(time_ms))
        return ends | {partition: at for partition, at in found.items() if at >= 0}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        """Asked by a consumer that joins nothing. The admin client's call crashes the process if the group moves."""

        def attempt() -> list[Any]:
            consumer = open_client(ck.Consumer, self._connection, CONSUMER | {"group.id": group})
            with closing(consumer), translated(f"read group {group}"):
                found = consumer.committed([TopicPartition(*partition) for partition in partitions], REQUEST_SECONDS)
                if errors := [each.error for each in found if each.error]:
                    raise KafkaException(errors[0])
                return found

        commits = (each for each in retry(attempt, NotYet, CONNECT_SECONDS) if each.offset >= 0) if partitions else ()
        return {Partition(each.topic, each.partition): Commit(each.offset, note_of(each)) for each in commits}

    def trim(self, partition: Partition, before: int) -> None:
        action = f"delete old records of {partition}"
        self._ask(action, "delete_records", [TopicPartition(*partition, before)])

    def reader(self, positions: Mapping[Partition, int], headers: bool = False) -> ConfluentReader:
        # The client insists on a group, which a reader never joins.
        consumer = open_client(ck.Consumer, self._connection, CONSUMER | {"group.id": "adbandit-reader"})
        return ConfluentReader(consumer, positions, headers)

    def join(
        self, group: str, topics: Collection[str], headers: bool = False, client_id: str = "adbandit"
    ) -> ConfluentMember:
        membership = {
            "group.id": group,
            "client.id": client_id,
            "session.timeout.ms": SESSION_TIMEOUT_MS,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "partition.assignment.strategy": "roundrobin",
        }
        return ConfluentMember(open_client(ck.Consumer, self._connection, CONSUMER | membership), topics, headers)

    def writer(self) -> ConfluentWriter:
        return ConfluentWriter(self._connection)

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._client, self._interrupted = None, False
