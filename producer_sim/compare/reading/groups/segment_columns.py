"""Picks the columns within which the ads are compared, from those that could be segments.

`outer` always holds the columns of tests and campaigns, which divide the file already.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from policies.counts.tags import SLOTS
from producer_sim.compare.judging.mixes import impressions_per_draw
from producer_sim.compare.reading.groups.combinations import ads_meet, count_combinations
from producer_sim.compare.reading.roles import FLAGS, Roles
from producer_sim.compare.reading.rows import named_as_segments
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import is_blank, number

UNEVEN = 0.01  # The p-value below which the ads' shares differ between a column's values.
LEAST_RESULTS = 10  # Fewer clicks or orders can go with one value by chance.
LEAST_ROWS_PER_NUMBER = 1.5  # For a column of numbers to be a segment of totals.
A_CAUSE = "The ads differ in {!r}, so they are compared within it. If it is their result, add --segment-column none."
A_RESULT = "The ads differ in {!r}, which looks like their result. To compare within it, name it with --segment-column."
DIVIDES = "{!r} divides the ads into groups. If each is a test of its own, name it with --test-column."
ADDED_UP = "Nothing tells some of an ad's rows apart, so they were added up as if they ran side by side."


def segments_of_a_log(
    table: Table, rows: pd.DataFrame, outer: list[int], candidates: list[int]
) -> tuple[list[int], list[int]]:
    """The columns across which the ads are split unevenly, and the other columns that have a segment's name.

    An even split favours no ad, but the best ad may still differ between the values.
    """
    named = named_as_segments(table, candidates)
    uneven = []
    for at in candidates:
        if _is_uneven(rows, at) and (at in named or _confounds(table, rows, outer, at)):
            uneven.append(at)
    even = [at for at in named if at not in uneven and rows[at].nunique() > 1 and _is_a_cause(rows, at)]
    return uneven, even


def _confounds(table: Table, rows: pd.DataFrame, outer: list[int], at: int) -> bool:
    """Whether an uneven column of unknown name follows neither from the ad nor from the click. It says which."""
    if not ads_meet(rows, *outer, at):
        return False
    is_a_cause = _is_a_cause(rows, at)
    # Returning visitors skew a split by chance. That is allowed for all the same, but is no news.
    by_visitor = np.bincount(rows["visitor"], rows["shown"], SLOTS).astype(np.int64)
    if _is_uneven(rows, at, impressions_per_draw(by_visitor[None])):
        table.warn((A_CAUSE if is_a_cause else A_RESULT).format(table.names[at]))
    return is_a_cause


def _is_uneven(rows: pd.DataFrame, at: int, per_draw: float = 1) -> bool:
    """By Pearson's test. A column across which the ads are split alike cannot favour one."""
    cells = rows.groupby(["ad", at], observed=True)["shown"].sum().astype(float)
    cells = cells[cells > 0].rename_axis(["ad", "value"])
    by_ad, by_value = cells.groupby("ad", observed=True), cells.groupby("value", observed=True)
    freedom = (by_ad.ngroups - 1) * (by_value.ngroups - 1)
    terms = cells**2 / by_ad.transform("sum").to_numpy() / by_value.transform("sum").to_numpy()
    statistic = cells.sum() * (terms.sum() - 1) / per_draw
    return bool(freedom and chdtrc(freedom, statistic) < UNEVEN)


def _is_a_cause(rows: pd.DataFrame, at: int) -> bool:
    """A value that always goes with a click follows from it, and one that every click has is a step towards it.

    The same goes for orders.
    """
    outcomes = [rows["clicks"]]
    if "micros" in rows:
        outcomes.append(rows["micros"] > 0)
    for outcome in outcomes:
        by_value = rows[["shown"]].assign(results=outcome).groupby(rows[at], observed=True).sum()
        shown, results = by_value["shown"], by_value["results"]
        is_tied = (results >= shown) | (results == results.sum())
        if (is_tied & (results >= LEAST_RESULTS)).any():
            return False
    return True


def segments_of_totals(
    table: Table, roles: Roles, rows: pd.DataFrame, outer: list[int], candidates: list[int]
) -> list[int]:
    """Those given, those with a segment's name, and any other that tells an ad's rows apart. Text is tried first."""
    named = named_as_segments(table, candidates)
    segments = roles["segment"] + [at for at in named if rows[at].nunique() > 1]
    holds_numbers = {at: _holds_numbers(rows, at) for at in candidates}
    for at in sorted(candidates, key=lambda at: holds_numbers[at]):
        keys = [*outer, "time", *segments]
        rows_told_apart = count_combinations(rows, *keys, "ad", at)
        if holds_numbers[at]:  # Numbers are mostly results, so they must fall into few groups and explain every row.
            may_be_segment = rows_told_apart == len(rows) >= LEAST_ROWS_PER_NUMBER * count_combinations(rows, *keys, at)
        else:
            may_be_segment = ads_meet(rows, *keys, at)
            if may_be_segment and at not in named and _sorts_the_ads(rows, outer, at):
                table.warn(DIVIDES.format(table.names[at]))
        if may_be_segment and rows_told_apart > count_combinations(rows, *keys, "ad"):
            segments.append(at)
    if count_combinations(rows, *outer, "time", *segments, "ad") < len(rows):
        table.warn(ADDED_UP)
    _refuse_headlines(table, roles, [at for at in segments if at in candidates])
    return segments


def _holds_numbers(rows: pd.DataFrame, at: int) -> bool:
    return all(is_blank(cell) or not np.isnan(number(cell)) for cell in rows[at].cat.categories[-50:])


def _sorts_the_ads(rows: pd.DataFrame, outer: list[int], at: int) -> bool:
    """Whether each ad keeps to one of the column's values, and they do not all have the same."""
    varies = count_combinations(rows, *outer, at) > count_combinations(rows, *outer)
    return varies and count_combinations(rows, *outer, "ad", at) == count_combinations(rows, *outer, "ad")


def _refuse_headlines(table: Table, roles: Roles, guessed_segments: list[int]) -> None:
    for at in guessed_segments:
        if roles.is_headline(at):
            name, ad = table.names[at], table.names[roles["ad"][0]]
            raise table.refusal(
                f"{name!r} could be part of the ad or a segment. Add {FLAGS['ad']} {ad!r} {FLAGS['ad']} {name!r}, "
                f"or {FLAGS['segment']} {name!r}."
            )
