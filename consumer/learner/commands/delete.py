"""`delete`: erases campaigns. One that is being served by now is passed over."""

from typing import Literal

from consumer.learner.commands.command import Change
from consumer.learner.erasure import erase
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Delete(Change):
    may_remove_ads = True

    kind: Literal["delete"] = "delete"
    campaigns: list[str]

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        existing = filter(None, map(outline.catalog.existing, self.campaigns))
        retired = [campaign.name for campaign in existing if not campaign.declared]
        if retired:
            erase(outline, shard, retired, stamp, self.by, self.ends)
