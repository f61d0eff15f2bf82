"""`pause` and `resume`."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import CampaignChange, Change
from consumer.learner.outline import Outline


class Pause(CampaignChange):
    kind: Literal["pause"] = "pause"
    ad: str | None  # None for the whole campaign.
    paused: bool

    def describe(self, outline: Outline) -> list[Description]:
        return [_description(self.campaign, self.ad, self.paused)]

    def change_outline(self, outline: Outline) -> None:
        self.subject(outline).pause(self.ad, self.paused)


class PauseEverywhere(Change):
    """In each of the shard's campaigns that has ever had the ad."""

    kind: Literal["pause_everywhere"] = "pause_everywhere"
    ad: str
    paused: bool

    def campaign_names(self, outline: Outline) -> list[str]:
        return [each.name for each in outline.catalog.campaigns.values() if self.ad in each.slots]

    def describe(self, outline: Outline) -> list[Description]:
        return [_description(name, self.ad, self.paused) for name in self.campaign_names(outline)]

    def change_outline(self, outline: Outline) -> None:
        for name in self.campaign_names(outline):
            outline.catalog.campaigns[name].pause(self.ad, self.paused)


def _description(campaign: str, ad: str | None, paused: bool) -> Description:
    return Description(campaign, f"{'pause' if paused else 'resume'} {ad or ''}".strip())
