"""The state of all campaigns, read from the snapshots and the journal, whichever workers own them."""

from dataclasses import asdict
from typing import Any

from adbandit._kafka.api import Cluster
from consumer.book import Book, Campaign
from consumer.decision import decide
from consumer.ledger import Ledger
from consumer.settings import Settings
from consumer.state import read_shards
from consumer.topics import existing_layout
from policies.verdict import intervals, winner


def read_status(cluster: Cluster, settings: Settings) -> dict[str, Any]:
    shards = read_shards(cluster, existing_layout(cluster, settings), counts_events=True)
    campaigns = {c.name: _campaign(shard.book, c) for shard in shards for c in shard.book.by_number}
    return {
        "campaigns": dict(sorted(campaigns.items())),
        "ledger": asdict(sum((shard.ledger for shard in shards), Ledger())),
    }


def _campaign(book: Book, campaign: Campaign) -> dict[str, Any]:
    decision, ads = decide(book, campaign), campaign.spec.ads
    evidence = book.evidence(campaign, ads)
    best = winner(*evidence.timeline()[:2])
    columns = (evidence.impressions, evidence.clicks, *intervals(evidence.impressions, evidence.clicks))
    return {
        "policy": decision.policy,
        "winner": None if best is None else ads[best],
        "ads": {
            ad: {
                "impressions": n,
                "clicks": k,
                "interval": [low, high],
                "weight": decision.weights.get(ad, 0.0),
            }
            for ad, n, k, low, high in zip(ads, *(column.tolist() for column in columns), strict=True)
        },
    }
