"""Leaves out the rows that sum up others."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from policies.counts.evidence import Flags
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import TOTAL_WORDS, WORDS, each, is_blank, is_total, may_be_a_name, plain, tidy

COUNTS = ["shown", "clicks"]


def without_totals(table: Table, piece: pd.DataFrame, roles: Roles, labels: set[int]) -> pd.DataFrame:
    """In a row without an ad, the word may stand in any column. Only the last row can be the average."""
    ad, labelled = roles["ad"][0], np.zeros(len(piece), bool)
    nameless = np.logical_and.reduce([each(piece[at], is_blank, bool) for at in roles["ad"]])
    for at in range(len(table.names)) if nameless.any() else labels:
        likely = piece[at].str.contains(TOTAL_WORDS).to_numpy() & (nameless | (at in labels))  # Faster than is_total.
        cells = piece[at][likely]
        doubtful = each(cells, may_be_a_name, bool) & ~nameless[likely] & (at not in roles["time"])
        labelled[likely] |= each(cells, is_total, bool) & ~doubtful
    if (
        len(rest := piece[ad][~labelled])
        and plain(rest.iloc[-1]) in WORDS["average"]
        and not rest.duplicated(keep=False).iloc[-1]
    ):
        labelled |= piece.index == rest.index[-1]
    table.skip("the totals", piece.index[labelled])
    return piece[~labelled]


def without_sums(table: Table, rows: pd.DataFrame, ad: list[int], keys: Sequence[int | str]) -> pd.DataFrame:
    """A row without an ad, or with a word such as `All`, is a total if its figures say so."""
    nameless = np.logical_and.reduce([each(rows[at], is_blank, bool) for at in ad])
    is_log, whole = bool(rows["shown"].max() <= 1), rows.loc[~nameless, COUNTS].sum() if nameless.any() else 0
    telling = COUNTS[is_log and ("micros" not in rows or bool(rows["clicks"].any())) :]
    above_all = nameless & (not nameless.all()) & (rows[COUNTS] >= whole)[telling].all(axis=1).to_numpy()
    table.skip("the totals", rows.index[above_all])
    rows = rows[~above_all] if above_all.any() else rows
    for at in [] if is_log else keys:
        for is_suspect, by_ad in product((_may_be_total, may_be_a_name), (False, True)):
            within = pd.Series(rows[ad[0]].cat.codes if by_ad else 0, rows.index)
            sums = _add_up(rows, each(rows[at], is_suspect, bool), within)
            table.skip("the totals", rows.index[sums])
            rows = rows[~sums] if sums.any() else rows
    if len(lines := rows.index[np.logical_and.reduce([each(rows[at], is_blank, bool) for at in ad])]):
        raise table.error(lines[0], "the ad has no name, and the row is not a total of the others.")
    if table.sources and ad == [len(table.names) - 1]:
        _refuse_a_source_of_sums(table, rows, ad[0])
    if not is_log and rows[ad[0]].nunique() > 2 and (rows["clicks"].any() or "micros" in rows):
        halves = (rows[COUNTS] == rows[COUNTS].sum() / 2).all(axis=1)
        if "micros" in rows:
            halves &= np.isclose(rows["micros"], rows["micros"].astype(float).sum() / 2, rtol=1e-3)
        if (worded := halves & each(rows[ad[0]], _may_be_total, bool)).any():
            table.skip("the totals", rows.index[worded])
            rows = rows[~worded]
        elif halves.iloc[-1] and (rows[ad[0]] == rows[ad[0]].iloc[-1]).sum() == 1:
            problem = "this row is the sum of those above. Name it Total, or if it is an ad, move it up."
            raise table.error(rows.index[-1], problem)
    return rows


def _refuse_a_source_of_sums(table: Table, rows: pd.DataFrame, at: int) -> None:
    by_source = rows[COUNTS].astype(float).groupby(rows[at], observed=True).sum()
    if len(by_source) > 2 and rows["clicks"].any():
        for name in by_source.index[(2 * by_source == by_source.sum()).all(axis=1)]:
            raise table.refusal(f"{name!r} is the sum of the others. Give only those, for sheets each with --sheet.")


def question_names(table: Table, rows: pd.DataFrame, at: int) -> None:
    """`Total - Body Workout` is a name if its rows are no sum of others, unless it looks like a platform's total."""
    for name in filter(may_be_a_name, rows[at].unique().tolist()):
        named = (rows[at] == name).to_numpy()
        above_all = rows[at].nunique() > 2 and rows["shown"][named].sum() >= rows["shown"][~named].sum()
        if named.sum() == 1 and (above_all or ":" in name):
            problem = f"{name!r} could be a name or a total. Call it Total, or give it a name that begins otherwise."
            raise table.error(rows.index[named][0], problem)
        table.warn(f"{name!r} is no sum of other rows, so it was not skipped as a total.")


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
