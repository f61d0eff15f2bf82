"""The state of a campaign at one moment, by which a worker and `ui` tell whether a kept result still holds."""

from typing import NamedTuple, Self

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.basis import basis_of
from consumer.results.quiet import quiet_until_ms
from consumer.results.weights.movement import LARGE, Tally, has_moved
from consumer.results.weights.recommendation import Decision


class Revision(NamedTuple):
    """Whatever a campaign's answers may change with. It needs no history."""

    basis: object
    tally: Tally
    heard_ms: int  # For events that are not in the tally.
    weights: dict[str, float] | None
    quiet_until_ms: int

    @classmethod
    def of(cls, shard: Shard, campaign: Campaign, decision: Decision | None, now_ms: int) -> Self:
        weights = decision.split.weights if decision else None
        shown_ads = None if weights is None else frozenset(weights)
        basis = basis_of(campaign, shard.changes.notes.get(campaign.name, []), now_ms), shown_ads
        quiet_ms = quiet_until_ms(shard, campaign, shard.watermarks.complete_until())
        heard_ms = int(shard.counts.by_campaign["heard_ms"][campaign.number])
        return cls(basis, Tally.of(shard.counts, campaign), heard_ms, weights, quiet_ms)

    def voids(self, then: "Revision") -> bool:
        return self.basis != then.basis

    def has_moved_since(self, then: "Revision") -> bool:
        """Whether the answers may have changed noticeably."""
        return self.voids(then) or has_moved(then.tally, self.tally)

    def may_reverse(self, then: "Revision") -> bool:
        return not self.voids(then) and self.tally != then.tally and has_moved(then.tally, self.tally, LARGE)
