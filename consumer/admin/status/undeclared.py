"""Puts names to the commonest undeclared targets, by reading one input record of each."""

import difflib
import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch, Cluster, Partition
from adbandit._kafka.scan import scan
from consumer.config.settings import Settings
from consumer.decoding.decoder import Picked, decoders
from consumer.journal.entry import source_name
from consumer.journal.hashing import ROUTE_MASK, campaign_target, keys_and_targets
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.strays import Stray
from consumer.learner.shard import Shard
from consumer.storage.topics import find_topics

MOST_NAMED, MOST_SHOWN, MOST_COMPARED = 30, 10, 100
MOST_READS, RECORDS_AT_ONCE, POLLS = 8, 2_000, 50


@dataclass(frozen=True)
class Undeclared:
    campaign: str | None  # None if no record of it can be read any more.
    ad: str | None  # None if it is the campaign that is undeclared.
    records: int  # At least.
    nearest: str | None
    was_declared: bool  # If so, its records are in its campaign's ledger already.


def commonest(cluster: Cluster, settings: Settings, shards: Sequence[Shard], only: str | None) -> list[Undeclared]:
    """With `only`, the undeclared ads of that campaign, and campaigns whose names are nearest to its own."""
    declared = {campaign.name: campaign for shard in shards for campaign in shard.catalog.declared}
    counting = (
        {target for campaign in declared.values() for target in campaign.targets}
        if any(s.strays.by_target for s in shards)
        else ()
    )
    strays = {t: stray for shard in shards for t, stray in shard.strays.by_target.items() if t not in counting}
    own = None if only is None else campaign_target(only) & ROUTE_MASK
    chosen = sorted(strays, key=lambda target: (target & ROUTE_MASK != own, -strays[target].records))[:MOST_NAMED]
    names = _names(cluster, settings, {target: strays[target] for target in chosen})
    totals = Counter[tuple[str | None, str | None]]()
    for target in chosen:
        campaign, ad = names.get(target, (None, None))
        totals[campaign, ad if campaign in declared else None] += strays[target].records
    found = [_with_nearest(*key, records, declared) for key, records in totals.most_common()]
    return [each for each in found if only in (None, each.campaign) or (not each.ad and each.nearest == only)][
        :MOST_SHOWN
    ]


def _with_nearest(campaign: str | None, ad: str | None, records: int, declared: Mapping[str, Campaign]) -> Undeclared:
    name, known = (campaign, list(declared)) if campaign is None or ad is None else (ad, declared[campaign].spec.ads)
    had = campaign is not None and ad is not None and ad in declared[campaign].slots
    return Undeclared(campaign, ad, records, nearest(name or "", known), had)


def nearest(name: str, known: Sequence[str]) -> str | None:
    """difflib is slow, so it sees only the names that share the most pairs of letters with this one."""
    name, folded = name.casefold(), {each.casefold(): each for each in known}
    pairs = {name[at : at + 2] for at in range(len(name) - 1)}
    likely = heapq.nlargest(MOST_COMPARED, folded, key=lambda each: (sum(map(each.__contains__, pairs)), -len(each)))
    close = difflib.get_close_matches(name, likely, n=1, cutoff=0.5)
    return folded[close[0]] if close else None


def _names(cluster: Cluster, settings: Settings, wanted: dict[int, Stray]) -> dict[int, tuple[str, str | None]]:
    names: dict[int, tuple[str, str | None]] = {}

    def watch(events: Picked) -> None:
        for at, target in enumerate(keys_and_targets(events.ids, events.campaigns, events.ads)[1].tolist()):
            if events.campaigns and wanted.pop(target, None):
                names[target] = events.campaigns[at], events.ads[at] if events.ads else None

    # The records may be gone, or need a right, a registry or a decoder that this machine lacks.
    with suppress(AdbanditError):
        topics = find_topics(cluster, settings.input_topics).values() if wanted else ()
        partitions = {source_name(topic.id, p.number): p for topic in topics for p in topic.led}
        starts, ends = cluster.start_offsets(partitions.values()), cluster.end_offsets(partitions.values())
        by_topic = decoders(settings, watch) if wanted else {}
        for _ in range(MOST_READS):
            # Each read takes the commonest target that is left in each partition.
            places: dict[Partition, tuple[int, int]] = {}
            for target, (_, source, offset) in wanted.items():
                if (partition := partitions.get(source)) and starts[partition] <= offset < ends[partition]:
                    places.setdefault(partition, (target, offset))
            at = {partition: offset for partition, (_, offset) in places.items()}
            headers, seen = any(each.reads_headers for each in by_topic.values()), set()
            with closing(scan(cluster, at, {p: offset + 1 for p, offset in at.items()}, headers)) as polls:
                for batch in (batch for batches in islice(polls, POLLS) for batch in batches):
                    if batch.partition not in seen:
                        seen.add(batch.partition)
                        columns: list[Any] = [column[:RECORDS_AT_ONCE] for column in batch[1:]]
                        by_topic[batch.partition.topic](Batch(batch.partition, *columns))
            for target, _ in places.values():
                wanted.pop(target, None)
    return names
