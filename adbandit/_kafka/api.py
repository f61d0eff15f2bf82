"""The small interface that every Kafka client and the in-memory broker implement.

Any call may raise `Unavailable` or `Denied`. Readers see committed records only, and never reset an offset.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from adbandit._errors import Unavailable


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


@dataclass(frozen=True)
class Topic:
    name: str
    id: str  # 32 hex digits, or empty on a broker that has no topic ids.
    size: int
    leaderless: frozenset[int] = frozenset()  # These partitions can be neither read nor written for now.
    replicas: int = field(default=1, compare=False)  # Of the partition that has the fewest.

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(self.name, number) for number in range(self.size)]

    @property
    def led(self) -> list[Partition]:
        """The partitions that have a leader."""
        return [partition for partition in self.partitions if partition.number not in self.leaderless]


class TopicPlan(NamedTuple):
    name: str
    partitions: int
    replicas: int
    configs: dict[str, str]


Headers = Sequence[tuple[str, bytes | None]]


class Batch(NamedTuple):
    """Consecutive records of one partition, as columns. Never empty."""

    partition: Partition
    offsets: Sequence[int]
    timestamps: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers] = ()  # Empty unless the reader was asked for them.


# Closes every note in Kafka. confluent-kafka reads on past a note's last byte, into whatever lies behind it.
NOTE_END = "\n"


class Commit(NamedTuple):
    offset: int
    note: str = ""


class OffsetGone(Unavailable):
    """The position being read is outside what the partition holds."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(f"{partition} no longer holds the offset being read.")
        self.partition = partition


class Reader(Protocol):
    def poll(self, timeout_seconds: float) -> list[Batch]: ...

    def position(self, partition: Partition) -> int:
        """The next offset to read. It passes offsets that hold no record."""

    def close(self) -> None: ...


class Member(Reader, Protocol):
    """A reader in a consumer group. Every assignment arrives paused and with no position. It may leave out keys."""

    @property
    def rebalancing(self) -> bool:
        """While true, the member owns nothing and should only poll."""

    def take_assignment(self) -> set[Partition] | None:
        """All that the member owns, once after each rebalance."""

    def seek(self, partition: Partition, offset: int) -> None: ...

    def pause(self, partition: Partition) -> None: ...

    def resume(self, partition: Partition) -> None: ...

    def commit(self, offsets: Mapping[Partition, Commit]) -> bool:
        """False if the group has moved on without this member."""


class Writer(Protocol):
    def send(self, topic: str, value: bytes | None, key: bytes | None = None, partition: int | None = None) -> None: ...

    def send_all(self, topic: str, values: Sequence[bytes]) -> None:
        """Sends records that have no key, to any partitions."""

    def flush(self) -> dict[Partition, int]:
        """Waits until all in-sync replicas hold everything sent. After a failure the writer is spent.

        A quota may make that take any time, so it gives up only once Kafka has stopped confirming records.
        Returns the offset of the last record sent to each partition since the flush before.
        """

    def close(self) -> None: ...


class Cluster(Protocol):
    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist."""

    def configs(self, topic: str) -> dict[str, str]: ...

    def rights(self, topic: str) -> set[str]:
        """The operations we may perform on it, such as READ and DESCRIBE_CONFIGS."""

    def client_ids(self, group: str) -> list[str]:
        """One for each member."""

    def brokers(self) -> list[int]:
        """The ids of those that are up."""

    def broker_configs(self, broker: int) -> dict[str, str]:
        """Empty if the cluster does not show them to us."""

    def create(self, plan: TopicPlan, dry_run: bool = False) -> None:
        """Creates the topic unless it exists. May raise `Refused`."""

    def delete(self, topics: Collection[str], group: str | None = None) -> None: ...

    def delete_by_id(self, topic: Topic) -> None:
        """Does nothing if it is gone, even if another topic has taken its name."""

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """How far a reader can get now, which is the start of the oldest open transaction if there is one."""

    def high_watermarks(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The end of all that Kafka has accepted, also behind an open transaction."""

    def offsets_at(self, partitions: Collection[Partition], time_ms: int) -> dict[Partition, int]:
        """The first offset stamped at or after the time, or else the end."""

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, Commit]: ...

    def trim(self, partition: Partition, before: int) -> None: ...

    def reader(self, positions: Mapping[Partition, int], headers: bool = False) -> Reader: ...

    def join(
        self, group: str, topics: Collection[str], headers: bool = False, client_id: str = "adbandit"
    ) -> Member: ...

    def writer(self) -> Writer: ...

    def interrupt(self) -> None:
        """Makes a call that another thread is waiting in raise `Unavailable` at once."""

    def close(self) -> None:
        """Drops the cluster's own connection. The next call makes a new one."""
