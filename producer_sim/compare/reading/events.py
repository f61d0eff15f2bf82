"""Counts a log as the worker would: each view, click and order once, and each outcome with the view that it follows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.evidence import Counts, Flags
from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import each, is_blank, is_missing

Ids = NDArray[np.uint64]  # A hash for each row, or 0 if it has none.

MOST_REPEATS = 1 / 3  # If more of the views repeat an id, the column may not hold ids of impressions.
MOST_AT_OTHER_TIMES = 0.02  # If more do so in several files, each file may have numbered its own.
LONGEST_PLACEHOLDER = len("(not set)")
NO_VIEW = -1
FIGURES = ["shown", "clicks", "micros", "orders"]
CLICKS_ARE_VIEWS = "Nobody has both a view and a click, so each click counts as a view too."
MOSTLY_UNSEEN = "Most {} follow no view in the file, and were counted all the same."


def ids_of(cells: "pd.Series[str]") -> Ids:
    return np.where(cells == "", 0, pd.util.hash_array(cells.to_numpy(), categorize=False))


def without_placeholders(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Cells such as `NULL` become empty. Only short ones without digits are looked at, since ids are many."""
    short = ids[ids.str.len().between(1, LONGEST_PLACEHOLDER)]
    placeholders = [cell for cell in short[~short.str.contains("[1-9]")].unique() if is_missing(cell)]
    return ids.mask(ids.isin(placeholders), "") if placeholders else ids


def links_of(piece: pd.DataFrame, roles: Roles, visitors: Ids, has_events: bool) -> dict[str, Ids]:
    """The ids that tie the rows of a log together, under the names that `count_once` looks for."""
    links: dict[str, Ids] = {}
    if roles["impressions"]:
        return links
    has_order_ids = roles["value"] and roles["order_id"]
    if roles["visitor"] and (has_events or has_order_ids):
        links["person"] = visitors
    if roles["impression_id"]:
        links["impression_id"] = ids_of(without_placeholders(piece[roles["impression_id"][0]]))
    if has_order_ids:
        cells = without_placeholders(piece[roles["order_id"][0]])
        links["order_id"] = ids_of(cells.mask(cells == "0", ""))
    elif has_events and roles["value"] and roles["visitor"] and roles["time"]:
        # Orders without an id are the same if their visitor, time and value are. A day is too coarse for that.
        times = piece[roles["time"][-1]]
        exact = times.str.contains(r":\d\d:\d\d|^1\d{9}") & (visitors > 0)
        links["order_id"] = ids_of((piece[roles["time"][0]] + times).where(exact, ""))
    return links


def with_ads_of_visitors(table: Table, roles: Roles, rows: pd.DataFrame) -> pd.DataFrame:
    """A shop's orders seldom name the ad. They get that of their visitor, if the visitor saw only one."""
    if "person" not in rows or len(roles["ad"]) > 1:
        return rows
    [at], is_view = roles["ad"], (rows["shown"] > 0).to_numpy()
    is_nameless = each(rows[at], is_blank, bool)
    wanting = is_nameless & ~is_view & (rows["person"] > 0).to_numpy()
    if not wanting.any():
        return rows
    seen = rows.loc[is_view & ~is_nameless, ["person", at]].drop_duplicates().drop_duplicates("person", keep=False)
    ads = seen.set_index("person")[at].reindex(rows["person"][wanting])
    found = _flags(rows, np.flatnonzero(wanting)[ads.notna().to_numpy()])
    rows.loc[found, at] = ads.dropna().to_numpy()
    table.note("Gave the visitor's ad to the rows without one", rows.index[found], matters=True)
    table.note(
        "Skipped the rows without an ad whose visitor saw none or several", rows.index[wanting & ~found], matters=True
    )
    return rows[found | ~wanting]


def count_once(table: Table, roles: Roles, rows: pd.DataFrame, ordered: bool) -> None:
    """Changes the rows' figures, and drops their ids. The times must be ranks, with 0 for a missing one."""
    links = {name: rows.pop(name).to_numpy() for name in ("person", "impression_id", "order_id") if name in rows}
    if not links:
        return
    ads: list[Hashable] = ["ad", *roles["test"]]
    if "impression_id" in links:
        _drop_repeated_views(table, roles, rows, _keys(rows, ads, links["impression_id"]))
    if "order_id" in links:
        _drop_repeated_orders(table, rows, roles, links["order_id"], links.get("person"))
    keys = [_keys(rows, ads, links[name]) for name in ("impression_id", "person") if name in links]
    if keys:
        times = rows["time"].to_numpy(np.int64) if ordered else np.zeros(len(rows), np.int64)
        source = np.arange(len(rows))  # The row whose time and segments each row takes.
        _tie_clicks(table, rows, keys, times, source)
        if "micros" in rows:
            _tie_orders(table, rows, keys, times, source, links.get("order_id"))
        for column in rows.columns.drop([*FIGURES, *ads, *roles["ad"]], errors="ignore"):
            rows[column] = rows[column].array.take(source)


def _keys(rows: pd.DataFrame, columns: list[Hashable], ids: Ids) -> Ids:
    """The same for rows that share their id and these columns."""
    if not columns:
        return ids
    return np.where(ids, ids ^ pd.util.hash_pandas_object(rows[columns], index=False).to_numpy(), 0)


def _repeats(chosen: Flags, *keys: Ids | Counts) -> Flags:
    """The chosen rows that have the same keys as an earlier one."""
    repeats = np.zeros(len(chosen), bool)
    repeats[chosen] = pd.DataFrame({at: key[chosen] for at, key in enumerate(keys)}).duplicated()
    return repeats


def _drop(table: Table, rows: pd.DataFrame, what: str, dropped: Flags, *figures: str) -> None:
    table.note(f"Did not count {what}", rows.index[dropped], matters=True)
    for figure in figures:
        rows[figure] = rows[figure].mask(dropped, 0)


def _drop_repeated_views(table: Table, roles: Roles, rows: pd.DataFrame, impressions: Ids) -> None:
    views = (rows["shown"] > 0).to_numpy() & (impressions > 0)
    repeats = _repeats(views, impressions)
    at_other_times = repeats & ~_repeats(views, impressions, rows["time"].to_numpy(np.int64))
    may_start_again = bool(table.sources) and at_other_times.sum() > MOST_AT_OTHER_TIMES * views.sum()
    if (may_start_again or repeats.sum() > MOST_REPEATS * views.sum()) and "impression_id" not in roles.given:
        name, flag = table.names[roles["impression_id"][0]], FLAGS["impression_id"]
        raise table.refusal(
            f"many views repeat their {name!r}. To count each id once, add {flag} {name!r}. "
            f"To count every row, add {flag} {NONE}."
        )
    _drop(table, rows, "the repeated views", repeats, "shown")
    if "micros" in rows and not roles["order_id"]:
        micros = rows["micros"].to_numpy()
        copies = _repeats(views & (micros != 0), impressions, micros)
        _drop(table, rows, "the values of repeated views", copies, "micros", "orders")


def _drop_repeated_orders(table: Table, rows: pd.DataFrame, roles: Roles, ids: Ids, people: Ids | None) -> None:
    """Rows of one order with different values are its items. Their values add up."""
    micros = rows["micros"].to_numpy()
    paid = (micros != 0) & (ids > 0)
    orders = [_keys(rows, [*roles["test"]], ids), *([] if people is None else [people])]
    repeats = _repeats(paid, *orders, micros)
    _drop(table, rows, "the repeated orders and refunds", repeats, "micros", "orders")
    if roles["order_id"]:
        items = _repeats(paid & ~repeats & (micros > 0), *orders)
        table.note("Added the value to an earlier order of the same id", rows.index[items], matters=True)
        rows["orders"] = rows["orders"].mask(items, 0)


def _views_of(rows: pd.DataFrame, outcomes: Counts, keys: list[Ids], times: Counts, latest: bool) -> Counts:
    """Each outcome's first view, or its latest until then if it has one. An earlier key goes before a later."""
    found = np.full(len(outcomes), NO_VIEW)
    for key in reversed(keys):
        places = np.flatnonzero((rows["shown"] > 0) & (key > 0) & pd.Series(key).isin(key[outcomes]).to_numpy())
        views = pd.DataFrame({"key": key[places], "time": times[places], "view": places})
        views = views.sort_values("time", kind="stable")
        wanted = pd.DataFrame({"key": key[outcomes], "time": times[outcomes]})
        view = wanted.merge(views.drop_duplicates("key"), how="left", on="key")["view"]
        if latest:
            wanted = wanted.sort_values("time")
            view = pd.merge_asof(wanted, views, on="time", by="key")["view"].set_axis(wanted.index).fillna(view)
        found = np.where(view.sort_index().notna(), view.sort_index().fillna(0), found).astype(np.int64)
    return found


def _has_key(keys: list[Ids]) -> Flags:
    return np.logical_or.reduce([key > 0 for key in keys])


def _flags(rows: pd.DataFrame, places: Counts) -> Flags:
    flags = np.zeros(len(rows), bool)
    flags[places] = True
    return flags


def _tie_clicks(table: Table, rows: pd.DataFrame, keys: list[Ids], times: Counts, source: Counts) -> None:
    clicked, shown = (rows["clicks"] > 0).to_numpy(), (rows["shown"] > 0).to_numpy()
    clicks = np.flatnonzero(clicked & ~shown & _has_key(keys))
    if not len(clicks):
        return
    views = _views_of(rows, clicks, keys, times, latest=True)
    seen = views != NO_VIEW
    if not seen.any():  # Each row is an impression with its outcome.
        rows["shown"] = rows["shown"].mask(clicked, 1)
        table.warn(CLICKS_ARE_VIEWS)
        return
    if seen.mean() > 0.5:
        _drop(table, rows, "the clicks without a view", _flags(rows, clicks[~seen]), "clicks")
    else:
        table.warn(MOSTLY_UNSEEN.format("clicks"))
    clicks, views = clicks[seen], views[seen]
    source[clicks] = views
    # Views that nothing tells apart, such as one visitor's on one day, can each have a click.
    key = np.where(keys[0] > 0, keys[0], keys[-1]) + times.astype(np.uint64)
    unclicked = pd.Series(key[shown & ~clicked])
    room = unclicked[unclicked.isin(key[views])].value_counts().reindex(key[views], fill_value=0).to_numpy()
    earlier = pd.Series(views).groupby(key[views]).cumcount().to_numpy()
    _drop(table, rows, "the repeated clicks", _flags(rows, clicks[earlier >= room]), "clicks")


def _tie_orders(
    table: Table, rows: pd.DataFrame, keys: list[Ids], times: Counts, source: Counts, ids: Ids | None
) -> None:
    micros = rows["micros"].to_numpy()
    orders = np.flatnonzero((micros != 0) & (rows["shown"] == 0) & _has_key(keys))
    if not len(orders):
        return
    views = _views_of(rows, orders, keys, times, latest=False)
    seen = views != NO_VIEW
    source[orders[seen]] = views[seen]
    lost = seen & (times[orders] > 0) & (times[orders] < times[views])
    if seen.mean() > 0.5:
        lost |= ~seen
    else:
        table.warn(MOSTLY_UNSEEN.format("orders"))
    dropped = _flags(rows, orders[lost])
    # A refund goes with its order, which is known by its id, or else by its visitor.
    by_id = np.zeros(len(rows), bool)
    if ids is not None:
        by_id = (ids > 0) & np.isin(ids, ids[micros > 0])
        dropped |= by_id & _refunds_of(dropped, micros, ids)
    dropped |= ~by_id & _refunds_of(dropped, micros, keys[-1])
    _drop(table, rows, "the orders and refunds that follow no view", dropped, "micros", "orders")


def _refunds_of(dropped: Flags, micros: Counts, key: Ids) -> Flags:
    """The refunds under whose key every order was dropped."""
    void = np.setdiff1d(key[dropped & (micros > 0)], key[~dropped & (micros > 0)])
    return (micros < 0) & (key > 0) & np.isin(key, void)
