"""`reset --feature`: forgets one feature's values, and the counts by them. It cannot be undone."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import CampaignChange
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class EraseFeature(CampaignChange):
    kind: Literal["erase_feature"] = "erase_feature"
    feature: str

    def describe(self, outline: Outline) -> list[Description]:
        return [Description(self.campaign, f"erase the feature {self.feature}")]

    def change_counts(self, shard: Shard) -> None:
        shard.counts.erase_features(self.subject(shard), [self.feature], self.first_id_counted(shard))
