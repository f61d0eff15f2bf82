"""The topics and ACLs to ask a Kafka team for."""

import shlex
from typing import Any, NamedTuple

from consumer.config.settings import DEFAULT_SHARDS, Settings
from consumer.storage.topic_plans import SAFE_REPLICAS, TUNING, plans

# The journal's Delete is for trimming old records.
OPERATIONS = {
    "journal": ["Read", "Write", "Delete", "DescribeConfigs"],
    "snapshots": ["Read", "Write", "DescribeConfigs"],
    "recommendations": ["Read", "Write", "DescribeConfigs"],
    "dead-letters": ["Read", "Write"],
}


class Acl(NamedTuple):
    resource: str  # topic or group
    name: str
    operations: list[str]


class Principals(NamedTuple):
    """Who each program logs in as."""

    worker: str
    ad_server: str
    serve: str
    ui: str


def worker_acls(settings: Settings) -> list[Acl]:
    return [
        *(Acl("topic", name, ["Read"]) for name in settings.input_topics),
        *(Acl("topic", settings.topic(role), operations) for role, operations in OPERATIONS.items()),
        Acl("group", settings.app_id, ["Read"]),
    ]


def ui_acls(settings: Settings) -> list[Acl]:
    """The group tells it whether any worker runs."""
    return [
        *(Acl("topic", settings.topic(role), ["Read"]) for role in ("journal", "snapshots")),
        Acl("group", settings.app_id, ["Describe"]),
    ]


def request(settings: Settings, brokers: int) -> dict[str, Any]:
    wanted = plans(settings, settings.shards or DEFAULT_SHARDS, settings.replicas or min(brokers, SAFE_REPLICAS))
    choosing = [Acl("topic", settings.topic("recommendations"), ["Read"])]
    sending = [Acl("topic", name, ["Write"]) for name in settings.input_topics]
    acls = {
        "worker_acls": worker_acls(settings),
        "ad_server_acls": choosing,
        "event_sender_acls": sending,
        "serve_acls": choosing + sending,
        "ui_acls": ui_acls(settings),
        "ui_admin_acls": worker_acls(settings),
    }
    return {
        "topics": [plan._asdict() for name, plan in wanted.items() if name not in settings.input_topics],
        "optional_configs": {settings.topic(role): list(configs) for role, configs in TUNING.items()},
        **{key: [acl._asdict() for acl in listed] for key, listed in acls.items()},
    }


def as_script(wanted: dict[str, Any], settings: Settings, principals: Principals) -> str:
    server = ["--bootstrap-server", settings.bootstrap_servers]
    lines = ["# Topics. adbandit only reads the inputs, and needs nothing changed there."]
    for topic in wanted["topics"]:
        shape = ["--partitions", str(topic["partitions"]), "--replication-factor", str(topic["replicas"])]
        configs = [word for item in topic["configs"].items() for word in ("--config", "=".join(item))]
        optional = ", ".join(wanted["optional_configs"][topic["name"]])
        lines.append(f"# Leave out any of these that your cluster refuses: {optional}.")
        lines.append(shlex.join(["kafka-topics.sh", *server, "--create", "--topic", topic["name"], *shape, *configs]))
    for title, principal, key in (
        ("workers and the adbandit command", principals.worker, "worker_acls"),
        ("ad servers", principals.ad_server, "ad_server_acls"),
        ("ad servers that also send their events through the client", principals.ad_server, "event_sender_acls"),
        ("adbandit serve. It needs Write only for `record` and /v1/events", principals.serve, "serve_acls"),
        ("adbandit ui", principals.ui, "ui_acls"),
        ("adbandit ui, only if it has an admin_token. They are the commands' own", principals.ui, "ui_admin_acls"),
    ):
        lines.append(f"\n# ACLs for {title}.")
        for acl in wanted[key]:
            operations = [word for operation in acl["operations"] for word in ("--operation", operation)]
            subject = ["--allow-principal", principal, f"--{acl['resource']}", acl["name"]]
            lines.append(shlex.join(["kafka-acls.sh", *server, "--add", *subject, *operations]))
    return "\n".join(lines)
