"""What a shard's owner writes when a campaign's time has come, since the learner reads no clock.

The owner may be frozen while a user changes the campaign, so each names the time that it went by.
"""

from typing import Literal

from consumer.journal.ending import Ending
from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import CampaignChange
from consumer.learner.erasure import erase
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard

WORKER = "a worker"  # Their author, in the list of changes.


class Conclude(CampaignChange):
    """Ends a campaign, names another leader while its windows are open, or makes its result final."""

    kind: Literal["conclude"] = "conclude"
    by: str = WORKER
    ending: Ending | None  # None takes back an end that a wrong clock brought about.

    def has_effect(self, outline: Outline) -> bool:
        if not super().has_effect(outline) or self.subject(outline).is_final:
            return False
        return self.ending is None or self.ending.end_ms == self.subject(outline).end_ms

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        if shard and shard.skims and self.ending and self.ending.final:  # Its counts may lack the last events.
            provisional = self.ending.model_copy(update={"final": False})
            self.model_copy(update={"ending": provisional}).apply(outline, shard, stamp)
        else:
            super().apply(outline, shard, stamp)

    def describe(self, outline: Outline) -> list[Description]:
        if not self.ending or (self.subject(outline).ending and not self.ending.final):
            return []
        ahead = "" if self.ending.leader is None else f", with {self.ending.leader} ahead"
        return [Description(self.campaign, f"{'final result' if self.ending.final else 'end'}{ahead}")]

    def change_outline(self, outline: Outline) -> None:
        self.subject(outline).ending = self.ending
        if self.ending and self.ending.final:
            outline.changes.undoable.pop(self.campaign, None)


class Expire(CampaignChange):
    """Deletes a campaign whose time to be kept has passed, even if it is being served."""

    kind: Literal["expire"] = "expire"
    by: str = WORKER
    due_ms: int

    def has_effect(self, outline: Outline) -> bool:
        return super().has_effect(outline) and self.subject(outline).expiry_ms == self.due_ms

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        erase(outline, shard, [self.campaign], stamp, self.by)
