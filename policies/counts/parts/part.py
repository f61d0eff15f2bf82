"""What a part of a history does, and a base class that does nearly all of it.

A part must give the same tables in whatever order and batches its events come. Sums and maxima do.

Most parts subclass `TablePart`: they declare their tables, and say which events they want and how to add them. Merging
periods, undoing, saving, exporting and importing then follow from the declaration. A part with a time axis of its own,
such as days, subclasses `Part` and does those itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from policies.counts.cells import AdTable
from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.orders import Orders
from policies.counts.shelf import Shelf
from policies.counts.tables import grown, regrouped, run_starts, with_ads_moved
from policies.counts.tags import Tags

Codes = NDArray[np.uint8]  # Of the values of context. A row for each event, and a column for each feature's place.


class Periods(NamedTuple):
    """The history's time axis as it stands."""

    starts: Counts  # In ticks, rising.
    level: int  # The longest period is 2 ** level ticks.
    now_ms: int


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


class Axis(Enum):
    PERIODS = auto()  # Only as a table's first.
    ADS = auto()
    GROWING = auto()  # Any other that is as long as its use.


class TableShape(NamedTuple):
    axes: tuple[Axis | int, ...]  # A number stands for an axis of that length.
    # How the tables of two histories become one, if not by adding. An undo leaves such a table as it is.
    merge: Callable[[Counts, Counts], Counts] | None = None

    @property
    def is_by_period(self) -> bool:
        return self.axes[0] is Axis.PERIODS

    def least_shape(self, periods: int, ads: int = 0, growing: int = 0) -> tuple[int, ...]:
        shape = []
        for axis in self.axes:  # It runs for every table in every addition, and hashing an enum is slow.
            if isinstance(axis, int):
                shape.append(axis)
            else:
                shape.append(ads if axis is Axis.ADS else periods if axis is Axis.PERIODS else growing)
        return tuple(shape)

    def fits(self, table: Counts, periods: int) -> bool:
        if table.ndim != len(self.axes):
            return False
        sizes = zip(self.axes, self.least_shape(periods), table.shape, strict=True)
        return all(axis in (Axis.ADS, Axis.GROWING) or size == wanted or not table.size for axis, wanted, size in sizes)


class TablePart(Part):
    """Its tables are saved as `NAME.table`. Each is made when it is first asked for, and grows as needed."""

    NAME: ClassVar[str]
    TABLES: ClassVar[dict[str, TableShape]]

    def __init__(self, periods: Periods) -> None:
        self.tables: dict[str, Counts] = {}
        self._periods = len(periods.starts)

    def to_write(self, name: str, ads: int = 0, growing: int = 0) -> Counts:
        """The table itself, with room for at least so many ads and so much along a growing axis."""
        self.tables[name] = self.to_read(name, ads, growing)
        return self.tables[name]

    def to_read(self, name: str, ads: int = 0, growing: int = 0) -> Counts:
        """Padded with zeros, which leaves the table itself as it is."""
        return grown(self.tables.get(name), self.TABLES[name].least_shape(self._periods, ads, growing))

    def regroup(self, into: Counts, periods: Periods) -> None:
        self._periods = len(periods.starts)
        for name in self._names_by_period():
            self.tables[name] = regrouped(self.tables[name], into, self._periods)

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        for name, table in other.tables.items():
            declared = self.TABLES[name]
            if declared.is_by_period:
                table = regrouped(table, into, self._periods)
            ours = grown(self.tables.get(name), table.shape)
            theirs = grown(table, ours.shape)
            self.tables[name] = declared.merge(ours, theirs) if declared.merge else ours + factor * theirs

    def tables_by_period(self) -> list[Counts]:
        return [self.tables[name] for name in self._names_by_period()]

    def keep_periods(self, kept: Flags) -> None:
        self._periods = int(kept.sum())
        for name in self._names_by_period():
            self.tables[name] = self.tables[name][kept]

    def ad_tables(self, periods: Periods) -> dict[str, AdTable]:
        found = {}
        for name, table in self.tables.items():
            declared = self.TABLES[name]
            if Axis.ADS in declared.axes:
                starts = periods.starts if declared.is_by_period else None
                found[f"{self.NAME}.{name}"] = AdTable(table, declared.axes.index(Axis.ADS), starts)
        return found

    def set_ad_table(self, name: str, table: Counts) -> None:
        self.tables[name.removeprefix(f"{self.NAME}.")] = table

    def saved(self) -> dict[str, Counts]:
        return {f"{self.NAME}.{name}": self.tables[name] for name in self.TABLES if name in self.tables}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        part = cls(periods)
        for name, declared in cls.TABLES.items():
            table = saved.pop(f"{cls.NAME}.{name}", None)
            if table is None:
                continue
            if not declared.fits(table, len(periods.starts)):
                raise ValueError(f"a table {cls.NAME}.{name} of the wrong shape")
            if Axis.ADS in declared.axes:
                part.tables[name] = with_ads_moved(table, places, ads, declared.axes.index(Axis.ADS))
            else:
                part.tables[name] = table.copy()
        return part if part.tables else None

    def _names_by_period(self) -> list[str]:
        return [name for name in self.tables if self.TABLES[name].is_by_period]
