"""What every command does. A command's `kind` and its other fields are part of the stored format.

Most are a `CampaignChange`, which describes itself for `adbandit changes` and then changes the outline, the counts or
both. reset.py is a short example.
"""

from collections.abc import Iterable
from typing import ClassVar

from consumer.journal.inheritance import Cut, Retired
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.campaigns.changes import Description
from consumer.learner.counts.following import follow_definition
from consumer.learner.erasure import sweep
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Command(Stored):
    def has_effect(self, outline: Outline) -> bool:
        """Another command may have come between its sender's look at the shard and its arrival."""
        return True

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        """There is no shard if the reader wants only the outline."""
        raise NotImplementedError


class Change(Command):
    """What a user does to campaigns."""

    may_remove_ads: ClassVar[bool] = False

    by: str = ""
    ends: Cut = {}  # Where the input ended, if it may remove ads. The events before that still count.

    def campaign_names(self, outline: Outline) -> list[str]:
        raise NotImplementedError

    def describe(self, outline: Outline) -> Iterable[Description]:
        """Before anything has changed."""
        raise NotImplementedError

    def change_outline(self, outline: Outline) -> None:
        pass

    def change_counts(self, shard: Shard) -> None:
        """After the outline has changed."""

    def first_id_counted(self, shard: Shard) -> int:
        """The number of the first remembered impression that comes under the campaigns as they are afterwards."""
        return shard.join.impressions.ids.end

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        catalog, names = outline.catalog, self.campaign_names(outline)
        if any(name in catalog.erased for name in names):  # A name that is used again starts from nothing.
            sweep(outline, shard)
        for description in self.describe(outline):
            before = catalog.existing(description.campaign)
            cut = outline.imports.cut_of.get(before.number) if before else None
            outline.changes.record(description, stamp, self.by, before, cut)

        targets_before = catalog.targets_of(names) if self.ends else set()
        self.change_outline(outline)
        removed = targets_before - catalog.targets_of(names) if targets_before else set()
        if removed:
            catalog.set_retired([*catalog.retired, Retired(targets=sorted(removed), ends=self.ends)])
        changed = [catalog.campaigns[name] for name in names if name in catalog.campaigns]
        catalog.edited.update(campaign.number for campaign in changed)  # So that their weights are published again.

        if shard:
            self._apply_to_counts(shard, changed, stamp)

    def _apply_to_counts(self, shard: Shard, changed: list[Campaign], stamp: int) -> None:
        counts, first_id = shard.counts, self.first_id_counted(shard)
        shard.fit()
        for campaign in changed:
            counts.fit_features(campaign, first_id)
        self.change_counts(shard)
        for campaign in changed:
            with counts.histories.left_as_found(campaign.number):
                follow_definition(counts, campaign, first_id, stamp)
        counts.drop_what_cannot_be_undone()
        shard.join.signs.restart([campaign.number for campaign in changed], shard.join.tallies(), stamp)


class CampaignChange(Change):
    """Of one campaign, which must exist."""

    campaign: str

    def has_effect(self, outline: Outline) -> bool:
        return outline.catalog.existing(self.campaign) is not None

    def campaign_names(self, outline: Outline) -> list[str]:
        return [self.campaign]

    def subject(self, state: Outline | Shard) -> Campaign:
        return state.catalog.campaigns[self.campaign]


class ResultChange(CampaignChange):
    """It alters a campaign's result, and so has no effect on one that is final."""

    def has_effect(self, outline: Outline) -> bool:
        return super().has_effect(outline) and not self.subject(outline).is_final


class PlannedChange(Change):
    """It was worked out from the shard as it stood, and has no effect if another has come between.

    The lock keeps others away, but it is taken from a sender that seems to be dead and may only be frozen.
    """

    may_remove_ads = True

    follows: str | None = None  # The revision that the sender saw. None for any.
    revision: str = ""  # The shard's, afterwards.

    def has_effect(self, outline: Outline) -> bool:
        return self.follows in (None, outline.revision)

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        super().apply(outline, shard, stamp)
        outline.prepared, outline.revision, outline.pieces = True, self.revision, []
