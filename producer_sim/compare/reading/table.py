"""A file becomes a table of text: CSV, gzipped CSV, a workbook or Parquet."""

import csv
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from python_calamine import CalamineError

from adbandit._errors import AdbanditError
from consumer.config.files import readable, some_of, suggest
from policies.counts.evidence import Flags
from producer_sim.compare.reading.formats import (
    HEAD_ROWS,
    MAX_ROWS,
    csv_pieces,
    open_workbook,
    parquet_pieces,
    sheet_cells,
)
from producer_sim.compare.reading.values import count, each, meaning_of, number, plain, tidy

LONG = 250_000  # In cells.
LISTED_LINES = 10  # In a note.
LINES_PER_SOURCE = 100_000_000  # A table of several files or sheets numbers each one's lines from a multiple of this.


class Caveat(str):
    """A note on something that could change the answer."""

    __slots__ = ()


class SeveralSheets(AdbanditError):
    def __init__(self, path: Path, sheets: list[str]) -> None:
        super().__init__(
            f"{path} has tables in the sheets {some_of(sheets)}. Choose one with --sheet, or repeat it to join several."
        )
        self.sheets = sheets


class Refusal(AdbanditError):
    """It is about the file as a whole, and lists its columns."""


@dataclass
class Table:
    """Its pieces have a numbered column for each name, and are indexed by line."""

    path: Path
    names: list[str] = field(default_factory=list)  # Empty where the file gives none.
    line: int = 0  # Of the header, or 0 if there is none.
    sample: pd.DataFrame = field(default_factory=pd.DataFrame)  # The first piece.
    pieces: Iterator[pd.DataFrame] = field(default_factory=lambda: iter(()))
    notes: list[str] = field(default_factory=list)
    has_values: bool = False  # Most values are blank, so a row of data may be as short as a remark.
    sources: list[str] = field(default_factory=list)  # If there are several, the last column holds their names.
    currencies: set[str] = field(default_factory=set)  # That its values name.
    unearned: set[int] = field(default_factory=set)  # Columns that are named as revenue, but hold only zeros.
    _noted: dict[str, tuple[int, list[int], int]] = field(default_factory=dict)  # Its note, first lines and count.

    @property
    def is_long(self) -> bool:
        """If not, the sample is all of it."""
        return self.sample.size > LONG

    def distinct(self, at: int) -> list[str]:
        """Some of a column's values."""
        return self.sample[at].unique()[:500].tolist()

    def label(self, at: int) -> str:
        return self.names[at] or f"column {at + 1}"

    def error(self, line: int, problem: str) -> AdbanditError:
        where = f"Line {self.place(line)}" if self.sources else f"{self.path}, line {line}"
        return AdbanditError(f"{where}: {problem}")

    def place(self, line: int) -> str:
        source, line = divmod(int(line), LINES_PER_SOURCE)
        return f"{line} of {self.sources[source]!r}" if self.sources else str(line)

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"{some_of(self.sources) if self.sources else self.path}: {problem} {self.columns_in_words}")

    @property
    def columns_in_words(self) -> str:
        return f"Its columns are {some_of(list(map(repr, self.names)), 40)}."

    def note_once(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        self.note_once(Caveat(text))

    def skip(self, what: str, lines: Collection[int]) -> None:
        self.note(f"Skipped {what}", lines)

    def note(self, what: str, lines: Collection[int], matters: bool = False) -> None:
        """Keeps one note for each thing done, however many pieces it was done in."""
        if not len(lines):
            return
        at, first_lines, total = self._noted.get(what, (len(self.notes), [], 0))
        first_lines = sorted([*first_lines, *islice(lines, LISTED_LINES)])[:LISTED_LINES]
        total += len(lines)
        self._noted[what] = at, first_lines, total
        listed = ", ".join(map(self.place, first_lines))
        if total > LISTED_LINES:
            listed += f" and {total - LISTED_LINES:,} more"
        text = f"{what} on {'lines' if total > 1 else 'line'} {listed}."
        self.notes[at : at + 1] = [Caveat(text) if matters else text]


def read_table(path: Path, sheet: str | None = None, expected: Collection[str] = (), has_values: bool = False) -> Table:
    """`expected` are names that the header is known to hold."""
    table, known = Table(path, has_values=has_values), set(map(plain, expected))
    pieces = _pieces(table, sheet, known)
    if (first := next((piece for piece in pieces if len(piece)), None)) is None:
        raise AdbanditError(f"{path} is empty.")
    rows = first[:HEAD_ROWS].to_numpy().tolist()
    at = _header_row(rows, known)
    table.skip("the title", first.index[:at])
    if all(0 <= number(cell) <= 1 for cell in rows[at] if cell) and not _recognised(rows[at], known):
        if at and (named := sum(map(bool, rows[at - 1]))) > 1:
            problem = f"the header names {named} columns, but the rows have {sum(map(bool, rows[at]))}."
            raise table.error(first.index[at - 1], problem)
        names = [""] * len(rows[at])
    else:
        names, table.line, at = rows[at], first.index[at], at + 1
    width = 1 + max(column for row in rows[max(at - 1, 0) : at + 1] for column, cell in enumerate(row) if cell)
    table.names = list(map(tidy, names[:width]))
    body = (_data_rows(table, piece, names[:width]) for piece in chain([first[at:]], pieces))
    if not len(sample := next(body)):
        raise table.error(table.line, "there are no rows below the header.")
    table.sample, table.pieces = sample, chain([sample], body)
    return table


def _pieces(table: Table, sheet: str | None, known: set[str]) -> Iterator[pd.DataFrame]:
    path = table.path
    try:
        with readable(path):
            for raw in _raw_pieces(table, sheet, known):
                if len(raw) and raw.index[-1] > MAX_ROWS:
                    raise AdbanditError(f"{path} is over the limit of {MAX_ROWS:,} rows.")
                piece = pd.DataFrame({at: raw[name].fillna("").str.strip() for at, name in enumerate(raw)})
                yield piece.set_axis(piece.index + 1)[(piece != "").any(axis=1).to_numpy()]
    except (ValueError, EOFError, csv.Error, zipfile.BadZipFile, CalamineError, pyarrow.ArrowException) as error:
        raise AdbanditError(f"{path} cannot be read as a table: {str(error).split('C error: ')[-1].strip()}") from None


def _raw_pieces(table: Table, sheet: str | None, known: set[str]) -> Iterator[pd.DataFrame]:
    suffix = table.path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".ods"):
        return _sheet(table, sheet, known)
    if suffix in (".parquet", ".pq"):
        return parquet_pieces(table.path)
    return csv_pieces(table.path)


def _sheet(table: Table, wanted: str | None, known: set[str]) -> Iterator[pd.DataFrame]:
    with open_workbook(table.path) as workbook:
        names = workbook.sheet_names
        if wanted is not None and wanted not in names:
            raise AdbanditError(f"{table.path} has no sheet {wanted!r}. {suggest(wanted, names)}")
        sheets = {name: sheet_cells(workbook, name) for name in names if wanted in (None, name)}
    if wanted is None:
        tops = {name: sheet[:HEAD_ROWS].to_numpy().tolist() for name, sheet in sheets.items() if min(sheet.shape) > 1}
        fitting = [name for name, top in tops.items() if any(_recognised(row, known) for row in top)] or list(tops)
        if len(fitting) > 1:
            raise SeveralSheets(table.path, fitting)
        wanted = (fitting or names)[0]
        if len(sheets) > 1:
            table.notes.append(f"Read only the sheet {wanted!r}.")
    yield sheets[wanted].loc[:, (sheets[wanted] != "").any().cummax()]  # A table may start in any column.


def _recognised(row: list[str], known: set[str]) -> int:
    """How many kinds of column this row names, if it is more than one."""
    kinds = {plain(cell) if plain(cell) in known else meaning_of(cell).kind for cell in row if cell} - {""}
    return len(kinds) if len(kinds) > 1 else 0


def _header_row(rows: list[list[str]], known: set[str]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(cells for cells in reversed(filled) if cells > 1).most_common(1)
    if not usual:
        return 0
    scores = [_recognised(row, known) for row in rows[:50]]
    if max(scores):
        return scores.index(max(scores))
    at = next(at for at, cells in enumerate(filled) if cells >= max(2, usual[0][0] - 1))  # An index has no name.
    # A title can be as wide as a narrow table, as in `Exported,2026`. The header is then the last row of words.
    while at + 2 < len(rows) and filled[at + 1] >= usual[0][0] and np.isnan(list(map(number, rows[at + 1]))).all():
        if filled[at] >= filled[at + 1] and np.isnan(list(map(number, rows[at]))).all() and rows[at][0][-1:] != ":":
            break
        at += 1
    return at


def _data_rows(table: Table, piece: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    width, filled = len(header), (piece != "").to_numpy()
    if width < 2:
        raise AdbanditError(f"{table.path} has one column. Separate at least two with commas, semicolons or tabs.")
    if len(wide := np.flatnonzero(filled[:, width:].any(axis=1))):
        columns = np.flatnonzero(filled[wide[0]])[-1] + 1
        raise table.error(piece.index[wide[0]], f"there are {columns} columns, but {width} in the first row.")
    piece = piece.iloc[:, :width]
    again = (piece[0] == header[0]).to_numpy() & (piece[1] == header[1]).to_numpy() & any(header)
    again[again] = (piece[again] == header).all(axis=1)  # Files joined end to end.
    table.skip("the repeated header", piece.index[again])
    return _without_footer(table, piece[~again], filled[~again])


def _without_footer(table: Table, piece: pd.DataFrame, filled: Flags) -> pd.DataFrame:
    """A remark has one or two cells, unlike those in their columns: `Kite,` is data if other rows begin with Kite."""
    remark = np.count_nonzero(filled[:, min(2, piece.shape[1] - 1) :], axis=1) == 0
    if not remark.any():
        return piece
    short, full = piece[remark], piece[~remark]
    stretch = np.cumsum(np.diff(piece.index, prepend=0) > 1)  # Empty rows divide the stretches.
    alone, apart = short[1] == "", stretch[remark] > stretch[~remark].max(initial=0)
    label = ~short[0].isin(full[0]) & (short[0] != "") & np.isnan(each(short[0], count))
    value = ~short[1].isin(full[1]) & (apart | short[0].str.endswith(":") | np.isnan(each(short[1], count)))
    is_above_a_gap = np.append(~filled[1:, 0], False)[remark]
    label &= ~(alone & is_above_a_gap)  # It heads a group, as in a pivot table.
    if table.has_values:
        label &= ~short[0].duplicated(keep=False)
        value &= ~short[1].duplicated(keep=False)
    remark[remark] = label & (alone | value & np.isnan(each(short[0], number)) & (len(full) > 0))
    footer = np.logical_and.accumulate(remark[::-1])[::-1]
    if len(early := piece.index[remark & ~footer & ~filled[:, 1]]):
        raise table.error(early[0], f"expected {piece.shape[1]} columns, but there is only one.")
    table.skip("the note", piece.index[footer])
    return piece[~footer]
