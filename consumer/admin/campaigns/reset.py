"""`adbandit reset`: erases what a campaign has learned, or one feature of it."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.ended import refuse_if_final, refuse_if_too_late
from consumer.admin.campaigns.finding import find_campaign
from consumer.admin.campaigns.sending import Sent, send
from consumer.clock import Clock
from consumer.config.files import some_of, suggest
from consumer.config.settings import Settings
from consumer.learner.commands.erase_feature import EraseFeature
from consumer.learner.commands.reset import Reset
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_shards


def reset(cluster: Cluster, settings: Settings, name: str, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    refuse_if_final(campaign)
    ends = send(cluster, settings, layout, {shard.number: Reset(campaign=name)}, clock)
    refuse_if_too_late(cluster, layout, shard, name)
    lines = [f"Reset {name}. Its counts start again from zero. `adbandit undo` takes that back."]
    if capped := [ad for ad, limits in campaign.spec.limits.items() if limits.counts_impressions]:
        lines.append(f"The caps of {some_of(capped)} start again too. Lower them if earlier impressions still count.")
    return Sent(lines, ends)


def erase_feature(cluster: Cluster, settings: Settings, name: str, feature: str, clock: Clock) -> Sent:
    layout, outline, _ = find_campaign(cluster, settings, name)
    [shard] = read_shards(cluster, layout, StartingPoint.skimmed, [outline.number], Depth.COUNTS)
    if not (campaign := shard.catalog.existing(name)):  # Its number may differ from that in the outline.
        raise AdbanditError(f"{name} has just been deleted.")
    stored = shard.counts.stored_features(campaign)
    if feature not in stored:
        raise AdbanditError(f"{name} holds nothing of a feature {feature!r}. {suggest(feature, stored)}".strip())
    ends = send(cluster, settings, layout, {shard.number: EraseFeature(campaign=name, feature=feature)}, clock)
    lines = [f"Erased the values of {feature} in {name}, and the counts by them. The ads' totals stay."]
    if feature in campaign.spec.context:
        lines.append("The campaign still lists it under `context`, so it is learned again.")
    return Sent(lines, ends)
