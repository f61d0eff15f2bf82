"""Gives each column of a table its role, from the user's flags, its name and its values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from consumer.config.files import suggest
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import (
    CLOCK,
    DATE,
    WORDS,
    count,
    each,
    is_blank,
    is_missing,
    meaning_of,
    plain,
    sales_meaning_of,
)

FLAGS = {
    role: f"--{role}-column"
    for role in ("ad", "impressions", "time", "visitor", "segment", "test", "value", "conversions")
}
FLAGS["clicks"] = "--click-column"
FLAGS["probability"] = "--probability-column"
NONE = "none"  # As a flag's value: no column has this role.

Given = Mapping[str, Sequence[str]]  # The columns that the user named, by role.


class Roles(defaultdict[str, list[int]]):
    """The columns of each role. `campaign` and `maybe` hold those that only the counts can settle; see groups.py."""

    def __init__(self, table: Table, given: Given, is_matrix: bool = False) -> None:
        super().__init__(list)
        self._table, self.given = table, {role for role, names in given.items() if names}
        for role in sorted(self.given):
            self[role] = [at for name in given[role] for at in self._find(name, role)]
        self._meanings = {at: meaning_of(name) for at, name in enumerate(table.names)}
        if self["value"]:
            self._take("conversions", self.about_sales("conversions"))
            self["currency"] = self.about_sales("currency")
            self._meanings |= dict.fromkeys(
                [*self.about_sales("value"), *self.about_sales("conversions")], ("other", 0)
            )
        elif self["conversions"]:
            raise table.refusal(
                f"{FLAGS['conversions']} needs {FLAGS['value']}. For conversions alone, use {FLAGS['clicks']}."
            )
        events = list(filter(self.has_events, self._named("event")))
        self._take("clicks", [] if is_matrix else self._named("clicks", most=3) or events or self._named("clicks"))
        if self["clicks"] or self["value"]:
            self._take("impressions", list(filter(self._counts_impressions, self._named("impressions"))))
            self._take_ad()
        self._take("visitor", [at for at in self._named("visitor") if self._is_person(at)], ask=False)
        self._take_time()
        if "test" not in self.given:
            self["test"] = self._named("test")
            self["campaign"] = self._named("campaign")
        if "segment" not in self.given:
            self["maybe"] = [
                at for at in self.free() if self._meanings[at][0] not in ("other", "clicks", "impressions")
            ]

    def free(self) -> list[int]:
        taken = {at for columns in self.values() for at in columns}
        return [at for at in range(len(self._table.names)) if at not in taken]

    def about_sales(self, meaning: str) -> list[int]:
        return [at for at in self.free() if sales_meaning_of(self._table.names[at]) == meaning]

    def distinct(self, at: int) -> list[str]:
        """Some of a column's values."""
        return self._table.sample[at].unique()[:500].tolist()

    def has_events(self, at: int) -> bool:
        """The sample of a sorted file may hold only clicks."""
        words = set(map(plain, self.distinct(at)))
        return bool(
            words & WORDS["view"]
            or (self._table.is_long and self._meanings[at][0] == "event" and words & WORDS["click"])
        )

    def _may_vary(self, at: int) -> bool:
        """The sample of a sorted file may hold only one of a column's values."""
        return sum(not is_blank(cell) for cell in self.distinct(at)) > (0 if self._table.is_long else 1)

    def _find(self, name: str, role: str) -> list[int]:
        names = self._table.names
        found = [at for at, own in enumerate(names) if own == name]
        found = found or [at for at, own in enumerate(names) if plain(own) == plain(name)]
        if not found and (name != NONE or role == "ad" or (role == "clicks" and "value" not in self.given)):
            raise self._table.refusal(f"there is no column {name!r} for {FLAGS[role]}. {suggest(name, names)}".strip())
        if len(found) > 1 or not set(found) <= set(self.free()):
            raise self._table.refusal(f"{name!r} must name one column, and a column can have only one role.")
        return found

    def _named(self, meaning: str, most: int = 99) -> list[int]:
        """The free columns with such a name and of at most this rank, the likeliest first."""
        fitting = (at for at in self.free() if self._meanings[at][0] == meaning and self._meanings[at][1] <= most)
        return sorted(fitting, key=lambda at: self._meanings[at][1])

    def _take(self, role: str, candidates: list[int], ask: bool = True) -> None:
        if self[role] or role in self.given or not candidates:
            return
        best, *others = candidates
        self[role], names, sample = [best], self._table.names, self._table.sample
        for other in others if ask else ():
            if self._meanings[other] == self._meanings[best] and not sample[other].equals(sample[best]):
                problem = f"{names[best]!r} and {names[other]!r} could each be the {role} column."
                raise self._table.refusal(f"{problem} Choose one with {FLAGS[role]}.")
        if others and ask:
            self._table.notes.append(f"To use {names[others[0]]!r} in place of {names[best]!r}, add {FLAGS[role]}.")

    def _take_ad(self) -> None:
        named = self._named("ad")
        self._take("ad", list(filter(self._may_vary, named)) or named)
        if "ad" not in self.given:
            self["ad"] = self["ad"] + self._named("ad_id", most=2 if named else 3)[:1]
        for meaning in ("group", "campaign", "test"):
            self._take("ad", list(filter(self._may_vary, self._named(meaning))))
        if len(free := self.free()) == 1 and not self._meanings[free[0]][0] and not self._is_time(free[0]):
            self._take("ad", free)
        if not self["ad"]:
            matrix = "" if self["impressions"] else " If each column is an ad, add --matrix."
            raise self._table.refusal(f"no column clearly names the ad. Name it with --ad-column.{matrix}")

    def _take_time(self) -> None:
        unknown = [at for at in self.free() if not self._meanings[at][0] and self._is_time(at)]
        times = sorted([*self._named("time"), *unknown], key=lambda at: len(self.distinct(at)) < 2)
        self._take("time", times, ask=False)
        if "time" not in self.given and times and not CLOCK.search(self.distinct(times[0])[0]):
            self["time"] += [at for at in self._named("time") if all(map(CLOCK.fullmatch, self.distinct(at)))][:1]

    def _is_time(self, at: int) -> bool:
        """One that is often empty, such as the time of a purchase, is a result."""
        dates = sum(bool(DATE.fullmatch(cell)) for cell in self.distinct(at))
        others = len(self.distinct(at)) - dates  # Such as the label of a totals row.
        cells = self._table.sample[at]
        return dates >= max(1, others) and each(cells, is_missing, bool).sum() <= 3 + len(cells) / 50

    def _is_person(self, at: int) -> bool:
        """In a platform's report, `Customer ID` is the advertiser's and `ID` is the row's."""
        return not self["impressions"] or self._meanings[at][1] == 0

    def _counts_impressions(self, at: int) -> bool:
        """A log may have a column `impression` that numbers its rows, or the page views of a visitor who converted."""
        top, clicks = self._table.sample[:50], next(iter(self["clicks"]), None)
        if len(top) < 4 or (clicks is not None and not top[clicks].map(count).isin([0, 1]).all()):
            return True
        if self["value"] and self._meanings[at][1] and self._named("visitor", most=0):
            return False
        if (
            clicks is not None
            and self._meanings[at][1]
            and self._meanings[clicks] == meaning_of("converted")
            and self._named("visitor", most=0)
        ):
            return not set(map(count, self.distinct(clicks))) <= {0, 1}
        numbered = (pd.Series(top[at].map(count)).diff()[1:] == 1).all()
        return not numbered and not (plain(self._table.names[at]) == "impression" and top[at].is_unique)
