"""How a worker tells `status` which campaigns' policies fail: in the note of its commit for their shard.

`status` would otherwise have to work out the weights of thousands of campaigns to find them.
"""

from collections.abc import Collection

from consumer.journal.hashing import campaign_target
from consumer.learner.campaigns.catalog import Catalog

PREFIX = "failing:"
MOST_CAMPAIGNS = 200  # Kafka allows a note 4,096 bytes.


def note_for(catalog: Catalog, failing: Collection[str]) -> str:
    hashes = sorted(_hash(name) for name in failing if name in catalog.campaigns)
    return PREFIX + ",".join(hashes[:MOST_CAMPAIGNS]) if hashes else ""


def failing_in(catalog: Catalog, note: str) -> list[str]:
    if not note.startswith(PREFIX):
        return []
    hashes = set(note.removeprefix(PREFIX).split(","))
    return [name for name in catalog.campaigns if _hash(name) in hashes]


def _hash(name: str) -> str:
    """A campaign's number would not do, since that changes when others are deleted."""
    return f"{campaign_target(name):x}"
