"""`apply`: adds or replaces campaign definitions. What was learned stays, unless the campaign was discarded."""

from collections.abc import Iterator
from typing import Literal

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.learner.campaigns.changes import Description, describe, describe_counting
from consumer.learner.commands.command import PlannedChange
from consumer.learner.commands.delete import Delete
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Declare(PlannedChange):
    kind: Literal["declare"] = "declare"
    campaigns: dict[str, CampaignSpec] = {}
    prune: list[str] = []
    discard: list[str] = []  # Those of the campaigns whose keep_days are over.
    counting: Counting | None = None

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        existing = filter(None, map(outline.catalog.existing, self.campaigns))
        discarded = [campaign.name for campaign in existing if campaign.is_given_up]
        Delete(campaigns=discarded, by=self.by, ends=self.ends).apply(outline, shard, stamp)
        super().apply(outline, shard, stamp)
        for name in self.discard:
            outline.catalog.campaigns[name].discarded_ms = stamp

    def campaign_names(self, outline: Outline) -> list[str]:
        return [*self.campaigns, *self.prune]

    def describe(self, outline: Outline) -> Iterator[Description]:
        yield from describe_counting(outline.catalog.counting, self.counting)
        for name, spec in self.campaigns.items():
            yield Description(name, describe(outline.catalog.existing(name), spec), can_be_undone=True, spec=spec)
        for name in filter(outline.catalog.existing, self.prune):
            yield Description(name, "prune", can_be_undone=True)

    def change_outline(self, outline: Outline) -> None:
        outline.catalog.declare(self.campaigns, [*self.prune, *self.discard], self.counting)
