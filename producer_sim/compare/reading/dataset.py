"""What `compare` was given. The roles of the columns decide the kind of file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from adbandit._errors import AdbanditError
from policies.counts.tags import SLOTS
from producer_sim.compare.comparison import UNUSED
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.logs.leave_out import matrix_without
from producer_sim.compare.logs.log import NOTHING_ASKED, Asked
from producer_sim.compare.reading.columns.guess import guess_roles
from producer_sim.compare.reading.groups.division import tests_in
from producer_sim.compare.reading.matrix import NAMES_AN_AD, Matrix, may_be_a_log, read_matrix
from producer_sim.compare.reading.roles import FLAGS, NONE, Given, Roles
from producer_sim.compare.reading.rows import read_rows
from producer_sim.compare.reading.sources import read_sources
from producer_sim.compare.reading.table import Caveat, Refusal, Table
from producer_sim.compare.reading.times.column import TimeColumn
from producer_sim.compare.reading.values import each, meaning_of, number

NO_CLICKS = "no column clearly holds the clicks. Name it with --click-column."
A_VALUE = "To compare revenue per impression, add --value-column {!r}."
HINT = "For a log or totals, name the columns with --ad-column and --click-column."
UNKNOWN_HEADERS = (
    "the headers do not say which columns hold the ad and the clicks. Name them with --ad-column and --click-column, "
    "and for totals also with --impressions-column."
)
ROLES_AS_SHOWN = (
    "ad",
    "impressions",
    "clicks",
    "conversions",
    "value",
    "currency",
    "time",
    "segment",
    "context",
    "test",
    "visitor",
    "impression_id",
    "order_id",
    "probability",
)


@dataclass
class Dataset:
    kind: str  # In words.
    columns: dict[str, list[str]]  # By role.
    notes: list[str]
    tests: dict[str, FileCounts]  # By name. A matrix of rates has none.
    matrix: Matrix | None = None
    currencies: set[str] = field(default_factory=set)  # That its values name.
    likely_value_column: str | None = None  # The first without a role whose name says revenue, and that holds some.

    @property
    def caveats(self) -> list[str]:
        """The notes that could change the answer."""
        return [note for note in self.notes if isinstance(note, Caveat)]


def read_dataset(
    files: Path | Sequence[Path],
    given: Given | None = None,
    sheets: str | Sequence[str] | None = None,
    is_matrix: bool = False,
    asked: Asked = NOTHING_ASKED,
) -> Dataset:
    given = given or {}
    table = read_sources(
        [files] if isinstance(files, Path) else files,
        [sheets] if isinstance(sheets, str) else sheets or [],
        [name for names in given.values() for name in names],
        bool(given.get("value")),
    )
    roles = guess_roles(table, given, is_matrix)
    if is_matrix and roles["value"]:
        raise table.refusal(f"a matrix has no value column. Leave out --matrix or {FLAGS['value']}.")
    if roles["clicks"] or roles["value"]:
        tests = _tests_of_rows(table, roles, asked)
        kind = "totals" if roles["impressions"] else "a log"
        return Dataset(
            kind,
            _by_role(table, roles),
            table.notes,
            tests,
            currencies=table.currencies,
            likely_value_column=_likely_value_column(table, roles),
        )
    matrix = matrix_without(_matrix(table, roles, is_matrix), asked.leave_out)
    roles.pop("time")
    kind, tests = ("a 0/1 matrix", {"": _counts(matrix)}) if matrix.is_binary else ("a matrix of rates", {})
    return Dataset(kind, _by_role(table, roles), table.notes, tests, matrix)


def _tests_of_rows(table: Table, roles: Roles, asked: Asked) -> dict[str, FileCounts]:
    rows = read_rows(table, roles)
    if roles["time"]:
        TimeColumn(table, roles, asked.date_order, asked.for_export or "probability" in rows).rewrite(rows)
    tests = tests_in(table, roles, rows, asked)
    ads = {ad for test in tests.values() for ad in test.ads}
    if len(ads) < 2:
        raise table.refusal(f"there is only one ad, {ads.pop()!r}. Name another column with --ad-column.")
    side_by_side = any(((test.impressions > 0).sum(axis=1) > 1).any() for test in tests.values())
    dividing = [f"{FLAGS[role]} {NONE}" for role in ("time", "segment", "test") if roles[role]]
    if dividing and not side_by_side:
        table.warn(f"No two ads ran side by side. To compare them all the same, add {' or '.join(dividing)}.")
    if "value" not in roles.given:
        table.notes += _hints_at_a_value(table, roles)
    return tests


def _matrix(table: Table, roles: Roles, is_matrix: bool) -> Matrix:
    """A file without a column of clicks is either a matrix, or a log or totals whose columns must be named."""
    no_clicks = " ".join([NO_CLICKS, *_hints_at_a_value(table, roles)])
    if table.sources:
        raise table.refusal(f"{no_clicks} A matrix must be in one file or sheet.")
    flags_say_rows = roles.given - {"time", "visitor", "value", "conversions"}
    if flags_say_rows or any(meaning_of(name) == ("impressions", 0) for name in table.names):
        raise table.refusal(no_clicks)
    try:
        matrix = read_matrix(table, roles)
    except AdbanditError as error:
        if not is_matrix and any(meaning_of(name).kind in NAMES_AN_AD for name in table.names):
            raise table.refusal(f"{no_clicks} If each column is an ad, add --matrix.") from None
        if not table.line:
            raise
        if not is_matrix and not _looks_like_a_matrix(table, roles):
            raise table.refusal(UNKNOWN_HEADERS) from None
        problem = str(error) if isinstance(error, Refusal) else f"{error} {table.columns_in_words}"
        raise AdbanditError(f"{problem} {HINT}") from None
    if not is_matrix and may_be_a_log(table, matrix):
        raise table.refusal(f"this could be a log or a matrix. {HINT} If each column is an ad, add --matrix.")
    return matrix


def _looks_like_a_matrix(table: Table, roles: Roles) -> bool:
    """Whether it has columns for ads, and each is mostly 0, 1 and rates."""
    columns = [each(table.sample[at][:300], number) for at in roles["ad"] or roles.free()]
    return len(columns) > 1 and all(((cells >= 0) & (cells <= 1)).mean() >= 0.5 for cells in columns)


def _hints_at_a_value(table: Table, roles: Roles) -> list[str]:
    column = _likely_value_column(table, roles)
    return [A_VALUE.format(column)] if column else []


def _likely_value_column(table: Table, roles: Roles) -> str | None:
    return next((table.names[at] for at in roles.about_sales("value") if at not in table.unearned), None)


def _by_role(table: Table, roles: Roles) -> dict[str, list[str]]:
    places = {role: roles[role] for role in ROLES_AS_SHOWN} | {UNUSED: roles.free()}
    return {role: list(map(table.label, columns)) for role, columns in places.items() if columns}


def _counts(matrix: Matrix) -> FileCounts:
    clicks, by_visitor = np.count_nonzero(matrix.cells, axis=0)[None], None
    if (groups := matrix.visitors) is not None:
        clicked = np.array([np.bincount(groups, column, SLOTS) for column in matrix.cells.T], np.int64)
        by_visitor = np.array([np.broadcast_to(np.bincount(groups, minlength=SLOTS), clicked.shape), clicked])
    return FileCounts(matrix.ads, np.full_like(clicks, len(matrix.cells)), clicks, None, by_visitor)
