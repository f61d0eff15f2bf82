"""What the list shows of the shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from consumer.learner.shard import Shard
from consumer.pages.listing import Listed, Revision
from consumer.results.basis import basis_of, has_ended, last_reset
from consumer.results.counted import Counted
from consumer.results.overview import overviews
from consumer.results.quiet import quiet_until_ms


@dataclass(frozen=True)
class Board:
    """It is replaced whole, so reading it needs no lock."""

    entries: dict[str, Listed] = field(default_factory=dict)  # The busiest first.
    complete_until_ms: int = 0
    loaded: bool = False
    undeclared: tuple[str, ...] = ()  # A sentence for each campaign that events name in vain.
    from_snapshot: bool = False  # Whether any shard skims.
    was_watched: bool = False  # If not, it may be much older than the shards.


def entries_of(shard: Shard, now_ms: int) -> Iterator[Listed]:
    complete_until_ms = shard.watermarks.complete_until()
    for own in overviews(shard):
        campaign, notes = shard.catalog.campaigns[own.name], shard.changes.notes.get(own.name, [])
        counts = Counted(own.impressions, own.clicks, own.conversions, own.revenue)
        basis = basis_of(campaign, notes, now_ms)
        revision = Revision(counts, basis, quiet_until_ms(shard, campaign, complete_until_ms))
        ended, was_reset = has_ended(campaign, now_ms), last_reset(notes) is not None
        yield Listed(own, campaign.paused, len(campaign.spec.ads), basis, revision, ended, was_reset, complete_until_ms)
