"""A file's counts by segment, in the form that the worker keeps for a campaign."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts, Floats, Segmented, Term, Timeline
from policies.counts.parts.segments import MAX_VALUES, PAIRED_VALUES, Names
from policies.counts.tags import SLOTS
from policies.inference.visitors import dispersion
from producer_sim.compare.judging.revenue import RowSales

MOST_EPOCHS = 32
MOST_ENTRIES = 2_000_000  # In all the tables. With many ads, epochs give way first, and then the rarest values.
THIN = 0.1  # Groups are thin if the mean click has more than this share of its group's impressions.


class Column(NamedTuple):
    name: str
    values: list[str]  # The empty one stands for a missing value.
    by_cell: Counts  # A place among the values.


@dataclass(frozen=True)
class FileSegments:
    """Each array has an entry per cell: the rows that share an ad, a group, a group of visitors and all values."""

    columns: list[Column]  # At most MAX_FEATURES.
    ads: Counts
    groups: Counts  # The rows of FileCounts.
    periods: Counts  # From 0.
    audiences: Counts  # Numbers the groups as they would be without their periods.
    visitors: Counts | None
    impressions: Floats
    clicks: Floats
    sales: RowSales | None = None  # If given, they are judged in place of the clicks.
    weighed: Floats | None = None  # The impressions and then the wins, weighed by their probabilities.

    @cached_property
    def names(self) -> Names:
        return {
            place: (column.name, [column.values[at] for at in kept.tolist()])
            for place, (column, kept) in enumerate(zip(self.columns, self._kept, strict=True))
        }

    def as_counted(self, amounts: Floats | None = None) -> Timeline:
        """`amounts` take the place of the clicks."""
        timeline = self._timeline(self.impressions, self.clicks if amounts is None else amounts, 0 * self.periods)
        if not (segments := timeline.segments):
            return timeline
        whole = {term: np.rint(table).astype(np.int64) for term, table in segments.tables.items()}
        return timeline._replace(segments=segments._replace(tables=whole))

    def as_evidence(self, quality: Floats, counted: Floats) -> Timeline:
        """The counts with all that moves a group's ads alike taken out, and divided by their dispersion.

        A campaign has only tables of features and pairs. A file has every group, so an impression can be weighed by
        its group's own base rate. Then no mix of times, pooled values and other columns can pass for an effect.
        `quality` is each ad's relative rate, and `counted` the share of its group's clicks that counts, by cell.
        """
        shown, clicks = (self.impressions, self._wins * counted) if self.weighed is None else self.weighed
        groups = self.groups
        if (clicks / np.maximum(np.bincount(groups, shown), 1)[groups]).sum() > THIN * clicks.sum():
            # A thin group's base rate would explain its clicks away.
            groups = np.unique(self.audiences * MOST_EPOCHS + self._epochs, return_inverse=True)[1]
        base = np.bincount(groups, clicks) / np.maximum(np.bincount(groups, shown * quality[self.ads]), 1e-9)
        tries, spread = shown * base[groups], self._dispersion()
        return self._timeline(tries * shown.sum() / tries.sum() / spread, clicks / spread, self._epochs)

    @property
    def _wins(self) -> Floats:
        return self.sales.wins if self.sales else self.clicks

    @cached_property
    def _ad_count(self) -> int:
        return int(self.ads.max()) + 1

    @cached_property
    def _kept(self) -> list[Counts]:
        """For each column, the values that get a code. The busiest come first, since pairs cover only the first."""
        ranked = []
        for column in self.columns:
            traffic = np.bincount(column.by_cell, self.impressions, len(column.values))
            traffic = traffic * np.array([bool(value) for value in column.values])
            ranked.append(np.argsort(-traffic, kind="stable")[: min(np.count_nonzero(traffic), MAX_VALUES)])
        while self._entries(ranked) > MOST_ENTRIES and (most := max(map(len, ranked))) > 2:
            ranked = [kept[: most - 1] for kept in ranked]
        return ranked

    def _entries(self, kept: list[Counts]) -> int:
        return self._ad_count * sum(map(prod, _shapes(kept).values()))

    @cached_property
    def _codes(self) -> list[Counts]:
        """For each column, each cell's code. It is 0 for a value that is missing or pooled."""
        codes = []
        for column, kept in zip(self.columns, self._kept, strict=True):
            by_value = np.zeros(len(column.values), np.int64)
            by_value[kept] = 1 + np.arange(len(kept))
            codes.append(by_value[column.by_cell])
        return codes

    @cached_property
    def _epochs(self) -> Counts:
        """Each cell's. They are runs of periods with about equal traffic."""
        traffic = np.bincount(self.periods, self.impressions)
        most = min(max(MOST_ENTRIES // max(self._entries(self._kept), 1), 1), MOST_EPOCHS)
        if np.count_nonzero(traffic) <= most:
            traffic = np.sign(traffic)
        epochs = np.minimum((traffic.cumsum() - traffic) * most // traffic.sum(), most - 1)
        return np.unique(epochs, return_inverse=True)[1][self.periods]

    def _dispersion(self) -> Floats:
        """Each cell's is the highest of its segments', since one heavy clicker can be most of a small segment."""
        highest = np.ones(len(self.ads))
        for codes in self._codes if self.sales else ():
            highest = np.maximum(highest, self._unevenness(codes)[codes])
        if self.visitors is None:
            return highest
        slots = self.ads * SLOTS + self.visitors
        for codes in self._codes:
            for own in np.split(np.argsort(codes.astype(np.uint8), kind="stable"), np.bincount(codes).cumsum()[:-1]):
                sums = [np.bincount(slots[own], n[own], self._ad_count * SLOTS) for n in (self.impressions, self._wins)]
                table = np.array(sums).reshape(2, -1, SLOTS)
                shown, clicks = table.sum(axis=2).astype(np.float64)
                factors = dispersion(shown, np.minimum(clicks, shown), table)
                highest[own] = np.maximum(highest[own], np.average(factors, weights=shown + 1))
        return highest

    def _unevenness(self, codes: Counts) -> Floats:
        """For each segment, the variance of its wins over their sum, for the ad where that is highest."""
        assert self.sales
        cells, size = codes * self._ad_count + self.ads, (int(codes.max()) + 1) * self._ad_count
        wins, variances = (np.bincount(cells, each, size).reshape(-1, self._ad_count) for each in self.sales[:2])
        return (variances / np.maximum(wins, 1)).max(axis=1)

    def _timeline(self, tries: Floats, wins: Floats, epochs: Counts) -> Timeline:
        length = int(epochs.max()) + 1

        def table(term: Term, sizes: list[int]) -> Counts:
            cells, shape = epochs, (length, *(size + 1 for size in sizes), self._ad_count)
            for place, size in zip(term, sizes, strict=True):
                cells = cells * (size + 1) + self._codes[place] * (self._codes[place] <= size)
            cells = cells * self._ad_count + self.ads
            sums = np.stack([np.bincount(cells, each, prod(shape)).reshape(shape) for each in (tries, wins)], axis=1)
            return sums[:, :, *[slice(1, None)] * len(term)]

        totals = table((), []).astype(np.float64)
        tables = {term: table(term, sizes) for term, sizes in _shapes(self._kept).items() if all(sizes)}
        segments = Segmented(tables, np.arange(length), np.arange(self._ad_count)) if tables else None
        return Timeline(totals[:, 0], totals[:, 1], segments=segments)


def _shapes(kept: list[Counts]) -> dict[Term, list[int]]:
    singles: dict[Term, list[int]] = {(place,): [len(own)] for place, own in enumerate(kept)}
    pairs = combinations(range(len(kept)), 2)
    return singles | {pair: [min(len(kept[place]), PAIRED_VALUES) for place in pair] for pair in pairs}
