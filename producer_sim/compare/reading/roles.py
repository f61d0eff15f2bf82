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
    is_total,
    meaning_of,
    number,
    plain,
    sales_meaning_of,
)

FLAGS = {
    role: f"--{role}-column"
    for role in ("ad", "impressions", "time", "visitor", "segment", "test", "value", "conversions")
}
FLAGS["clicks"] = "--click-column"
FLAGS |= {"impression_id": "--impression-id-column", "order_id": "--order-id-column", "currency": "--currency-column"}
FLAGS["probability"] = "--probability-column"
NONE = "none"  # As a flag's value: no column has this role.

# Ranks in the table of spellings, each by one of its names.
IMPRESSIONS, PEOPLE = meaning_of("impressions"), meaning_of("visitors")
UNIQUE_CLICKS, CLICK_TIME, CONVERSIONS = meaning_of("unique clicks"), meaning_of("click time"), meaning_of("converted")
HEADLINE, SECOND_HEADLINE = meaning_of("headline"), meaning_of("headline 2")

Given = Mapping[str, Sequence[str]]  # The columns that the user named, by role.


class Roles(defaultdict[str, list[int]]):
    """The columns of each role. `campaign` and `maybe` hold those that only the counts can settle; see groups.py."""

    def __init__(self, table: Table, given: Given, is_matrix: bool = False) -> None:
        super().__init__(list)
        self._table, self.given = table, {role for role, names in given.items() if names}
        for role in sorted(self.given):
            self[role] = list(dict.fromkeys(at for name in given[role] for at in self._find(name, role)))
        self._meanings = {at: meaning_of(name) for at, name in enumerate(table.names)}
        if self["value"]:
            self._take("conversions", self.about_sales("conversions"))
            if "currency" not in self.given:
                self["currency"] = list(filter(self._holds_currencies, self.free()))
            self._meanings |= dict.fromkeys(
                [*self.about_sales("value"), *self.about_sales("conversions")], ("other", 0)
            )
        elif self["conversions"]:
            raise table.refusal(
                f"{FLAGS['conversions']} needs {FLAGS['value']}. For conversions alone, use {FLAGS['clicks']}."
            )
        if not is_matrix:
            self._take_clicks()
        if self["clicks"] or self["value"]:
            self._take("impressions", list(filter(self._counts_impressions, self._named("impressions"))))
            self._take_ad()
            self._question_conversions()
            if not self["impressions"]:
                self._take("impression_id", self._named("impression_id"), ask=False)
                self._take("order_id", self._named("order_id") if self["value"] else [], ask=False)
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

    def is_headline(self, at: int) -> bool:
        """Whether the column holds part of an ad's text."""
        return self._meanings[at] in (HEADLINE, SECOND_HEADLINE)

    def _holds_currencies(self, at: int) -> bool:
        cells = [cell for cell in self.distinct(at) if not is_missing(cell)]
        if any(word in plain(self._table.names[at]) for word in WORDS["currency"]):
            return not any(map(str.isdigit, "".join(cells)))  # `Cost in local currency` holds amounts.
        return bool(cells) and set(map(plain, cells)) <= WORDS["currency_code"]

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
            self._table.warn(f"To use {names[others[0]]!r} in place of {names[best]!r}, add {FLAGS[role]}.")

    def _take_clicks(self) -> None:
        """Where the file counts people and not impressions, one who clicks twice counts once."""
        clicks = self._named("clicks", most=CLICK_TIME[1] - 1)
        shown = self["impressions"] or self._named("impressions")
        if shown and not IMPRESSIONS <= self._meanings[shown[0]] < PEOPLE:
            clicks.sort(key=lambda at: self._meanings[at] != UNIQUE_CLICKS)
        events = list(filter(self.has_events, self._named("event")))
        self._take("clicks", clicks or events or self._named("clicks"))
        if self["value"] and not self["clicks"] and not shown and "clicks" not in self.given:
            self._question_events()

    def _question_events(self) -> None:
        """Without its views, a log of events would be read as if each purchase were an impression."""
        for at in self._named("event"):
            name = self._table.names[at]
            if plain(name) != "type" and set(map(plain, self.distinct(at))) & WORDS["order"]:
                raise self._table.refusal(
                    f"{name!r} has purchases, but no views. Call those events `view`. "
                    f"If every row is an impression, add {FLAGS['clicks']} {NONE}."
                )

    def _question_conversions(self) -> None:
        """Conversions stand in for clicks, unless a column of unknown name lies between them and the impressions."""
        if "clicks" in self.given or not self["clicks"] or self._meanings[self["clicks"][0]] != CONVERSIONS:
            return
        names, top, [taken] = self._table.names, self._table.sample[:200], self["clicks"]
        if not self["impressions"] or self._meanings[self["impressions"][0]] != IMPRESSIONS:
            self._table.notes.append(f"No column holds clicks, so {names[taken]!r} is counted in their place.")
            return
        conversions, shown = each(top[taken], count), each(top[self["impressions"][0]], count)
        for at in self.free():
            counts = each(top[at], count)
            between = (counts >= conversions) & (counts <= shown) & (counts > 0)
            if not self._meanings[at][0] and not sales_meaning_of(names[at]) and between.mean() > 0.5:
                problem = f"no column is called clicks, and {names[at]!r} or {names[taken]!r} could stand for them."
                raise self._table.refusal(f"{problem} Choose one with {FLAGS['clicks']}.")
        self._table.warn(f"No column holds clicks, so the ads are compared by {names[taken]!r} per impression.")

    def _take_ad(self) -> None:
        if "ad" in self.given:
            return
        named = self._named("ad")
        candidates = list(filter(self._may_vary, named)) or named
        has_parts = any(self._meanings[at] == SECOND_HEADLINE for at in self.free()) or (
            bool(candidates) and any(map(is_blank, self.distinct(candidates[0])))
        )
        self._take("ad", candidates[:1] + [at for at in candidates[1:] if not (has_parts and self.is_headline(at))])
        if has_parts:
            self["ad"] += list(filter(self.is_headline, self.free()))
        ids = [at for at in self._named("ad_id", most=2 if named else 3) if not self.is_headline(at)]
        self["ad"] += ids[:1]
        is_sure = bool(self["ad"])
        for meaning in ("group", "campaign", "test"):
            self._take("ad", list(filter(self._may_vary, self._named(meaning))))
        if self._table.sources and not is_sure:
            self._take_source()
        if len(free := self.free()) == 1 and not self._meanings[free[0]][0] and not self._is_time(free[0]):
            self._take("ad", free)
        if not self["ad"]:
            matrix = "" if self["impressions"] else " If each column is an ad, add --matrix."
            problem = "no column clearly names the ad. Name it with --ad-column, or give a file or a sheet for each ad."
            raise self._table.refusal(f"{problem}{matrix}")

    def _take_source(self) -> None:
        """Each of several files or sheets is an ad, unless they have groups or campaigns that could be."""
        names, sample = self._table.names, self._table.sample
        source = len(names) - 1
        for at in self["ad"]:
            cells = sample[at][~each(sample[at], is_blank, bool) & ~each(sample[at], is_total, bool)]
            if cells.groupby(sample[source]).nunique().max() > 1:
                problem = f"{names[at]!r} and {names[source]!r} could each be the ad column."
                raise self._table.refusal(f"{problem} Choose one with {FLAGS['ad']}.")
            if cells.nunique() > 1:
                return
        self["ad"] = [source]
        self._table.notes.append(f"Each {names[source]} is taken for an ad.")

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
        if clicks is not None and self._is_outcome_of_the_row(clicks, at):
            return False
        numbered = (pd.Series(top[at].map(count)).diff()[1:] == 1).all()
        return not numbered and not (plain(self._table.names[at]) == "impression" and top[at].is_unique)

    def _is_outcome_of_the_row(self, clicks: int, shown: int) -> bool:
        """A visitor who came back did so once, however many sessions they had."""
        names, cells = self._table.names, self.distinct(clicks)
        if not set(map(count, cells)) <= {0, 1} or set(map(count, self.distinct(shown))) <= {0, 1}:
            return False
        in_words = any(cell.isalpha() and number(cell) == 1 for cell in cells)
        of_impressions = self._meanings[shown] == IMPRESSIONS
        is_click = self._meanings[clicks][0] == "clicks" and self._meanings[clicks] != CONVERSIONS
        if is_click and not in_words and (of_impressions or "clicked" not in plain(names[clicks])):
            return False
        flag = f"{FLAGS['impressions']} {names[shown]!r}"
        if in_words or self["visitor"] or self._named("visitor", most=0):
            self._table.warn(
                f"{names[clicks]!r} is yes or no, so each row counts once. To divide by {names[shown]!r}, add {flag}."
            )
            return True
        if of_impressions:
            return False
        raise self._table.refusal(
            f"{names[clicks]!r} is only ever 0 or 1. If each row is one visitor, add {FLAGS['impressions']} {NONE}. "
            f"If the rows are totals, add {flag}."
        )
