"""An export: campaigns and counts as JSON, with the input offsets they were taken at."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np
import zstandard
from pydantic import Field, model_validator

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Partition
from adbandit._kafka.scan import scan
from consumer.admin.campaigns.sending import input_ends
from consumer.clock import Clock
from consumer.config.campaigns_file import Counting, Name
from consumer.config.files import Strict
from consumer.config.settings import Settings
from consumer.journal import format1, format2
from consumer.journal.carried import CARRIED
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.hashing import shard_of
from consumer.journal.inheritance import Cut
from consumer.journal.rows import Rows
from consumer.journal.stored import VERSION, TooNew
from consumer.learner import reader
from consumer.learner.join.carrying import departing_in_parts, still_waiting
from consumer.learner.shard import Shard
from consumer.results.shard_report import report_shard, whole_ledger
from consumer.storage.restore import StartingPoint, read_shelves
from consumer.storage.state import finish, read_shards
from consumer.storage.topics import Layout, existing_layout, find_topics


class Export(Strict):
    format: int = VERSION
    campaigns: dict[Name, ExportedCampaign]
    counting: Counting | None = None
    clicks_left_waiting: int = 0  # They were read before their impressions, and are not in the file.
    # Offsets by "topic id:partition". Shards are at different places in the input, so each has its own cut.
    cuts: list[dict[str, Annotated[int, Field(ge=0, lt=2**63)]]] = []
    complete_until_ms: Annotated[int, Field(ge=0, lt=2**47)] = 0  # It holds every event that reached Kafka before.
    ids: str | None = None  # The remembered ids as carried rows, compressed with zstd, in base64.

    def time_ms(self) -> int:
        """For an export that does not say until when it is complete, just after its newest event."""
        latest = [campaign.history.latest[-1] + 1 for campaign in self.campaigns.values() if campaign.history]
        return self.complete_until_ms or max(latest, default=0)

    def remembered(self) -> Rows:
        unpacker = zstandard.ZstdDecompressor().decompressobj()
        rows = unpacker.decompress(b64decode(self.ids or ""))
        if self.ids and not unpacker.eof:
            raise ValueError("the ids are cut short")
        return np.frombuffer(rows, CARRIED)

    @model_validator(mode="before")
    @classmethod
    def _in_todays_format(cls, file: Any) -> Any:
        version = file.get("format", VERSION) if isinstance(file, dict) else VERSION
        if version == format1.VERSION:
            return format1.export(file)
        if version == format2.VERSION:
            return format2.export(file)
        if version != VERSION:
            raise ValueError(f"it {TooNew(f'format version {version!r}')}")
        return file

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for name, campaign in self.campaigns.items():
            if campaign.cut is not None and campaign.cut >= len(self.cuts):
                raise ValueError(f"campaign {name!r} refers to cut {campaign.cut}, which is not in the file")
        try:
            self.remembered()
        except (ValueError, zstandard.ZstdError):
            raise ValueError("`ids` is damaged. Delete that key to import the rest") from None
        return self


def export(
    cluster: Cluster, settings: Settings, clock: Clock, from_snapshots: bool = False, with_ids: bool = True
) -> Export:
    if from_snapshots:
        shards = _salvaged(cluster, settings)
    else:
        shards = read_shards(cluster, existing_layout(cluster, settings), StartingPoint.shard)
    campaigns, cuts = exported_campaigns(shards, with_input_read=True)
    ids, waiting_among_ids = _packed(departing_in_parts([shard.join for shard in shards], with_impressions=with_ids))
    now_ms, ends = clock.now_ms(), input_ends(cluster, settings)
    # A shard's position passes other shards' events only at a mark, so the furthest one tells whether all is read.
    all_read = all(max(s.watermarks.positions.get(source, 0) for s in shards) >= end for source, end in ends.items())
    return Export(
        campaigns=campaigns,
        counting=shards[0].catalog.counting,
        cuts=cuts,
        complete_until_ms=now_ms + 1 if ends and all_read else min(s.watermarks.complete_until() for s in shards),
        clicks_left_waiting=max(0, whole_ledger(list(map(report_shard, shards))).waiting - waiting_among_ids),
        ids=ids,
    )


def _packed(parts: Iterable[Rows]) -> tuple[str | None, int]:
    """The ids as an export holds them, and how many are waiting events. Unpacked, they take ten times the room."""
    packer, packed = zstandard.ZstdCompressor().compressobj(), bytearray()
    rows = waiting = 0
    for part in parts:
        packed += packer.compress(part.tobytes())
        rows += len(part)
        waiting += still_waiting(part)
    packed += packer.flush()
    return b64encode(packed).decode() if rows else None, waiting


def exported_campaigns(shards: list[Shard], with_input_read: bool) -> tuple[dict[str, ExportedCampaign], list[Cut]]:
    """Their cuts say what was imported into their counts and, if asked, what the shards have read."""
    campaigns: dict[str, ExportedCampaign] = {}
    cuts: list[Cut] = []
    for shard in shards:
        for campaign in filter(None, map(shard.catalog.existing, shard.catalog.campaigns)):
            counted = [shard.outline.imports.cut(campaign)]
            if with_input_read:
                earlier = (each[shard_of(campaign.name, len(each))] for each in shard.watermarks.read_before)
                counted += [shard.watermarks.positions, *earlier]
            cut = {source: max(each.get(source, 0) for each in counted) for own in counted for source in own}
            if cut not in cuts:
                cuts.append(cut)
            with shard.counts.histories.left_as_found(campaign.number):
                exported = shard.counts.export(campaign)
            campaigns[campaign.name] = exported.model_copy(update={"cut": cuts.index(cut)})
    return dict(sorted(campaigns.items())), cuts


def _salvaged(cluster: Cluster, settings: Settings) -> list[Shard]:
    """The newest snapshots, with those of their ids that the journal still holds."""
    found = find_topics(cluster, [name := settings.topic("snapshots"), settings.topic("journal")])
    if not (topic := found.get(name)):
        raise AdbanditError(f"There is no topic {name}. Check --app-id.")
    Layout(topic, topic).require(range(topic.size))
    shelves = finish(read_shelves(cluster, cluster.end_offsets(topic.partitions)))
    newest = {number: next(shelf.complete(), None) for number, shelf in shelves.items()}
    shards, journal = [], found.get(settings.topic("journal"))
    for number in range(newest[0].header.shards if newest[0] else 1):
        if not (snapshot := newest.get(number)):
            raise AdbanditError(f"{name} has no complete snapshot of shard {number}.")
        shards.append(shard := Shard.restored(snapshot.open()))
        if journal and journal.id == snapshot.header.journal_id.hex() and number not in journal.leaderless:
            _refill(cluster, shard, Partition(journal.name, number))
        shard.give_up_refills(before=shard.outline.offset)
        shard.settle_refills()
    return shards


def _refill(cluster: Cluster, shard: Shard, partition: Partition) -> None:
    start = max(shard.read_from, cluster.start_offsets([partition])[partition])
    end = min(shard.outline.offset, cluster.end_offsets([partition])[partition])
    for batch in (batch for batches in scan(cluster, {partition: start}, {partition: end}) for batch in batches):
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            if offset < end:
                reader.salvage(shard, offset, value)
