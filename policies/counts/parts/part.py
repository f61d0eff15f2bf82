"""What a part of a history does, and the form in which it is given events.

A part must give the same tables in whatever order and batches its events come. Sums and maxima do.

Most parts subclass `TablePart`, in table_part.py: they declare their tables, and say which events they want and how to
add them. Merging periods, undoing, saving, exporting and importing then follow from the declaration. A part with a time
axis of its own, such as days, subclasses `OwnTimePart` and does the last four itself.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from policies.counts.cells import AdTable
from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.orders import Orders
from policies.counts.periods import Periods
from policies.counts.tables import run_starts
from policies.counts.tags import Tags

Codes = NDArray[np.uint8]  # Of the values of context. A row for each event, and a column for each feature's place.


class Missing(NamedTuple):
    """The ads that were not eligible for some events."""

    flags: Flags  # A row for each event, and a column for each of the ads below.
    ads: Counts
    unlisted: Flags  # For each event, whether still other ads were missing.

    def pick(self, chosen: Flags) -> "Missing":
        return Missing(self.flags[chosen], self.ads, self.unlisted[chosen])

    def sums(self, groups: Counts, amounts: Counts) -> tuple[Counts, Counts, Counts]:
        """Takes each event's group and amount. Returns a group, a missing ad and their sum, wherever that is not 0."""
        order = groups.argsort(kind="stable")
        firsts = run_starts(groups[order])
        sums = np.add.reduceat(self.flags.take(order, axis=0) * amounts[order, None], firsts)
        rows, columns = sums.nonzero()
        return groups[order][firsts][rows], self.ads[columns], sums[rows, columns]


class CountedEvents(NamedTuple):
    """Impressions and clicks. A click goes to the period and the time of its impression."""

    periods: Counts
    ads: Counts
    shown_ms: Counts
    delays_ms: Counts  # Negative for an impression.
    kinds: Counts  # IMPRESSIONS or CLICKS.
    repeats: Counts  # How many events each entry stands for.
    tags: Tags | None  # These three are None if all would be zero.
    codes: Codes | None
    missing: Missing | None
    chances: Floats | None = None  # With which each impression's ad was drawn, or 0; see splits.py.


class CountedConversions(NamedTuple):
    """Each goes to the period and the time of its impression, and has all that was known of that one."""

    periods: Counts
    ads: Counts
    shown_ms: Counts
    delays_ms: Counts
    orders: Orders
    tags: Tags
    codes: Codes | None
    missing: Missing | None


class Part(ABC):
    """A history makes a part when an event first wants it, so a campaign pays only for those that it uses."""

    # A part is given each ad's column, and its columns go to the history's shelf when their ads do. One that has next
    # to nothing for an ad outside the time that it ran can be given the ad's place instead, and keep all.
    BY_PLACE: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, periods: Periods) -> None: ...

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return False

    def add(self, events: CountedEvents, periods: Periods) -> None:
        raise NotImplementedError

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return False

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        raise NotImplementedError

    @abstractmethod
    def regroup(self, into: Counts, periods: Periods) -> None:
        """The periods have been merged or added to. `into` names the new period of each old one."""

    @abstractmethod
    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        """Adds another history's part, or takes it away if the factor is -1. `into` is for the other's periods."""

    @abstractmethod
    def tables_by_period(self) -> list[Counts]:
        """Those whose first axis is the history's periods. A period is kept while any of them has a count in it."""

    @abstractmethod
    def keep_periods(self, kept: Flags) -> None:
        """The others are empty."""

    def ad_tables(self, periods: Periods) -> dict[str, AdTable]:
        """Those that have a column for each ad, by their saved names."""
        return {}

    def set_ad_table(self, name: str, table: Counts) -> None:
        raise NotImplementedError

    def by_column(self, shelf: Shelf, periods: Periods) -> "Part":
        """For reading. It gives each ad by its column, whether or not this one does."""
        return self

    @abstractmethod
    def saved(self) -> dict[str, Counts]:
        """All that it holds, under names that no other part uses. They are part of the stored format."""

    @classmethod
    @abstractmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        """Takes its tables out of those saved, if they are there. Raises ValueError for one that does not fit.

        `places` says where each of their ads goes, among so many.
        """


class OwnTimePart(Part):
    """A part whose rows have times of their own, so that nothing happens to them when the periods change."""

    def regroup(self, into: Counts, periods: Periods) -> None:
        pass

    def tables_by_period(self) -> list[Counts]:
        return []

    def keep_periods(self, kept: Flags) -> None:
        pass
