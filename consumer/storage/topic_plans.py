"""The topics an app needs, and how to get them from a cluster that does not allow everything."""

from adbandit._errors import AdbanditError, Refused, TooFewBrokers
from adbandit._kafka.api import Cluster, TopicPlan
from consumer.config.settings import Settings

INPUT_PARTITIONS = 4
SAFE_REPLICAS = 3

# Without these, state is lost. A cluster may refuse to set one that is its default anyway, so they are checked
# once the topic exists.
MESSAGE_BYTES = {"max.message.bytes": "1048588"}
NEEDED = {
    "journal": MESSAGE_BYTES | {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    "snapshots": MESSAGE_BYTES | {"cleanup.policy": "compact"},
    "recommendations": MESSAGE_BYTES | {"cleanup.policy": "compact"},
    "dead-letters": {},
}
# No cluster has these by default, so a topic is not created without them.
INSISTED = {("retention.ms", "-1"), ("cleanup.policy", "compact")}

# These only save time or disk. Segments are short because only closed ones are compacted, and every restore reads
# what is left.
SHORT_SEGMENTS = {"segment.ms": "600000", "min.cleanable.dirty.ratio": "0.1"}
SHORT_TOMBSTONES = {"delete.retention.ms": "3600000"}  # Every reader starts from the beginning, and so needs none.
TUNING = {
    "journal": {"segment.bytes": "134217728"},
    "snapshots": SHORT_SEGMENTS | SHORT_TOMBSTONES,
    "recommendations": SHORT_SEGMENTS | SHORT_TOMBSTONES | {"segment.bytes": "16777216"},
    "dead-letters": {"retention.ms": "604800000", "retention.bytes": "1073741824"},
}
SECOND_CHOICES = {"segment.bytes": "52428800", "segment.ms": "14400000"}  # For services that set a minimum.


def durability(replicas: int) -> dict[str, str]:
    """The settings under which an acknowledged write outlives a broker."""
    return {"min.insync.replicas": "2" if replicas >= SAFE_REPLICAS else "1", "unclean.leader.election.enable": "false"}


def plans(settings: Settings, shards: int, replicas: int) -> dict[str, TopicPlan]:
    """By topic name."""
    sizes = {"journal": shards, "snapshots": shards, "recommendations": 1, "dead-letters": 1}
    own = [
        TopicPlan(settings.topic(role), size, replicas, durability(replicas) | NEEDED[role] | TUNING[role])
        for role, size in sizes.items()
    ]
    inputs = [TopicPlan(name, INPUT_PARTITIONS, replicas, durability(replicas)) for name in settings.input_topics]
    return {plan.name: plan for plan in (*inputs, *own)}


def least_replicas(cluster: Cluster, settings: Settings) -> int:
    """The brokers that are up say nothing of those that are down. But a small cluster has to lower the replicas of
    its own offsets topic, or no consumer group could run on it. Only then are fewer than three enough.
    """
    if settings.replicas:
        return settings.replicas
    configs = cluster.broker_configs(cluster.brokers()[0])
    return min(int(configs.get("offsets.topic.replication.factor") or SAFE_REPLICAS), SAFE_REPLICAS)


def negotiate(
    cluster: Cluster, settings: Settings, name: str, shards: int, called: str | None = None
) -> tuple[TopicPlan, list[str]]:
    """The best plan for a topic that the cluster accepts, and a line for each setting that it refused.

    With `called`, it is for another topic of the same kind.
    """
    least = least_replicas(cluster, settings)
    for replicas in range(settings.replicas or SAFE_REPLICAS, least - 1, -1):
        try:
            return _with_accepted_configs(
                cluster, plans(settings, shards, replicas)[name]._replace(name=called or name)
            )
        except TooFewBrokers as error:
            reason = error.reason
    raise AdbanditError(
        f"Kafka cannot give topic {name} {least} replicas: {reason}\n"
        "If a broker is down, start it and try again. If the cluster is that small, set `replicas`."
    )


def _with_accepted_configs(cluster: Cluster, wish: TopicPlan) -> tuple[TopicPlan, list[str]]:
    def refusal(configs: dict[str, str]) -> Refused | None:
        try:
            cluster.create(wish._replace(configs=configs), dry_run=True)
        except TooFewBrokers:
            raise
        except Refused as error:
            return error
        return None

    if not refusal(wish.configs):
        return wish, []
    insisted = {key: value for key, value in wish.configs.items() if (key, value) in INSISTED}
    # A policy may also demand that a setting is given.
    starts = [insisted, *(insisted | {key: value} for key, value in wish.configs.items() if key not in insisted)]
    accepted = next((start for start in starts if not refusal(start)), None)
    if accepted is None:
        cluster.create(wish._replace(configs=insisted), dry_run=True)  # Raises with the broker's reason.
        accepted = insisted
    refused = []
    for key, value in wish.configs.items():
        if key not in accepted and (error := refusal(accepted | {key: value})):
            refused.append(f"Kafka refuses {key}={value} for {wish.name}: {error.reason}")
            if key not in SECOND_CHOICES or refusal(accepted | {key: (value := SECOND_CHOICES[key])}):
                continue
        accepted = accepted | {key: value}
    return wish._replace(configs=accepted), refused
