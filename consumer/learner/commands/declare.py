"""`apply`: adds or replaces campaign definitions. What was learned stays."""

from collections.abc import Iterator
from typing import Literal

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.learner.campaigns.changes import Description, describe, describe_counting
from consumer.learner.commands.command import PlannedChange
from consumer.learner.outline import Outline


class Declare(PlannedChange):
    kind: Literal["declare"] = "declare"
    campaigns: dict[str, CampaignSpec] = {}
    prune: list[str] = []
    counting: Counting | None = None

    def campaign_names(self, outline: Outline) -> list[str]:
        return [*self.campaigns, *self.prune]

    def describe(self, outline: Outline) -> Iterator[Description]:
        yield from describe_counting(outline.catalog.counting, self.counting)
        for name, spec in self.campaigns.items():
            yield Description(name, describe(outline.catalog.existing(name), spec), can_be_undone=True, spec=spec)
        for name in filter(outline.catalog.existing, self.prune):
            yield Description(name, "prune", can_be_undone=True)

    def change_outline(self, outline: Outline) -> None:
        outline.catalog.declare(self.campaigns, self.prune, self.counting)
