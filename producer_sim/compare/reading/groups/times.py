"""Puts the rows in the order of their times, which is all that the verdict needs of them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from producer_sim.compare.reading.dates import hours_of
from producer_sim.compare.reading.groups.combinations import count_combinations
from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import is_blank, meaning_of, moments, tidy

ODD_SECOND = r":\d\d:(?:0[1-9]|[1-5])"  # Periods begin on the minute.


def rank_times(table: Table, roles: Roles, rows: pd.DataFrame) -> bool:
    """Replaces each time by its rank, with 0 for a missing one. False if the times are only labels, such as `Mon`.

    If they are dates, the rows also gain their `hour`.
    """
    times, is_ordered = rows["time"], True
    if times.dtype != "category":
        codes, numbers = times.factorize(sort=True)
        if numbers[0] != 0:
            codes += 1
    else:
        codes, distinct = times.factorize()
        texts = pd.Index([tidy(str(text)) for text in distinct])
        ranks = _ranks(texts)
        if ranks is not None:
            codes = ranks[codes]
        else:
            is_ordered = False
            _refuse_many_labels(table, roles, texts, len(rows))
    hours = hours_of(times)
    if hours is not None:
        rows["hour"] = hours
    rows["time"] = codes.astype(np.int32)
    return is_ordered


def _ranks(texts: "pd.Index[str]") -> NDArray[np.int32] | None:
    """None unless every text that is not blank can be read."""
    is_given = ~texts.map(is_blank).to_numpy(bool)
    times = moments(texts[is_given]) if is_given.any() else None
    if times is None:
        return None
    ranks = np.zeros(len(texts), np.int32)
    ranks[is_given] = 1 + np.unique(times, return_inverse=True)[1]
    return ranks


def _refuse_many_labels(table: Table, roles: Roles, labels: "pd.Index[str]", row_count: int) -> None:
    """Each label is a period, and a log's would hold too few rows to compare."""
    if not roles["impressions"] and len(labels) > max(100, row_count / 10):
        problem = f"the times in {table.names[roles['time'][0]]!r}, such as {labels[0][:40]!r}, cannot all be read."
        raise table.refusal(f"{problem} Save them as 2026-03-01 14:30, or add {FLAGS['time']} {NONE}.")


def times_date_the_ads(table: Table, roles: Roles, rows: pd.DataFrame, outer: list[int]) -> bool:
    """A time of unknown name says when the ad was made if each row has its own second, or each ad one row."""
    if "time" in roles.given:
        return False
    for at in roles["time"]:
        if meaning_of(table.names[at]).kind:
            continue
        times = table.sample[at]
        has_own_seconds = times[times.str.contains(ODD_SECOND)].nunique() > 0.8 * len(times)
        if has_own_seconds or count_combinations(rows, *outer, "ad") == len(rows):
            return True
    return False


def forget_times(roles: Roles, rows: pd.DataFrame) -> None:
    roles["time"] = []
    rows["time"] = 0
    for column in rows.columns.intersection(["hour", "ms"]):
        del rows[column]
