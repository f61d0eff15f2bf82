"""The moments at which each ad was switched off or on: paused, resumed, removed, added, or by its dates.

A command takes effect at one point in the stream of events, whose times may be long past. So its moment is the time of
the newest event, with the number of impressions that this hour had had by then. A date is only a time.
"""

from typing import NamedTuple, Self

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.parts.part import Axis, Periods, TablePart, TableShape
from policies.counts.shelf import Shelf
from policies.counts.tables import grown

TIME, INTO_HOUR, STATE = range(3)  # A row's columns.
UNUSED, OFF, ON = range(3)
BY_DATE = -1  # In place of the impressions.
MOST_SWITCHES = 256  # For each ad. The oldest are forgotten.


class Plan(NamedTuple):
    """What the campaign's definition and its pauses allow from now on. Each array is by ad."""

    may_run: Flags
    starts_ms: Counts
    ends_ms: Counts


def _both(ours: Counts, theirs: Counts) -> Counts:
    """Sorted by moment. An ad that is switched twice in one moment keeps the order that it had."""
    if not ours.any() and _is_in_order(theirs):
        return theirs[:, : np.count_nonzero(theirs[..., STATE].any(axis=0))].copy()
    merged = []
    for own, other in zip(ours.tolist(), theirs.tolist(), strict=True):
        rows = [*(row for row in other if row not in own), *own]
        merged.append(sorted((row for row in rows if row[STATE]), key=lambda row: row[:STATE])[-MOST_SWITCHES:])
    table = np.zeros((len(merged), max(map(len, merged), default=0), 3), np.int64)
    for ad, rows in enumerate(merged):
        table[ad, : len(rows)] = np.reshape(rows, (-1, 3))
    return table


def _is_in_order(table: Counts) -> bool:
    """Whether each ad's rows are sorted by moment, with none unused between them."""
    earlier, later = table[:, :-1], table[:, 1:]
    is_same_time = earlier[..., TIME] == later[..., TIME]
    rises = np.where(
        is_same_time, earlier[..., INTO_HOUR] <= later[..., INTO_HOUR], earlier[..., TIME] < later[..., TIME]
    )
    return bool(((later[..., STATE] == UNUSED) | (rises & (earlier[..., STATE] != UNUSED))).all())


class Switches(TablePart):
    """An ad that has none was on from its first impression. One whose first is ON was off until then."""

    NAME = "switches"
    BY_PLACE = True
    TABLES = {"by_ad": TableShape((Axis.ADS, Axis.GROWING, 3), merge=_both)}

    def of_ad(self, ad: int) -> Counts:
        """Its rows, oldest first."""
        table = self.to_read("by_ad")
        return table[ad][table[ad, :, STATE] != UNUSED] if ad < len(table) else np.zeros((0, 3), np.int64)

    def switched_ads(self) -> Counts:
        return np.flatnonzero(self.to_read("by_ad")[..., STATE].any(axis=1))

    def by_column(self, shelf: Shelf, periods: Periods) -> Self:
        """The pool has no switches."""
        narrow = type(self)(periods)
        narrow.tables["by_ad"] = self.to_read("by_ad", shelf.ads)[shelf.kept]
        return narrow

    def follow(self, plan: Plan, is_new: Flags, now: tuple[int, int], never_ms: int) -> None:
        """`now` is a time and its hour's impressions. Dates that have yet to come are replaced."""
        now_ms, table = now[0], self.to_read("by_ad", len(is_new))
        should_be_on = plan.may_run & (plan.starts_ms <= now_ms) & (now_ms < plan.ends_ms)
        is_plain = should_be_on & ~is_new & (plan.ends_ms >= never_ms) & ~table[..., STATE].any(axis=1)
        for ad in np.flatnonzero(~is_plain & ~(_are_off(table, now_ms) & ~plan.may_run)).tolist():
            rows = [row for row in self.of_ad(ad).tolist() if row[TIME] <= now_ms]
            was_on = rows[-1][STATE] == ON if rows else not is_new[ad]
            if should_be_on[ad] != was_on:
                rows.append([*now, ON if should_be_on[ad] else OFF])
            for time_ms, state in ((plan.starts_ms[ad], ON), (plan.ends_ms[ad], OFF)):
                if plan.may_run[ad] and now_ms < time_ms < never_ms:
                    rows.append([int(time_ms), BY_DATE, state])
            if rows := rows[-MOST_SWITCHES:]:
                table = grown(table, (0, len(rows), 3))
            table[ad] = UNUSED
            table[ad, : len(rows)] = np.reshape(rows, (-1, 3))
        if table.size:
            self.tables["by_ad"] = table

    def forget_the_start(self) -> None:
        """For a history that is to follow an earlier one. How its ads stood before its first event is then no news."""
        table = self.to_write("by_ad")
        table[table[..., TIME] == 0] = UNUSED


def _are_off(table: Counts, now_ms: int) -> Flags:
    """By ad: whether its last switch was to off, and none is still to come."""
    if not table.size:
        return np.zeros(len(table), np.bool_)
    last = table[np.arange(len(table)), np.count_nonzero(table[..., STATE], axis=1) - 1]
    has_no_gap = (np.diff((table[..., STATE] != UNUSED).astype(np.int8)) <= 0).all(axis=1)
    return has_no_gap & (last[:, STATE] == OFF) & (table[..., TIME].max(axis=1) <= now_ms)
