"""`exclude`: takes whole hours out of a campaign's weights and answers. Their events stay in its totals."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import ResultChange
from consumer.learner.outline import Outline
from policies.counts.left_out.sifted import merged


class Exclude(ResultChange):
    kind: Literal["exclude"] = "exclude"
    start_ms: int
    end_ms: int

    def describe(self, outline: Outline) -> list[Description]:
        stretch = self.subject(outline).spec.zone.stretch_text(self.start_ms, self.end_ms)
        return [Description(self.campaign, f"exclude {stretch}", can_be_undone=True)]

    def change_outline(self, outline: Outline) -> None:
        """The counts follow, as they do the definition."""
        campaign = self.subject(outline)
        campaign.excluded = merged([*campaign.excluded, (self.start_ms, self.end_ms)])
