"""Moves a history's ads between the columns of its tables and its shelf. No count is lost on the way."""

from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import numpy as np

from policies.counts.cells import AdTable
from policies.counts.churn.shelf import BASE_TABLE, ByTable, Shelf
from policies.counts.evidence import Counts, Flags
from policies.counts.parts.days import Days
from policies.counts.parts.part import Missing

if TYPE_CHECKING:
    from policies.counts.history import History

SomeHistory = TypeVar("SomeHistory", bound="History")


class PooledEvents(NamedTuple):
    """The events of a batch that the pool has gained, and that the shelf must therefore gain too.

    They are counted in a small history of their own, which has only the ads in `places`.
    """

    shelf: Shelf
    chosen: Flags  # Among the batch.
    places: Counts
    ads: Counts  # Of the chosen events, as the small history numbers them.
    missing: Missing | None  # The same.

    @classmethod
    def among(cls, shelf: Shelf | None, ads: Counts, missing: Missing | None) -> Self | None:
        """Those whose ad is in the pool, or for which one in the pool was missing. None if there are none."""
        if not shelf:
            return None
        chosen = shelf.is_pooled(ads)
        if missing:
            chosen |= missing.flags[:, shelf.is_pooled(missing.ads)].any(axis=1)
        if not chosen.any():
            return None
        places = np.union1d(ads[chosen], missing.ads) if missing else np.unique(ads[chosen])
        if missing:
            missing = missing.pick(chosen)._replace(ads=places.searchsorted(missing.ads))
        return cls(shelf, chosen, places, places.searchsorted(ads[chosen]), missing)

    def put_on_shelf(self, counted: "History") -> None:
        """Takes the small history."""
        columns = np.flatnonzero(self.shelf.is_pooled(self.places))
        self.shelf.put(_cells_of(counted, columns, self.places[columns]))


def lay_out(history: "History", kept: Counts, ads: int) -> None:
    """Afterwards the ads in these places have a column, and the others among so many are in the pool."""
    before = history.kept
    if ads == history.ads and np.array_equal(before, kept):
        return
    shelf = history.shelf or Shelf(before, ads)
    leaving = np.flatnonzero(~np.isin(before, kept))
    returning = shelf.take(np.setdiff1d(kept, before))
    shelf.put(_cells_of(history, leaving, before[leaving]))
    shelf.kept, shelf.ads = kept, ads
    move_columns(history, np.append(shelf.columns_of(before), shelf.pool), shelf.pool + 1)
    _take_from_pool(history, shelf, returning)
    history.shelf = shelf
    if len(kept) == ads:
        history.shelf = None
        for name, each in _ad_tables(history).items():
            _set_table(history, name, each.table.take(range(ads), each.axis))


def laid_out(history: SomeHistory, kept: Counts, ads: int) -> SomeHistory:
    """The same for reading, which leaves the history as it is. They may share tables."""
    if ads == history.ads and np.array_equal(history.kept, kept):
        return history
    parts = {kind: part if kind is Days else deepcopy(part) for kind, part in history.parts.items()}
    copy = replace(history, parts=parts, shelf=deepcopy(history.shelf))
    lay_out(copy, kept, ads)
    return copy


def move_columns(history: "History", into: Counts, width: int) -> None:
    for name, each in _ad_tables(history).items():
        _set_table(history, name, each.moved(into, width))


def _cells_of(history: "History", columns: Counts, places: Counts) -> ByTable:
    """Of these columns, which stand for the ads in these places."""
    if not len(columns):
        return {}
    return {name: each.cells(columns, places) for name, each in _ad_tables(history).items()}


def _take_from_pool(history: "History", shelf: Shelf, returning: ByTable) -> None:
    if not returning:
        return
    # In the difference of two histories, a period may have been dropped because its pool came to nothing.
    tables = _ad_tables(history)
    by_period = [name for name in returning if name in tables and tables[name].starts is history.starts]
    for name in by_period:
        history.open_periods(np.unique(returning[name].ticks))
    for name, each in _ad_tables(history).items():
        if cells := returning.get(name):
            each = each._replace(table=each.with_cells(cells, shelf.columns_of(cells.ads)))
            table = each.with_cells(cells._replace(amounts=-cells.amounts), np.full(len(cells.ads), shelf.pool))
            _set_table(history, name, table)


def _ad_tables(history: "History") -> dict[str, AdTable]:
    tables = {BASE_TABLE: AdTable(history.counts, 2, history.starts)}
    for part in history.parts.values():
        tables |= part.ad_tables(history.periods)
    return tables


def _set_table(history: "History", name: str, table: Counts) -> None:
    if name == BASE_TABLE:
        history.counts = table
    for part in history.parts.values():
        if name in part.ad_tables(history.periods):
            part.set_ad_table(name, table)
