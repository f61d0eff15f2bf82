"""Reads the rows of totals or of a log into numbers and categories, and leaves out the rows that sum up others."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.evidence import Counts, Floats
from policies.counts.tags import SLOTS
from producer_sim.compare.logs.probabilities import read_probabilities
from producer_sim.compare.reading.events import Ids, ids_of, links_of, with_ads_of_visitors, without_placeholders
from producer_sim.compare.reading.outline import Outline
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.takings import Till
from producer_sim.compare.reading.totals import question_names, without_sums
from producer_sim.compare.reading.values import (
    CLOCK,
    DATE,
    WORDS,
    count,
    each,
    folded,
    is_blank,
    is_missing,
    is_unknown,
    meaning_of,
    number,
    plain,
    sales_meaning_of,
    tidy,
)

MAX_COUNT = 10**12
PLAIN_NUMBER = r"\d+\.?\d*"
MOST_VALUES = 200  # In a log, a column with more is a measurement or an id, and not a segment.


def read_rows(table: Table, roles: Roles) -> pd.DataFrame:
    """Has `shown`, `clicks`, `time` and `visitor`, and a categorical column under the number of each other one.

    With a value column it also has `micros`, and `orders` if they are known. A log also has the ids of `links_of`.
    """
    if not roles["impressions"] or roles["visitor"] or table.is_long:
        _rule_out_measurements(table, roles)
    keys = [at for role in ("ad", "test", "campaign", "segment", "maybe") for at in roles[role]]
    counter, gathered = _Counter(table, roles), _Gathered(table, roles, keys)
    till = Till(table, roles, counter.has_events) if roles["value"] else None
    labels = {*roles["time"], *keys}.difference(roles["maybe"])
    outline = Outline(table, roles, labels, named_as_segments(table, roles["maybe"]))
    table.unearned = {at for at, name in enumerate(table.names) if sales_meaning_of(name) == "value"}
    for piece in table.pieces:
        piece = outline.details(piece)
        table.unearned = {at for at in table.unearned if _holds_no_amount(piece[at])}
        visitors = visitor_ids(piece, roles)
        gathered.add(piece, *counter.read(piece), visitors)
        gathered.add_ids(links_of(piece, roles, visitors, counter.has_events))
        if till:
            till.add(piece)
    rows = gathered.rows()

    for at in {*roles["campaign"], *roles["segment"], *roles["maybe"]}:
        rows[at] = _in_one_spelling(rows[at])
    for at in roles["test"]:
        rows[at] = _tidied(rows[at])
    if till:
        till.put_into(rows)
    rows = with_ads_of_visitors(table, roles, rows)
    may_say_total: list[int | str] = ["time"] if rows["time"].dtype == "category" else []
    rows = without_sums(table, rows, roles["ad"], [*may_say_total, *sorted(keys, reverse=True)])
    for at in sorted({0, *labels}.intersection(keys)):
        question_names(table, rows, at)
    if not roles["impressions"]:
        _refuse_counts_in_a_log(table, rows)
    return rows


def is_a_log(roles: Roles, rows: pd.DataFrame) -> bool:
    """Whether each row is one impression or one visitor, even if a column counts its impressions."""
    return bool(roles["visitor"] or rows["shown"].max() <= 1)


def _holds_no_amount(cells: "pd.Series[str]") -> bool:
    """Each cell is missing, or a zero such as `$0.00`."""
    return not cells.str.contains("[1-9]").any() and all("0" in cell or is_missing(cell) for cell in cells.unique())


def _rule_out_measurements(table: Table, roles: Roles) -> None:
    named = named_as_segments(table, roles["maybe"])
    roles["maybe"] = [at for at in roles["maybe"] if at in named or table.sample[at].nunique() <= MOST_VALUES]


def named_as_segments(table: Table, columns: list[int]) -> list[int]:
    return [at for at in columns if meaning_of(table.names[at]).kind == "segment"]


class _Gathered:
    """The columns that are kept, piece by piece. Text is held as codes, so that a long file fits in memory."""

    def __init__(self, table: Table, roles: Roles, keys: list[int]) -> None:
        self._keys, self._times, self._is_long = keys, roles["time"], table.is_long
        self._time_is_a_number = False
        if table.is_long and len(self._times) == 1:
            self._time_is_a_number = bool(table.sample[self._times[0]][:99].str.fullmatch(PLAIN_NUMBER).all())
        self._table, self._probabilities = table, roles["probability"]
        self._pieces = defaultdict[int | str, list[NDArray[Any]]](list)
        self._codes = defaultdict[int | str, dict[str, int]](dict)

    def add(self, piece: pd.DataFrame, shown: Floats, clicks: Floats, visitors: Ids) -> None:
        if self._time_is_a_number:
            cells = piece[self._times[0]]
            digits = cells.where(cells.str.fullmatch(PLAIN_NUMBER), "0")
            self._pieces["time"].append(digits.astype("double[pyarrow]").to_numpy(float))
        for at in dict.fromkeys(self._keys):
            self._add_text(at, piece[at])
        if self._times and not self._time_is_a_number:
            first, *second = (piece[at] for at in self._times)
            time = first + " " + second[0] if second else first
            self._add_text("time", _to_the_minute(time) if self._is_long else time)
        for at in self._probabilities:
            self._pieces["probability"].append(read_probabilities(self._table, piece, at, shown))
        numbers = {"shown": shown, "clicks": clicks, "visitor": visitor_groups(visitors), "line": piece.index}
        for name, column in numbers.items():
            self._add_numbers(name, column)

    def add_ids(self, links: dict[str, Ids]) -> None:
        for name, ids in links.items():
            self._pieces[name].append(ids)

    def rows(self) -> pd.DataFrame:
        """By line number. It lets go of each column's pieces as it joins them."""
        rows = pd.DataFrame({"time": np.int8(0)}, np.concatenate(self._pieces.pop("line")))
        for key in list(self._pieces):
            column = np.concatenate(self._pieces.pop(key))
            is_text = key in self._codes
            rows[key] = pd.Categorical.from_codes(column, pd.Index(list(self._codes[key]))) if is_text else column
        return rows

    def _add_text(self, key: int | str, cells: "pd.Series[str]") -> None:
        self._add_numbers(key, each(cells, partial(_code, self._codes[key])))

    def _add_numbers(self, key: int | str, column: Any) -> None:
        self._pieces[key].append(pd.to_numeric(np.asarray(column), downcast="integer"))


def _in_one_spelling(column: "pd.Series[Any]") -> "pd.Categorical[str]":
    """Values that differ only in how they are typed take the first spelling."""
    first: dict[str, str] = {}
    names = pd.Categorical([first.setdefault(folded(name), tidy(name)) for name in column.cat.categories])
    return names.take(column.cat.codes.to_numpy())


def _tidied(column: "pd.Series[Any]") -> "pd.Categorical[str]":
    """Values that print the same become one. They keep the order of the file."""
    codes, names = column.cat.categories.map(tidy).factorize()
    return pd.Categorical.from_codes(codes[column.cat.codes.to_numpy()], pd.Index(names))


def _refuse_counts_in_a_log(table: Table, rows: pd.DataFrame) -> None:
    lines = rows.index[rows["clicks"] > 1]
    if len(lines):
        problem = f"the click column has '{rows['clicks'][lines[0]]}'. A log needs 0 or 1 there."
        raise table.error(lines[0], f"{problem} For totals, name the impressions with --impressions-column.")


def visitor_ids(piece: pd.DataFrame, roles: Roles) -> Ids:
    """A hash for each row, or 0 if it has no visitor."""
    if not roles["visitor"]:
        return np.zeros(len(piece), np.uint64)
    return ids_of(without_placeholders(piece[roles["visitor"][0]].str.lower()))


def visitor_groups(ids: Ids) -> Counts:
    """As in the worker. Group 0 holds the rows without a visitor."""
    return np.where(ids, 1 + ids % (SLOTS - 1), 0).astype(np.int8)


def _to_the_minute(times: "pd.Series[str]") -> "pd.Series[str]":
    """Leaves a long file few distinct times to parse. Cutting ISO times short is several times faster."""
    if times.str.fullmatch(r"[\d-]{10}.\d\d:\d\d:[\d.]+Z?").all():
        return times.str[:16]
    return times.str.replace(r"(:\d\d):\d\d[.,]?\d*", r"\1", regex=True)


def _code(known: dict[str, int], text: str) -> int:
    return known.setdefault(text, len(known))


class _Counter:
    """Each row's impressions and clicks. The click column holds counts, yes or no, a click's time, or events."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self._table, self._shown, self._clicks, sample = table, roles["impressions"], roles["clicks"], table.sample
        self.has_events = not self._shown and any(map(roles.has_events, self._clicks))
        self._has_values = bool(roles["value"])
        # A log that writes its zeros out means something else by a gap.
        self._has_zeros = any(number(cell) == 0 for at in self._clicks for cell in table.distinct(at))
        cells = [cell for at in (*self._shown, *self._clicks) for cell in table.distinct(at) if not is_blank(cell)]
        padded = all(re.fullmatch(r"\d+[.,]000", cell) for cell in cells)
        self._grouped = not padded or all(re.fullmatch(r"[1-9]\d?\d?.000", cell) for cell in cells)
        if cells and padded and self._grouped and "." in cells[0]:
            problem = f"{cells[0]!r} could be a decimal or thousands. Save counts as plain numbers."
            raise table.error(sample.index[0], problem)

    def read(self, piece: pd.DataFrame) -> tuple[Floats, Floats]:
        if self.has_events:
            words = pd.Index(each(piece[self._clicks[0]], plain, object))
            views, clicks = words.isin(WORDS["view"]), words.isin(WORDS["click"])
            if not self._has_values:
                self._table.skip("events other than views and clicks", piece.index[~views & ~clicks])
            return views.astype(float), clicks.astype(float)
        shown = self._column(piece, self._shown[0]) if self._shown else np.ones(len(piece))
        if not self._clicks:
            return shown, np.zeros(len(piece))
        clicks = self._column(piece, self._clicks[0])
        if self._shown or self._has_zeros:
            self._check_gaps(piece[self._clicks[0]][(shown > 0) & (clicks == 0)], self._clicks[0], "clicks")
        if self._shown:
            self._check_gaps(piece[self._shown[0]][(shown == 0) & (clicks > 0)], self._shown[0], "impressions")
        return shown, clicks

    def _check_gaps(self, cells: "pd.Series[str]", at: int, what: str) -> None:
        """These cells were read as 0, though the rest of their rows was not."""
        unknown = cells[each(cells, is_unknown, bool)]
        if len(unknown):
            problem = f"{self._table.names[at]!r} has {unknown.iloc[0]!r}, which may not mean 0."
            raise self._table.error(unknown.index[0], f"{problem} Put in the number, or delete the row.")
        self._table.note(f"Took the empty {what} for 0", cells.index[each(cells, is_missing, bool)], matters=True)

    def _count(self, cell: str) -> float:
        return 1 if not self._shown and (DATE.fullmatch(cell) or CLOCK.fullmatch(cell)) else count(cell, self._grouped)

    def _column(self, piece: pd.DataFrame, at: int) -> Floats:
        counts = each(piece[at], self._count)
        if len(bad := piece[at][~(counts <= MAX_COUNT)]):
            wanted = "a whole number up to 10^12" if self._shown else "0, 1, yes, no or the time of the click"
            raise self._table.error(
                bad.index[0], f"{self._table.names[at]!r} has {bad.iloc[0][:40]!r}, where {wanted} belongs."
            )
        return counts
