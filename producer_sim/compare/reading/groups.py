"""Divides the rows into tests, and each test into the groups within which its ads are compared."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import filterfalse

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from consumer.config.campaigns_file import MAX_ADS
from policies.counts.evidence import Counts
from policies.counts.tags import SLOTS
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.mixes import impressions_per_draw
from producer_sim.compare.judging.revenue import FileRevenue, Takings
from producer_sim.compare.logs.log import Asked, Log
from producer_sim.compare.logs.weights import Weighed, long_enough
from producer_sim.compare.reading.cells import segments_of
from producer_sim.compare.reading.dates import by_hour, hours_of
from producer_sim.compare.reading.events import count_once
from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.rows import named_as_segments
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import folded, is_blank, meaning_of, moments, number, tidy

MAX_PERIODS, MAX_CELLS = 2_000, 20_000_000
LEAST_PER_AD = 20  # The impressions in a period of a log.
UNEVEN = 0.01  # The p-value below which the ads' shares differ between a column's values.
A_CAUSE = "The ads differ in {!r}, so they are compared within it. If it is their result, add --segment-column none."
DIVIDES = "{!r} divides the ads into groups. If each is a test of its own, name it with --test-column."
RISING = "The counts only ever rise. If they are running totals, the verdict is void: give each period's own counts."
ADDED_UP = "Nothing tells some of an ad's rows apart, so they were added up as if they ran side by side."
A_RESULT = "The ads differ in {!r}, which looks like their result. To compare within it, name it with --segment-column."


def tests_in(table: Table, roles: Roles, rows: pd.DataFrame, asked: Asked) -> dict[str, FileCounts]:
    """A file of one test gives one entry. The roles `campaign` and `maybe` are settled on the way."""
    if not rows["shown"].any():
        raise table.refusal("there are no impressions.")
    rows["ad"] = _ad_names(rows, roles)
    log = Log(table, rows, asked)
    rows = log.rows
    ordered = _rank_times(table, roles, rows)
    count_once(table, roles, rows, ordered)
    ads = rows["ad"].cat.categories
    if len(twins := ads[ads.map(folded).duplicated()]):
        table.warn(f"{twins[0]!r} differs from another name only in how it is typed, and counts as its own ad.")
    if len(over := rows.index[(rows["clicks"] > rows["shown"]) & bool(roles["impressions"])]):
        totals = rows.groupby("ad", observed=True)[["shown", "clicks"]].sum().query("clicks > shown")
        for ad in totals.index[totals["shown"] > 0]:
            raise table.error(rows.index[rows["ad"] == ad][0], f"{ad!r} has more clicks than impressions.")
        table.warn(
            f"Line {table.place(over[0])} has more clicks than impressions, as happens when a platform dates a click "
            "by its own day. The totals count such clicks, and the verdict does not."
        )
    campaigns = _settle_campaigns(table, roles, rows)
    _settle_segments(table, roles, rows, campaigns)
    ordered = ordered or not roles["time"]

    def counted(by: list[int], segments: list[int]) -> dict[str, FileCounts]:
        tests: dict[str, FileCounts] = {}
        for key, own in rows.groupby(by, observed=True) if by else [((), rows)]:
            weighed, split = log.checked(own, by)
            counts = replace(_count(table, roles, weighed, segments, ordered), split=split, rows=log.to_export(own))
            name = wanted = tidy(" / ".join(map(str, key))) or "(no name)"
            number = 1
            while name in tests:
                number += 1
                name = f"{wanted} ({number})"
            tests[name] = counts
        return tests

    if campaigns and not roles["test"] and _share_their_ads(rows, campaigns):
        [pooled], apart = counted([], roles["segment"] + campaigns).values(), counted(campaigns, roles["segment"])
        if {each.overall.winner for each in apart.values()} <= {None, pooled.overall.leader}:
            roles["segment"] += campaigns
            return {"": pooled}
    roles["segment" if roles["test"] and _share_their_ads(rows, campaigns, roles["test"]) else "test"] += campaigns
    return counted(roles["test"], roles["segment"])


def _codes(rows: pd.DataFrame, columns: Sequence[Hashable]) -> Counts:
    """Numbers the combinations of these columns' values, from 0."""
    codes = np.zeros(len(rows), np.int64)
    for column in columns:
        codes *= rows[column].nunique()
        codes += rows[column].factorize()[0]
        codes = pd.factorize(codes)[0]
    return codes


def _combinations(rows: pd.DataFrame, *columns: Hashable) -> int:
    return int(_codes(rows, columns).max()) + 1


def _ads_meet(rows: pd.DataFrame, *columns: Hashable) -> bool:
    return _combinations(rows, *columns, "ad") > _combinations(rows, *columns)


def _ad_names(rows: pd.DataFrame, roles: Roles) -> "pd.Categorical[str]":
    """An ad without a name is called by its headlines, or else by its id. These also tell apart ads of one name."""
    places, [first, *others] = roles["test"] + roles["campaign"], roles["ad"]
    codes = _codes(rows, columns := list(dict.fromkeys([*places, *roles["ad"]])))
    ads = rows[columns].iloc[np.flatnonzero(~pd.Series(codes).duplicated())].astype(str).map(tidy)

    def joined(parts: list[int]) -> "pd.Series[str]":
        texts = [" / ".join(filterfalse(is_blank, cells)) for cells in ads[parts].to_numpy().tolist()]
        return pd.Series(texts, ads.index, dtype=str)

    if "ad" in roles.given or not others:
        return pd.Categorical(joined(roles["ad"])).take(codes)
    headlines = joined([at for at in others if roles.is_headline(at)])
    ids = joined([at for at in others if not roles.is_headline(at)])
    names = joined([first]).replace("", None).fillna(headlines.replace("", None)).fillna(ids)
    keys = ids.mask(ids == "", headlines)
    twins = keys.groupby([*(ads[at] for at in places), names]).transform("nunique") > 1
    return pd.Categorical(names.mask(names.isin(names[twins]) & (keys != names), names + " (" + keys + ")")).take(codes)


def _settle_campaigns(table: Table, roles: Roles, rows: pd.DataFrame) -> list[int]:
    """The columns of campaigns and ad sets that divide the file, largest first."""
    kept: list[int] = []
    for at in sorted(roles.pop("campaign", []), key=lambda at: (-meaning_of(table.names[at])[1] // 2, at)):
        outer = roles["test"] + kept
        if _combinations(rows, *outer, at) == _combinations(rows, *outer):
            continue
        if _ads_meet(rows, *outer, at):
            kept.append(at)
        else:
            table.warn(f"Each ad has its own {table.names[at]!r}, which may be what sets their rates apart.")
    return kept


def _share_their_ads(rows: pd.DataFrame, campaigns: list[int], tests: Sequence[int] = ()) -> bool:
    """Whether one campaign has all the ads of its test."""
    pairs = rows[[*tests, *campaigns, "ad"]].drop_duplicates().assign(file=0)
    ads = [pairs.groupby(["file", *tests, *by], observed=True)["ad"].transform("nunique") for by in (campaigns, [])]
    return bool((ads[0] == ads[1]).groupby(_codes(pairs, tests)).any().all())


def _settle_segments(table: Table, roles: Roles, rows: pd.DataFrame, campaigns: list[int]) -> None:
    """Gives a role to the columns that may be segments. `outer` holds those that divide the file already."""
    outer, candidates = roles["test"] + campaigns, roles.pop("maybe", [])
    if is_a_log(roles, rows):
        roles["segment"] += _uneven_segments(table, rows, outer, candidates)
        # An even split favours no ad, but the best ad may still differ between the values.
        even = [at for at in named_as_segments(table, candidates) if at not in roles["segment"]]
        roles["context"] = [at for at in even if rows[at].nunique() > 1 and _is_a_cause(rows, at)]
        return
    if "time" not in roles.given and any(_dates_the_ad(table, rows, at, outer) for at in roles["time"]):
        roles["time"], rows["time"] = [], 0
        for dates in rows.columns.intersection(["hour", "ms"]):
            del rows[dates]
    roles["segment"] = _segments_of_totals(table, rows, outer, candidates, roles["segment"])
    for at in roles["segment"]:
        if at in candidates and roles.is_headline(at):
            name, ad = table.names[at], table.names[roles["ad"][0]]
            raise table.refusal(
                f"{name!r} could be part of the ad or a segment. Add {FLAGS['ad']} {ad!r} {FLAGS['ad']} {name!r}, "
                f"or {FLAGS['segment']} {name!r}."
            )


def is_a_log(roles: Roles, rows: pd.DataFrame) -> bool:
    return bool(roles["visitor"] or rows["shown"].max() <= 1)


def _uneven_segments(table: Table, rows: pd.DataFrame, outer: list[int], candidates: list[int]) -> list[int]:
    """The columns of a log across which the ads are split unevenly, unless they are the ads' results."""
    named, found = named_as_segments(table, candidates), []
    for at in candidates:
        if not _is_uneven(rows, at):
            continue
        if at in named:
            found.append(at)
        elif not _ads_meet(rows, *outer, at):
            continue
        else:
            is_a_cause = _is_a_cause(rows, at)
            if is_a_cause:
                found.append(at)
            # Returning visitors skew a split by chance. That is allowed for all the same, but is no news.
            by_visitor = np.bincount(rows["visitor"], rows["shown"], SLOTS).astype(np.int64)
            if _is_uneven(rows, at, impressions_per_draw(by_visitor[None])):
                table.warn((A_CAUSE if is_a_cause else A_RESULT).format(table.names[at]))
    return found


def _segments_of_totals(
    table: Table, rows: pd.DataFrame, outer: list[int], candidates: list[int], given: list[int]
) -> list[int]:
    """Those given, those with a segment's name, and any other that tells an ad's rows apart. Text is tried first."""
    named = named_as_segments(table, candidates)
    segments = given + [at for at in named if rows[at].nunique() > 1]
    numeric = {at: _holds_numbers(rows, at) for at in candidates}
    for at in sorted(candidates, key=numeric.__getitem__):
        keys = [*outer, "time", *segments]
        rows_told_apart = _combinations(rows, *keys, "ad", at)
        if numeric[at]:  # Numbers are mostly results, so they must fall into few groups and account for every row.
            may_be_segment = rows_told_apart == len(rows) >= 1.5 * _combinations(rows, *keys, at)
        else:
            may_be_segment = _ads_meet(rows, *keys, at)
            if may_be_segment and at not in named and _sorts_the_ads(rows, outer, at):
                table.warn(DIVIDES.format(table.names[at]))
        if may_be_segment and rows_told_apart > _combinations(rows, *keys, "ad"):
            segments.append(at)
    if _combinations(rows, *outer, "time", *segments, "ad") < len(rows):
        table.warn(ADDED_UP)
    return segments


def _holds_numbers(rows: pd.DataFrame, at: int) -> bool:
    return all(is_blank(cell) or not np.isnan(number(cell)) for cell in rows[at].cat.categories[-50:])


def _sorts_the_ads(rows: pd.DataFrame, outer: list[int], at: int) -> bool:
    """Whether each ad keeps to one of the column's values, and they do not all have the same."""
    sizes = [_combinations(rows, *outer, *more) for more in ([], [at], ["ad"], ["ad", at])]
    return sizes[0] < sizes[1] and sizes[2] == sizes[3]


def _dates_the_ad(table: Table, rows: pd.DataFrame, at: int, outer: list[int]) -> bool:
    """A time of unknown name says when the ad was made if each ad has one row, or each row its own second."""
    times = table.sample[at]
    stamps = times[times.str.contains(r":\d\d:(?:0[1-9]|[1-5])")].nunique() > 0.8 * len(times)
    return not meaning_of(table.names[at])[0] and (stamps or _combinations(rows, *outer, "ad") == len(rows))


def _is_uneven(rows: pd.DataFrame, at: int, per_draw: float = 1) -> bool:
    """By Pearson's test. A column across which the ads are split alike cannot favour one."""
    cells = rows.groupby(["ad", at], observed=True)["shown"].sum().astype(float).loc[lambda cells: cells > 0]
    margins = [cells.rename_axis(["ad", "value"]).groupby(level, observed=True) for level in ("ad", "value")]
    by_ad, by_value = (margin.transform("sum").to_numpy() for margin in margins)
    freedom = (margins[0].ngroups - 1) * (margins[1].ngroups - 1)
    statistic = cells.sum() * ((cells**2 / by_ad / by_value).sum() - 1) / per_draw
    return bool(freedom and chdtrc(freedom, statistic) < UNEVEN)


def _is_a_cause(rows: pd.DataFrame, at: int) -> bool:
    """A value that always goes with a click follows from it, and one that every click has is a step towards it.

    The same goes for orders.
    """
    results = [rows["clicks"], *([rows["micros"] > 0] if "micros" in rows else [])]
    tables = (rows[["shown"]].assign(clicks=each).groupby(rows[at], observed=True).sum() for each in results)
    return all(sums.query("clicks >= 10 and (clicks >= shown or clicks == clicks.sum())").empty for sums in tables)


def _rank_times(table: Table, roles: Roles, rows: pd.DataFrame) -> bool:
    """Replaces each time by its rank, with 0 for a missing one. False if the times are only labels, such as `Mon`."""
    codes, distinct = rows["time"].factorize(sort=rows["time"].dtype != "category")
    texts = pd.Index([tidy(str(text)) for text in distinct]) if rows["time"].dtype == "category" else None
    known = None if texts is None or not (dated := ~texts.map(is_blank).to_numpy(bool)).any() else moments(texts[dated])
    if texts is not None and known is not None:
        ranks = np.zeros(len(texts), np.int32)
        ranks[dated] = 1 + np.unique(known, return_inverse=True)[1]
        codes = ranks[codes]
    elif texts is None:
        codes += distinct[0] != 0
    elif not roles["impressions"] and len(texts) > max(100, len(rows) / 10):
        problem = f"the times in {table.names[roles['time'][0]]!r}, such as {texts[0][:40]!r}, cannot all be read."
        raise table.refusal(f"{problem} Save them as 2026-03-01 14:30, or add {FLAGS['time']} {NONE}.")
    if (hours := hours_of(rows["time"])) is not None:
        rows["hour"] = hours
    rows["time"] = codes.astype(np.int32)
    return texts is None or known is not None


def _count(table: Table, roles: Roles, rows: pd.DataFrame, segments: list[int], ordered: bool) -> FileCounts:
    ad = rows["ad"].cat.remove_unused_categories()
    if len(names := ad.cat.categories.tolist()) > MAX_ADS:
        raise table.refusal(f"there are more than {MAX_ADS:,} ads. Is {table.names[roles['ad'][0]]!r} the ad column?")
    names.sort(
        key=lambda name: [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", name)]
    )
    columns, time = ad.cat.reorder_categories(names).cat.codes.to_numpy(), rows["time"].to_numpy()
    traffic = np.bincount(time, rows["shown"])
    periods = np.arange(len(traffic))
    if ordered and (is_a_log(roles, rows) or np.count_nonzero(traffic) > MAX_PERIODS):
        periods = (traffic.cumsum() - traffic) // max(traffic.sum() / MAX_PERIODS, LEAST_PER_AD * len(names))
    strata = _codes(rows, segments)
    if "weight" in rows:
        periods = long_enough(periods, rows, columns, strata)
    strata += (periods.astype(np.int64) * (size := int(strata.max()) + 1))[time]
    strata, keys = pd.factorize(strata, sort=True)
    if len(keys) * len(names) > MAX_CELLS:
        raise table.refusal(
            f"ads times groups is over the limit of {MAX_CELLS:,}. Choose fewer with {FLAGS['segment']}."
        )

    def summed(groups: Counts, size: int) -> Counts:
        cells = groups.astype(np.int64) * len(names) + columns
        sums = [np.bincount(cells, rows[name], size * len(names)) for name in ("shown", "clicks")]
        return np.array(sums, np.int64).reshape(2, size, len(names))

    by_visitor = summed(rows["visitor"].to_numpy(), SLOTS).transpose(0, 2, 1) if roles["visitor"] else None
    shown, clicks = summed(strata, len(keys))
    if ordered and len(keys) >= 7 and (np.diff(shown, axis=0) > 0).all() and (np.diff(clicks, axis=0) >= 0).all():
        table.warn(RISING)
    revenue, sales = (
        FileRevenue.of(_takings(roles, rows, columns.astype(np.int64), strata), shown)
        if roles["value"]
        else (None, None)
    )
    weighed = None
    if "weight" in rows:
        weighed, rows["weight"] = Weighed.of(rows, columns, strata, sales)
    cells = segments_of(table, roles, rows, segments, columns, strata, np.divmod(keys, size), sales)
    counts = FileCounts(names, shown, clicks, keys // size if ordered else None, by_visitor, cells, revenue, weighed)
    counts.hourly = by_hour(rows, names, columns)
    return counts


def _takings(roles: Roles, rows: pd.DataFrame, ads: Counts, groups: Counts) -> Takings:
    counted = "orders" in rows and (not roles["conversions"] or rows["orders"].any())
    return Takings(
        ads=ads,
        groups=groups,
        impressions=rows["shown"].to_numpy(float),
        micros=rows["micros"].to_numpy(),
        orders=rows["orders"].to_numpy(float) if counted else None,
        visitors=rows["visitor"].to_numpy(np.int64) if roles["visitor"] else None,
        are_totals=not is_a_log(roles, rows),
    )
