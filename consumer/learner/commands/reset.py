"""`reset`: forgets what a campaign has learned, and erases the features that it no longer lists."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import ResultChange
from consumer.learner.counts.replacing import replace
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard

RESET_NOTE = "reset"


class Reset(ResultChange):
    kind: Literal["reset"] = "reset"

    def describe(self, outline: Outline) -> list[Description]:
        return [Description(self.campaign, RESET_NOTE, can_be_undone=True, replaces_counts=True)]

    def change_counts(self, shard: Shard) -> None:
        campaign, counts, first_id = self.subject(shard), shard.counts, self.first_id_counted(shard)
        counts.erase_features(campaign, set(counts.stored_features(campaign)) - set(campaign.spec.context), first_id)
        replace(counts, campaign, None, first_id, shard.changes.last(campaign.name))
        counts.vocabulary.forget_votes(campaign.number)
