"""A campaign's counts by segment of its audience.

A feature has a place, and each of its values a code from 1. There is a table for every feature, and one for every
pair that covers the first few codes of both. Code 0 stands for a value that is missing or pooled. It is not stored,
since it is what the campaign's totals leave over.

Time is cut into epochs, each a run of the history's periods. Like those, they depend only on which events there were.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np

from policies.counts.cells import AdTable
from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import TICK_MS, Counts, Flags, Term
from policies.counts.kinds import CONVERSIONS, IMPRESSIONS, REVENUE
from policies.counts.parts.part import Codes, CountedConversions, CountedEvents, Missing, Part
from policies.counts.periods import Periods, periods_of
from policies.counts.tables import distinct, grown, regrouped, with_ads_moved

MAX_FEATURES = 8
PAGE_SLOT = MAX_FEATURES  # The place of the slot on a page, which every campaign has without listing it.
PLACES = MAX_FEATURES + 1
MAX_VALUES = 255
PAIRED_VALUES = 12
MAX_LONGEST_EPOCHS = 6
DOUBLINGS = 5  # From the shortest epoch to the longest.

TERMS = [*combinations(range(PLACES), 1), *combinations(range(PLACES), 2)]
# By place: a feature, and its values in the order of their codes. A value is None while its text is not stored.
Names = Mapping[int, tuple[str, Sequence[str | None]]]


@dataclass
class SpanTables:
    """By span of time, then kind of count, then each feature's code less 1, then ad. Each is as large as its use."""

    starts: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # Of the spans, in ticks.
    tables: dict[Term, Counts] = field(default_factory=dict)

    def spans_of(self, ticks: Counts) -> Counts:
        return periods_of(self.starts, ticks)

    def move_to(self, starts: Counts) -> None:
        """Each old span must lie within a new one."""
        if not np.array_equal(starts, self.starts):
            old, self.starts = self.starts, starts
            into = self.spans_of(old)
            self.tables = {term: regrouped(table, into, len(starts)) for term, table in self.tables.items()}

    def add(self, term: Term, cells: Sequence[Counts | int], amounts: Counts, sizes: Sequence[int]) -> None:
        """`sizes` has a length that is enough for each axis after the first."""
        table = self.tables[term] = grown(self.tables.get(term), [len(self.starts), *sizes])
        flat = cells[0]
        for index, length in zip(cells[1:], table.shape[1:], strict=True):
            flat = flat * length + index
        np.add.at(table.reshape(-1), flat, amounts)

    def include(self, other: "SpanTables", factor: int) -> None:
        for term, table in other.tables.items():
            table = regrouped(table, self.spans_of(other.starts), len(self.starts))
            total = grown(self.tables.get(term), table.shape)
            self.tables[term] = total + factor * grown(table, total.shape)

    def named(self, prefix: str) -> dict[str, Counts]:
        return {table_name(prefix, term): table for term, table in sorted(self.tables.items())}

    def take_named(self, prefix: str, tables: dict[str, Counts]) -> None:
        for term in TERMS:
            if (table := tables.pop(table_name(prefix, term), None)) is not None:
                if table.ndim != len(term) + 3 or len(table) != len(self.starts):
                    raise ValueError("a table of segments that has the wrong shape")
                self.tables[term] = table.copy()


class Segments(Part):
    def __init__(self, periods: Periods) -> None:
        self.level = 0  # The longest epoch is 2 ** level ticks.
        self.by_epoch = SpanTables()
        self.mix = SpanTables()  # Of single features: the impressions of all ads, by period.
        self.absent = SpanTables()  # Of single features: the impressions for which each ad was missing, by epoch.
        self._follow(periods, self.by_epoch.starts)

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return events.codes is not None

    def add(self, events: CountedEvents, periods: Periods) -> None:
        assert events.codes is not None
        self._add_counts(events.periods, events.kinds, events.ads, events.codes, events.repeats)
        if events.missing:
            self._add_absent(events, events.codes, events.missing)

    def _add_absent(self, events: CountedEvents, codes: Codes, missing: Missing) -> None:
        epochs = self.absent.spans_of(self.mix.starts)[events.periods]
        impressions = np.where(events.kinds == IMPRESSIONS, events.repeats, 0)
        for place in np.flatnonzero(codes[:, :PAGE_SLOT].any(axis=0)).tolist():
            groups, ads, sums = missing.sums(epochs << 8 | codes[:, place], impressions * (codes[:, place] > 0))
            if len(sums):
                values = (groups & 0xFF) - 1
                sizes = [1, int(values.max()) + 1, int(ads.max()) + 1]
                self.absent.add((place,), [groups >> 8, 0, values, ads], sums, sizes)

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return conversions.codes is not None

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        assert conversions.codes is not None
        kinds, amounts = np.repeat([CONVERSIONS, REVENUE], len(conversions.ads)), conversions.orders.rough.ravel()
        codes = np.tile(conversions.codes, (2, 1))
        self._add_counts(np.tile(conversions.periods, 2), kinds, np.tile(conversions.ads, 2), codes, amounts)

    def ad_tables(self, periods: Periods) -> dict[str, AdTable]:
        named = self.by_epoch.named("segments") | self.absent.named("absent")
        return {name: AdTable(table, table.ndim - 1, self.by_epoch.starts) for name, table in named.items()}

    def set_ad_table(self, name: str, table: Counts) -> None:
        (self.absent if name.startswith("absent") else self.by_epoch).tables[term_of(name)] = table

    def by_column(self, shelf: Shelf, periods: Periods) -> Self:
        """The pool was never missing, since that can be said only of each of its ads."""
        narrow = copy(self)
        without_pool = {term: table[..., : shelf.pool] for term, table in self.absent.tables.items()}
        narrow.absent = SpanTables(self.absent.starts, without_pool)
        return narrow

    def saved(self) -> dict[str, Counts]:
        epochs = {"epochs": np.append(self.level, self.by_epoch.starts)}
        return epochs | self.by_epoch.named("segments") | self.mix.named("mix") | self.absent.named("absent")

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        epochs = saved.pop("epochs", None)
        if epochs is None:
            return None
        by_epoch, mix = SpanTables(epochs[1:].copy()), SpanTables(periods.starts)
        if np.any(np.diff(by_epoch.starts) <= 0) or np.any(by_epoch.spans_of(periods.starts) < 0):
            raise ValueError("epochs that do not cover its periods")
        by_epoch.take_named("segments", saved)
        mix.take_named("mix", saved)
        absent = SpanTables(by_epoch.starts)
        absent.take_named("absent", saved)
        for by_ad in (by_epoch, absent):
            by_ad.tables = {term: with_ads_moved(table, places, ads) for term, table in by_ad.tables.items()}
        segments = cls(periods)
        segments.level, segments.by_epoch, segments.mix, segments.absent = int(epochs[0]), by_epoch, mix, absent
        return segments

    def check(self, values: Sequence[int], totals: Counts) -> None:
        """Takes each feature's number of values, and the counts by kind and ad. Raises ValueError if they clash."""
        tables = self.by_epoch.tables
        for term, table in (*tables.items(), *self.mix.tables.items()):
            for axis, place in enumerate(term, 2):
                named = MAX_VALUES if place == PAGE_SLOT else values[place]
                used = np.moveaxis(table, axis, 0)
                if (place,) not in tables or used[min(named, tables[place,].shape[2]) :].any():
                    raise ValueError("counts for a value that it does not list")
        for table in tables.values():
            counted = table.sum(axis=(0, *range(2, table.ndim - 1)))[: len(totals)]
            if np.any(counted < 0) or np.any(counted > totals[: len(counted), : counted.shape[1]]):
                raise ValueError("more counts by segment than in all")

    def regroup(self, into: Counts, periods: Periods) -> None:
        self._follow(periods, self.by_epoch.starts)

    def _follow(self, periods: Periods, epochs: Counts) -> None:
        """Makes epochs that cover both. An epoch doubles in length once it is two lengths behind."""
        ticks, now = distinct(np.sort(np.concatenate([epochs, periods.starts]))), periods.now_ms // TICK_MS
        self.level = max(self.level, periods.level)
        while len(distinct(ticks >> self.level)) > MAX_LONGEST_EPOCHS:
            self.level += 1
        sizes = np.arange(1, self.level + 1)
        levels = np.maximum(((now >> sizes) - (ticks[:, None] >> sizes) > 1).sum(axis=1), self.level - DOUBLINGS)
        self.by_epoch.move_to(np.unique(ticks >> levels << levels))
        self.absent.move_to(self.by_epoch.starts)
        self.mix.move_to(periods.starts)

    def _add_counts(self, periods: Counts, kinds: Counts, ads: Counts, codes: Codes, amounts: Counts) -> None:
        epochs = self.by_epoch.spans_of(self.mix.starts)[periods]
        impressions = amounts * (kinds == IMPRESSIONS)
        by_place = np.ascontiguousarray(codes.T)
        lowest, highest = by_place.min(axis=1).tolist(), by_place.max(axis=1).tolist()
        columns = {place: by_place[place].astype(np.intp) - 1 for place in range(len(highest)) if highest[place]}
        most_kinds, most_ads = int(kinds.max()) + 1, int(ads.max()) + 1
        for term in (*combinations(columns, 1), *combinations(columns, 2)):
            most = most_codes(term)
            values = [columns[place] for place in term]
            sizes = [most_kinds, *(highest[place] for place in term), most_ads]
            at: slice | Counts = slice(None)  # The events whose codes are all in this term's table.
            if not all(lowest[place] and highest[place] <= most for place in term):
                [at] = np.all([(column >= 0) & (column < most) for column in values], axis=0).nonzero()
                if not len(at):
                    continue
                values = [column[at] for column in values]
                sizes = [int(column.max()) + 1 for column in (kinds[at], *values, ads[at])]
            cells = [epochs[at], kinds[at], *values, ads[at]]
            self.by_epoch.add(term, cells, amounts[at], sizes)
            if len(term) == 1:  # The mix has one kind of count, and one column for all the ads.
                self.mix.add(term, [periods[at], 0, *values, 0], impressions[at], [1, sizes[1], 1])

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        self.level = max(self.level, other.level)
        self._follow(periods, np.union1d(self.by_epoch.starts, other.by_epoch.starts))
        self.by_epoch.include(other.by_epoch, factor)
        self.mix.include(other.mix, factor)
        self.absent.include(other.absent, factor)

    def tables_by_period(self) -> list[Counts]:
        return list(self.mix.tables.values())

    def keep_periods(self, kept: Flags) -> None:
        self.mix = SpanTables(self.mix.starts[kept], {term: table[kept] for term, table in self.mix.tables.items()})

    def impressions_by_code(self, place: int) -> Counts:
        """From code 1."""
        table = self.mix.tables.get((place,))
        return grown(None if table is None else table.sum(axis=(0, 1, 3)), [MAX_VALUES])


def most_codes(term: Term) -> int:
    """How many of each feature's codes the term's table covers."""
    return MAX_VALUES if len(term) == 1 else PAIRED_VALUES


def table_name(prefix: str, term: Term) -> str:
    return ".".join(map(str, (prefix, *term)))


def term_of(name: str) -> Term:
    """Takes a table's saved name. It is empty for those of other parts."""
    prefix, *places = name.split(".")
    return tuple(map(int, places)) if prefix in ("segments", "absent") else ()
