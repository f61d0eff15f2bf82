"""Where a history keeps the columns of ads that were removed a while ago, so that they cost next to nothing.

Such a history's tables have a column for each ad that it has kept, and a last one, the pool, with the sum of all the
others. What each of those had is on the shelf, compressed, and comes back exactly. columns.py moves ads to and fro.

Which ticks the cells have depends on when events were added. What they add up to in the history's periods does not.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from policies.counts.cells import AdCells
from policies.counts.compressed import packed, unpacked
from policies.counts.evidence import Counts, Flags
from policies.counts.keyed import KeyedCounts
from policies.counts.tables import grown

BLOCK_BITS = 4  # The ads whose places differ only in so many bits are compressed together.
AD_SHIFT = 56  # Within a block, an ad stands above a cell's key.
PREFIX = "shelf/"
AMOUNTS = "="  # A block has each table's keys under its name, and its amounts under the name with this after it.
# The names of a history's own counts, and of two tables of parts/sales.py.
BASE_TABLE, SALES_TABLE, AFTER_VIEW_TABLE = "counts", "sales.by_period", "sales.after_view"
# The tables whose sums over time are at hand for every ad, each with its first column in `Shelf.totals`.
SUMMED = {BASE_TABLE: 0, SALES_TABLE: 2, AFTER_VIEW_TABLE: 6}
SUMMED_COLUMNS = 9

ByTable = dict[str, AdCells]


class Layer(NamedTuple):
    """Of a block. The sum of two shelves has the layers of both, so that it costs nothing until it is read."""

    sign: int
    data: bytes


class Shelf:
    def __init__(self, kept: Counts, ads: int) -> None:
        self.kept = kept  # The places of the ads that have a column, rising.
        self.ads = ads  # How many places there are in all.
        self.totals = KeyedCounts()  # By place.
        self._blocks: dict[int, tuple[Layer, ...]] = {}

    def __deepcopy__(self, memo: object) -> "Shelf":
        copy = Shelf(self.kept, self.ads)
        copy.totals.keys, copy.totals.counts = self.totals.keys, self.totals.counts.copy()
        copy._blocks = dict(self._blocks)
        return copy

    @property
    def pool(self) -> int:
        """Its column."""
        return len(self.kept)

    def columns_of(self, places: Counts) -> Counts:
        columns = self.kept.searchsorted(places)
        return np.where(np.append(self.kept, -1)[columns] == places, columns, self.pool)

    def is_pooled(self, places: Counts) -> Flags:
        return self.columns_of(places) == self.pool

    def sums(self, name: str, rows: int) -> Counts:
        """Of one of SUMMED, by its second axis and place."""
        sums = np.zeros((rows, self.ads), np.int64)
        sums[:, self.totals.keys] = grown(self.totals.counts, (0, SUMMED_COLUMNS)).T[SUMMED[name] :][:rows]
        return sums

    def put(self, tables: Mapping[str, AdCells]) -> None:
        self._count(tables, 1)
        by_block: dict[int, ByTable] = defaultdict(dict)
        for name, cells in tables.items():
            cells = cells.pick(cells.ads.argsort(kind="stable"))
            blocks, firsts, sizes = np.unique(cells.ads >> BLOCK_BITS, return_index=True, return_counts=True)
            for block, first, size in zip(blocks.tolist(), firsts.tolist(), sizes.tolist(), strict=True):
                by_block[block][name] = cells.pick(slice(first, first + size))
        for block, added in by_block.items():
            self._write(block, _joined([self._read(block), added]))

    def take(self, places: Counts) -> ByTable:
        """Removes all that it has of those ads, and returns it."""
        taken = []
        for block in sorted(self._blocks.keys() & set((places >> BLOCK_BITS).tolist())):
            is_wanted = np.isin(np.arange(1 << BLOCK_BITS) + (block << BLOCK_BITS), places)
            tables = self._read(block)
            chosen = {name: is_wanted[cells.ads - (block << BLOCK_BITS)] for name, cells in tables.items()}
            taken.append({name: cells.pick(chosen[name]) for name, cells in tables.items()})
            self._write(block, {name: cells.pick(~chosen[name]) for name, cells in tables.items()})
        tables = _joined(taken)
        self._count(tables, -1)
        self.totals.drop_empty_rows()
        return tables

    def include(self, other: "Shelf", factor: int) -> None:
        self.totals.add_rows(other.totals.keys, factor * other.totals.counts)
        for block, layers in other._blocks.items():
            signed = (Layer(factor * sign, data) for sign, data in layers)
            self._blocks[block] = (*self._blocks.get(block, ()), *signed)

    def join_layers(self) -> None:
        for block in [block for block, layers in self._blocks.items() if len(layers) > 1]:
            self._write(block, self._read(block))
        self.totals.drop_empty_rows()

    def rewrite(self, change: Callable[[ByTable], ByTable]) -> None:
        """The change must leave the tables in SUMMED as they are."""
        for block in list(self._blocks):
            self._write(block, change(self._read(block)))

    def with_places(self, places: Counts) -> "Shelf":
        """`places` says where each of its ads goes."""
        places = places[: self.ads]
        if np.array_equal(places, np.arange(self.ads)):
            return self
        moved = Shelf(np.sort(places[self.kept]), int(places.max()) + 1)
        for block in self._blocks:
            moved.put({name: cells._replace(ads=places[cells.ads]) for name, cells in self._read(block).items()})
        return moved

    def saved(self) -> dict[str, Counts]:
        layers = [(block, *layer) for block in sorted(self._blocks) for layer in self._blocks[block]]
        index = np.array([(block, sign, len(data)) for block, sign, data in layers], np.int64).reshape(-1, 3)
        data = b"".join(data for *_, data in layers)
        tables = {
            "places": np.append(self.kept, self.ads),
            "totals": self.totals.as_table(),
            "index": index,
            "data": np.frombuffer(data + bytes(-len(data) % 8), np.int64),
        }
        tables["checksum"] = np.array([_checksum(tables.values())])
        return {PREFIX + name: table for name, table in tables.items()}

    @classmethod
    def take_saved(cls, saved: dict[str, Counts]) -> Self | None:
        """Raises ValueError if its tables are damaged, which would otherwise show only when an ad returns."""
        if not is_among(saved):
            return None
        tables = [saved.pop(PREFIX + name) for name in ("places", "totals", "index", "data")]
        if [_checksum(tables)] != saved.pop(PREFIX + "checksum").tolist():
            raise ValueError("counts of removed ads that are not whole")
        places, totals, index, data = tables
        shelf = cls(places[:-1].copy(), int(places[-1]))
        shelf.totals = KeyedCounts.from_table(totals, SUMMED_COLUMNS, None)
        whole, start = data.tobytes(), 0
        for block, sign, size in index.tolist():
            shelf._blocks[block] = (*shelf._blocks.get(block, ()), Layer(sign, whole[start : start + size]))
            start += size
        return shelf

    def _count(self, tables: Mapping[str, AdCells], factor: int) -> None:
        for name, first_column in SUMMED.items():
            if cells := tables.get(name):
                self.totals.add(cells.ads, first_column + cells.along(0), factor * cells.amounts)

    def _read(self, block: int) -> ByTable:
        return _joined(_decoded(block, layer) for layer in self._blocks.get(block, ()))

    def _write(self, block: int, tables: Mapping[str, AdCells]) -> None:
        arrays = {}
        for name, cells in sorted(tables.items()):
            within_block = cells.ads - (block << BLOCK_BITS)
            keys = (within_block << AD_SHIFT) | cells.keys
            order = keys.argsort(kind="stable")
            firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            amounts = np.add.reduceat(cells.amounts[order], firsts)
            if amounts.any():
                steps = np.diff(keys[order[firsts[amounts != 0]]], prepend=0)  # They compress better than the keys.
                arrays[name], arrays[name + AMOUNTS] = steps, amounts[amounts != 0]
        if arrays:
            self._blocks[block] = (Layer(1, packed(arrays)),)
        else:
            self._blocks.pop(block, None)


def is_among(saved: Mapping[str, object]) -> bool:
    """Whether these are the tables of a history that has a shelf."""
    return PREFIX + "places" in saved


def kept_in(saved: Mapping[str, Counts]) -> Counts:
    """The places of the ads that have a column, for a history that has a shelf."""
    return saved[PREFIX + "places"][:-1]


def _decoded(block: int, layer: Layer) -> ByTable:
    arrays, tables = unpacked(layer.data), {}
    for name in [name for name in arrays if not name.endswith(AMOUNTS)]:
        keys = arrays[name].cumsum()
        ads = (keys >> AD_SHIFT) + (block << BLOCK_BITS)
        tables[name] = AdCells(ads, keys & (1 << AD_SHIFT) - 1, layer.sign * arrays[name + AMOUNTS])
    return tables


def _joined(parts: Iterable[Mapping[str, AdCells]]) -> ByTable:
    by_name: dict[str, list[AdCells]] = defaultdict(list)
    for tables in parts:
        for name, cells in tables.items():
            by_name[name].append(cells)
    return {
        name: AdCells._make(map(np.concatenate, zip(*pieces, strict=True))) if len(pieces) > 1 else pieces[0]
        for name, pieces in by_name.items()
    }


def _checksum(tables: Iterable[Counts]) -> int:
    return xxh3_64_intdigest(b"".join(table.tobytes() for table in tables)) >> 1
