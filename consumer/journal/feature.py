"""A feature of a campaign's context, and the values that have a code. Snapshots and exports hold it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from consumer.journal.hashing import value_hash
from consumer.journal.stored import Stored
from policies.counts.parts.segments import MAX_VALUES

VACANT = ""
Hash = Annotated[int, Field(ge=1, lt=2**64)]


class Feature(Stored):
    name: str  # VACANT once it has been erased, since the features after it keep their places.
    values: Annotated[list[str | Hash], Field(max_length=MAX_VALUES)] = []  # Their codes run from 1.
    # The number of the first remembered impression whose code means what it says: for the feature, and for each code
    # that has passed to another value.
    since: int = 0
    code_since: dict[int, int] = {}
    # Once every code is taken, a sample of the impressions decides which values keep theirs.
    votes: dict[int, int] = {}  # In the present round, by the value's hash.
    sampled: int = 0  # These two are halved after each round.
    sampled_without_code: int = 0

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.hashes)) < len(self.values):
            raise ValueError("a value is listed twice")
        return self

    @property
    def hashes(self) -> list[int]:
        return [value_hash(self.name, value) for value in self.values]

    @property
    def texts(self) -> list[str | None]:
        """None for a value that is known only by its hash."""
        return [value if isinstance(value, str) else None for value in self.values]

    @property
    def too_many_values(self) -> bool:
        return self.sampled_without_code > max(self.sampled / 2, 10)

    def for_export(self) -> "Feature":
        return self.model_copy(update={"since": 0, "code_since": {}}, deep=True)
