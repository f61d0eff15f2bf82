"""A file becomes a table of text: CSV, gzipped CSV, a workbook or Parquet."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import pyarrow.parquet
from python_calamine import CalamineError
from xopen import xopen

from adbandit._errors import AdbanditError
from consumer.config.files import readable, some_of, suggest
from policies.counts.evidence import Flags
from producer_sim.compare.reading.values import count, each, meaning_of, number, plain, tidy

MAX_ROWS, MAX_TEXT_BYTES, MAX_WORKBOOK_BYTES = 50_000_000, 4 << 30, 512 << 20
CELLS_AT_ONCE, HEAD_BYTES, HEAD_ROWS = 600_000, 1 << 20, 200
LONG = 250_000  # In cells.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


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
    currencies: set[str] = field(default_factory=set)  # That its values name.
    _noted: dict[str, tuple[int, list[int], int]] = field(default_factory=dict)  # Its note, first lines and count.

    @property
    def is_long(self) -> bool:
        """If not, the sample is all of it."""
        return self.sample.size > LONG

    def error(self, line: int, problem: str) -> AdbanditError:
        return AdbanditError(f"{self.path}, line {line}: {problem}")

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"{self.path}: {problem} {self.columns_in_words}")

    @property
    def columns_in_words(self) -> str:
        return f"Its columns are {some_of(list(map(repr, self.names)), 40)}."

    def note_once(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def skip(self, what: str, lines: Collection[int]) -> None:
        self.note(f"Skipped {what}", lines)

    def note(self, what: str, lines: Collection[int]) -> None:
        """Keeps one note for each thing done, however many pieces it was done in."""
        if len(lines):
            at, first, size = self._noted.get(what, (len(self.notes), [], 0))
            _, first, size = self._noted[what] = at, sorted([*first, *islice(lines, 10)])[:10], size + len(lines)
            listed = ", ".join(map(str, first))
            if size > 10:
                listed += f" and {size - 10:,} more"
            self.notes[at : at + 1] = [f"{what} on line{'s' * (size > 1)} {listed}."]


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
    path, kind = table.path, table.path.suffix.lower()
    workbook = kind in (".xlsx", ".xlsm", ".ods")
    try:
        with readable(path):
            for raw in (
                _sheet(table, sheet, known)
                if workbook
                else _parquet(path)
                if kind in (".parquet", ".pq")
                else _csv(path)
            ):
                if len(raw) and raw.index[-1] > MAX_ROWS:
                    raise AdbanditError(f"{path} is over the limit of {MAX_ROWS:,} rows.")
                piece = pd.DataFrame({at: raw[name].fillna("").str.strip() for at, name in enumerate(raw)})
                yield piece.set_axis(piece.index + 1)[(piece != "").any(axis=1).to_numpy()]
    except (ValueError, EOFError, csv.Error, zipfile.BadZipFile, CalamineError, pyarrow.ArrowException) as error:
        raise AdbanditError(f"{path} cannot be read as a table: {str(error).split('C error: ')[-1].strip()}") from None


def _csv(path: Path) -> Iterator[pd.DataFrame]:
    with xopen(path, "rb", threads=0) as file:
        head = file.read(HEAD_BYTES)
        if file.seek(MAX_TEXT_BYTES) and file.read(1):
            raise AdbanditError(f"{path} holds more than the limit of {MAX_TEXT_BYTES >> 30} GiB of text.")
    encoding = chardet.detect(head, include_encodings=ENCODINGS)["encoding"]
    if not encoding or "\0" in (text := head.decode(encoding, "replace")):
        raise AdbanditError(f"{path} holds control characters, so it is not CSV. Is it .xlsx or .parquet?")
    lines = io.StringIO(text, newline="").readlines()[:HEAD_ROWS]
    # The separator that gives the most rows one width. Commas come last, since they also mark decimals.
    widths = {mark: Counter(map(len, csv.reader(lines, delimiter=mark, skipinitialspace=True))) for mark in "\t;|,"}
    mark = max(widths, key=lambda mark: max((rows for width, rows in widths[mark].items() if width > 1), default=0))
    columns = range(max(widths[mark], default=0) + 1)
    with xopen(path, "rb", threads=0) as file:
        yield from pd.read_csv(
            io.TextIOWrapper(file, encoding),
            sep=mark,
            names=columns,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(HEAD_ROWS, CELLS_AT_ONCE // len(columns)),
        )


def _sheet(table: Table, wanted: str | None, known: set[str]) -> Iterator[pd.DataFrame]:
    with zipfile.ZipFile(table.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise AdbanditError(
                f"{table.path} unpacks past the limit of {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV."
            )
    sheets = pd.read_excel(table.path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    if wanted is None:
        tables = {name: sheet[:HEAD_ROWS].fillna("") for name, sheet in sheets.items() if min(sheet.shape) > 1}
        fitting = [
            name for name, top in tables.items() if any(_recognised(row, known) for row in top.to_numpy().tolist())
        ]
        if len(names := fitting or list(tables)) > 1:
            raise AdbanditError(f"{table.path} has tables in the sheets {some_of(names)}. Choose one with --sheet.")
        wanted = (names or list(sheets))[0]
    if wanted not in sheets:
        raise AdbanditError(f"{table.path} has no sheet {wanted!r}. {suggest(wanted, list(sheets))}")
    if len(sheets) > 1:
        table.notes.append(f"Read only the sheet {wanted!r}.")
    yield sheets[wanted].loc[:, (sheets[wanted].fillna("") != "").any().cummax()]  # A table may start in any column.


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    with pyarrow.parquet.ParquetFile(path) as file:
        names, done = [column.name for column in file.schema_arrow if not column.type.num_fields], 1
        if file.metadata.num_rows > MAX_ROWS:
            raise AdbanditError(f"{path} is over the limit of {MAX_ROWS:,} rows.")
        for batch in file.iter_batches(CELLS_AT_ONCE // max(len(names), 1), columns=names):
            piece = pd.DataFrame(dict(enumerate(column.cast("string").to_pandas() for column in batch.columns)))
            piece.index, done = pd.RangeIndex(done, done + len(piece)), done + len(piece)
            yield pd.concat([pd.DataFrame([names]), piece]) if piece.index[0] == 1 else piece


def _recognised(row: list[str], known: set[str]) -> int:
    """How many kinds of column this row names, if it is more than one."""
    kinds = {plain(cell) if plain(cell) in known else meaning_of(cell)[0] for cell in row if cell} - {""}
    return len(kinds) * (len(kinds) > 1)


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
    if table.has_values:
        label &= ~short[0].duplicated(keep=False)
        value &= ~short[1].duplicated(keep=False)
    remark[remark] = label & (alone | value & np.isnan(each(short[0], number)) & (len(full) > 0))
    footer = np.logical_and.accumulate(remark[::-1])[::-1]
    if len(early := piece.index[remark & ~footer & ~filled[:, 1]]):
        raise table.error(early[0], f"expected {piece.shape[1]} columns, but there is only one.")
    table.skip("the note", piece.index[footer])
    return piece[~footer]
