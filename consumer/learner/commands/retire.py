"""`retire`: stops serving campaigns. What they learned stays."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import PlannedChange
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Retire(PlannedChange):
    kind: Literal["retire"] = "retire"
    campaigns: list[str]
    discard: bool = False  # If so, a worker deletes them an hour later.

    def campaign_names(self, outline: Outline) -> list[str]:
        return list(filter(outline.catalog.existing, self.campaigns))

    def describe(self, outline: Outline) -> list[Description]:
        text = "retire, to be deleted in an hour" if self.discard else "retire"
        return [Description(name, text, can_be_undone=True) for name in self.campaign_names(outline)]

    def change_outline(self, outline: Outline) -> None:
        outline.catalog.declare({}, prune=self.campaigns)

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        super().apply(outline, shard, stamp)
        if self.discard:
            for name in self.campaign_names(outline):
                outline.catalog.campaigns[name].discarded_ms = stamp
