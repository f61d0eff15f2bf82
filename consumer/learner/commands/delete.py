"""`delete`: erases a campaign, if it is pruned."""

from typing import Literal

from consumer.learner.commands.command import CampaignChange
from consumer.learner.erasure import erase
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Delete(CampaignChange):
    may_remove_ads = True

    kind: Literal["delete"] = "delete"

    def has_effect(self, outline: Outline) -> bool:
        return super().has_effect(outline) and not self.subject(outline).declared

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        erase(outline, shard, [self.campaign], stamp, self.by, self.ends)
