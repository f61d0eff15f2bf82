"""Names each row's ad, from the columns that hold its name, its headlines and its id."""

from itertools import filterfalse

import numpy as np
import pandas as pd

from producer_sim.compare.reading.groups.combinations import combination_codes
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import folded, is_blank, tidy


def ad_names(rows: pd.DataFrame, roles: Roles) -> "pd.Categorical[str]":
    campaigns = roles["test"] + roles["campaign"]
    columns = list(dict.fromkeys([*campaigns, *roles["ad"]]))
    codes = combination_codes(rows, columns)
    first_rows = np.flatnonzero(~pd.Series(codes).duplicated())
    ads = rows[columns].iloc[first_rows].astype(str).map(tidy)
    if "ad" in roles.given or len(roles["ad"]) == 1:
        names = _joined(ads, roles["ad"])
    else:
        names = _told_apart(ads, roles, campaigns)
    return pd.Categorical(names).take(codes)


def question_twins(table: Table, rows: pd.DataFrame) -> None:
    names = rows["ad"].cat.categories
    twins = names[names.map(folded).duplicated()]
    if len(twins):
        table.warn(f"{twins[0]!r} differs from another name only in how it is typed, and counts as its own ad.")


def _told_apart(ads: pd.DataFrame, roles: Roles, campaigns: list[int]) -> "pd.Series[str]":
    """An ad without a name is called by its headlines, or else by its id.

    Where one campaign has several ads of one name, each gets its id, or else its headlines, in brackets.
    """
    name_column, *others = roles["ad"]
    headlines = _joined(ads, [at for at in others if roles.is_headline(at)])
    ids = _joined(ads, [at for at in others if not roles.is_headline(at)])
    names = _or_else(_joined(ads, [name_column]), _or_else(headlines, ids))
    marks = _or_else(ids, headlines)
    has_namesake = marks.groupby([*(ads[at] for at in campaigns), names]).transform("nunique") > 1
    needs_mark = names.isin(names[has_namesake]) & (marks != names)
    return names.mask(needs_mark, names + " (" + marks + ")")


def _joined(ads: pd.DataFrame, columns: list[int]) -> "pd.Series[str]":
    texts = [" / ".join(filterfalse(is_blank, cells)) for cells in ads[columns].to_numpy().tolist()]
    return pd.Series(texts, ads.index, dtype=str)


def _or_else(texts: "pd.Series[str]", others: "pd.Series[str]") -> "pd.Series[str]":
    return texts.mask(texts == "", others)
