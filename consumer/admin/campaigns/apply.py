"""`adbandit apply`: declares campaigns, or changes their definitions."""

from collections.abc import Iterable, Mapping

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns import features
from consumer.admin.campaigns.lock import locked
from consumer.admin.campaigns.sending import Sent, send_planned
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import MAX_SLOTS
from consumer.learner.campaigns.changes import describe, differences
from consumer.learner.commands.declare import Declare
from consumer.learner.outline import Outline
from consumer.storage.restore import StartingPoint
from consumer.storage.state import read_outlines, read_shards
from consumer.storage.topics import Layout, existing_layout, prepare_topics
from policies.rewards import REWARDS


def apply(
    cluster: Cluster, settings: Settings, file: CampaignsFile, clock: Clock, prune: bool = False, dry_run: bool = False
) -> Sent:
    if prune and not file.campaigns:
        raise AdbanditError("The file has no campaigns, so --prune would stop them all. Nothing was changed.")
    for name, spec in () if settings.conversions_topic else file.campaigns.items():
        if REWARDS[spec.reward].needs_conversions:
            raise AdbanditError(
                f'{name} has reward = "{spec.reward}", but conversions_topic is not set. Set it here and for the '
                "workers. Nothing was changed."
            )
    if dry_run and not cluster.describe([settings.topic("journal")]):
        features.needed([Outline(0, 1)], file.campaigns)
        return Sent(_declarations([Outline(0, 1)], file, prune)[1], {})
    layout = existing_layout(cluster, settings) if dry_run else prepare_topics(cluster, settings)
    # A shard that cannot be read is in the way only if the file bears on it.
    touched = {shard_of(name, layout.shards) for name in file.campaigns}
    layout.require(range(layout.shards) if prune or file.counting else touched)
    shards = read_outlines(cluster, layout, layout.readable_shards)
    commands, lines = _declarations(shards, file, prune)
    _refuse_other_currencies(cluster, layout, shards, _planned(commands))
    # What another change has yet to write would go unseen, so only an app at rest can be called up to date.
    untold = features.needed(shards, _planned(commands))
    if dry_run or not shards or not (commands or untold or shards[0].lock):
        return Sent(lines, {})
    with locked(cluster, layout, shards, clock):
        commands, lines = _declarations(shards, file, prune)
        told = features.tell_shards(cluster, layout, shards, _planned(commands), clock)
        return Sent(lines, told | send_planned(cluster, settings, layout, shards, commands, clock))


def _refuse_other_currencies(
    cluster: Cluster, layout: Layout, shards: list[Outline], planned: features.Planned
) -> None:
    """Only a shard's counts tell which currency a campaign has taken."""
    changing = [
        (outline.number, name)
        for outline in shards
        for name in planned.keys() & outline.catalog.campaigns.keys()
        if planned[name].currency not in (None, outline.catalog.campaigns[name].spec.currency)
    ]
    numbers = {number for number, _ in changing}
    for shard in read_shards(cluster, layout, StartingPoint.shard, numbers) if numbers else ():
        for name in (name for number, name in changing if number == shard.number):
            campaign = shard.catalog.campaigns[name]
            had = shard.counts.currency(campaign)
            if shard.counts.has_revenue(campaign) and had not in (None, planned[name].currency):
                raise AdbanditError(f"{name} has revenue in {had}. `adbandit reset` it first. Nothing was changed.")


def _planned(commands: Mapping[int, Declare]) -> features.Planned:
    return {name: spec for each in commands.values() for name, spec in each.campaigns.items()}


def _declarations(shards: list[Outline], file: CampaignsFile, prune: bool) -> tuple[dict[int, Declare], list[str]]:
    commands, lines = {}, set[str]()
    for shard in shards:
        known = shard.catalog.campaigns
        own = {name: spec for name, spec in file.campaigns.items() if shard_of(name, shard.shards) == shard.number}
        changed = {n: s for n, s in own.items() if n not in known or (known[n].spec, known[n].declared) != (s, True)}
        absent = sorted(name for name, campaign in known.items() if campaign.declared and name not in own)
        counting = file.counting if file.counting != shard.catalog.counting else None
        check_room(shard, {name: spec.ads for name, spec in changed.items()})
        command = Declare(campaigns=changed, prune=absent if prune else [], counting=counting)
        if command != Declare() or not shard.prepared:
            commands[shard.number] = command
        for name, spec in changed.items():
            sign = "~" if name in known and known[name].declared else "+"
            lines.add(f"{sign} {name}: {describe(known.get(name), spec)}")
        lines.update(f"- {name}: no longer served; what it learned is kept" for name in command.prune)
        if counting:
            lines.add(f"~ [counting]: {'; '.join(differences(shard.catalog.counting, counting))}")
    return commands, sorted(lines, key=lambda line: line[2:])


def check_room(shard: Outline, ads: Mapping[str, Iterable[str]]) -> None:
    known = shard.catalog.campaigns
    new = sum(name not in known or ad not in known[name].slots for name in ads for ad in ads[name])
    if len(shard.catalog.slots) + new > MAX_SLOTS:
        raise AdbanditError(f"A shard holds at most {MAX_SLOTS:,} ads, removed ones included. Use more shards.")
