"""A campaign's counts by ad and UTC day. A click or a conversion goes to the day of its impression.

There is a row only for a day on which an ad ran. Whatever is in no row is undated: it is older than the days that
are kept, or it came from a history that did not tell days apart.
"""

from typing import Self

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.kinds import CLICKS, CONVERSIONS, MILLIONTHS, UNITS
from policies.counts.parts.part import CountedConversions, CountedEvents, Part, Periods
from policies.counts.tables import grown

DAY_MS, KEPT_DAYS = 86_400_000, 400
AD_BITS = 21
AD_MASK = (1 << AD_BITS) - 1
UNKNOWN = AD_MASK  # In place of an ad, it marks a day whose rows are incomplete.


class Days(Part):
    def __init__(self, periods: Periods) -> None:
        self.keys: Counts = np.zeros(0, np.int64)  # A day above an ad, rising.
        self.counts: Counts = np.zeros(
            (0, 2), np.int64
        )  # By key and kind. It has the last three kinds only with sales.

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return True

    def add(self, events: CountedEvents, periods: Periods) -> None:
        self.add_counts(events.shown_ms // DAY_MS, events.ads, events.kinds, events.repeats)
        self.forget_old(periods.now_ms)

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return True

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        kinds = np.repeat([CONVERSIONS, UNITS, MILLIONTHS], len(conversions.ads))
        days, ads = np.tile(conversions.shown_ms // DAY_MS, 3), np.tile(conversions.ads, 3)
        self.add_counts(days, ads, kinds, conversions.orders.exact.ravel())
        self.forget_old(periods.now_ms)

    def add_counts(self, days: Counts, ads: Counts, kinds: Counts, amounts: Counts) -> None:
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

    def forget_old(self, now_ms: int) -> None:
        oldest_kept = (now_ms // DAY_MS - KEPT_DAYS + 1) << AD_BITS
        if len(self.keys) and self.keys[0] < oldest_kept:
            self._keep_rows(self.keys >= oldest_kept)

    def _keep_rows(self, kept: Flags) -> None:
        self.keys, self.counts = self.keys[kept], self.counts[kept]

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        rows, kinds = other.counts.nonzero()
        keys = other.keys[rows]
        self.add_counts(keys >> AD_BITS, keys & AD_MASK, kinds, factor * other.counts[rows, kinds])
        self._keep_rows(np.count_nonzero(self.counts, axis=1) > 0)
        self.forget_old(periods.now_ms)

    def regroup(self, into: Counts, periods: Periods) -> None:
        """Days are never merged."""

    def tables_by_period(self) -> list[Counts]:
        return []

    def keep_periods(self, kept: Flags) -> None:
        """It has no table by period."""

    def saved(self) -> dict[str, Counts]:
        return {"days": np.column_stack([self.keys, self.counts])} if len(self.keys) else {}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        table = saved.pop("days", None)
        if table is None:
            return None
        if table.ndim != 2 or table.shape[1] not in (3, 6):
            raise ValueError("a table of days that has the wrong shape")
        keys = table[:, 0].copy()
        if places is not None:
            of_ads = keys & AD_MASK != UNKNOWN
            keys[of_ads] = keys[of_ads] & ~AD_MASK | places[keys[of_ads] & AD_MASK]
        days, order = cls(periods), keys.argsort()
        days.keys, days.counts = keys[order], table[order, 1:]
        return days

    @property
    def unknown(self) -> Counts:
        return self.keys[self.keys & AD_MASK == UNKNOWN] >> AD_BITS

    def known(self) -> tuple[Counts, Counts, Counts]:
        """The day, the ad and all five counts of each row."""
        days = self.keys >> AD_BITS
        whole = ~np.isin(days, self.unknown)
        return days[whole], self.keys[whole] & AD_MASK, grown(self.counts, (0, MILLIONTHS + 1))[whole]
