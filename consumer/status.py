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


def read_status(cluster: Cluster, settings: Settings) -> dict[str, Any]:
    shards = read_shards(cluster, existing_layout(cluster, settings), counts_events=True)
    campaigns = {c.name: _campaign(shard.book, c) for shard in shards for c in shard.book.by_number}
    return {
        "campaigns": dict(sorted(campaigns.items())),
        "ledger": asdict(sum((shard.ledger for shard in shards), Ledger())),
    }


def _campaign(book: Book, campaign: Campaign) -> dict[str, Any]:
    decision, ads = decide(book, campaign), campaign.spec.ads
    return {
        "policy": decision.policy,
        "ads": {
            ad: {"impressions": int(shown), "clicks": int(clicked), "weight": decision.weights.get(ad, 0.0)}
            for ad, shown, clicked in zip(ads, *book.counts(campaign, ads), strict=True)
        },
    }
