"""A shard without its counts: the catalog, and how far it has come. Commands need no more, and it is cheap."""

from typing import Self, assert_never

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch
from consumer.journal import record
from consumer.journal.carried import Carried
from consumer.journal.commands import (
    CampaignChange,
    Declare,
    Delete,
    EraseFeature,
    Features,
    Import,
    Lock,
    Pause,
    PauseEverywhere,
    Piece,
    Reset,
    Rewind,
    Start,
    Undo,
)
from consumer.journal.entry import Entry, Events
from consumer.journal.header import ANY_JOURNAL
from consumer.journal.inheritance import Retired
from consumer.journal.stored import Damaged, TooNew
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.campaigns.imports import Imports
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.saved import Saved

RECOVER = (
    "To recover, stop the workers, run `adbandit export --from-snapshots`, delete the journal and snapshots "
    "topics, and run `adbandit import`."
)


class Outline:
    def __init__(self, number: int, shards: int) -> None:
        self.number = number
        self.shards = shards
        self.address = ANY_JOURNAL  # Of its journal. Whoever opens the shard sets it.
        self.steps = 0  # How many of a reshard's records it has applied.
        self.revision = ""  # That of the last `apply` or `import`.
        self.offset = 0  # Of the next journal record to apply.
        self.born_ms = 0  # The stamp of the journal's first record.
        # Rises with every record, and keeps up with the time. So it also rises past that of an earlier journal.
        self.sequence = 0
        self.prepared = False  # Whether an `apply` or an `import` has reached it.
        self.lock: Lock | None = None
        self.pieces: list[Piece] = []
        self.features = Features()
        self.changes = Changes()
        self.catalog = Catalog()
        self.imports = Imports()
        self.watermarks = Watermarks()

    @property
    def read_from(self) -> int:
        """The next journal offset that it needs."""
        return self.offset

    def feed(self, batch: Batch) -> None:
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            try:
                self._take(offset, value)
            except Damaged as error:
                raise AdbanditError(f"The record at {offset} of {batch.partition} {error}. {RECOVER}") from error
            except TooNew as error:
                raise AdbanditError(f"The record at {offset} of {batch.partition} {error}.") from error

    def _take(self, offset: int, value: bytes | None) -> None:
        if offset >= self.offset:
            entry = record.decode(value)
            if not self._is_stale(entry):
                check_shard_count(entry.shards, self.shards)
                self._apply(offset, entry)
                self.steps = entry.step or self.steps
                self.born_ms = self.born_ms or entry.stamp
                self.sequence = max(self.sequence + 1, entry.stamp * 1000)
            self.offset = offset + 1

    def _is_stale(self, entry: Entry) -> bool:
        """Whether it was meant for an earlier journal, or repeats what another run of a reshard has written."""
        return entry.address not in (ANY_JOURNAL, self.address) or 0 < entry.step <= self.steps

    def _apply(self, offset: int, entry: Entry) -> None:
        match body := entry.body:
            case Events():
                self.watermarks.advance(body, entry.stamp)
            case Carried():
                pass  # It holds only ids.
            case Start() | Rewind():
                self.watermarks.move(body)
            case Lock():
                if not self.lock or self.lock.token in (body.token, body.breaks):
                    self.lock = body if body.held else None
            case Features():
                self.features = body
            case Piece():
                self._take_piece(offset, body)
            case PauseEverywhere():
                for campaign in self.catalog.by_number:
                    if body.ad in campaign.slots and campaign.deleted_at is None:
                        pause = Pause(campaign=campaign.name, ad=body.ad, paused=body.paused, by=body.by)
                        self.changes.record(pause, entry.stamp, self.catalog, self.imports)
                        self.catalog.pause(pause)
            case _:
                if self._has_effect(body):
                    self._change(body, entry.stamp)

    def _take_piece(self, offset: int, piece: Piece) -> None:
        earlier = self.pieces if piece.number else []
        if [each.token for each in earlier] != [piece.token] * piece.number:
            return  # Its sender was cut off, and another has begun.
        if piece.number + 1 < piece.of:
            self.pieces = [*earlier, piece]
        else:
            self._apply(offset, record.decode_pieces([*earlier, piece]))
            self.pieces = []

    def _has_effect(self, command: CampaignChange) -> bool:
        """Another command may have come between its sender's look at the campaign and its arrival."""
        if isinstance(command, Declare | Import):
            return command.follows in (None, self.revision)
        if not (campaign := self.catalog.existing(command.campaign)):
            return False
        if isinstance(command, Undo):
            return bool((last := self.changes.last(campaign.name)) and last.number == command.number)
        return not (isinstance(command, Delete) and campaign.declared)

    def _change(self, command: CampaignChange, stamp: int) -> None:
        catalog = self.catalog
        touched = campaigns_in(command) if command.ends else []
        targets, undone = catalog.targets_of(touched), isinstance(command, Undo) and self.changes.last(command.campaign)
        self.changes.record(command, stamp, catalog, self.imports)
        match command:
            case Declare():
                catalog.declare(command)
            case Pause():
                catalog.pause(command)
            case Import():
                catalog.adopt(command)
                self.imports.note(command, catalog)
                if command.inheritance:
                    self.watermarks.read_before = command.inheritance.read
                    catalog.set_retired(command.inheritance.retired)
            case Reset() | EraseFeature():
                catalog.edited.add(catalog.campaigns[command.campaign].number)
            case Undo():
                assert undone
                campaign = catalog.campaigns[command.campaign]
                prune = [] if undone.declared else [campaign.name]
                catalog.declare(Declare(campaigns={campaign.name: undone.spec or campaign.spec}, prune=prune))
                self.imports.set_cut(campaign, undone.cut)
            case Delete():
                catalog.delete(catalog.campaigns[command.campaign], self.watermarks.clock.now)
                self.imports.set_cut(catalog.campaigns[command.campaign], None)
            case _:
                assert_never(command)
        if gone := targets - catalog.targets_of(touched):
            catalog.set_retired([*catalog.retired, Retired(targets=sorted(gone), ends=command.ends)])
        if isinstance(command, Declare | Import):
            self.prepared, self.pieces, self.revision = True, [], command.revision

    @classmethod
    def load(cls, saved: Saved) -> Self:
        facts = saved.facts
        outline = cls(facts.number, facts.shards)
        outline.offset, outline.born_ms = facts.offset, facts.born_ms
        outline.catalog.load(facts.catalog, saved.arrays["catalog"])
        outline.imports, outline.watermarks = facts.imports, facts.watermarks
        outline.sequence = facts.sequence
        outline.prepared, outline.lock, outline.pieces = facts.prepared, facts.lock, facts.pieces
        outline.changes, outline.features = facts.changes, facts.features
        outline.steps, outline.revision = facts.steps, facts.revision
        return outline


def campaigns_in(command: CampaignChange) -> list[str]:
    if isinstance(command, Declare):
        return [*command.campaigns, *command.prune]
    return list(command.campaigns) if isinstance(command, Import) else [command.campaign]


def check_shard_count(written_for: int, actual: int) -> None:
    if written_for != actual:
        raise AdbanditError(
            f"The journal was written for {written_for} shards but now has {actual} partitions. {RECOVER}"
        )
