"""A shard without its counts: its campaigns, and how far it has come. Commands need no more, and it is cheap."""

from collections.abc import Mapping
from typing import Self

from consumer.journal.header import ANY_JOURNAL
from consumer.journal.piece import Piece
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.campaigns.changes import Changes
from consumer.learner.campaigns.imports import Imports
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart


class LockHolder(Stored):
    token: str
    by: str = ""


class FeatureList(Stored):
    """Every feature that a campaign of the app lists. Intake reads no other from the events, so every shard is told."""

    names: list[str] = []
    number: int = 0  # Higher is newer.


class OutlineFacts(Stored):
    """The attributes of an outline that are saved."""

    number: int
    shards: int
    offset: int
    born_ms: int
    sequence: int = 0
    steps: int = 0
    prepared: bool = True
    revision: str = ""
    lock: LockHolder | None = None
    pieces: list[Piece] = []
    features: FeatureList = FeatureList()


class Outline(StatePart):
    def __init__(self, number: int, shards: int) -> None:
        self.number = number
        self.shards = shards
        self.address = ANY_JOURNAL  # Of its journal. Whoever opens the shard sets it.
        self.offset = 0  # Of the next journal record to apply.
        self.born_ms = 0  # The stamp of the journal's first record.
        # Rises with every record, and keeps up with the time. So it also rises past that of an earlier journal.
        self.sequence = 0
        self.steps = 0  # How many of a reshard's records it has applied.
        self.prepared = False  # Whether an `apply` or an `import` has reached it.
        self.revision = ""  # That of the last of those.
        self.lock: LockHolder | None = None
        self.pieces: list[Piece] = []  # Of a large command that is on its way.
        self.features = FeatureList()
        self.catalog = Catalog()
        self.changes = Changes()
        self.imports = Imports()
        self.watermarks = Watermarks()

    @property
    def parts(self) -> dict[str, StatePart]:
        """By their names in a snapshot."""
        return {
            "outline": self,
            "catalog": self.catalog,
            "changes": self.changes,
            "imports": self.imports,
            "watermarks": self.watermarks,
        }

    @property
    def read_from(self) -> int:
        """The next journal offset that it needs."""
        return self.offset

    def renumber(self, renumbering: Renumbering) -> None:
        """It holds nothing of any campaign."""

    def save(self) -> Saved:
        return Saved(OutlineFacts(**{name: getattr(self, name) for name in OutlineFacts.model_fields}))

    def load(self, saved: Saved) -> None:
        vars(self).update(vars(saved.facts))

    @classmethod
    def restored(cls, saved: Mapping[str, Saved]) -> Self:
        outline = cls(0, 0)
        for name, part in outline.parts.items():
            part.load(saved[name])
        return outline
