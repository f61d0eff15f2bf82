"""A shard's state in the form that a snapshot holds. These names are part of the stored format."""

from typing import NamedTuple

from pydantic import Field

from consumer.journal.commands import Features, Lock, Piece
from consumer.journal.feature import Feature
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import CatalogFacts
from consumer.learner.campaigns.changes import Changes
from consumer.learner.campaigns.imports import Imports
from consumer.learner.join.conversions import ConversionFacts
from consumer.learner.join.ledger import Delays, Ledger
from consumer.learner.join.strays import Strays
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.tables.columns import Arrays


class Facts(Stored):
    number: int
    shards: int
    offset: int
    born_ms: int
    catalog: CatalogFacts
    imports: Imports
    watermarks: Watermarks
    ledger: Ledger
    delays: Delays
    evicted: int
    sequence: int = 0
    prepared: bool = True
    steps: int = 0
    revision: str = ""
    lock: Lock | None = None
    pieces: list[Piece] = []
    changes: Changes = Field(default_factory=Changes)
    strays: Strays = Field(default_factory=Strays)
    features: Features = Features()
    conversions: ConversionFacts = Field(default_factory=ConversionFacts)
    vocabulary: dict[int, list[Feature]] = {}


class Saved(NamedTuple):
    facts: Facts
    arrays: dict[str, Arrays]  # By the part that they belong to.
