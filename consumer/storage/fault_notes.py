"""How a worker tells `status` which campaigns' policies fail: in the note of its commit for their shard.

`status` would otherwise have to work out the weights of thousands of campaigns to find them.
"""

from collections.abc import Collection

from consumer.learner.campaigns.catalog import Catalog

PREFIX = "failing:"
MOST_CAMPAIGNS = 200  # Kafka allows a note 4,096 bytes.


def note_for(catalog: Catalog, failing: Collection[str]) -> str:
    numbers = sorted(catalog.campaigns[name].number for name in failing if name in catalog.campaigns)
    return PREFIX + ",".join(map(str, numbers[:MOST_CAMPAIGNS])) if numbers else ""


def failing_in(catalog: Catalog, note: str) -> list[str]:
    if not note.startswith(PREFIX):
        return []
    numbers = set(note.removeprefix(PREFIX).split(","))
    return [campaign.name for campaign in catalog.by_number if str(campaign.number) in numbers]
