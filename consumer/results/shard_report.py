"""A shard's ledger, its progress and its memory, for `status` and the metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from consumer.journal.rows import Kind
from consumer.learner.join.ledger import DelayHistogram, Ledger
from consumer.learner.join.nameless import OfferTally, unclaimed
from consumer.learner.join.sales.sales_ledger import ConversionFacts
from consumer.learner.shard import Shard


@dataclass(frozen=True)
class ShardReport:
    number: int
    born_ms: int
    read_from: int
    complete_until_ms: int  # It holds every event that reached Kafka before this. 0 if that is not known yet.
    ledger: Ledger
    delays: DelayHistogram
    remembered_ids: int
    remembered_ids_limit: int
    evicted_ids: int
    offers: dict[Kind, OfferTally]
    conversions: ConversionFacts
    clicked_ids: int
    clicked_ids_limit: int


def report_shard(shard: Shard) -> ShardReport:
    return ShardReport(
        number=shard.number,
        born_ms=shard.outline.born_ms,
        read_from=shard.read_from,
        complete_until_ms=shard.watermarks.complete_until(),
        ledger=replace(shard.join.ledger),
        delays=shard.join.delays.model_copy(),
        remembered_ids=shard.join.remembered,
        remembered_ids_limit=shard.catalog.counting.max_remembered_ids,
        evicted_ids=shard.join.evicted + shard.join.conversions.facts.evicted,
        conversions=shard.join.conversions.facts.model_copy(),
        clicked_ids=len(shard.join.conversions.clicked),
        clicked_ids_limit=shard.catalog.counting.max_clicked_ids,
        offers={kind: replace(offers.tally) for kind, offers in shard.join.offers.items()},
    )


def whole_ledger(shards: Sequence[ShardReport]) -> Ledger:
    """With the nameless events that no shard has claimed."""
    clicks, orphan = unclaimed([shard.offers[Kind.NAMELESS_CLICK] for shard in shards])
    conversions, unclicked = unclaimed([shard.offers[Kind.NAMELESS_CONVERSION] for shard in shards])
    waiting = clicks + conversions
    nameless = Ledger(read=waiting + orphan + unclicked, waiting=waiting, orphan=orphan, unclicked=unclicked)
    return sum((shard.ledger for shard in shards), nameless)
