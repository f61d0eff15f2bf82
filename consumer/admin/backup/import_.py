"""Brings campaigns and counts in from an export."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.backup.export import Export
from consumer.admin.campaigns import features
from consumer.admin.campaigns.apply import check_room
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.lock import locked
from consumer.admin.campaigns.sending import Sent
from consumer.clock import Clock, iso_time
from consumer.config.files import some_of, suggest
from consumer.config.settings import DEFAULT_SHARDS, Settings
from consumer.journal.entry import source_name
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.hashing import ad_target, campaign_target, for_shard, shard_of
from consumer.journal.inheritance import Cut
from consumer.journal.rows import Rows, goes_everywhere
from consumer.learner.campaigns.changes import describe, differences
from consumer.learner.campaigns.imports import INCOMPLETE
from consumer.learner.commands.import_ import Import
from consumer.learner.join.carrying import arriving, departing
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import append_commands, read_outlines, read_shards
from consumer.storage.topics import existing_layout, find_topics, prepare_topics


class Options(NamedTuple):
    overwrite: bool = False
    only: Sequence[str] = ()
    dry_run: bool = False
    resume_from: Literal["earliest", "latest"] | datetime | None = None


class Overwritten(NamedTuple):
    """What only whole shards can tell of the app as it is."""

    totals: dict[str, tuple[int, int]]  # Each campaign's impressions and clicks.
    ids: Rows  # Those that an earlier import brought, if the app has read no input yet.

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "Overwritten":
        totals: dict[str, tuple[int, int]] = {}
        for shard in shards:
            impressions, clicks, *_ = (column.tolist() for column in shard.counts.sums_by_campaign())
            totals |= {name: (impressions[c.number], clicks[c.number]) for name, c in shard.catalog.campaigns.items()}
        is_new = _is_new([shard.outline for shard in shards])
        return cls(totals, departing([shard.join for shard in shards if is_new]))


def import_(cluster: Cluster, settings: Settings, file: Export, options: Options, clock: Clock) -> Sent:
    for name in set(options.only) - file.campaigns.keys():
        raise AdbanditError(f"The file has no campaign {name!r}. {suggest(name, list(file.campaigns))}")
    if options.only:
        file = file.model_copy(update={"campaigns": {n: file.campaigns[n] for n in options.only}, "counting": None})
    if options.dry_run and not cluster.describe([settings.topic("journal")]):
        count = settings.shards or DEFAULT_SHARDS
        empty = [Outline(number, count) for number in range(count)]
        return Sent(_plan(cluster, settings, empty, Overwritten.of([]), file, options)[1], {})
    layout = existing_layout(cluster, settings) if options.dry_run else prepare_topics(cluster, settings)
    whole = read_shards(cluster, layout, StartingPoint.shard, depth=Depth.WHOLE) if options.overwrite else []
    overwritten = Overwritten.of(whole)
    shards = [shard.outline for shard in whole] or read_outlines(cluster, layout)
    commands, lines = _plan(cluster, settings, shards, overwritten, file, options)
    if options.dry_run:
        return Sent(lines, {})
    editor = Editor(cluster, settings, layout, shards, clock)
    with locked(editor):
        commands, lines = _plan(cluster, settings, shards, overwritten, file, options)
        planned = {name: each.definition for name, each in file.campaigns.items()}
        features.tell_shards(cluster, layout, shards, planned, clock)
        if _is_new(shards) and len(ids := _of_its_campaigns(file, file.remembered())):
            # `more` keeps workers from reading input until the ids are there.
            first_parts = {number: command.model_copy(update={"more": True}) for number, command in commands.items()}
            editor.send_planned(first_parts)
            commands = dict.fromkeys(commands, Import())
            for number in commands:
                for carried in arriving(ids[for_shard(ids, number, layout.shards)]):
                    append_commands(cluster, layout, {number: carried}, clock.now_ms())
        return Sent(lines, editor.send_planned(commands))


def _plan(
    cluster: Cluster,
    settings: Settings,
    shards: Sequence[Outline],
    overwritten: Overwritten,
    file: Export,
    options: Options,
) -> tuple[dict[int, Import], list[str]]:
    existing = sorted(name for shard in shards for name in filter(shard.catalog.existing, file.campaigns))
    if existing and not options.overwrite:
        if any(shard.imports.incomplete for shard in shards):
            raise AdbanditError(f"{INCOMPLETE} Nothing was imported.")
        names = some_of(existing, 5)
        raise AdbanditError(f"These campaigns exist: {names}. Nothing was imported. --overwrite replaces them.")
    if _is_new(shards):
        _refuse_other_ids(overwritten.ids, file)
    resumed = _resume_in_other_topics(cluster, settings, shards, file, options)
    if resumed and not file.cuts:  # Counts from elsewhere.
        campaigns = {name: campaign.model_copy(update={"cut": 0}) for name, campaign in file.campaigns.items()}
        file = file.model_copy(update={"campaigns": campaigns, "cuts": [{}]})
    cuts = [resumed | cut for cut in file.cuts]
    # Counting settings belong to the whole app, so they are taken over only by a new one.
    counting = file.counting if options.overwrite or not any(shard.prepared for shard in shards) else None
    commands, lines, passed = {}, list[str](), False
    for shard in shards:
        own = {n: c for n, c in file.campaigns.items() if shard_of(n, shard.shards) == shard.number}
        check_room(shard, {name: {*c.definition.ads, *c.ads} for name, c in own.items()})
        commands[shard.number] = Import(
            campaigns=own,
            cuts=cuts,
            counting=counting,
            keep_pauses=True,
            taken_ms=file.time_ms(),
            with_sales=bool(settings.conversions_topic) and _is_new(shards),
        )
        lines += (_describe(shard, name, exported, overwritten) for name, exported in own.items())
        for cut in {campaign.cut for campaign in own.values() if campaign.cut is not None}:
            passed |= any(shard.watermarks.positions.get(source, 0) > at for source, at in cuts[cut].items())
    if counting and counting != shards[0].catalog.counting:
        lines.append(f"~ [counting]: {'; '.join(differences(shards[0].catalog.counting, counting))}")
    lines.sort(key=lambda line: line[2:])
    if passed:
        lines.append("This app has already read past the export. Events in between are not in the imported counts.")
    if file.ids and not _is_new(shards):
        lines.append("The file's ids are left out, since this app has begun to read. What follows them will not count.")
    return commands, lines


def _is_new(shards: Sequence[Outline]) -> bool:
    return not any(shard.watermarks.started for shard in shards)


def _of_its_campaigns(file: Export, ids: Rows) -> Rows:
    ads = [ad_target(name, ad) for name, campaign in file.campaigns.items() for ad in campaign.ads]
    targets = np.array([*ads, *map(campaign_target, file.campaigns)], np.uint64)
    return ids[np.isin(ids["target"], targets) | goes_everywhere(ids)]


def _refuse_other_ids(ids: Rows, file: Export) -> None:
    """Their impressions would be taken for repeats, though the file's counts may lack them."""
    held = _of_its_campaigns(file, ids)
    if len(held) and not np.isin(held["key"][~goes_everywhere(held)], file.remembered()["key"]).all():
        raise AdbanditError(
            "This app holds ids from an earlier import that are not in this file. Nothing was imported. "
            "It has read no input yet, so delete its journal and snapshots topics, and import again."
        )


def _resume_in_other_topics(
    cluster: Cluster, settings: Settings, shards: Sequence[Outline], file: Export, options: Options
) -> Cut:
    """The export's offsets mean nothing in a topic with another id, such as a mirror of the one that was read."""
    known = {source.split(":")[0] for cut in file.cuts for source in cut}
    if not known and options.resume_from is None:
        return {}
    others = [topic for topic in find_topics(cluster, settings.input_topics).values() if topic.id not in known]
    names = {p: source_name(topic.id, p.number) for topic in others for p in topic.partitions}
    starts = cluster.start_offsets(names)
    match options.resume_from:
        case "earliest":
            offsets = starts
        case "latest":
            offsets = cluster.end_offsets(names)
        case datetime() as time:
            offsets = cluster.offsets_at(names, int(time.timestamp() * 1000))
        case None:
            for partition, at in cluster.offsets_at(names, file.time_ms()).items():
                read = min(shard.watermarks.positions.get(names[partition], 0) for shard in shards)
                if at > max(starts[partition], read):
                    raise AdbanditError(
                        f"{partition.topic} is not the topic that the export was taken from, but it holds events from "
                        "before the export, which may be counted in it. Nothing was imported.\n"
                        f"If it is a mirror, add --resume-from {iso_time(file.time_ms())}. "
                        "If none of its events has been counted, add --resume-from earliest."
                    )
            offsets = {}
    return {names[partition]: at for partition, at in offsets.items()}


def _describe(shard: Outline, name: str, exported: ExportedCampaign, overwritten: Overwritten) -> str:
    if not (before := shard.catalog.existing(name)):
        state = "" if exported.declared else "; retired, so it is not served"
        return f"+ {name}: {describe(None, exported.definition)}; {exported.in_words()}{state}"
    impressions, clicks = overwritten.totals.get(name, (0, 0))
    parts = [f"{impressions:,} impressions and {clicks:,} clicks -> {exported.in_words()}"]
    if not exported.declared:
        if before.declared:
            parts.append("no longer served")
    elif (before.spec, before.declared) != (exported.definition, True):
        parts.append(describe(before, exported.definition))
    paused = sorted({*before.paused_ads, *exported.paused_ads})
    if before.paused or exported.paused:
        paused.insert(0, "the campaign")
    if paused:
        parts.append(f"paused: {some_of(paused)}")
    return f"~ {name}: {'; '.join(parts)}"
