"""The columns of a table that have each role, and the flags by which a user names them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from consumer.config.files import suggest
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import WORDS, meaning_of, plain, sales_meaning_of

FLAGS = {
    "ad": "--ad-column",
    "impressions": "--impressions-column",
    "clicks": "--click-column",
    "conversions": "--conversions-column",
    "value": "--value-column",
    "currency": "--currency-column",
    "time": "--time-column",
    "segment": "--segment-column",
    "test": "--test-column",
    "visitor": "--visitor-column",
    "impression_id": "--impression-id-column",
    "order_id": "--order-id-column",
    "probability": "--probability-column",
}
NONE = "none"  # As a flag's value: no column has this role.
HEADLINE, SECOND_HEADLINE = meaning_of("headline"), meaning_of("headline 2")

Given = Mapping[str, Sequence[str]]  # The columns that the user named, by role.


class Roles(defaultdict[str, list[int]]):
    """It starts with the columns that the user named, and `guess_roles` adds the others.

    `campaign` and `maybe` hold the columns whose role only the counts can settle, which `tests_in` does.
    """

    def __init__(self, table: Table, given: Given) -> None:
        super().__init__(list)
        self.table = table
        self.meanings = list(map(meaning_of, table.names))
        self.given = {role for role, names in given.items() if names}
        for role in sorted(self.given):
            self[role] = list(dict.fromkeys(at for name in given[role] for at in self._find(name, role)))

    def free(self) -> list[int]:
        taken = {at for columns in self.values() for at in columns}
        return [at for at in range(len(self.table.names)) if at not in taken]

    def named(self, kind: str, worst_rank: int = 99) -> list[int]:
        """The free columns with a name of this kind, the likeliest first."""
        meanings = self.meanings
        fitting = [at for at in self.free() if meanings[at].kind == kind and meanings[at].rank <= worst_rank]
        return sorted(fitting, key=lambda at: meanings[at].rank)

    def about_sales(self, meaning: str) -> list[int]:
        return [at for at in self.free() if sales_meaning_of(self.table.names[at]) == meaning]

    def take_first(self, role: str, candidates: list[int]) -> None:
        """Unless the role is settled."""
        if self._is_open(role):
            self[role] = candidates[:1]

    def take_best(self, role: str, candidates: list[int]) -> None:
        """As `take_first`, but it mentions the next candidate, and refuses to choose between equals that differ."""
        if not self._is_open(role) or not candidates:
            return
        best, *others = candidates
        self[role] = [best]
        names, sample = self.table.names, self.table.sample
        for other in others:
            if self.meanings[other] == self.meanings[best] and not sample[other].equals(sample[best]):
                problem = f"{names[best]!r} and {names[other]!r} could each be the {role} column."
                raise self.table.refusal(f"{problem} Choose one with {FLAGS[role]}.")
        if others:
            self.table.warn(f"To use {names[others[0]]!r} in place of {names[best]!r}, add {FLAGS[role]}.")

    def has_events(self, at: int) -> bool:
        """The sample of a sorted file may hold only clicks."""
        words = set(map(plain, self.table.distinct(at)))
        if words & WORDS["view"]:
            return True
        return self.table.is_long and self.meanings[at].kind == "event" and bool(words & WORDS["click"])

    def is_headline(self, at: int) -> bool:
        """Whether the column holds part of an ad's text."""
        return self.meanings[at] in (HEADLINE, SECOND_HEADLINE)

    def _is_open(self, role: str) -> bool:
        return not self[role] and role not in self.given

    def _find(self, name: str, role: str) -> list[int]:
        """The one column of that name, or none where NONE may leave the role empty."""
        names = self.table.names
        found = [at for at, header in enumerate(names) if header == name]
        found = found or [at for at, header in enumerate(names) if plain(header) == plain(name)]
        is_needed = role == "ad" or (role == "clicks" and "value" not in self.given)
        if not found and (name != NONE or is_needed):
            raise self.table.refusal(f"there is no column {name!r} for {FLAGS[role]}. {suggest(name, names)}".strip())
        if len(found) > 1 or not set(found) <= set(self.free()):
            raise self.table.refusal(f"{name!r} must name one column, and a column can have only one role.")
        return found
