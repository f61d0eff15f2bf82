"""The state of all campaigns, read from the snapshots and the journal, whichever workers own them."""

from dataclasses import asdict
from typing import Any

import numpy as np

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.book import Book, Campaign
from consumer.clock import Clock
from consumer.decision import clicks_gained, decide, estimated_rates
from consumer.ledger import DELAY_BOUNDS_SECONDS, Ledger
from consumer.restore import restore
from consumer.settings import Settings
from consumer.shard import Shard
from consumer.state import catch_up, finish, twice_if_need_be
from consumer.topics import Layout, existing_layout
from consumer.userfiles import suggest
from policies.verdict import intervals, winner

# A shard with more to restore than this is shown as of its snapshot.
QUICK_IDS, QUICK_RECORDS = 1_500_000, 50_000


def read_status(
    cluster: Cluster, settings: Settings, clock: Clock, exact: bool = False, only: str | None = None
) -> dict[str, Any]:
    layout = existing_layout(cluster, settings)
    shards, health = twice_if_need_be(lambda: _read(cluster, layout, clock, exact))
    declared = {c.name: (shard.book, c) for shard in shards for c in shard.book.by_number if c.declared}
    if only is not None and only not in declared:
        raise AdbanditError(f"There is no campaign {only!r}. {suggest(only, list(declared))}")
    committed = cluster.committed(settings.app_id)
    inputs = [p for topic in cluster.describe(settings.input_topics).values() for p in topic.partitions]
    ends = cluster.end_offsets([partition for partition in inputs if partition in committed])
    for partition, each in zip(layout.journal.partitions, health, strict=True):
        each["journal_lag"] = max(0, each.pop("end") - (committed[partition].offset if partition in committed else 0))
    ages = [each["data_age_seconds"] for each in health]
    delays = np.sum([shard.join.delays.counts for shard in shards], axis=0)
    return {
        "campaigns": {name: _campaign(*declared[name]) for name in sorted(declared) if only in (None, name)},
        "ledger": asdict(sum((shard.ledger for shard in shards), Ledger())),
        "data_age_seconds": None if None in ages else max(ages),
        "workers": cluster.group_size(settings.app_id),
        "input_lag": sum(max(0, end - committed[p].offset) for p, end in ends.items()) if ends else None,
        "click_delays": dict(zip([*map(str, DELAY_BOUNDS_SECONDS), "more"], delays.tolist(), strict=True)),
        "shards": health,
    }


def _read(cluster: Cluster, layout: Layout, clock: Clock, exact: bool) -> tuple[list[Shard], list[dict[str, Any]]]:
    restored, frozen = finish(restore(cluster, layout, range(layout.shards))), {}
    for number, each in enumerate(restored):
        heavy = each.shard.remembered > QUICK_IDS or each.end - each.shard.read_from > QUICK_RECORDS
        if heavy and each.snapshot and not exact:
            frozen[number] = each.shard.progress.complete_until(), each.shard.remembered
            restored[number] = each._replace(shard=each.snapshot.open(counts_events=False))
    shards, now_ms, health = catch_up(cluster, layout, restored), clock.now_ms(), []
    for shard, each in zip(shards, restored, strict=True):
        until_ms, remembered = frozen.get(shard.number, (shard.progress.complete_until(), shard.remembered))
        health.append(
            {
                "from_snapshot": shard.number in frozen,
                "data_age_seconds": max(0, now_ms - until_ms) / 1000 if until_ms else None,
                "snapshot_age_seconds": max(0, now_ms - each.kept[0].taken_ms) / 1000 if each.kept else None,
                "remembered_ids": remembered,
                "evicted_ids": shard.join.evicted,
                "end": each.end,
            }
        )
    return shards, health


def _campaign(book: Book, campaign: Campaign) -> dict[str, Any]:
    decision, ads = decide(book, campaign), campaign.spec.ads
    evidence = book.evidence(campaign, ads)
    counts, best = (evidence.impressions, evidence.clicks), winner(*evidence.timeline()[:2])
    columns = (*counts, estimated_rates(*counts), *intervals(*counts))
    return {
        "policy": decision.policy,
        "paused": campaign.paused,
        "winner": None if best is None else ads[best],
        "clicks_gained": round(clicks_gained(*counts), 1),
        "ads": {
            ad: {
                "impressions": n,
                "clicks": k,
                "estimated_rate": rate,
                "interval": [low, high],
                "weight": decision.weights.get(ad, 0.0),
                "paused": ad in campaign.paused_ads,
            }
            for ad, n, k, rate, low, high in zip(ads, *(column.tolist() for column in columns), strict=True)
        },
    }
