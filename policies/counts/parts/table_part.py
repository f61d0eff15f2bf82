"""The usual kind of part: one that declares the axes of its tables. draws.py is a short example."""

from collections.abc import Callable
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Self

from policies.counts.cells import AdTable
from policies.counts.evidence import Counts, Flags
from policies.counts.parts.part import Part
from policies.counts.periods import Periods
from policies.counts.tables import grown, regrouped, with_ads_moved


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
