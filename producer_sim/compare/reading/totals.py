"""Leaves out the rows that sum up others."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from policies.counts.evidence import Flags
from producer_sim.compare.reading.nesting import refuse_nested_labels
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import TOTAL_WORDS, WORDS, each, is_blank, is_total, may_be_a_name, plain, tidy

COUNTS = ["shown", "clicks"]


def without_totals(table: Table, piece: pd.DataFrame, roles: Roles, labels: set[int]) -> pd.DataFrame:
    """Goes by the labels. In a row without an ad, the word may stand in any column."""
    labelled, nameless = np.zeros(len(piece), bool), _is_nameless(piece, roles["ad"])
    for at in range(len(table.names)) if nameless.any() else labels:
        likely = piece[at].str.contains(TOTAL_WORDS).to_numpy() & (nameless | (at in labels))  # Faster than is_total.
        cells = piece[at][likely]
        doubtful = each(cells, may_be_a_name, bool) & ~nameless[likely] & (at not in roles["time"])
        labelled[likely] |= each(cells, is_total, bool) & ~doubtful
    ads = piece[roles["ad"][0]][~labelled]
    if _ends_with_the_average(ads):
        labelled |= piece.index == ads.index[-1]
    table.skip("the totals", piece.index[labelled])
    return piece[~labelled]  # Always a new frame, since the caller fills in its labels.


def _ends_with_the_average(ads: "pd.Series[str]") -> bool:
    return len(ads) > 0 and plain(ads.iloc[-1]) in WORDS["average"] and not ads.duplicated(keep=False).iloc[-1]


def without_sums(table: Table, rows: pd.DataFrame, ad: list[int], keys: Sequence[int | str]) -> pd.DataFrame:
    """Goes by the figures. A row without an ad, or with a word such as `All`, is a total if they say so."""
    is_log = bool(rows["shown"].max() <= 1)
    rows = _without_nameless_totals(table, rows, ad, is_log)
    if not is_log:
        rows = _without_subtotals(table, rows, ad[0], keys)
    nameless_lines = rows.index[_is_nameless(rows, ad)]
    if len(nameless_lines):
        raise table.error(nameless_lines[0], "the ad has no name, and the row is not a total of the others.")
    if table.sources and ad == [len(table.names) - 1]:
        _refuse_a_source_of_sums(table, rows, ad[0])
    if not is_log and rows[ad[0]].nunique() > 2 and (rows["clicks"].any() or "micros" in rows):
        rows = _without_sum_of_the_rest(table, rows, ad[0])
    if not is_log:
        refuse_nested_labels(table, rows, ad[0])
    return rows


def _is_nameless(rows: pd.DataFrame, ad: list[int]) -> Flags:
    return np.logical_and.reduce([each(rows[at], is_blank, bool) for at in ad])


def _skipping(table: Table, rows: pd.DataFrame, totals: Flags) -> pd.DataFrame:
    table.skip("the totals", rows.index[totals])
    return rows[~totals] if totals.any() else rows


def _without_nameless_totals(table: Table, rows: pd.DataFrame, ad: list[int], is_log: bool) -> pd.DataFrame:
    """Such a row has at least as much as all the ads together."""
    nameless = _is_nameless(rows, ad)
    if not nameless.any() or nameless.all():
        return rows
    only_clicks_tell = is_log and ("micros" not in rows or rows["clicks"].any())
    telling = ["clicks"] if only_clicks_tell else COUNTS
    above_all = (rows[telling] >= rows.loc[~nameless, telling].sum()).all(axis=1).to_numpy()
    return _skipping(table, rows, nameless & above_all)


def _without_subtotals(table: Table, rows: pd.DataFrame, ad: int, keys: Sequence[int | str]) -> pd.DataFrame:
    """They may add up the whole file, or each ad's rows."""
    for at, is_suspect, by_ad in product(keys, (_may_be_total, may_be_a_name), (False, True)):
        within = pd.Series(rows[ad].cat.codes if by_ad else 0, rows.index)
        rows = _skipping(table, rows, _add_up(rows, each(rows[at], is_suspect, bool), within))
    return rows


def _without_sum_of_the_rest(table: Table, rows: pd.DataFrame, ad: int) -> pd.DataFrame:
    """Such a row holds half of every figure."""
    is_half = (rows[COUNTS] == rows[COUNTS].sum() / 2).all(axis=1).to_numpy()
    if "micros" in rows:
        is_half = is_half & np.isclose(rows["micros"], rows["micros"].astype(float).sum() / 2, rtol=1e-3)
    worded = is_half & each(rows[ad], _may_be_total, bool)
    if not worded.any() and is_half[-1] and (rows[ad] == rows[ad].iloc[-1]).sum() == 1:
        problem = "this row is the sum of those above. Name it Total, or if it is an ad, move it up."
        raise table.error(rows.index[-1], problem)
    return _skipping(table, rows, worded)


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
