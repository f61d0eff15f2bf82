"""`delete`: erases campaigns. One that is being served by now is passed over."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import Change
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Delete(Change):
    kind: Literal["delete"] = "delete"
    campaigns: list[str]

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        existing = filter(None, map(outline.catalog.existing, dict.fromkeys(self.campaigns)))
        retired = [campaign.name for campaign in existing if not campaign.declared]
        if retired:
            Change.apply(self.model_copy(update={"campaigns": retired}), outline, shard, stamp)

    def campaign_names(self, outline: Outline) -> list[str]:
        return self.campaigns

    def describe(self, outline: Outline) -> list[Description]:
        return [Description(name, "delete") for name in self.campaigns]

    def change_outline(self, outline: Outline) -> None:
        campaigns = [outline.catalog.campaigns[name] for name in self.campaigns]
        outline.catalog.delete(campaigns, outline.watermarks.clock.now)
        for campaign in campaigns:
            outline.changes.keep_only_last_note(campaign.name)
            outline.imports.set_cut(campaign, None)

    def change_counts(self, shard: Shard) -> None:
        campaigns = [shard.catalog.campaigns[name] for name in self.campaigns]
        for campaign in campaigns:
            shard.counts.replace(campaign, None, self.first_id_counted(shard))
            shard.counts.vocabulary.set(campaign.number, [])
            shard.counts.restricted.bits.pop(campaign.number, None)
            shard.counts.seen.forget(campaign.number)
            shard.counts.heavy.forget(campaign.number)
            shard.join.accounts.set(campaign.number, {})
        shard.join.conversions.forget_campaigns([campaign.number for campaign in campaigns])
