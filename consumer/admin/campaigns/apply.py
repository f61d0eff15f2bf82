"""`adbandit apply`: declares campaigns, or changes their definitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns import features
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.ended import remark_on_end
from consumer.admin.campaigns.lock import locked
from consumer.admin.campaigns.sending import Sent
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import MAX_SLOTS, Catalog
from consumer.learner.campaigns.changes import describe, differences
from consumer.learner.commands.declare import Declare
from consumer.learner.outline import Outline
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_shards
from consumer.storage.topics import Layout, existing_layout, prepare_topics
from policies.rewards import REWARDS

DISCARDING = (
    "its keep_days are over, so it is no longer served, and is deleted in an hour. "
    "Until then, `adbandit undo` or a later `ends` brings it back"
)


class Plan(NamedTuple):
    commands: dict[int, Declare]  # By shard.
    lines: list[str]
    added: set[str]

    @property
    def definitions(self) -> features.Planned:
        """Those that change."""
        return {name: spec for command in self.commands.values() for name, spec in command.campaigns.items()}


def apply(
    cluster: Cluster, settings: Settings, file: CampaignsFile, clock: Clock, prune: bool = False, dry_run: bool = False
) -> Sent:
    if prune and not file.campaigns:
        raise AdbanditError("The file has no campaigns, so --prune would stop them all. Nothing was changed.")
    _refuse_unread_rewards(settings, file)  # Before any topic is created.
    if dry_run and not cluster.describe([settings.topic("journal")]):
        features.needed([Outline(0, 1)], file.campaigns)
        return Sent(_plan([Outline(0, 1)], file, prune, clock.now_ms()).lines, {})
    layout = existing_layout(cluster, settings) if dry_run else prepare_topics(cluster, settings)
    return apply_with(Editor.open(cluster, settings, clock, layout), file, prune, dry_run)


def apply_with(editor: Editor, file: CampaignsFile, prune: bool = False, dry_run: bool = False) -> Sent:
    """The campaigns API comes in here, so this is the place for whatever refuses a definition."""
    cluster, layout, shards = editor.cluster, editor.layout, editor.shards
    _refuse_unread_rewards(editor.settings, file)
    # A shard that cannot be read is in the way only if the file bears on it.
    layout.require(range(layout.shards) if prune or file.counting else editor.by_shard(file.campaigns))
    plan = _plan(shards, file, prune, editor.clock.now_ms())
    _refuse_other_currencies(cluster, layout, shards, plan.definitions)
    # What another change has yet to write would go unseen, so only an app at rest can be called up to date.
    untold = features.needed(shards, plan.definitions)
    if dry_run or not shards or not (plan.commands or untold or shards[0].lock):
        return Sent(plan.lines, {})
    with locked(editor):
        plan = _plan(shards, file, prune, editor.clock.now_ms())
        told = features.tell_shards(cluster, layout, shards, plan.definitions, editor.clock)
        return Sent(plan.lines, told | editor.send_planned(plan.commands), frozenset(plan.added))


def _refuse_unread_rewards(settings: Settings, file: CampaignsFile) -> None:
    if settings.conversions_topic:
        return
    for name, spec in file.campaigns.items():
        if REWARDS[spec.reward].needs_conversions:
            raise AdbanditError(
                f'{name} has reward = "{spec.reward}", but conversions_topic is not set. Set it here and for the '
                "workers. Nothing was changed."
            )


def _refuse_other_currencies(
    cluster: Cluster, layout: Layout, shards: Sequence[Outline], planned: features.Planned
) -> None:
    """Only a shard's counts tell which currency a campaign has taken."""
    changing = [
        (outline.number, name)
        for outline in shards
        for name in planned.keys() & outline.catalog.campaigns.keys()
        if planned[name].currency not in (None, outline.catalog.campaigns[name].spec.currency)
        and not outline.catalog.campaigns[name].is_given_up
    ]
    numbers = {number for number, _ in changing}
    for shard in read_shards(cluster, layout, StartingPoint.shard, numbers, Depth.WHOLE) if numbers else ():
        for name in (name for number, name in changing if number == shard.number):
            campaign = shard.catalog.campaigns[name]
            had = shard.counts.currency(campaign)
            if shard.counts.has_revenue(campaign) and had not in (None, planned[name].currency):
                raise AdbanditError(f"{name} has revenue in {had}. `adbandit reset` it first. Nothing was changed.")


def _plan(shards: Sequence[Outline], file: CampaignsFile, prune: bool, now_ms: int) -> Plan:
    commands, lines, added = {}, set[str](), set[str]()
    for shard in shards:
        command, passed_over = _command_for(shard, file, prune, now_ms)
        if command != Declare() or not shard.prepared:
            commands[shard.number] = command
        lines.update(f"- {name}: its keep_days are over, so it is passed over" for name in passed_over)
        lines.update(_in_words(shard.catalog, command, now_ms))
        for name in command.campaigns.keys() - command.discard:
            before = shard.catalog.campaigns.get(name)
            if not before or not before.declared:
                added.add(name)
    return Plan(commands, sorted(lines, key=lambda line: line[2:]), added)


def _command_for(shard: Outline, file: CampaignsFile, prune: bool, now_ms: int) -> tuple[Declare, list[str]]:
    """And the campaigns that it passes over, because they would be deleted at once."""
    catalog = shard.catalog
    given = {name: spec for name, spec in file.campaigns.items() if shard_of(name, shard.shards) == shard.number}
    changed, discard, passed_over = {}, [], []
    for name, spec in given.items():
        before = catalog.campaigns.get(name)
        if before and before.declared and before.spec == spec:
            continue
        if spec.expiry_ms <= now_ms:
            existing = catalog.existing(name)
            if not existing or existing.discarded_ms is not None:
                passed_over.append(name)
                continue
            discard.append(name)
        changed[name] = spec
    check_room(shard, {name: spec.ads for name, spec in changed.items()})
    absent = sorted(campaign.name for campaign in catalog.declared if campaign.name not in given) if prune else []
    counting = file.counting if file.counting != catalog.counting else None
    return Declare(campaigns=changed, prune=absent, discard=discard, counting=counting), passed_over


def _in_words(catalog: Catalog, command: Declare, now_ms: int) -> Iterator[str]:
    """Raises if the command would change a final result."""
    for name, spec in command.campaigns.items():
        before = catalog.campaigns.get(name)
        starts_afresh = before is not None and before.is_given_up
        remark = remark_on_end(None if starts_afresh else before, spec, now_ms)
        if name in command.discard:
            yield f"- {name}: {DISCARDING}"
        elif before and before.declared:
            yield f"~ {name}: {describe(before, spec)}{remark}"
        else:
            afresh = "; the discarded campaign of that name is deleted" if starts_afresh else ""
            yield f"+ {name}: {describe(before, spec)}{afresh}{remark}"
    for name in command.prune:
        yield f"- {name}: no longer served; what it learned is kept"
    if command.counting:
        yield f"~ [counting]: {'; '.join(differences(catalog.counting, command.counting))}"


def check_room(shard: Outline, ads: Mapping[str, Iterable[str]]) -> None:
    known = shard.catalog.campaigns
    new = sum(name not in known or ad not in known[name].slots for name in ads for ad in ads[name])
    if len(shard.catalog.slots) + new > MAX_SLOTS:
        raise AdbanditError(f"A shard holds at most {MAX_SLOTS:,} ads, removed ones included. Use more shards.")
