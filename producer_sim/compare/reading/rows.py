"""Reads the rows of totals or of a log into numbers and categories, and leaves out the rows that sum up others."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.tags import SLOTS
from producer_sim.compare.logs.probabilities import read_probabilities
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.takings import Till, date_by_views
from producer_sim.compare.reading.values import (
    CLOCK,
    DATE,
    TOTAL_WORDS,
    WORDS,
    count,
    each,
    folded,
    is_blank,
    is_total,
    meaning_of,
    plain,
    tidy,
)

MAX_COUNT = 10**12
MOST_VALUES = 200  # In a log, a column with more is a measurement or an id, and not a segment.
OUTLINE = 0.4  # The least share of empty cells in a column that gives each value once, for the rows below it.
COUNTS = ["shown", "clicks"]

Ids = NDArray[np.uint64]


def read_rows(table: Table, roles: Roles) -> pd.DataFrame:
    """Has `shown`, `clicks`, `time` and `visitor`, and a categorical column under the number of each other one.

    With a value column it also has `micros`, and `orders` if they are known.
    """
    if not roles["impressions"] or roles["visitor"] or table.is_long:
        _rule_out_measurements(table, roles)
    keys = [at for role in ("ad", "test", "campaign", "segment", "maybe") for at in roles[role]]
    counter, gathered = _Counter(table, roles), _Gathered(table, roles, keys)
    till = Till(table, roles, counter.has_events) if roles["value"] else None
    people: list[Ids] = []  # Only for a log of events with values.
    for piece in table.pieces:
        piece = _tidied(table, roles, piece, keys)
        visitors = visitor_ids(piece, roles)
        gathered.add(piece, *counter.read(piece, visitors), visitors)
        if till:
            till.add(piece)
            if counter.has_events:
                people.append(visitors)
    rows = gathered.rows()

    for at in {*roles["campaign"], *roles["segment"], *roles["maybe"]}:
        rows[at] = _in_one_spelling(rows[at])
    if counter.clicks_are_views():
        rows["shown"] += rows["clicks"]
        table.notes.append("No visitor has both a view and a click, so each click counts as a view too.")
    if till:
        till.put_into(rows)
    if people:
        same = [*roles["ad"], *roles["test"]]
        moved = [*rows.columns.intersection(["time", "probability"]), *(at for at in keys if at not in same)]
        date_by_views(rows, np.concatenate(people), same, moved)
    may_say_total: list[int | str] = ["time"] if rows["time"].dtype == "category" else []
    rows = _without_sums(table, rows, roles["ad"], [*may_say_total, *sorted(keys, reverse=True)])
    if not roles["impressions"]:
        _refuse_counts_in_a_log(table, rows)
    return rows


def _rule_out_measurements(table: Table, roles: Roles) -> None:
    named = named_as_segments(table, roles["maybe"])
    roles["maybe"] = [at for at in roles["maybe"] if at in named or table.sample[at].nunique() <= MOST_VALUES]


def named_as_segments(table: Table, columns: list[int]) -> list[int]:
    return [at for at in columns if meaning_of(table.names[at])[0] == "segment"]


def _tidied(table: Table, roles: Roles, piece: pd.DataFrame, keys: list[int]) -> pd.DataFrame:
    """Without the rows that are labelled as totals, and with the labels under merged cells filled in."""
    labels = {*roles["time"], *keys}.difference(roles["maybe"])
    piece = _without_totals(table, piece, roles["ad"][0], {0, *labels})
    if not roles["impressions"] or table.is_long:
        return piece
    second_halves = {*roles["ad"][1:], *roles["time"][1:]}  # An id beside a name, or a time beside a date.
    return _filled_down(table, piece, sorted({*labels, *named_as_segments(table, roles["maybe"])} - second_halves))


class _Gathered:
    """The columns that are kept, piece by piece. Text is held as codes, so that a long file fits in memory."""

    def __init__(self, table: Table, roles: Roles, keys: list[int]) -> None:
        self._keys, self._times, self._is_long = keys, roles["time"], table.is_long
        self._time_is_a_number = (
            table.is_long and len(self._times) == 1 and table.sample[self._times[0]][:99].str.fullmatch(r"[\d.]+").all()
        )
        self._table, self._probabilities = table, roles["probability"]
        self._pieces = defaultdict[int | str, list[NDArray[Any]]](list)
        self._codes = defaultdict[int | str, dict[str, int]](dict)

    def add(self, piece: pd.DataFrame, shown: Floats, clicks: Floats, visitors: Ids) -> None:
        if self._time_is_a_number:
            cells = piece[self._times[0]]
            digits = cells.where(cells.str.fullmatch(r"\d+\.?\d*"), "0")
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


def _refuse_counts_in_a_log(table: Table, rows: pd.DataFrame) -> None:
    lines = rows.index[rows["clicks"] > 1]
    if len(lines):
        problem = f"the click column has '{rows['clicks'][lines[0]]}'. A log needs 0 or 1 there."
        raise table.error(lines[0], f"{problem} For totals, name the impressions with --impressions-column.")


def visitor_ids(piece: pd.DataFrame, roles: Roles) -> Ids:
    """A hash for each row, or 0 if it has no visitor."""
    if not roles["visitor"]:
        return np.zeros(len(piece), np.uint64)
    ids = piece[roles["visitor"][0]].str.lower()
    return np.where(ids == "", 0, pd.util.hash_array(ids.to_numpy(), categorize=False))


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


def _without_totals(table: Table, piece: pd.DataFrame, ad: int, labels: set[int]) -> pd.DataFrame:
    """In a row without an ad, the word may stand in any column. Only the last row can be the average."""
    labelled, nameless = np.zeros(len(piece), bool), each(piece[ad], is_blank, bool)
    for at in range(len(table.names)) if nameless.any() else labels:
        likely = piece[at].str.contains(TOTAL_WORDS).to_numpy() & (nameless | (at in labels))  # Faster than is_total.
        labelled[likely] |= each(piece[at][likely], is_total, bool)
    if (
        len(rest := piece[ad][~labelled])
        and plain(rest.iloc[-1]) in WORDS["average"]
        and not rest.duplicated(keep=False).iloc[-1]
    ):
        labelled |= piece.index == rest.index[-1]
    table.skip("the totals", piece.index[labelled])
    return piece[~labelled]


def _filled_down(table: Table, piece: pd.DataFrame, labels: list[int]) -> pd.DataFrame:
    """Merged cells and pivot tables give an outer label once, beside the first of its inner labels."""
    for outer, inner in reversed(list(pairwise(labels))):
        cells = piece[outer]
        empty, repeated = (cells == "") & (piece[inner] != ""), (cells != "") & (cells == cells.shift())
        if empty.mean() >= OUTLINE and cells.iloc[0] and not repeated.any():
            piece[outer] = cells.mask(empty).ffill()
            table.notes.append(f"Took each empty {table.names[outer]!r} to be the one above it.")
    return piece


class _Counter:
    """Each row's impressions and clicks. The click column holds counts, yes or no, a click's time, or events."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self._table, self._shown, self._clicks, sample = table, roles["impressions"], roles["clicks"], table.sample
        self.has_events = not self._shown and any(map(roles.has_events, self._clicks))
        self._has_values = bool(roles["value"])
        self._viewers: list[Ids] = []
        self._clickers: list[Ids] = []
        cells = [cell for at in (*self._shown, *self._clicks) for cell in roles.distinct(at) if not is_blank(cell)]
        padded = all(re.fullmatch(r"\d+[.,]000", cell) for cell in cells)
        self._grouped = not padded or all(re.fullmatch(r"[1-9]\d?\d?.000", cell) for cell in cells)
        if cells and padded and self._grouped and "." in cells[0]:
            problem = f"{cells[0]!r} could be a decimal or thousands. Save counts as plain numbers."
            raise table.error(sample.index[0], problem)

    def read(self, piece: pd.DataFrame, visitors: Ids) -> tuple[Floats, Floats]:
        if self.has_events:
            words = pd.Index(each(piece[self._clicks[0]], plain, object))
            views, clicks = words.isin(WORDS["view"]), words.isin(WORDS["click"])
            if not self._has_values:
                self._table.skip("events other than views and clicks", piece.index[~views & ~clicks])
            self._viewers.append(visitors[views & (visitors > 0)])
            self._clickers.append(visitors[clicks & (visitors > 0)])
            return views.astype(float), clicks.astype(float)
        shown = self._column(piece, self._shown[0]) if self._shown else np.ones(len(piece))
        if not self._clicks:
            return shown, np.zeros(len(piece))
        if self._shown:  # A workbook's errors, such as #N/A, arrive as empty cells.
            self._table.note("Took the empty clicks for 0", piece.index[(shown > 0) & (piece[self._clicks[0]] == "")])
        return shown, self._column(piece, self._clicks[0])

    def clicks_are_views(self) -> bool:
        """If nobody who clicked has a view, each row is an impression's outcome."""
        if not any(map(len, self._viewers)) or not any(map(len, self._clickers)):
            return False
        return not pd.Series(np.concatenate(self._viewers)).isin(np.concatenate(self._clickers)).any()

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


def _without_sums(table: Table, rows: pd.DataFrame, ad: list[int], keys: Sequence[int | str]) -> pd.DataFrame:
    """A row without an ad, or with a word such as `All`, is a total if its figures say so."""
    nameless = np.logical_and.reduce([each(rows[at], is_blank, bool) for at in ad])
    is_log, whole = bool(rows["shown"].max() <= 1), rows.loc[~nameless, COUNTS].sum() if nameless.any() else 0
    telling = COUNTS[is_log and ("micros" not in rows or bool(rows["clicks"].any())) :]
    above_all = nameless & (not nameless.all()) & (rows[COUNTS] >= whole)[telling].all(axis=1).to_numpy()
    table.skip("the totals", rows.index[above_all])
    rows = rows[~above_all] if above_all.any() else rows
    for at in [] if is_log else keys:
        for within in (0, rows[ad[0]].cat.codes):  # Of the whole file, and then of one ad.
            sums = _add_up(rows, each(rows[at], _may_be_total, bool), pd.Series(within, rows.index))
            table.skip("the totals", rows.index[sums])
            rows = rows[~sums] if sums.any() else rows
    if len(lines := rows.index[np.logical_and.reduce([each(rows[at], is_blank, bool) for at in ad])]):
        raise table.error(lines[0], "the ad has no name, and the row is not a total of the others.")
    if not is_log and rows[ad[0]].nunique() > 2 and (rows["clicks"].any() or "micros" in rows):
        halves = (rows[COUNTS] == rows[COUNTS].sum() / 2).all(axis=1)
        if "micros" in rows:
            halves &= np.isclose(rows["micros"], rows["micros"].astype(float).sum() / 2, rtol=1e-3)
        if (worded := halves & each(rows[ad[0]], _may_be_total, bool)).any():
            table.skip("the totals", rows.index[worded])
            return rows[~worded]
        if halves.iloc[-1] and (rows[ad[0]] == rows[ad[0]].iloc[-1]).sum() == 1:
            problem = "this row is the sum of those above. Name it Total, or if it is an ad, move it up."
            raise table.error(rows.index[-1], problem)
    return rows


def _add_up(rows: pd.DataFrame, suspect: Flags, groups: "pd.Series[int]") -> Flags:
    """The suspects that together hold their group's other rows, once for each level of subtotals."""
    if not suspect.any():
        return suspect
    part, rest = (rows[COUNTS].mul(chosen, axis=0).groupby(groups).sum() for chosen in (suspect, ~suspect))
    levels = part["shown"] // rest["shown"].clip(lower=1)
    fits = (levels > 0) & (part == rest.mul(levels, axis=0)).all(axis=1)
    # One group of many can fit by chance, and so can a single row.
    sure = (
        fits.sum() * 2 > (part["shown"] > 0).sum()
        and groups[~suspect & groups.isin(fits.index[fits])].duplicated().any()
    )
    return suspect & groups.isin(fits.index[fits & bool(sure)]).to_numpy()


def _may_be_total(cell: str) -> bool:
    return is_blank(cell) or any(plain(word) in WORDS["total"] | WORDS["all"] for word in tidy(cell).split())
