"""Gives the cells of a CSV file, a sheet or a Parquet file as text, in pieces whose rows are numbered from 0."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import IO

import chardet
import pandas as pd
import pyarrow.parquet
from python_calamine import CalamineWorkbook, CellError
from xopen import xopen

from adbandit._errors import AdbanditError

MAX_ROWS, MAX_TEXT_BYTES, MAX_WORKBOOK_BYTES = 50_000_000, 4 << 30, 512 << 20
CELLS_AT_ONCE, HEAD_BYTES, HEAD_ROWS = 600_000, 1 << 20, 200
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def csv_pieces(path: Path) -> Iterator[pd.DataFrame]:
    with xopen(path, "rb", threads=0) as file:
        head = file.read(HEAD_BYTES)
        if file.seek(MAX_TEXT_BYTES) and file.read(1):
            raise AdbanditError(f"{path} holds more than the limit of {MAX_TEXT_BYTES >> 30} GiB of text.")
    with xopen(path, "rb", threads=0) as file:
        telling = head if b"\0" in head else _first_accents(file) or head
    encoding = chardet.detect(telling, include_encodings=ENCODINGS)["encoding"]
    if not encoding or "\0" in (text := head.decode(encoding, "replace")):
        raise AdbanditError(f"{path} holds control characters, so it is not CSV. Is it .xlsx or .parquet?")
    lines = io.StringIO(text, newline="").readlines()[:HEAD_ROWS]
    # The separator that gives the most rows one width. Commas come last, since they also mark decimals.
    widths = {mark: Counter(map(len, csv.reader(lines, delimiter=mark, skipinitialspace=True))) for mark in "\t;|,"}
    mark = max(widths, key=lambda mark: max((rows for width, rows in widths[mark].items() if width > 1), default=0))
    columns = range(max(widths[mark], default=0) + 1)
    with xopen(path, "rb", threads=0) as file, io.TextIOWrapper(file, encoding) as stream:
        yield from pd.read_csv(
            stream,
            sep=mark,
            names=columns,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(HEAD_ROWS, CELLS_AT_ONCE // len(columns)),
        )


def _first_accents(file: IO[bytes]) -> bytes:
    """The first lines that are not ASCII. Only they tell UTF-8 from Windows-1252, and they may come late."""
    while block := file.read(HEAD_BYTES) + file.readline(HEAD_BYTES):
        if not block.isascii():
            return b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    return b""


def open_workbook(path: Path) -> CalamineWorkbook:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise AdbanditError(f"{path} unpacks past the limit of {MAX_WORKBOOK_BYTES >> 20} MiB. Save it as CSV.")
    return CalamineWorkbook.from_path(path)


def sheet_cells(workbook: CalamineWorkbook, name: str) -> pd.DataFrame:
    rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False, preserve_errors=True)
    return pd.DataFrame([list(map(_as_text, row)) for row in rows], dtype=str)


def parquet_pieces(path: Path) -> Iterator[pd.DataFrame]:
    with pyarrow.parquet.ParquetFile(path) as file:
        names, done = [column.name for column in file.schema_arrow if not column.type.num_fields], 1
        if file.metadata.num_rows > MAX_ROWS:
            raise AdbanditError(f"{path} is over the limit of {MAX_ROWS:,} rows.")
        for batch in file.iter_batches(CELLS_AT_ONCE // max(len(names), 1), columns=names):
            piece = pd.DataFrame(dict(enumerate(map(_column_as_text, batch.columns))))
            piece.index, done = pd.RangeIndex(done, done + len(piece)), done + len(piece)
            yield pd.concat([pd.DataFrame([names]), piece]) if piece.index[0] == 1 else piece


def _column_as_text(column: pyarrow.Array) -> "pd.Series[str]":
    try:
        texts: pd.Series[str] = column.cast("string").to_pandas()
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError):  # Such as ids that are stored as bytes.
        texts = pd.Series(list(map(_as_text, column.to_pylist())), dtype=str)
    return texts


def _as_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if type(cell) is date:  # A time at midnight arrives as a date.
        return str(datetime.combine(cell, time()))
    return "" if cell is None else str(cell)
