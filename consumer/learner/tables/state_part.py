"""A part of a shard's state: it saves and loads itself, hands itself over in a reshard, and forgets deleted campaigns.

`Outline.parts` and `Shard.parts` list them. tests/consumer/learner/test_state.py finds whatever a part leaves out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from consumer.journal.inheritance import Cut, Inheritance
from consumer.journal.rows import Rows
from consumer.journal.stored import Stored
from consumer.learner.tables.blob import Blob
from consumer.learner.tables.columns import Arrays
from consumer.learner.tables.renumbering import Renumbering


class Saved(NamedTuple):
    """The names in it are part of the stored format."""

    facts: Any = None  # A model that refuses unknown keys, of the same type for an empty part.
    arrays: Arrays = {}  # The same names for an empty part.
    blobs: Sequence[Blob] = ()


class Heir(NamedTuple):
    """One of the new shards in a reshard."""

    campaigns: set[str]
    takes_totals: bool  # One shard takes over what belongs to no campaign.
    departing_ids: Rows  # Of all the shards. They travel apart from the inheritance.
    positions: list[Cut]  # How far each old shard has read.


class StatePart:
    def save(self) -> Saved:
        raise NotImplementedError

    def load(self, saved: Saved) -> None:
        """Into a part that is empty."""
        raise NotImplementedError

    def renumber(self, renumbering: Renumbering) -> None:
        """Drops all that it has of the deleted campaigns, and gives the others and their slots their new numbers."""
        raise NotImplementedError

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        """Takes this part of every old shard. Campaigns, counts and ids need nothing here: they go as in an import."""

    def inherit(self, inheritance: Inheritance) -> None:
        """Once the shard has its campaigns."""


class FactsPart(Stored, StatePart):
    """A part that is no more than its fields."""

    def save(self) -> Saved:
        return Saved(self)

    def load(self, saved: Saved) -> None:
        vars(self).update(vars(saved.facts))
