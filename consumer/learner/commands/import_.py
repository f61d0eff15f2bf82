"""`import`, and the start of a journal that `reshard` has made: replaces campaigns, counts included."""

from collections.abc import Iterator
from typing import Literal

from consumer.config.campaigns_file import Counting
from consumer.journal.entry import CommandFields
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.inheritance import Cut, Inheritance
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.campaigns.changes import Description, describe_counting
from consumer.learner.commands.command import PlannedChange
from consumer.learner.counts.replacing import replace
from consumer.learner.counts.shelving import has_too_many
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from policies.counts.left_out.sifted import merged


class Import(PlannedChange):
    kind: Literal["import"] = "import"
    campaigns: dict[str, ExportedCampaign] = {}
    cuts: list[Cut] = []  # Input below a campaign's cut is in its counts already.
    counting: Counting | None = None
    more: bool = False  # Ids follow, and then another import that ends this one.
    keep_pauses: bool = False
    taken_ms: int = 0  # Where to begin in an input that no cut names, unless the user has chosen.
    with_sales: bool = False  # Conversions will be read, so a click that counts as its id arrives must be kept.
    inheritance: Inheritance | None = None  # Only in a reshard.

    def campaign_names(self, outline: Outline) -> list[str]:
        return list(self.campaigns)

    def describe(self, outline: Outline) -> Iterator[Description]:
        if self.inheritance:  # It brings the notes of the old journal.
            return
        yield from describe_counting(outline.catalog.counting, self.counting)
        for name, exported in self.campaigns.items():
            text = f"import of {exported.in_words()}"
            yield Description(name, text, can_be_undone=True, spec=exported.definition, replaces_counts=True)

    def change_outline(self, outline: Outline) -> None:
        catalog, imports = outline.catalog, outline.imports
        for name, exported in self.campaigns.items():
            declared = len(exported.definition.ads)
            if has_too_many(removed=len(exported.ads) - declared, declared=declared):
                # Its ads keep the places that they have in the file. Otherwise its shelf would be written anew.
                catalog.give_slots(catalog.found_or_entered(name, exported.definition), exported.ads)
        catalog.declare({name: each.definition for name, each in self.campaigns.items()}, counting=self.counting)
        imports.cuts += [cut for cut in self.cuts if cut not in imports.cuts]
        imports.incomplete, imports.taken_ms = self.more, self.taken_ms or imports.taken_ms
        for name, exported in self.campaigns.items():
            campaign = catalog.campaigns[name]
            catalog.give_slots(campaign, exported.ads)
            self._take_state(campaign, exported)
            imports.set_cut(campaign, None if exported.cut is None else imports.cuts.index(self.cuts[exported.cut]))
            if self.more:  # Ids cannot be taken back.
                outline.changes.undoable.pop(name, None)
        if self.inheritance:
            for part in outline.parts.values():
                part.inherit(self.inheritance)

    def _take_state(self, campaign: Campaign, exported: ExportedCampaign) -> None:
        """What commands other than `apply` had done to it."""
        if not self.keep_pauses:
            campaign.paused, campaign.paused_ads = False, []
        campaign.paused |= exported.paused
        campaign.paused_ads = list(dict.fromkeys([*campaign.paused_ads, *exported.paused_ads]))
        campaign.declared, campaign.excluded = exported.declared, merged(exported.excluded)
        campaign.discarded_ms = None if exported.declared else exported.discarded_ms
        # The file's `ends` may have been edited.
        campaign.ending = exported.ending if exported.ending and exported.ending.end_ms == campaign.end_ms else None

    def first_id_counted(self, shard: Shard) -> int:
        """Before any input, the only ids are those that an import brings for its own counts."""
        return super().first_id_counted(shard) if shard.watermarks.positions else 0

    def change_counts(self, shard: Shard) -> None:
        first_id = self.first_id_counted(shard)
        for name, exported in self.campaigns.items():
            campaign = shard.catalog.campaigns[name]
            replace(shard.counts, campaign, exported, first_id, shard.changes.last(name))
            shard.counts.fit_features(campaign, first_id)
            shard.counts.histories.put_away(campaign.number)
        if self.inheritance:
            for name, part in shard.parts.items():
                if name not in shard.outline.parts:
                    part.inherit(self.inheritance)
        shard.join.conversions.facts.on |= self.with_sales


def without_histories(fields: CommandFields) -> CommandFields:
    """Any command, as an outline needs it. Checking an import's histories takes most of the time of reading it."""
    campaigns = fields.get("campaigns")
    if fields.get("kind") != "import" or not isinstance(campaigns, dict):
        return fields
    lighter = {name: each | {"history": None} if isinstance(each, dict) else each for name, each in campaigns.items()}
    return fields | {"campaigns": lighter}
