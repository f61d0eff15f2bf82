"""A campaign's counts by which of its ads were not eligible.

There may be a new list of eligible ads on every request, so lists are not kept. Pairs of ads are, by period: what one
ad had while another was missing, and how often two were missing together. That is enough to compare any two ads where
both could have been shown, and its size does not depend on the number of lists.
"""

from typing import Self

import numpy as np

from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import Counts, Flags, PairRows
from policies.counts.keyed import AD_BITS, AD_MASK, KeyedCounts
from policies.counts.kinds import BY_SLOT, CLICKS, CONVERSIONS, IMPRESSIONS, REVENUE
from policies.counts.parts.part import CountedConversions, CountedEvents, Missing, Part
from policies.counts.parts.segments import MAX_VALUES, PAGE_SLOT
from policies.counts.periods import Periods
from policies.counts.tables import grown, run_starts

PAIR_BITS = 2 * AD_BITS


class AbsenceCounts(Part):
    """A key is a period above two ads."""

    BY_PLACE = True

    def __init__(self, periods: Periods) -> None:
        self._periods = len(periods.starts)
        # The first ad was shown while the second was missing. An ad is paired with itself for the impressions that
        # were restricted in a way that is not known.
        self.shown = KeyedCounts()
        self.together = KeyedCounts()  # Both were missing. The first is never the later, and may be the same.

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return events.missing is not None

    def add(self, events: CountedEvents, periods: Periods) -> None:
        missing, is_impression = events.missing, events.kinds == IMPRESSIONS
        assert missing is not None
        self._add_shown(missing, events.periods, events.ads, events.kinds, events.repeats)
        if events.codes is not None and (slots := events.codes[:, PAGE_SLOT].astype(np.int64) * is_impression).any():
            self._add_shown(missing, events.periods, events.ads, BY_SLOT + slots - 1, events.repeats * (slots > 0))
        for kind in (IMPRESSIONS, CLICKS):
            self._add_together(missing, events.periods, kind, events.repeats * (events.kinds == kind))
        unlisted = np.flatnonzero(missing.unlisted & is_impression)
        ads = events.ads[unlisted]
        self.shown.add(_keys(events.periods[unlisted], ads, ads), events.kinds[unlisted], events.repeats[unlisted])

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return conversions.missing is not None

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        missing, ads = conversions.missing, conversions.ads
        assert missing is not None
        orders, thousandths = conversions.orders.rough
        for kind, amounts in ((CONVERSIONS, orders), (REVENUE, thousandths)):
            self._add_shown(missing, conversions.periods, ads, np.full_like(ads, kind), amounts)
        self._add_together(missing, conversions.periods, CONVERSIONS, orders)

    def _add_shown(self, missing: Missing, periods: Counts, ads: Counts, kinds: Counts, amounts: Counts) -> None:
        groups, others, sums = missing.sums(_keys(periods, ads, kinds), amounts)
        self.shown.add(groups & ~AD_MASK | others, groups & AD_MASK, sums)

    def _add_together(self, missing: Missing, periods: Counts, kind: int, amounts: Counts) -> None:
        [rows] = amounts.nonzero()
        if not len(rows):
            return
        rows = rows[periods[rows].argsort(kind="stable")]
        firsts = run_starts(periods[rows])
        flags = missing.flags.take(rows, axis=0).astype(np.float64)  # Sums of whole numbers are exact in any order.
        weighed = flags * amounts[rows, None]
        runs = map(slice, firsts.tolist(), [*firsts[1:].tolist(), None])
        both = np.array([weighed[run].T @ flags[run] for run in runs]).astype(np.int64)
        columns = np.arange(len(missing.ads))
        which, one, other = (both * (columns[:, None] <= columns)).nonzero()
        pairs = missing.ads[one], missing.ads[other]
        keys = _keys(periods[rows[firsts]][which], np.minimum(*pairs), np.maximum(*pairs))
        self.together.add(keys, np.full_like(keys, kind), both[which, one, other])

    def regroup(self, into: Counts, periods: Periods) -> None:
        self._periods = len(periods.starts)
        [moved] = (into != np.arange(len(into))).nonzero()
        for table in (self.shown, self.together) if len(moved) else ():
            # Usually only the latest periods change.
            first = int(table.keys.searchsorted(int(min(moved[0], into[moved[0]])) << PAIR_BITS))
            table.rekey(_moved(table.keys[first:], into), first)

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        for ours, theirs in ((self.shown, other.shown), (self.together, other.together)):
            ours.add_rows(_moved(theirs.keys, into), factor * theirs.counts)
            ours.drop_empty_rows()

    def tables_by_period(self) -> list[Counts]:
        return [np.bincount(table.keys >> PAIR_BITS, minlength=self._periods) for table in (self.shown, self.together)]

    def keep_periods(self, kept: Flags) -> None:
        self._periods = int(kept.sum())
        for table in (self.shown, self.together):
            table.rekey(_moved(table.keys, kept.cumsum() - 1))

    def by_column(self, shelf: Shelf, periods: Periods) -> Self:
        """The pool was never missing, since that can be said only of each of its ads."""
        narrow, column_of = type(self)(periods), shelf.columns_of(np.arange(shelf.ads))
        for ours, theirs in ((narrow.shown, self.shown), (narrow.together, self.together)):
            firsts, seconds = theirs.keys >> AD_BITS & AD_MASK, theirs.keys & AD_MASK
            is_kept = column_of[seconds] < shelf.pool
            if theirs is self.shown:
                rows = np.flatnonzero(is_kept | (firsts == seconds))
            else:
                rows = np.flatnonzero(is_kept & (column_of[firsts] < shelf.pool))
            ours.counts = theirs.counts[rows]
            ours.rekey(_keys(theirs.keys[rows] >> PAIR_BITS, column_of[firsts[rows]], column_of[seconds[rows]]))
        return narrow

    def saved(self) -> dict[str, Counts]:
        return {"absences.shown": self.shown.as_table(), "absences.together": self.together.as_table()}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        if "absences.shown" not in saved:
            return None
        part = cls(periods)
        part.shown, part.together = (
            KeyedCounts.from_table(saved.pop(name), BY_SLOT + MAX_VALUES, places, ads_in_key=2)
            for name in ("absences.shown", "absences.together")
        )
        rows = _rows(part.together)
        part.together.rekey(_keys(rows.periods, *np.sort([rows.firsts, rows.seconds], axis=0)))
        for table in (part.shown, part.together):
            if len(table) and not 0 <= table.keys[0] <= table.keys[-1] < part._periods << PAIR_BITS:
                raise ValueError("counts of absences in a period that it lacks")
        return part

    def rows(self) -> tuple[PairRows, PairRows]:
        """Of `shown` and of `together`."""
        return _rows(self.shown), _rows(self.together)

    def impressions_without(self, first_period: int, ads: int) -> Counts:
        """For each ad, the impressions from that period on for which it was missing."""
        rows = _rows(self.together, first_period)
        alone = rows.firsts == rows.seconds
        return np.bincount(rows.firsts[alone], rows.counts[alone, IMPRESSIONS], ads)


def _keys(periods: Counts | int, firsts: Counts, seconds: Counts) -> Counts:
    return periods << PAIR_BITS | firsts << AD_BITS | seconds


def _moved(keys: Counts, into: Counts) -> Counts:
    return into[keys >> PAIR_BITS] << PAIR_BITS | keys & (1 << PAIR_BITS) - 1


def _rows(table: KeyedCounts, first_period: int = 0) -> PairRows:
    first = table.keys.searchsorted(first_period << PAIR_BITS)
    keys, counts = table.keys[first:], grown(table.counts[first:], (0, BY_SLOT))
    return PairRows(keys >> PAIR_BITS, keys >> AD_BITS & AD_MASK, keys & AD_MASK, counts)
