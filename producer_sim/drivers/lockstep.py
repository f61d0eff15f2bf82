"""Plays campaigns against a worker, in step with its recommendations."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from adbandit._kafka.scan import scan
from consumer.admin.campaigns import commands as campaigns
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import Settings
from producer_sim.drivers.player import CAMPAIGN_PREFIX, Outbox, Player

PATIENCE_SECONDS = 45  # Long enough for another worker to take over from one that died.
NO_WORKER = (
    f"No worker answered within {PATIENCE_SECONDS} s. Start `adbandit run` with the same --bootstrap-servers and "
    "--app-id, or use --in-process."
)
SAMPLED_RECORDS = 200


def play(cluster: Cluster, settings: Settings, replays: Sequence[Player], between_polls: Callable[[], object]) -> None:
    """Runs the replays side by side, each waiting for a recommendation that reflects its last batch."""
    clock, running = Clock(), {replay.campaign.encode(): replay for replay in replays}
    campaigns.apply(cluster, settings, CampaignsFile(campaigns={}), clock)
    topic = cluster.describe([settings.topic("recommendations")])[settings.topic("recommendations")]
    with (
        closing(cluster.reader(cluster.end_offsets(topic.partitions))) as reader,
        closing(cluster.writer()) as writer,
    ):
        campaigns.apply(cluster, settings, CampaignsFile(campaigns={r.campaign: r.spec for r in replays}), clock)
        deadline = clock.monotonic() + PATIENCE_SECONDS
        while not all(replay.finished for replay in replays):
            between_polls()
            for batch in reader.poll(0.5):
                for key, value in zip(batch.keys, batch.values, strict=True):
                    replay = running.get(key or b"")
                    if replay and value and replay.is_reflected_in(recommendation := json.loads(value)):
                        writer.flush()
                        replay.serve(recommendation, Outbox(writer, settings))
                        deadline = clock.monotonic() + PATIENCE_SECONDS
            if clock.monotonic() > deadline:
                writer.flush()
                raise AdbanditError(NO_WORKER)
        writer.flush()


def refuse_real_traffic(cluster: Cluster, settings: Settings) -> None:
    """Looks at the oldest and newest records of every input partition."""
    partitions = [p for topic in cluster.describe(settings.input_topics).values() for p in topic.led]
    starts, ends = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
    newest = {p: max(starts[p], ends[p] - SAMPLED_RECORDS) for p in partitions}
    oldest_end = {p: min(newest[p], starts[p] + SAMPLED_RECORDS) for p in partitions}
    ours = f'"campaign":"{CAMPAIGN_PREFIX}'.encode()
    for stretch in ((newest, ends), (starts, oldest_end)):
        for batches in scan(cluster, *stretch):
            for batch in batches:
                if not all(value and ours in value for value in batch.values):
                    raise AdbanditError(
                        f"Topic {batch.partition.topic} holds events that no replay sent, so it may be real "
                        "traffic. Use other topics (ADBANDIT_IMPRESSIONS_TOPIC, ADBANDIT_CLICKS_TOPIC), "
                        "or add --force."
                    )
