"""A campaign's totals as its result has them: without what came after its end. Only its history knows that part."""

from collections.abc import Container
from typing import NamedTuple

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.packed_history import Fact
from consumer.learner.shard import Shard
from consumer.results.basis import basis_of
from consumer.results.cache import ResultCache
from consumer.results.counted import Counted
from consumer.results.overview import Overview
from consumer.results.weights.allowances import has_ended
from policies.counts.left_out.sifted import AFTER_END


class Reading(NamedTuple):
    """Of one campaign's history."""

    totals: Counted
    has_after_end: bool
    state: object  # That of the campaign's counts at the time.


class ResultTotals:
    """It reads a history again only if the answer may have changed. The shard must stand still while it is asked."""

    def __init__(self) -> None:
        self._readings = ResultCache[Reading]()

    def put_into(self, overview: Overview, shard: Shard, now_ms: int) -> Overview:
        """Takes an overview with all that was counted."""
        name, campaign = overview.name, shard.catalog.campaigns[overview.name]
        is_over = has_ended(campaign, now_ms) or campaign.ending is not None
        if not overview.impressions or not (is_over or _may_have_been_reopened(shard, campaign)):
            return overview
        basis = basis_of(campaign, shard.changes.notes.get(name, []), now_ms)
        state = overview.totals, int(shard.counts.by_campaign["heard_ms"][campaign.number])
        reading = None if self._readings.is_due(name, basis) else self._readings.known[name]
        if reading and not is_over and not reading.has_after_end:  # Only an end can change that.
            return overview
        if not reading or (reading.state != state and not campaign.is_final):
            reading = _read(shard, campaign, state)
            self._readings.put(name, basis, reading)
        return overview._replace(**reading.totals._asdict())

    def keep_only(self, names: Container[str]) -> None:
        self._readings.keep_only(names)


def _may_have_been_reopened(shard: Shard, campaign: Campaign) -> bool:
    """A change of its end sets `has_surplus` if anything at all has been set apart."""
    has_apart = shard.counts.by_campaign["has_surplus"][campaign.number]
    return bool(has_apart and shard.counts.histories.fact(campaign.number, Fact.HAS_END))


def _read(shard: Shard, campaign: Campaign, state: object) -> Reading:
    with shard.counts.histories.left_as_found(campaign.number):
        history = shard.counts.history(campaign)
        by_kind = (history.counted_totals() - history.totals_apart(AFTER_END)).sum(axis=1)
        return Reading(Counted.of(*by_kind.tolist()), AFTER_END in history.apart, state)
