"""`undo`: takes back a campaign's last change. It has no effect unless `number` is still that one."""

from typing import Literal

from consumer.learner.campaigns.changes import Description
from consumer.learner.commands.command import CampaignChange
from consumer.learner.counts.replacing import restore
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Undo(CampaignChange):
    may_remove_ads = True

    kind: Literal["undo"] = "undo"
    number: int

    def has_effect(self, outline: Outline) -> bool:
        last = outline.changes.last(self.campaign)
        return super().has_effect(outline) and last is not None and last.number == self.number

    def describe(self, outline: Outline) -> list[Description]:
        return [Description(self.campaign, f"undo of: {outline.changes.undoable[self.campaign][-1].text}")]

    def change_outline(self, outline: Outline) -> None:
        campaign, undone = self.subject(outline), outline.changes.undoable[self.campaign][-1]
        outline.catalog.declare(
            {campaign.name: undone.spec or campaign.spec}, [] if undone.declared else [campaign.name]
        )
        campaign.excluded = undone.excluded
        outline.imports.set_cut(campaign, undone.cut)

    def change_counts(self, shard: Shard) -> None:
        campaign, undone = self.subject(shard), shard.changes.undoable[self.campaign][-1]
        if shard.counts.currencies_clash(campaign, undone):  # Without the change, those orders would not have counted.
            shard.join.conversions.book.take_back(campaign.number)
        if undone.from_id is not None:
            restore(shard.counts, campaign, undone, self.first_id_counted(shard))
            shard.join.accounts.move(campaign.number, undone.late_events, "late", "counted")

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        super().apply(outline, shard, stamp)
        outline.changes.undoable[self.campaign].pop()
        if shard:
            shard.counts.drop_what_cannot_be_undone()
