"""The part of `check` that looks at the topics: their rights, their replicas, and the campaigns that they hold."""

from contextlib import suppress

from adbandit._errors import AdbanditError, Denied
from adbandit._kafka.api import Cluster, Topic
from consumer.admin.check.acls import worker_acls
from consumer.admin.check.findings import Findings
from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.config.files import counted, some_of
from consumer.config.settings import DEFAULT_SHARDS, Settings
from consumer.storage.state import read_outlines
from consumer.storage.topic_plans import SAFE_REPLICAS, durability, least_replicas, negotiate
from consumer.storage.topics import Layout, all_topics, find_topics, leaderless_in, unsafe_settings


def check_topics(cluster: Cluster, settings: Settings, findings: Findings) -> dict[str, Topic]:
    usable, needs = {}, {acl.name: acl.operations for acl in worker_acls(settings) if acl.resource == "topic"}
    for name in all_topics(settings):
        try:
            if topic := find_topics(cluster, [name]).get(name):
                rights = {right.replace("_", "") for right in cluster.rights(name)}
                if lacking := [operation for operation in needs[name] if operation.upper() not in rights]:
                    raise Denied(f"Topic {name} lacks the ACLs {', '.join(lacking)}. See `adbandit topics`.")
                findings.add(True, f"Topic {name}: {counted(topic.size, 'partition')}.")
                usable[name] = topic
            elif name in settings.input_topics:
                findings.add(False, f"Input topic {name} does not exist.")
            else:
                _, refused = negotiate(cluster, settings, name, settings.shards or DEFAULT_SHARDS)
                findings.note("\n".join([f"Topic {name} does not exist yet, and will be created.", *refused]))
        except AdbanditError as error:
            findings.add(False, str(error))
    try:
        cluster.client_ids(settings.app_id)
    except Denied as error:
        findings.add(False, str(error))
    if leaderless := leaderless_in(usable.values()):
        findings.add(False, f"No leader: {some_of(list(map(str, leaderless)))}. Start the brokers that hold them.")
    return usable


def check_replicas(cluster: Cluster, settings: Settings, usable: dict[str, Topic], findings: Findings) -> None:
    wanted = settings.replicas or max(least_replicas(cluster, settings), min(len(cluster.brokers()), SAFE_REPLICAS))
    state = [settings.topic("journal"), settings.topic("snapshots")]
    for name, topic in usable.items():
        if topic.replicas < wanted:
            text = f"Topic {name} has {topic.replicas} of the {wanted} replicas that it should have."
            if name in settings.input_topics:  # It is not ours to change.
                findings.note(text)
            else:
                findings.add(False, f"{text} Add them with kafka-reassign-partitions.sh, or set `replicas`.")
        elif name in state:
            with suppress(Denied):  # Reported with the other rights.
                actual, safe = cluster.configs(name), durability(topic.replicas)
                if int(actual.get("min.insync.replicas", 1)) < int(safe["min.insync.replicas"]):
                    findings.note(f"Topic {name} needs min.insync.replicas=2 to keep its writes if a broker is lost.")
                if topic.replicas > 1 and actual.get("unclean.leader.election.enable") == "true":
                    findings.note(f"Topic {name} allows unclean leader elections, which can lose its writes.")


def read_declared(
    cluster: Cluster, settings: Settings, usable: dict[str, Topic], findings: Findings
) -> tuple[dict[str, CampaignSpec], Counting]:
    names = [settings.topic(role) for role in ("journal", "snapshots", "recommendations")]
    if all(name in usable for name in names):
        layout = Layout(usable[names[0]], usable[names[1]])
        try:
            if problems := unsafe_settings(cluster, settings, layout):
                raise AdbanditError("\n".join(problems))
            catalogs = [shard.catalog for shard in read_outlines(cluster, layout)]
            return {c.name: c.spec for catalog in catalogs for c in catalog.declared}, catalogs[0].counting
        except AdbanditError as error:
            findings.add(False, str(error))
    return {}, Counting()
