"""The spare topic, in which runs of `reshard` put a new journal aside and agree on what happens next.

Each run writes its records under a name of its own, and then proposes an outcome: to switch to them, or to give up.
The first proposal in the topic holds for every run. Nothing else is deleted before there is one, and the spare topic
is deleted only once that has been carried out.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Partition, Topic
from adbandit._kafka.scan import scan
from consumer.journal.stored import Stored

PROPOSAL = b"proposal"  # A key. Any other is a run's name, a slash and the number of a shard.
FORMAT_2_END = b"shards"  # The key with which release 0.2.0 ended a whole journal.


class Switch(Stored):
    run: str
    shards: int
    old_journal: str  # Topic ids.
    old_snapshots: str
    earlier_journals: list[str]  # Those that earlier reshards replaced.


class Proposal(Stored):
    spare: str  # The id of the topic that it is meant for. A run that was frozen may write to a later one.
    switch: Switch | None  # None to give up.


class SpareState(NamedTuple):
    switch: Switch | None
    records: dict[int, list[bytes]]  # Of the new journal, by shard.


def put_aside(cluster: Cluster, spare: Topic, run: str, records: Iterable[tuple[int, bytes]]) -> None:
    with closing(cluster.writer()) as writer:
        for shard, value in records:
            writer.send(spare.name, value, f"{run}/{shard}".encode(), 0)
            writer.flush()


def propose(cluster: Cluster, spare: Topic, switch: Switch | None) -> None:
    with closing(cluster.writer()) as writer:
        writer.send(spare.name, Proposal(spare=spare.id, switch=switch).model_dump_json().encode(), PROPOSAL, 0)
        writer.flush()


def read_outcome(cluster: Cluster, spare: Topic) -> SpareState | None:
    """None while there is no proposal."""
    partition = Partition(spare.name, 0)
    by_run: dict[str, dict[int, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    with closing(scan(cluster, {partition: 0}, cluster.end_offsets([partition]))) as polls:
        for batch in (batch for batches in polls for batch in batches):
            for key, value in zip(batch.keys, batch.values, strict=True):
                if key == FORMAT_2_END:
                    raise AdbanditError("Release 0.2.0 began this reshard. Run its `adbandit reshard` to finish it.")
                if key == PROPOSAL:
                    proposal = Proposal.model_validate_json(value or b"")
                    if proposal.spare == spare.id:
                        return SpareState(proposal.switch, by_run[proposal.switch.run] if proposal.switch else {})
                elif key and value and b"/" in key:
                    run, shard = key.decode().split("/")
                    by_run[run][int(shard)].append(value)
    return None
