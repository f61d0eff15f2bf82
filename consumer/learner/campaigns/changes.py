"""What commands have done to a shard's campaigns, and what it takes to undo that."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.config.files import some_of
from consumer.journal.exported_campaign import ExactTotals
from consumer.journal.inheritance import Inheritance, Note
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.tables.columns import Flags, Indices, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import FactsPart, Heir
from policies.counts.left_out.sifted import Stretch

MOST_NOTES, MOST_UNDOS = 20, 5  # For each campaign.
MOST_DELETES = 20  # For each shard.
LONGEST_NOTE = 300
COUNTING = ""  # Stands for the `[counting]` table, since no campaign has this name.


class Undoable(Stored):
    """A change, and the campaign as it was before."""

    number: int  # Counts the shard's changes, from 1.
    text: str
    spec: CampaignSpec | None  # None if the definition stayed, or there was none.
    declared: bool
    cut: int | None
    excluded: list[Stretch] = []
    is_first: bool = False  # Whether the campaign did not exist before.
    replaces_counts: bool = False  # An outline knows this, but not the rest.
    # Set if it replaced the counts. What it took from them is then kept, as the history `-number`.
    from_id: int | None = None
    late_events: int = 0  # Those that would have counted without it. They are in that history too.
    revenue_after: int = 0  # That of the counts which it brought, in millionths.
    # Set in place of that history, if it is the first. By ad.
    brought: list[ExactTotals] | None = None


class Description(NamedTuple):
    """What a command is about to do to one campaign."""

    campaign: str
    text: str
    can_be_undone: bool = False
    spec: CampaignSpec | None = None  # The definition that it gives the campaign.
    replaces_counts: bool = False


class Changes(FactsPart):
    made: int = 0
    notes: dict[str, list[Note]] = {}  # By campaign, oldest first.
    undoable: dict[str, list[Undoable]] = {}
    last_deletes: list[tuple[str, Note]] = []  # Oldest first, each with its campaign's name.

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

    def record(self, description: Description, stamp: int, by: str, before: Campaign | None, cut: int | None) -> None:
        """Takes the campaign as it still is, and its cut."""
        name, text = description.campaign, description.text[:LONGEST_NOTE]
        self.notes[name] = [*self.notes.get(name, []), Note(time_ms=stamp, by=by, text=text)][-MOST_NOTES:]
        if description.can_be_undone:
            self.made += 1
            undoable = Undoable(
                number=self.made,
                text=text,
                spec=before.spec if before and description.spec not in (None, before.spec) else None,
                declared=bool(before and before.declared),
                cut=cut,
                is_first=before is None,
                replaces_counts=description.replaces_counts,
                excluded=before.excluded if before else [],
            )
            self.undoable[name] = [*self.undoable.get(name, []), undoable][-MOST_UNDOS:]

    def erase(self, name: str, note: Note) -> None:
        self.notes.pop(name, None)
        self.undoable.pop(name, None)
        self.last_deletes = [*self.last_deletes, (name, note)][-MOST_DELETES:]

    def renumber(self, renumbering: Renumbering) -> None:
        """Format 2 kept a delete among its campaign's notes."""
        gone = renumbering.gone_names
        if left := [(name, notes[-1]) for name, notes in self.notes.items() if name in gone]:
            self.last_deletes = _latest([*self.last_deletes, *left])
        self.notes = {name: notes for name, notes in self.notes.items() if name not in gone}
        self.undoable = {name: changes for name, changes in self.undoable.items() if name not in gone}

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        """What could be undone is left behind, since it refers to ids by their numbers."""
        for changes in parts:
            inheritance.notes |= {name: notes for name, notes in changes.notes.items() if name in heir.campaigns}
        inheritance.notes[COUNTING] = parts[0].notes.get(COUNTING, [])
        if heir.takes_totals:
            inheritance.last_deletes = _latest([each for changes in parts for each in changes.last_deletes])

    def inherit(self, inheritance: Inheritance) -> None:
        self.notes, self.last_deletes = inheritance.notes, inheritance.last_deletes


def _latest(deletes: list[tuple[str, Note]]) -> list[tuple[str, Note]]:
    return sorted(deletes, key=lambda each: (each[1].time_ms, each[0]))[-MOST_DELETES:]


def describe_counting(before: Counting, after: Counting | None) -> list[Description]:
    return [Description(COUNTING, "; ".join(differences(before, after)))] if after and after != before else []


def describe(before: Campaign | None, spec: CampaignSpec) -> str:
    if not before or not before.declared:
        dates = (f", {key} {when}" for key, when in (("starts", spec.starts), ("ends", spec.ends)) if when)
        return f"{len(spec.ads):,} ads, policy {spec.policy}{''.join(dates)}"
    old, new = set(before.spec.ads), set(spec.ads)
    ads = {"adds": [ad for ad in spec.ads if ad not in old], "removes": [ad for ad in before.spec.ads if ad not in new]}
    parts = [f"{verb} {some_of(names)}" for verb, names in ads.items() if names]
    return "; ".join([*parts, *differences(before.spec, spec)]) or "reorders the ads"


def differences(before: BaseModel, after: BaseModel) -> Iterator[str]:
    old, new = _settings(before), _settings(after)
    for key in old | new:
        if old.get(key) != new.get(key):
            was, now = ("not set" if each is None else each for each in (old.get(key), new.get(key)))
            yield f"{key} {was} -> {now}"


def _settings(model: BaseModel) -> dict[str, Any]:
    settings = {key: value for key, value in model if key != "ads"}
    rates = settings.pop("exchange_rates", {})
    for ad, limits in settings.pop("limits", {}).items():
        settings |= {f"limits.{ad}.{key}": value for key, value in limits}
    return settings | {f"exchange_rates.{code}": rate for code, rate in rates.items()}
