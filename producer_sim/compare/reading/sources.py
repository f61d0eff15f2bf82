"""Several files or sheets become one table, with a last column that says where each row is from."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd

from adbandit._errors import AdbanditError
from consumer.config.files import some_of
from producer_sim.compare.reading.formats import MAX_ROWS
from producer_sim.compare.reading.overlaps import NAME_ADS, Overlaps
from producer_sim.compare.reading.table import LINES_PER_SOURCE, SeveralSheets, Table, read_table
from producer_sim.compare.reading.values import meaning_of, plain

MAY_NAME_ADS = (*NAME_ADS, "campaign")


def read_sources(paths: Sequence[Path], sheets: Sequence[str], expected: Collection[str], has_values: bool) -> Table:
    """The last two are as for `read_table`."""

    def read(path: Path, sheet: str | None) -> Table:
        return read_table(path, sheet, expected, has_values)

    if len(paths) > 1 and len(sheets) > 1:
        raise AdbanditError("Give either several files or several sheets of one file.")
    if len({path.resolve() for path in paths}) < len(paths) or len(set(sheets)) < len(sheets):
        raise AdbanditError("A file or a sheet is given twice.")
    sheet = sheets[0] if sheets else None
    if len(paths) > 1:
        return _stacked((read(path, sheet) for path in paths), "file", _file_labels(paths))
    [path] = paths
    if len(sheets) > 1:
        return _stacked((read(path, name) for name in sheets), "sheet", sheets)
    try:
        return read(path, sheet)
    except SeveralSheets as question:
        try:
            tables = [read(path, name) for name in question.sheets]
        except AdbanditError:
            raise question from None
        if not _hold_one_ad_each(tables, expected):
            raise
        return _stacked(tables, "sheet", question.sheets)


def _file_labels(paths: Sequence[Path]) -> list[str]:
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _hold_one_ad_each(tables: list[Table], expected: Collection[str]) -> bool:
    """Sheets that list several ads may repeat each other's rows, so only the user can say to add them up."""
    names = tables[0].names
    if any(sorted(_headers(table)) != sorted(_headers(tables[0])) for table in tables):
        return False
    has_outcome = bool(expected) or any(meaning_of(name).kind in ("clicks", "event") for name in names)
    return has_outcome and not any(
        table.sample[at].nunique() > 1
        for table in tables
        for at, name in enumerate(table.names)
        if meaning_of(name).kind in MAY_NAME_ADS
    )


def _headers(table: Table) -> list[tuple[str, int]]:
    """Each column's name, and how many before it have the same."""
    names = list(map(plain, table.names))
    return [(name, names[:at].count(name)) for at, name in enumerate(names)]


def _stacked(tables: Iterable[Table], kind: str, labels: Sequence[str]) -> Table:
    """The sample holds as many of the sources as it takes to make it long."""
    tables = iter(tables)
    first = next(tables)
    name = f"input {kind}" if kind in map(plain, first.names) else kind
    stack = Table(first.path, [*first.names, name], first.line, has_values=first.has_values, sources=list(labels))
    pieces = _pieces(stack, first, chain([first], tables))
    head: list[pd.DataFrame] = []
    for piece in pieces:
        head.append(piece)
        stack.sample = pd.concat(head)
        if stack.is_long:
            break
    stack.pieces = chain([stack.sample], pieces)
    return stack


def _pieces(stack: Table, first: Table, tables: Iterable[Table]) -> Iterator[pd.DataFrame]:
    wanted, rows, overlaps = _headers(first), 0, Overlaps(stack)
    for place, (table, label) in enumerate(zip(tables, stack.sources, strict=True)):
        headers = _headers(table)
        if sorted(headers) != sorted(wanted):
            odd = [name for name, header in zip(table.names, headers, strict=True) if header not in wanted]
            odd += [name for name, header in zip(first.names, wanted, strict=True) if header not in headers]
            raise AdbanditError(
                f"{stack.sources[0]!r} and {label!r} must have the same columns, "
                f"but only one of them has {some_of(list(map(repr, odd)))}."
            )
        order = [headers.index(header) for header in wanted]
        for piece in table.pieces:
            rows += len(piece)
            if rows > MAX_ROWS:
                raise AdbanditError(f"Together, the files are over the limit of {MAX_ROWS:,} rows.")
            piece = piece[order].set_axis(range(len(order)), axis=1).set_axis(piece.index + place * LINES_PER_SOURCE)
            overlaps.add(piece)
            piece[len(order)] = label
            yield piece
        overlaps.end_source()
        stack.notes += [f"{label}: {note}" for note in table.notes]
