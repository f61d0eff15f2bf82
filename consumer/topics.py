"""The topics an app needs: creating the missing ones and checking the rest."""

import logging
from typing import NamedTuple

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster, Topic, TopicPlan
from consumer.settings import DEFAULT_SHARDS, Settings

log = logging.getLogger(__name__)

INPUT_PARTITIONS = 4
MIN_MESSAGE_BYTES = 1_001_000
# Short segments, because only closed ones are compacted and every restore reads what is left.
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "600000", "min.cleanable.dirty.ratio": "0.1"}
KEEP = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
REQUIRED = {
    "journal": KEEP,
    "snapshots": {"cleanup.policy": "compact"},
    "recommendations": {},
}


class Layout(NamedTuple):
    journal: Topic
    snapshots: Topic
    inputs: tuple[Topic, ...] = ()

    @property
    def shards(self) -> int:
        return self.journal.size


def plans(settings: Settings, shards: int, brokers: int) -> list[TopicPlan]:
    replicas = min(brokers, 3)
    safe = {"min.insync.replicas": "2" if replicas == 3 else "1", "unclean.leader.election.enable": "false"}
    roomy = safe | {"max.message.bytes": "1048588"}
    return [
        *(TopicPlan(name, INPUT_PARTITIONS, replicas, safe) for name in settings.input_topics),
        TopicPlan(settings.topic("journal"), shards, replicas, roomy | KEEP | {"segment.bytes": "134217728"}),
        TopicPlan(
            settings.topic("snapshots"),
            shards,
            replicas,
            roomy | COMPACTED | {"delete.retention.ms": "3600000"},
        ),
        TopicPlan(settings.topic("recommendations"), 1, replicas, roomy | COMPACTED | {"segment.bytes": "16777216"}),
        TopicPlan(
            settings.topic("dead-letters"),
            1,
            replicas,
            safe | {"retention.ms": "604800000", "retention.bytes": "1073741824"},
        ),
    ]


def prepare_topics(cluster: Cluster, settings: Settings) -> Layout:
    """Creates what is missing, and refuses existing topics that would lose state."""
    existing = cluster.describe([plan.name for plan in plans(settings, 1, 1)])
    journal = existing.get(settings.topic("journal"))
    snapshots = existing.get(settings.topic("snapshots"))
    if not journal and snapshots and any(cluster.end_offsets(snapshots.partitions).values()):
        raise AdbanditError(
            f"{settings.topic('journal')} is gone, but {snapshots.name} holds state. Save it with "
            f"`adbandit export --from-snapshots`, delete {snapshots.name}, and run `adbandit import`."
        )
    shards = journal.size if journal else settings.shards or DEFAULT_SHARDS
    for plan in plans(settings, shards, cluster.broker_count()):
        if plan.name not in existing:
            cluster.create(plan)
            log.info("Created topic %s.", plan.name)
    layout = read_layout(cluster, settings)
    if problems := unsafe_settings(cluster, settings, layout):
        raise AdbanditError("\n".join(problems))
    return layout


def unsafe_settings(cluster: Cluster, settings: Settings, layout: Layout) -> list[str]:
    problems = []
    if settings.shards not in (None, layout.shards):
        problems.append(
            f"shards is set to {settings.shards}, but {layout.journal.name} has {layout.shards} partitions. "
            "Unset it, or change the count with `adbandit export` and `import` under a new app id."
        )
    if layout.snapshots.size < layout.shards:
        problems.append(
            f"{layout.snapshots.name} has {layout.snapshots.size} partitions and {layout.journal.name} has "
            f"{layout.shards}. Before first use, give both the same number. If the journal was given more "
            "later, the shard count changed: run `adbandit export --from-snapshots`, delete both topics, "
            "and run `adbandit import`."
        )
    for role, required in REQUIRED.items():
        name = settings.topic(role)
        actual = cluster.configs(name)
        wrong = {key: value for key, value in required.items() if actual.get(key) != value}
        if int(actual.get("max.message.bytes", MIN_MESSAGE_BYTES)) < MIN_MESSAGE_BYTES:
            wrong["max.message.bytes"] = "1048588"
        if wrong:
            found = ", ".join(f"{key}={actual.get(key)}" for key in wrong)
            fix = ",".join(f"{key}={value}" for key, value in wrong.items())
            problems.append(
                f"{name} has {found}, which would lose state. Fix it with: kafka-configs.sh "
                f"--bootstrap-server {settings.bootstrap_servers} --alter --topic {name} --add-config {fix}"
            )
    return problems


def read_layout(cluster: Cluster, settings: Settings) -> Layout:
    names = [settings.topic("journal"), settings.topic("snapshots"), *settings.input_topics]
    found = cluster.describe(names)
    if missing := [name for name in names if name not in found]:
        raise Unavailable(f"Topic {missing[0]} does not exist.")
    return Layout(found[names[0]], found[names[1]], tuple(found[name] for name in names[2:]))


def existing_layout(cluster: Cluster, settings: Settings) -> Layout:
    """For commands that need an app that is already there, and none of its inputs."""
    names = [settings.topic("journal"), settings.topic("snapshots")]
    found = cluster.describe(names)
    if missing := [name for name in names if name not in found]:
        raise AdbanditError(f"There is no topic {missing[0]}. Check --app-id, or run `adbandit apply` first.")
    return Layout(found[names[0]], found[names[1]])
