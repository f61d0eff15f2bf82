"""What commands have done to a shard's campaigns, and what it takes to undo that."""

from collections.abc import Iterator
from typing import assert_never

from pydantic import BaseModel

from consumer.config.campaigns_file import CampaignSpec
from consumer.config.files import some_of
from consumer.journal.commands import CampaignChange, Declare, Delete, EraseFeature, Import, Pause, Reset, Undo
from consumer.journal.inheritance import Note
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.campaigns.imports import Imports
from consumer.learner.tables.columns import Flags, Indices, Values

MOST_NOTES, MOST_UNDOS = 20, 5  # For each campaign.
LONGEST_NOTE = 300
COUNTING = ""  # Stands for the `[counting]` table, since no campaign has this name.


class Undoable(Stored):
    """A change, and the campaign as it was before."""

    number: int  # Counts the shard's changes, from 1.
    text: str
    spec: CampaignSpec | None  # None if the definition stayed, or there was none.
    declared: bool
    cut: int | None
    # Set if it replaced the counts. What it took from them is then kept, as the history `-number`.
    from_id: int | None = None
    late_events: int = 0  # Those that would have counted without it. They are in that history too.


class Changes(Stored):
    made: int = 0
    notes: dict[str, list[Note]] = {}  # By campaign, oldest first.
    undoable: dict[str, list[Undoable]] = {}

    def last(self, name: str) -> Undoable | None:
        return next(reversed(self.undoable.get(name, [])), None)

    def set_aside(
        self, catalog: Catalog, campaigns: Indices, numbers: Values, stale: Flags
    ) -> Iterator[tuple[Undoable, Flags]]:
        """An event on an impression from before a reset or an import counts after all if that is undone.

        Takes each event's campaign and the number of its impression. Yields each such change, with its events.
        """
        for campaign in set(campaigns[stale].tolist()):
            for undoable in reversed(self.undoable.get(catalog.by_number[campaign].name, [])):
                if undoable.from_id is not None:
                    own = stale & (campaigns == campaign) & (numbers >= undoable.from_id)
                    stale = stale & ~own
                    yield undoable, own

    def record(self, command: CampaignChange, stamp: int, catalog: Catalog, imports: Imports) -> None:
        """Before the catalog has changed."""

        def note(name: str, text: str) -> None:
            entry = Note(time_ms=stamp, by=command.by, text=text[:LONGEST_NOTE])
            self.notes[name] = [*self.notes.get(name, []), entry][-MOST_NOTES:]

        def keep(name: str, text: str, spec: CampaignSpec | None = None) -> None:
            note(name, text)
            self.made += 1
            before = catalog.existing(name)
            entry = Undoable(
                number=self.made,
                text=text[:LONGEST_NOTE],
                spec=before.spec if before and spec not in (None, before.spec) else None,
                declared=bool(before and before.declared),
                cut=imports.cut_of.get(before.number) if before else None,
            )
            self.undoable[name] = [*self.undoable.get(name, []), entry][-MOST_UNDOS:]

        if isinstance(command, Declare | Import) and command.counting not in (None, catalog.counting):
            assert command.counting
            note(COUNTING, "; ".join(differences(catalog.counting, command.counting)))
        match command:
            case Declare():
                for name, spec in command.campaigns.items():
                    keep(name, describe(catalog.existing(name), spec), spec)
                for name in filter(catalog.existing, command.prune):
                    keep(name, "prune")
            case Import(inheritance=None):
                for name, exported in command.campaigns.items():
                    keep(name, f"import of {exported.in_words()}", exported.definition)
                    if command.more:  # Ids follow, and those cannot be taken back.
                        del self.undoable[name]
            case Import(inheritance=inherited):
                assert inherited
                self.notes = inherited.notes
            case Pause():
                note(command.campaign, f"{'pause' if command.paused else 'resume'} {command.ad or ''}".strip())
            case Reset():
                keep(command.campaign, "reset")
            case EraseFeature():
                note(command.campaign, f"erase the feature {command.feature}")
            case Undo():
                note(command.campaign, f"undo of: {self.undoable[command.campaign].pop().text}")
            case Delete():
                self.notes.pop(command.campaign, None)
                self.undoable.pop(command.campaign, None)
                note(command.campaign, "delete")
            case _:
                assert_never(command)


def describe(before: Campaign | None, spec: CampaignSpec) -> str:
    if not before or not before.declared:
        return f"{len(spec.ads):,} ads, policy {spec.policy}"
    old, new = set(before.spec.ads), set(spec.ads)
    ads = {"adds": [ad for ad in spec.ads if ad not in old], "removes": [ad for ad in before.spec.ads if ad not in new]}
    parts = [f"{verb} {some_of(names)}" for verb, names in ads.items() if names]
    return "; ".join([*parts, *differences(before.spec, spec)]) or "reorders the ads"


def differences(before: BaseModel, after: BaseModel) -> Iterator[str]:
    for (key, old), (_, new) in zip(before, after, strict=True):
        if key != "ads" and old != new:
            yield f"{key} {old} -> {new}"
