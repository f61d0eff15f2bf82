"""Changes campaigns, by appending commands to the journal. No worker needs to be running."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from adbandit._errors import AdbanditError, Denied, Unavailable
from adbandit._kafka.api import Cluster, Commit, Partition
from adbandit._money import as_decimal
from consumer.admin.campaigns import features
from consumer.admin.campaigns.lock import author, locked
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.files import counted, some_of, suggest
from consumer.config.settings import Settings
from consumer.journal.entry import source_name
from consumer.journal.hashing import shard_of
from consumer.journal.inheritance import Cut, Note
from consumer.learner.campaigns.catalog import MAX_SLOTS, Campaign
from consumer.learner.campaigns.changes import COUNTING, MOST_UNDOS, describe, differences
from consumer.learner.commands.command import Change
from consumer.learner.commands.declare import Declare
from consumer.learner.commands.delete import Delete
from consumer.learner.commands.erase_feature import EraseFeature
from consumer.learner.commands.import_ import Import
from consumer.learner.commands.pause import Pause, PauseEverywhere
from consumer.learner.commands.reset import Reset
from consumer.learner.commands.undo import Undo
from consumer.learner.outline import Outline
from consumer.storage.restore import StartingPoint
from consumer.storage.state import append_commands, catch_up, read_outlines, read_shards
from consumer.storage.topics import Layout, existing_layout, find_topics, prepare_topics, refuse_if_resharded
from policies.rewards import REWARDS

ACTED_SECONDS = 10


class Sent(NamedTuple):
    """What a command has done."""

    lines: list[str]  # What changes, for the user.
    ends: dict[Partition, int]  # A worker that has read the journal this far has acted on it.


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


def pause(cluster: Cluster, settings: Settings, name: str, ad: str | None, paused: bool, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    if ad is not None and ad not in campaign.spec.ads:
        raise AdbanditError(f"Campaign {name!r} has no ad {ad!r}. {suggest(ad, campaign.spec.ads)}")
    lines = [f"{'Paused' if paused else 'Resumed'} {name if ad is None else f'{ad} in {name}'}."]
    if not paused and ad is not None and campaign.paused:
        lines.append("The campaign itself is still paused.")
    if not paused and ad is None and (still := [each for each in campaign.paused_ads if each in campaign.spec.ads]):
        lines.append(f"Still paused: {some_of(still)}.")
    command = Pause(campaign=name, ad=ad, paused=paused)
    return Sent(lines, send(cluster, settings, layout, {shard.number: command}, clock))


def pause_everywhere(cluster: Cluster, settings: Settings, ad: str, paused: bool, clock: Clock) -> Sent:
    """Also in the campaigns that once had the ad, in case `apply` or `undo` brings it back."""
    layout = existing_layout(cluster, settings)
    shards = read_outlines(cluster, layout, layout.readable_shards)
    campaigns = {
        shard.number: list(filter(None, map(shard.catalog.existing, shard.catalog.campaigns))) for shard in shards
    }
    having = {number: [each for each in own if ad in each.slots] for number, own in campaigns.items()}
    commands = {n: PauseEverywhere(ad=ad, paused=paused) for n, own in having.items() if own}
    ends = send(cluster, settings, layout, commands, clock)
    names = sorted(each.name for own in having.values() for each in own if each.declared and ad in each.spec.ads)
    done = f"{'Paused' if paused else 'Resumed'} {ad} in {counted(len(names), 'campaign')}"
    done += f": {some_of(names)}." if names else "."
    try:
        layout.require(range(layout.shards))
    except Unavailable as error:  # What could be done is done, since the ad may have to come down now.
        raise AdbanditError(f"{done} Others may have it too. {error}") from None
    if not commands:
        known = sorted({ad for own in campaigns.values() for each in own for ad in each.spec.ads})
        raise AdbanditError(f"No campaign has the ad {ad!r}. {suggest(ad, known)}")
    return Sent([done], ends)


def reset(cluster: Cluster, settings: Settings, name: str, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    ends = send(cluster, settings, layout, {shard.number: Reset(campaign=name)}, clock)
    lines = [f"Reset {name}. Its counts start again from zero. `adbandit undo` takes that back."]
    if capped := [ad for ad, limits in campaign.spec.limits.items() if limits.counts_impressions]:
        lines.append(f"The caps of {some_of(capped)} start again too. Lower them if earlier impressions still count.")
    return Sent(lines, ends)


def erase_feature(cluster: Cluster, settings: Settings, name: str, feature: str, clock: Clock) -> Sent:
    layout, outline, _ = find_campaign(cluster, settings, name)
    [shard] = read_shards(cluster, layout, lambda origin: origin.shard().skim(), [outline.number])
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


def undo(cluster: Cluster, settings: Settings, name: str, clock: Clock, dry_run: bool = False) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    if not (last := shard.changes.last(name)):
        kept = f"Its last {MOST_UNDOS} changes are kept, until a reshard or an import with ids."
        raise AdbanditError(f"{name} has nothing to undo. {kept}")
    lines = [f"Taking back from {name}: {last.text}."]
    if not last.declared:
        lines.append("It is no longer served.")
    if (
        last.replaces_counts
        or last.from_id is not None
        or (last.spec or campaign.spec).currency != campaign.spec.currency
    ):
        lines += _orders_lost_by_undo(cluster, layout, shard.number, name)
    if dry_run:
        return Sent(lines, {})
    spec, ends = last.spec or campaign.spec, {}
    if spec.context != campaign.spec.context:
        shards = read_outlines(cluster, layout, layout.readable_shards)
        with locked(cluster, layout, shards, clock):
            ends = features.tell_shards(cluster, layout, shards, {name: spec}, clock)
    ends |= send(cluster, settings, layout, {shard.number: Undo(campaign=name, number=last.number)}, clock)
    [shard] = read_outlines(cluster, layout, [shard.number])
    if last.number in (each.number for each in shard.changes.undoable.get(name, [])):
        raise AdbanditError(f"{name} was changed at the same moment, so nothing was undone. See `adbandit changes`.")
    return Sent(lines, ends)


def _orders_lost_by_undo(cluster: Cluster, layout: Layout, number: int, name: str) -> list[str]:
    [shard] = read_shards(cluster, layout, StartingPoint.shard, [number])
    campaign, counts, last = shard.catalog.campaigns[name], shard.counts, shard.changes.last(name)
    if not last or not counts.currencies_clash(campaign, last):
        return []
    since, currency = counts.revenue(campaign) - last.revenue_after, counts.currency(campaign)
    if since != shard.join.conversions.book.revenue(campaign.number):
        raise AdbanditError(
            f"{name} has had orders in {currency} since that change, and had another currency before. Not all of "
            "them can be taken out again, so nothing was undone."
        )
    return [f"Its orders in {currency} since then, of {as_decimal(since):,.2f}, no longer count."] if since else []


def delete(cluster: Cluster, settings: Settings, name: str, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    if campaign.declared:
        raise AdbanditError(f"{name} is being served. Take it out of the file and run `apply --prune` first.")
    ends = send(cluster, settings, layout, {shard.number: Delete(campaign=name)}, clock)
    return Sent([f"Deleted {name} and what it had learned."], ends)


def changes(cluster: Cluster, settings: Settings, name: str | None) -> list[tuple[str, Note]]:
    """By campaign, oldest first."""
    shards = read_outlines(cluster, existing_layout(cluster, settings))
    notes = {each: own for shard in reversed(shards) for each, own in shard.changes.notes.items()}
    for deleted, note in (each for shard in shards for each in reversed(shard.changes.last_deletes)):
        notes[deleted] = [note, *notes.get(deleted, [])]
    if name is not None and name not in notes and not any(name in shard.catalog.campaigns for shard in shards):
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, list(filter(None, notes)))}")
    chosen = [(each, note) for each in sorted(notes) if name in (None, each) for note in notes[each]]
    return [
        ("[counting]" if each == COUNTING else each, note) for each, note in sorted(chosen, key=lambda c: c[1].time_ms)
    ]


def report_on_workers(cluster: Cluster, settings: Settings, change: Sent, clock: Clock) -> str:
    if not cluster.client_ids(settings.app_id):
        return "No worker is running. The change is saved, and takes effect when one starts."
    deadline = clock.monotonic() + ACTED_SECONDS
    while clock.monotonic() < deadline:
        committed = cluster.committed(settings.app_id, change.ends)
        if all(committed.get(partition, Commit(0)).offset >= end for partition, end in change.ends.items()):
            return "A worker has acted on it."
        clock.sleep(0.1)
    return f"The change is saved, but no worker has acted on it after {ACTED_SECONDS} s. See `adbandit status`."


def check_room(shard: Outline, ads: Mapping[str, Iterable[str]]) -> None:
    known = shard.catalog.campaigns
    new = sum(name not in known or ad not in known[name].slots for name in ads for ad in ads[name])
    if len(shard.catalog.slots) + new > MAX_SLOTS:
        raise AdbanditError(f"A shard holds at most {MAX_SLOTS:,} ads, removed ones included. Use more shards.")


def input_ends(cluster: Cluster, settings: Settings) -> Cut:
    """Of the partitions that have a leader."""
    with suppress(Denied):
        topics = find_topics(cluster, settings.input_topics)
        ends = cluster.high_watermarks([partition for topic in topics.values() for partition in topic.led])
        return {source_name(topics[partition.topic].id, partition.number): end for partition, end in ends.items()}
    return {}


def send(
    cluster: Cluster,
    settings: Settings,
    layout: Layout,
    commands: Mapping[int, Change],
    clock: Clock,
) -> dict[Partition, int]:
    """Returns where the journal ends after them."""
    may_remove = any(command.may_remove_ads for command in commands.values())
    signature = {"by": author(), "ends": input_ends(cluster, settings) if may_remove else {}}
    append_commands(cluster, layout, {n: c.model_copy(update=signature) for n, c in commands.items()}, clock.now_ms())
    refuse_if_resharded(cluster, settings, layout)
    return cluster.end_offsets([Partition(layout.journal.name, number) for number in commands])


def send_planned(
    cluster: Cluster,
    settings: Settings,
    layout: Layout,
    shards: Sequence[Outline],
    commands: Mapping[int, Declare | Import],
    clock: Clock,
) -> dict[Partition, int]:
    """For commands that were worked out from these shards, under the lock. It brings the shards up to date."""
    revision = secrets.token_hex(8)
    changing = [shard for shard in shards if shard.number in commands]
    planned = {
        shard.number: commands[shard.number].model_copy(update={"follows": shard.revision, "revision": revision})
        for shard in changing
    }
    ends = send(cluster, settings, layout, planned, clock)
    catch_up(cluster, layout, changing)
    if any(shard.revision != revision for shard in changing):
        raise AdbanditError(
            "Another `apply` or `import` came between, so this one may not have taken effect. "
            "Look at `adbandit changes`, and run it again if it is still wanted."
        )
    return ends


def find_campaign(cluster: Cluster, settings: Settings, name: str) -> tuple[Layout, Outline, Campaign]:
    layout = existing_layout(cluster, settings)
    [shard] = read_outlines(cluster, layout, [shard_of(name, layout.shards)])
    if not (campaign := shard.catalog.existing(name)):
        catalogs = [each.catalog for each in read_outlines(cluster, layout, layout.readable_shards)]
        names = [each for catalog in catalogs for each in filter(catalog.existing, catalog.campaigns)]
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, names)}")
    return layout, shard, campaign
