"""An app's topics as they are: finding them, creating the missing ones and checking the rest."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from adbandit._errors import AdbanditError, Denied, NotYet, TryAgain, Unavailable
from adbandit._kafka.api import Cluster, Partition, Topic
from adbandit._retry import retry
from consumer.config.settings import DEFAULT_SHARDS, INTERNAL_TOPICS, Settings
from consumer.journal.header import address_of
from consumer.storage.topic_plans import NEEDED, negotiate

log = logging.getLogger(__name__)

MIN_MESSAGE_BYTES = 1_001_000
SPREAD_SECONDS = 10  # Brokers hear of a new topic at different moments, and any of them may be asked.


class NoSuchApp(AdbanditError):
    """Its journal or its snapshots topic does not exist."""


class Layout(NamedTuple):
    journal: Topic
    snapshots: Topic
    inputs: tuple[Topic, ...] = ()
    recommendations: Topic | None = None  # These two are looked up for workers only.
    dead_letters: Topic | None = None

    @property
    def shards(self) -> int:
        return self.journal.size

    @property
    def address(self) -> int:
        """For the records that are written to its journal."""
        return address_of(self.journal.id)

    @property
    def readable_shards(self) -> list[int]:
        """Those whose journal and snapshots both have a leader."""
        leaderless = self.journal.leaderless | self.snapshots.leaderless
        return [number for number in range(self.shards) if number not in leaderless]

    @property
    def leaderless(self) -> list[Partition]:
        return leaderless_in([*self.inputs, self.journal, self.snapshots, self.recommendations, self.dead_letters])

    def require(self, shards: Collection[int]) -> None:
        for partition in leaderless_in([self.journal, self.snapshots]):
            if partition.number in shards:
                raise Unavailable(
                    f"{partition} has no leader, so shard {partition.number} cannot be read. "
                    "Start the brokers that hold it, and try again."
                )


def leaderless_in(topics: Collection[Topic | None]) -> list[Partition]:
    return [Partition(topic.name, number) for topic in topics if topic for number in sorted(topic.leaderless)]


def find_topics(cluster: Cluster, names: Collection[str]) -> dict[str, Topic]:
    """Those that exist. Offsets are told apart by topic id, so without ids all topics would look like one."""
    found = cluster.describe(names)
    for topic in found.values():
        if not topic.id:
            raise AdbanditError(
                f"Kafka gives no topic id for {topic.name}, and exact counts depend on topic ids. adbandit needs "
                "Kafka 2.8 or newer, with inter.broker.protocol.version at 2.8 or above."
            )
    return found


def spare_topic(settings: Settings) -> str:
    """It exists only during a reshard."""
    return f"{settings.topic('journal')}-reshard"


def is_being_resharded(cluster: Cluster, settings: Settings) -> bool:
    with suppress(Denied):  # A user with rights on only the usual topics.
        return bool(cluster.describe([spare_topic(settings)]))
    return False


def refuse_during_reshard(cluster: Cluster, settings: Settings) -> None:
    if is_being_resharded(cluster, settings):
        raise TryAgain("`adbandit reshard` has not finished. If it is not running, run it again.")


def prepare_topics(cluster: Cluster, settings: Settings) -> Layout:
    """Creates what is missing, and refuses existing topics that would lose state."""
    refuse_during_reshard(cluster, settings)
    layout = create_missing(cluster, settings)
    refuse_during_reshard(cluster, settings)  # One that has begun meanwhile may have yet to fill this journal.
    if problems := unsafe_settings(cluster, settings, layout):
        raise AdbanditError("\n".join(problems))
    return layout


def create_missing(cluster: Cluster, settings: Settings) -> Layout:
    existing = find_topics(cluster, all_topics(settings))
    journal = existing.get(settings.topic("journal"))
    snapshots = existing.get(settings.topic("snapshots"))
    if not journal and snapshots and any(cluster.end_offsets(snapshots.partitions).values()):
        raise AdbanditError(
            f"{settings.topic('journal')} is gone, but {snapshots.name} holds state. Save it with "
            f"`adbandit export --from-snapshots`, delete {snapshots.name}, and run `adbandit import`."
        )
    shards = journal.size if journal else settings.shards or DEFAULT_SHARDS
    # All are negotiated first, so that a cluster which cannot serve is not left with some of them.
    for plan, refused in [negotiate(cluster, settings, n, shards) for n in all_topics(settings) if n not in existing]:
        for line in refused:
            log.warning("%s Going on without it.", line)
        cluster.create(plan)
        find_topics(cluster, [plan.name])
        log.info("Created topic %s.", plan.name)
    return retry(lambda: read_layout(cluster, settings), NotYet, SPREAD_SECONDS)


def all_topics(settings: Settings) -> list[str]:
    return [*map(settings.topic, INTERNAL_TOPICS), *settings.input_topics]


def unsafe_settings(cluster: Cluster, settings: Settings, layout: Layout) -> list[str]:
    problems = []
    if settings.shards not in (None, layout.shards):
        problems.append(
            f"shards is set to {settings.shards}, but {layout.journal.name} has {layout.shards} partitions. "
            "Unset it, or change the count with `adbandit reshard`."
        )
    if layout.snapshots.size < layout.shards:
        problems.append(
            f"{layout.snapshots.name} has {layout.snapshots.size} partitions and {layout.journal.name} has "
            f"{layout.shards}. Before first use, give both the same number. If the journal was given more "
            "later, the shard count changed: run `adbandit export --from-snapshots`, delete both topics, "
            "and run `adbandit import`."
        )
    for role in ("journal", "snapshots", "recommendations"):
        name = settings.topic(role)
        actual = cluster.configs(name)
        wrong = {key: value for key, value in NEEDED[role].items() if not _will_do(role, key, actual.get(key), value)}
        if wrong:
            found = ", ".join(f"{key}={actual.get(key)}" for key in wrong)
            fix = ",".join(f"{key}={value}" for key, value in wrong.items())
            problems.append(
                f"{name} has {found}, which would lose state. Fix it with: kafka-configs.sh "
                f"--bootstrap-server {settings.bootstrap_servers} --alter --topic {name} --add-config {fix}"
            )
    return problems


def _will_do(role: str, key: str, actual: str | None, wanted: str) -> bool:
    if key == "max.message.bytes":
        return int(actual or wanted) >= MIN_MESSAGE_BYTES
    # Recommendations are repeated every 30 s, so uncompacted ones cost clients only time.
    return actual == wanted or role == "recommendations"


def read_layout(cluster: Cluster, settings: Settings) -> Layout:
    found = find_topics(cluster, all_topics(settings))
    if missing := [name for name in all_topics(settings) if name not in found]:
        raise NotYet(f"Topic {missing[0]} does not exist.")
    journal, snapshots, *outputs = (
        found[settings.topic(role)] for role in ("journal", "snapshots", "recommendations", "dead-letters")
    )
    return Layout(journal, snapshots, tuple(found[name] for name in settings.input_topics), *outputs)


def existing_layout(cluster: Cluster, settings: Settings, resharding: bool = False) -> Layout:
    """For commands that need an app that is already there, and none of its inputs."""
    names = [settings.topic("journal"), settings.topic("snapshots")]
    found = find_topics(cluster, names)
    if not resharding:
        refuse_during_reshard(cluster, settings)  # Afterwards, so that a journal that it has yet to fill is not taken.
    if missing := [name for name in names if name not in found]:
        raise NoSuchApp(f"There is no topic {missing[0]}. Check --app-id, or run `adbandit apply` first.")
    return Layout(found[names[0]], found[names[1]])


def layout_if_any(cluster: Cluster, settings: Settings) -> Layout | None:
    """None for an app that has yet to be set up. One that has lost its journal is an error."""
    try:
        return existing_layout(cluster, settings)
    except NoSuchApp:
        if cluster.describe([settings.topic("snapshots")]) and not cluster.describe([settings.topic("journal")]):
            raise
        return None


def is_still_there(cluster: Cluster, *topics: Topic) -> bool:
    """False once one of them has been deleted, even if another has taken its name."""
    found = find_topics(cluster, [topic.name for topic in topics])
    return all(topic.name in found and found[topic.name].id == topic.id for topic in topics)


@contextmanager
def of_one_journal(cluster: Cluster, layout: Layout) -> Iterator[None]:
    """Topics are read by name. If they were replaced meanwhile, neither the result nor an error can be believed."""

    def check() -> None:
        if not is_still_there(cluster, layout.journal, layout.snapshots):
            raise TryAgain(
                f"{layout.journal.name} was replaced while it was being read, as `adbandit reshard` does. Try again."
            )

    try:
        yield
    except (Unavailable, Denied):
        raise
    except AdbanditError:
        check()
        raise
    check()


def refuse_if_resharded(cluster: Cluster, settings: Settings, layout: Layout) -> None:
    """For a command that has written. If no reshard has begun by now, a later one takes what was written along."""
    if is_being_resharded(cluster, settings) or not is_still_there(cluster, layout.journal):
        raise TryAgain(
            "`adbandit reshard` began while this command ran, so the change may be lost. Once that has finished, "
            "look at `adbandit changes`, and run this again if the change is missing."
        )
