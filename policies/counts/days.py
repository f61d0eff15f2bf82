"""A campaign's counts by ad and UTC day. A click or a conversion goes to the day of its impression.

There is a row only for a day on which an ad ran. Whatever is in no row is undated: it is older than the days that
are kept, or it came from a history that did not tell days apart.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from policies.counts.evidence import Counts
from policies.counts.tables import grown

DAY_MS, KEPT_DAYS = 86_400_000, 400
AD_BITS = 21
UNKNOWN = (1 << AD_BITS) - 1  # In place of an ad, it marks a day whose rows are incomplete.
IMPRESSIONS, CLICKS, CONVERSIONS, UNITS, MILLIONTHS = range(5)
SALES = [CONVERSIONS, UNITS, MILLIONTHS]


@dataclass
class Days:
    keys: Counts = field(default_factory=lambda: np.zeros(0, np.int64))  # A day above an ad, rising.
    counts: Counts = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # The last three only with sales.

    @classmethod
    def from_periods(cls, starts_ms: Counts, ends_ms: Counts, counts: Counts) -> Self:
        """For a history that has none. A day that shares a period with another day is unknown."""
        days, (first, last) = cls(), (starts_ms // DAY_MS, (ends_ms - 1) // DAY_MS)
        periods, kinds, ads = (counts * ((first == last) & (starts_ms > 0))[:, None, None]).nonzero()
        days.add(first[periods], ads, kinds, counts[periods, kinds, ads])
        shared = [np.arange(a, b + 1) for a, b in zip(first.tolist(), last.tolist(), strict=True) if 0 < a < b]
        if shared:
            unknown = np.unique(np.concatenate(shared))
            days.add(unknown, 0 * unknown + UNKNOWN, 0 * unknown, 0 * unknown + 1)
        return days

    @classmethod
    def from_table(cls, table: Counts, places: Counts | None) -> Self:
        """`places` says where each of its ads goes."""
        if table.ndim != 2 or table.shape[1] not in (3, 6):
            raise ValueError("a table of days that has the wrong shape")
        keys = table[:, 0].copy()
        if places is not None:
            own = keys & UNKNOWN != UNKNOWN
            keys[own] = keys[own] & ~UNKNOWN | places[keys[own] & UNKNOWN]
        order = keys.argsort()
        return cls(keys[order], table[order, 1:])

    def table(self) -> Counts:
        return np.column_stack([self.keys, self.counts])

    def add(self, days: Counts, ads: Counts, kinds: Counts, amounts: Counts) -> None:
        if not len(days):
            return
        keys = days << AD_BITS | ads
        first = int(self.keys.searchsorted(keys.min()))  # Most events are of the last day.
        at = self.keys[first:].searchsorted(keys) + first
        if at.max() == len(self.keys) or (self.keys[at] != keys).any():
            new = np.setdiff1d(keys, self.keys[first:])
            before = self.keys.searchsorted(new)
            self.keys, self.counts = np.insert(self.keys, before, new), np.insert(self.counts, before, 0, axis=0)
            at = self.keys.searchsorted(keys)
        if kinds.max() > CLICKS:
            self.counts = grown(self.counts, (0, MILLIONTHS + 1))
        np.add.at(self.counts.reshape(-1), at * self.counts.shape[1] + kinds, amounts)

    def include(self, other: "Days", factor: int) -> None:
        rows, kinds = other.counts.nonzero()
        self.add(other.keys[rows] >> AD_BITS, other.keys[rows] & UNKNOWN, kinds, factor * other.counts[rows, kinds])
        used = self.counts.any(axis=1)
        self.keys, self.counts = self.keys[used], self.counts[used]

    def forget_old(self, now_ms: int) -> None:
        if len(self.keys) and self.keys[0] < (least := (now_ms // DAY_MS - KEPT_DAYS + 1) << AD_BITS):
            kept = self.keys >= least
            self.keys, self.counts = self.keys[kept], self.counts[kept]

    @property
    def unknown(self) -> Counts:
        return self.keys[self.keys & UNKNOWN == UNKNOWN] >> AD_BITS

    def known(self) -> tuple[Counts, Counts, Counts]:
        """The day, the ad and all five counts of each row."""
        days = self.keys >> AD_BITS
        whole = ~np.isin(days, self.unknown)
        return days[whole], self.keys[whole] & UNKNOWN, grown(self.counts, (0, MILLIONTHS + 1))[whole]
