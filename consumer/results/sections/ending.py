"""What a result says of a campaign's end."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from consumer.config.limits import NEVER
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from policies.counts.zone import Zone


@dataclass(frozen=True)
class End:
    """Of a campaign whose end has passed."""

    final: bool
    final_at: datetime | None  # The earliest time, while it is not final.
    deleted_at: datetime | None
    ranking: list[str] | None  # As in `Ending`. None until a worker has seen the end.
    leader: str | None  # As in `Ending`.
    now: datetime

    @classmethod
    def of(cls, shard: Shard, campaign: Campaign, now_ms: int) -> Self:
        zone, expiry_ms = campaign.spec.zone, campaign.expiry_ms
        return cls(
            campaign.is_final,
            None if campaign.is_final else zone.time_of(closing_ms(shard, campaign)),
            None if expiry_ms == NEVER else zone.time_of(expiry_ms),
            campaign.ending.ranking if campaign.ending else None,
            campaign.ending.leader if campaign.ending else None,
            zone.time_of(now_ms),
        )

    def disagrees_with(self, leader: str | None) -> bool:
        """Whether a worker has named another leader, from counts that are older or newer than those at hand."""
        return self.ranking is not None and not self.final and leader != self.leader

    def why_no_verdict(self, from_snapshot: bool) -> str:
        """For when it disagrees with the counts."""
        named = (
            "A worker has named no leader" if self.leader is None else f"A worker has named {self.leader} the leader"
        )
        if from_snapshot:
            return f"{named}, from other counts than these. The verdict waits for the next snapshot."
        return f"{named}, but the result has changed since. The verdict waits for the worker to look again."

    def sentences(self, zone: Zone) -> Iterator[str]:
        def text(when: datetime) -> str:
            return zone.time_text(round(1000 * when.timestamp()))

        if self.final_at is None:
            yield "It has ended, and this result is final."
        elif self.final_at <= self.now:
            yield "It has ended. Late events can still change this result, until a worker makes it final."
        elif self.deleted_at is None or self.final_at < self.deleted_at:
            yield f"It has ended. Late events can change this result until {text(self.final_at)}."
        else:
            yield "It has ended. Late events can still change this result."
        if self.deleted_at and self.deleted_at <= self.now:
            yield "It is due to be deleted."
        elif self.deleted_at:
            yield f"It will be deleted on {text(self.deleted_at)}."


def closing_ms(shard: Shard, campaign: Campaign) -> int:
    """When the last event that bears on its result should have reached Kafka.

    It waits for orders only if it has had one or is judged by them, and for refunds only if it has revenue.
    """
    windows, sales = campaign.windows, shard.counts.history(campaign).sales_by_ad()
    wait_ms = windows.click_ms + 1000 * shard.catalog.counting.grace_seconds
    if campaign.reward.needs_conversions or sales.any():
        wait_ms += windows.order_ms  # An order by customer has that long after its click.
    if sales[1:].any():
        wait_ms += 1000 * campaign.spec.refund_window_seconds
    return campaign.end_ms + wait_ms
