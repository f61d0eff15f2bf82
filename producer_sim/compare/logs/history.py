"""One test's dated rows, as the history that a worker would have kept of them."""

import numpy as np
import pandas as pd

from policies.counts.evidence import Counts, Floats
from policies.counts.history import NO_CLICK, History
from policies.counts.left_out.sifted import SiftedHistory, Stretch
from policies.counts.orders import AFTER_VIEW, TAKEN_BACK, THOUSANDTHS, Orders
from policies.counts.parts.ad_delays import AdDelays
from policies.counts.parts.sales import Sales
from policies.counts.tags import SLOTS, TRACKED

GROUPS = SLOTS - 1  # Of visitors.
ORDERS_AT_ONCE = 1_000_000


def history_of(rows: pd.DataFrame, ads: int, void: list[Stretch], has_clicks: bool) -> SiftedHistory:
    """The rows have each ad's `place`, and `micros` and `orders` if there are sales."""
    history = SiftedHistory(stretches=void)
    history.widen(ads)
    _add_traffic(history, rows)
    if "micros" in rows:
        _add_sales(history, rows, 0 if has_clicks else AFTER_VIEW)
    for each in (history, *history.apart.values()):
        _forget_delays(each)
    return history


def without_recent_log(history: SiftedHistory) -> SiftedHistory:
    """That log would put the made-up delays back, if hours were excluded later."""
    kept = history.copy_without_logs()
    kept.excluded_log = history.excluded_log
    return kept


def _add_traffic(history: SiftedHistory, rows: pd.DataFrame) -> None:
    cells = rows.groupby(["place", "ms", "visitor"], as_index=False)[["shown", "clicks"]].sum()
    cells["clicks"] = _within_impressions(cells)
    tracked = TRACKED if "micros" in rows else 0
    for name, delay_ms, marks in (("shown", NO_CLICK, 0), ("clicks", 0, tracked)):
        filled = cells[cells[name] > 0]
        ads, times_ms, repeats = (filled[column].to_numpy(np.int64) for column in ("place", "ms", name))
        tags = filled["visitor"].to_numpy(np.uint16) | np.uint16(marks)
        history.add(ads, times_ms, np.full(len(filled), delay_ms), repeats, tags)


def _within_impressions(cells: pd.DataFrame) -> Counts:
    """A file may date a click by its own time. Clicks that lack an impression go to their ad's nearest earlier ones."""
    clicks = cells["clicks"].to_numpy(np.int64, copy=True)
    shown = cells["shown"].to_numpy(np.int64)
    for at in cells.groupby("place").indices.values() if (clicks > shown).any() else ():
        for order in (at[::-1], at):  # What the earlier ones have no room for goes to later ones.
            surplus = np.append(0, (clicks[order] - shown[order]).cumsum())
            carried = surplus - np.minimum.accumulate(surplus)
            clicks[order] -= np.diff(carried)
            clicks[order[-1]] += carried[-1]
    return np.minimum(clicks, shown)


def _add_sales(history: SiftedHistory, rows: pd.DataFrame, mark: int) -> None:
    sold = rows[(rows["micros"] != 0) | (rows["orders"] > 0)]
    parts = sold["orders"].clip(lower=1).cumsum() // ORDERS_AT_ONCE
    for _, part in sold.groupby(parts.to_numpy()):
        at, micros, marks = _single_orders(part["orders"].to_numpy(np.int64), part["micros"].to_numpy(np.int64))
        ads, times_ms, visitors = (part[name].to_numpy(np.int64)[at] for name in ("place", "ms", "visitor"))
        # As in the worker, orders without a visitor are scattered over the groups.
        groups = np.where(visitors > 0, visitors, 1 + np.random.default_rng(len(at)).integers(GROUPS, size=len(at)))
        orders = Orders(micros, groups, (marks | mark).astype(np.uint8))
        history.add_orders(ads, times_ms, 0 * ads, orders, visitors.astype(np.uint16))


def _single_orders(orders: Counts, micros: Counts) -> tuple[Counts, Counts, Counts]:
    """Each order's row, value and marks. Every row keeps its exact count and revenue.

    A row's revenue is divided among its orders. A loss is a refund beside orders of no value. Revenue without an order
    is added as one, and an order of no value is taken back.
    """
    rows = np.repeat(np.arange(len(orders)), orders)
    values, remainders = np.divmod(np.maximum(micros, 0), np.maximum(orders, 1))
    places = np.arange(len(rows)) - (orders.cumsum() - orders)[rows]
    unordered = np.flatnonzero((micros < 0) | (orders == 0))
    taken_back = np.flatnonzero((micros > 0) & (orders == 0))
    return (
        np.concatenate([rows, unordered, taken_back]),
        np.concatenate([values[rows] + (places < remainders[rows]), micros[unordered], 0 * taken_back]),
        np.concatenate([0 * rows, 0 * unordered, np.full(len(taken_back), TAKEN_BACK)]),
    )


def _forget_delays(history: History) -> None:
    """The file does not say how late clicks and orders come, so the campaign must learn that from its own."""
    history.delays[:] = 0
    history.parts.pop(AdDelays, None)
    if sales := history.part(Sales):
        sales.to_write("delays")[:] = 0


def set_variances(history: History, variances: Floats) -> None:
    """Totals hide the orders, and equal ones would make a gap look surer than it is.

    A campaign measures each ad's variance between its groups of visitors, so those are set apart to give these.
    """
    if not (sales := history.part(Sales)):
        return
    by_group = sales.to_write("by_group", len(variances))[1, 1:]
    totals = by_group.sum(axis=0)
    signs = np.append(0, np.resize([1, -1], GROUPS - 1))[:, None]
    by_group[:] = totals // GROUPS + signs * np.rint(THOUSANDTHS * np.sqrt(variances / (GROUPS - 1))).astype(np.int64)
    by_group[0] += totals % GROUPS
