"""`delete`: erases a campaign, if it is pruned."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import CampaignChange
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Delete(CampaignChange):
    kind: Literal["delete"] = "delete"

    def has_effect(self, outline: Outline) -> bool:
        return super().has_effect(outline) and not self.subject(outline).declared

    def describe(self, outline: Outline) -> list[Description]:
        return [Description(self.campaign, "delete")]

    def change_outline(self, outline: Outline) -> None:
        outline.changes.keep_only_last_note(self.campaign)
        outline.catalog.delete(self.subject(outline), outline.watermarks.clock.now)
        outline.imports.set_cut(self.subject(outline), None)

    def change_counts(self, shard: Shard) -> None:
        campaign = self.subject(shard)
        shard.counts.replace(campaign, None, self.first_id_counted(shard))
        shard.counts.vocabulary.set(campaign.number, [])
        shard.counts.restricted.bits.pop(campaign.number, None)
        shard.counts.seen.forget(campaign.number)
        shard.counts.heavy.forget(campaign.number)
        shard.join.conversions.forget_campaign(campaign.number)
        shard.join.accounts.set(campaign.number, {})
