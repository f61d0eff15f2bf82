"""A broker in memory, behind the same interface as Kafka. Nothing in it blocks or runs by itself."""

import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import xxhash

from adbandit._errors import TooFewBrokers, Unavailable
from adbandit._kafka.api import Batch, Commit, OffsetGone, Partition, Topic, TopicPlan
from consumer.clock import Clock

Record = tuple[int, int, bytes | None, bytes | None]  # offset, timestamp, key, value
DEFAULT_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1"}


@dataclass
class Log:
    records: list[Record] = field(default_factory=list)
    start: int = 0
    end: int = 0

    def index(self, offset: int) -> int:
        return bisect_left(self.records, offset, key=itemgetter(0))


class MemoryCluster:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.topics: dict[str, Topic] = {}
        self.logs: dict[Partition, Log] = {}
        self.members: dict[str, list[MemoryMember]] = defaultdict(list)
        self.commits: dict[str, dict[Partition, Commit]] = defaultdict(dict)
        self._configs: dict[str, dict[str, str]] = {}

    def log(self, partition: Partition) -> Log:
        if partition not in self.logs:
            raise Unavailable(f"{partition} does not exist.")
        return self.logs[partition]

    def append(self, topic: str, value: bytes | None, key: bytes | None, partition: int | None) -> dict[Partition, int]:
        """Returns where the record landed."""
        if partition is None:
            size = self.topics[topic].size if topic in self.topics else 1
            partition = xxhash.xxh32_intdigest(key or value or b"") % size
        log = self.log(Partition(topic, partition))
        log.records.append((log.end, self.clock.now_ms(), key, value))
        log.end += 1
        return {Partition(topic, partition): log.end - 1}

    def poll_limit(self, partition: Partition) -> int:
        """The most records that one poll takes from the partition."""
        return 10_000

    def rebalance(self, group: str) -> None:
        members = self.members[group]
        topics = {topic for member in members for topic in member.topics if topic in self.topics}
        partitions = sorted(p for topic in topics for p in self.topics[topic].partitions)
        for number, member in enumerate(members):
            member.next_assignment = set(partitions[number :: len(members)])

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        return {name: self.topics[name] for name in topics if name in self.topics}

    def configs(self, topic: str) -> dict[str, str]:
        return self._configs[topic]

    def rights(self, topic: str) -> set[str]:
        return {"READ", "WRITE", "DELETE", "DESCRIBE", "DESCRIBE_CONFIGS"}

    def client_ids(self, group: str) -> list[str]:
        return [member.client_id for member in self.members[group]]

    def brokers(self) -> list[int]:
        return [1]

    def broker_configs(self, broker: int) -> dict[str, str]:
        return {"offsets.topic.replication.factor": "1"}

    def create(self, plan: TopicPlan, dry_run: bool = False) -> None:
        if plan.replicas > 1:
            raise TooFewBrokers(f"create topic {plan.name}", "There is only one broker.")
        if plan.name not in self.topics and not dry_run:
            topic = self.topics[plan.name] = Topic(plan.name, uuid.uuid4().hex, plan.partitions)
            self.logs |= {partition: Log() for partition in topic.partitions}
            self._configs[plan.name] = DEFAULT_CONFIGS | plan.configs

    def delete(self, topics: Collection[str], group: str | None = None) -> None:
        self.commits.pop(group or "", None)
        for topic in self.describe(topics).values():
            del self.topics[topic.name]
            for partition in topic.partitions:
                del self.logs[partition]

    def delete_by_id(self, topic: Topic) -> None:
        if topic.name in self.topics and self.topics[topic.name].id == topic.id:
            self.delete([topic.name])

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self.log(partition).start for partition in partitions}

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return {partition: self.log(partition).end for partition in partitions}

    def high_watermarks(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self.end_offsets(partitions)

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> dict[Partition, int]:
        return {
            p: next((offset for offset, time, _, _ in self.log(p).records if time >= time_ms), self.log(p).end)
            for p in partitions
        }

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        return {partition: commit for partition, commit in self.commits[group].items() if partition in partitions}

    def trim(self, partition: Partition, before: int) -> None:
        log = self.log(partition)
        del log.records[: log.index(before)]
        log.start = max(log.start, before)

    def reader(self, positions: Mapping[Partition, int], headers: bool = False) -> "MemoryReader":
        return MemoryReader(self, positions)

    def join(
        self, group: str, topics: Collection[str], headers: bool = False, client_id: str = "adbandit"
    ) -> "MemoryMember":
        member = MemoryMember(self, group, topics, client_id)
        self.members[group].append(member)
        self.rebalance(group)
        return member

    def writer(self) -> "MemoryWriter":
        return MemoryWriter(self)

    def interrupt(self) -> None:
        """No call ever waits."""

    def close(self) -> None:
        """There is no connection to drop."""


class MemoryReader:
    def __init__(self, cluster: MemoryCluster, positions: Mapping[Partition, int]) -> None:
        self._cluster = cluster
        self._positions = dict(positions)
        self._paused: set[Partition] = set()

    def poll(self, timeout_seconds: float) -> list[Batch]:
        batches = []
        for partition, at in self._positions.items():
            if partition in self._paused or at == (log := self._cluster.log(partition)).end:
                continue
            if not log.start <= at <= log.end:
                raise OffsetGone(partition)
            first = log.index(at)
            last = first + self._cluster.poll_limit(partition)
            self._positions[partition] = log.records[last][0] if last < len(log.records) else log.end
            if records := log.records[first:last]:
                batches.append(Batch(partition, *zip(*records, strict=True)))
        return batches

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def close(self) -> None:
        self._positions = {}


class MemoryMember(MemoryReader):
    """Like Kafka's, it hears of a rebalance only when it polls, and until then acts on what it had."""

    rebalancing = False

    def __init__(self, cluster: MemoryCluster, group: str, topics: Collection[str], client_id: str) -> None:
        super().__init__(cluster, {})
        self.group, self.topics, self.client_id = group, topics, client_id
        self.next_assignment: set[Partition] | None = None
        self._assignment: set[Partition] | None = None

    def poll(self, timeout_seconds: float) -> list[Batch]:
        if self not in (members := self._cluster.members[self.group]):
            members.append(self)
            self._cluster.rebalance(self.group)
        if self.next_assignment is not None:
            self._assignment, self.next_assignment = self.next_assignment, None
            self._positions, self._paused = dict.fromkeys(sorted(self._assignment), 0), set(self._assignment)
        return super().poll(timeout_seconds)

    def take_assignment(self) -> set[Partition] | None:
        assignment, self._assignment = self._assignment, None
        return assignment

    def seek(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = offset

    def pause(self, partition: Partition) -> None:
        self._paused.add(partition)

    def resume(self, partition: Partition) -> None:
        self._paused.discard(partition)

    def commit(self, offsets: Mapping[Partition, Commit]) -> bool:
        current = self in self._cluster.members[self.group] and self.next_assignment is None
        if current:
            self._cluster.commits[self.group].update(offsets)
        return current

    def close(self) -> None:
        if self in (members := self._cluster.members[self.group]):
            members.remove(self)
            self._cluster.rebalance(self.group)


class MemoryWriter:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._offsets: dict[Partition, int] = {}

    def send(self, topic: str, value: bytes | None, key: bytes | None = None, partition: int | None = None) -> None:
        self._offsets |= self._cluster.append(topic, value, key, partition)

    def send_all(self, topic: str, values: Sequence[bytes]) -> None:
        for value in values:
            self.send(topic, value)

    def flush(self) -> dict[Partition, int]:
        offsets, self._offsets = self._offsets, {}
        return offsets

    def close(self) -> None:
        """There is no connection to drop."""
