"""The steps of a reshard.

A topic cannot lose partitions, so the journal and the snapshots are deleted and made again. Before that, the new
journal's records are put in a spare topic, and while that exists no worker starts and no command succeeds.

A run may be killed or frozen between any two steps, and nobody can tell which. So any run may finish another's work,
and no step does harm when it comes late: topics are deleted by their ids, and each record names its journal and its
place in it.
"""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress

from adbandit._errors import AdbanditError, NotYet
from adbandit._kafka.api import Cluster, Topic
from adbandit._retry import retry
from consumer.admin.reshard.new_journal import new_journal
from consumer.admin.reshard.spare import Switch, propose, put_aside, read_outcome
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.journal import header, record
from consumer.journal.entry import Entry
from consumer.storage.restore import StartingPoint, read_shelves
from consumer.storage.snapshot_store import REPLACED
from consumer.storage.state import finish, read_shards
from consumer.storage.topic_plans import negotiate
from consumer.storage.topics import (
    SPREAD_SECONDS,
    Layout,
    create_missing,
    existing_layout,
    find_topics,
    is_still_there,
    spare_topic,
)

DELETE_SECONDS = 60
OVERTAKEN = "Another `adbandit reshard` has finished meanwhile. Nothing is lost. Run this again if it is still wanted."


def reshard(cluster: Cluster, settings: Settings, count: int, clock: Clock) -> list[str]:
    _refuse_workers(cluster, settings)
    lines = []
    spare = find_topics(cluster, [spare_topic(settings)]).get(spare_topic(settings))
    if spare:
        # Its run is taken for dead. That comes too late if it has made its own proposal, which is then carried out.
        earlier = _conclude(cluster, settings, spare, None)
        if earlier:
            lines.append(f"Finished an earlier change to {earlier.shards:,} shards.")
    before = existing_layout(cluster, settings, resharding=True)
    if before.shards == count:
        _refuse_other_runs(cluster, settings)
        return lines or [f"The app already has {count:,} shards."]
    for topic in (before.journal, before.snapshots):
        if "DELETE" not in cluster.rights(topic.name):
            raise AdbanditError(f"Resharding needs the right to delete and create {topic.name}. Nothing was changed.")

    spare = _create_spare(cluster, settings)
    try:
        wanted = _prepare(cluster, settings, spare, count, clock)
    except AdbanditError:
        with suppress(AdbanditError):  # The first error is the one to tell.
            _conclude(cluster, settings, spare, None)
        raise
    if _conclude(cluster, settings, spare, wanted) != wanted:
        raise AdbanditError(OVERTAKEN)
    return [*lines, f"The app now has {count:,} shards, in place of {before.shards:,}. Start the workers."]


def _refuse_workers(cluster: Cluster, settings: Settings) -> None:
    if workers := len(cluster.client_ids(settings.app_id)):
        raise AdbanditError(f"Stop the workers first. Kafka sees {workers}, and takes 8 s to miss one that was killed.")


def _refuse_other_runs(cluster: Cluster, settings: Settings) -> None:
    if cluster.describe([spare_topic(settings)]):
        raise AdbanditError("Another `adbandit reshard` has begun. If it does not finish, run this again.")


def _refuse_if_overtaken(cluster: Cluster, spare: Topic) -> None:
    if not is_still_there(cluster, spare):
        raise AdbanditError(OVERTAKEN)


def _create_spare(cluster: Cluster, settings: Settings) -> Topic:
    name = spare_topic(settings)
    plan, _ = negotiate(cluster, settings, settings.topic("journal"), 1, called=name)
    cluster.create(plan)

    def find() -> Topic:
        if name not in (found := find_topics(cluster, [name])):
            raise NotYet(OVERTAKEN)
        return found[name]

    return retry(find, NotYet, SPREAD_SECONDS)


def _prepare(cluster: Cluster, settings: Settings, spare: Topic, count: int, clock: Clock) -> Switch:
    """Puts the new journal aside. The old one is read only now that no command can succeed."""
    _refuse_workers(cluster, settings)
    layout = existing_layout(cluster, settings, resharding=True)
    shards = read_shards(cluster, layout, StartingPoint.shard)
    [shelf] = finish(read_shelves(cluster, cluster.end_offsets(layout.snapshots.partitions[:1]))).values()

    def records() -> Iterator[tuple[int, bytes]]:
        for number, body in new_journal(shards, count):
            for value in record.encode_in_pieces(Entry(count, clock.now_ms(), body)):
                yield number, value

    run = secrets.token_hex(8)
    put_aside(cluster, spare, run, records())
    _refuse_workers(cluster, settings)
    return Switch(
        run=run,
        shards=count,
        old_journal=layout.journal.id,
        old_snapshots=layout.snapshots.id,
        earlier_journals=sorted(shelf.replaced_journals),
    )


def _conclude(cluster: Cluster, settings: Settings, spare: Topic, wanted: Switch | None) -> Switch | None:
    """Proposes an outcome, and then carries out and returns the one that was proposed first."""
    try:
        _refuse_if_overtaken(cluster, spare)
        propose(cluster, spare, wanted)
        outcome = read_outcome(cluster, spare)
        if not outcome:
            raise AdbanditError(f"{spare.name} has lost what was written to it. Run this again.")
        if outcome.switch:
            layout = _replace_topics(cluster, settings, spare, outcome.switch)
            _fill(cluster, layout, outcome.switch, outcome.records)
    except AdbanditError:
        _refuse_if_overtaken(cluster, spare)  # That explains any failure better.
        raise
    _delete(cluster, spare)
    return outcome.switch


def _replace_topics(cluster: Cluster, settings: Settings, spare: Topic, switch: Switch) -> Layout:
    """Topics that were seen before the spare topic was seen to exist belong to this reshard, and to no later one."""

    def is_new(topic: Topic) -> bool:
        """A process that started just before the reshard may have created one with another size."""
        return topic.id not in (switch.old_snapshots, switch.old_journal) and topic.size == switch.shards

    found = find_topics(cluster, [settings.topic("snapshots"), settings.topic("journal")])
    _refuse_if_overtaken(cluster, spare)
    journal = found.get(settings.topic("journal"))
    has_new_journal = journal is not None and is_new(journal)
    for topic in found.values():
        if not (has_new_journal and is_new(topic)):
            _delete(cluster, topic)
    layout = create_missing(cluster, settings.model_copy(update={"shards": switch.shards}))
    _refuse_if_overtaken(cluster, spare)
    for topic in (layout.journal, layout.snapshots):
        if not is_new(topic):
            raise AdbanditError(f"Something else created {topic.name} meanwhile. Run this again. Nothing is lost.")
    return layout


def _fill(cluster: Cluster, layout: Layout, switch: Switch, records: dict[int, list[bytes]]) -> None:
    with closing(cluster.writer()) as writer:
        for shard in range(switch.shards):
            for journal_id in (*switch.earlier_journals, switch.old_journal):
                writer.send(layout.snapshots.name, b"by a reshard", REPLACED + journal_id.encode(), shard)
        writer.flush()
        for shard, values in records.items():
            for step, value in enumerate(values, 1):
                writer.send(layout.journal.name, header.as_step(value, layout.journal.id, step), partition=shard)
                writer.flush()


def _delete(cluster: Cluster, topic: Topic) -> None:
    def gone() -> None:
        if is_still_there(cluster, topic):
            raise NotYet(f"Kafka has not deleted {topic.name} yet. Run this again. Nothing is lost.")

    cluster.delete_by_id(topic)
    retry(gone, NotYet, DELETE_SECONDS)
