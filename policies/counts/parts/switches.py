"""The moments at which each ad was switched off or on: paused, resumed, removed, added, or by its dates.

A command takes effect at one point in the stream of events, whose times may be long past. So its moment is the time of
the newest event, with the number of impressions that this hour had had by then. A date is only a time.
"""

from typing import NamedTuple, Self

import numpy as np

from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import Counts, Flags
from policies.counts.parts.part import OwnTimePart
from policies.counts.periods import Periods

TIME, INTO_HOUR, STATE = range(3)  # A row's columns.
OFF, ON = 1, 2
BY_DATE = -1  # In place of the impressions.
MOST_SWITCHES = 256  # For each ad. The oldest are forgotten.


class Plan(NamedTuple):
    """What the campaign's definition and its pauses allow from now on. Each array is by ad."""

    may_run: Flags
    starts_ms: Counts
    ends_ms: Counts


class Switches(OwnTimePart):
    """An ad that has none was on from its first impression. One whose first is ON was off until then."""

    BY_PLACE = True

    def __init__(self, periods: Periods) -> None:
        self.ads: Counts = np.zeros(0, np.int64)  # Of the rows, rising.
        self.rows: Counts = np.zeros((0, 3), np.int64)  # An ad's oldest is first.

    def of_ad(self, ad: int) -> Counts:
        """Its rows, oldest first."""
        return self.rows[slice(*self.ads.searchsorted([ad, ad + 1]))]

    def switched_ads(self) -> Counts:
        return np.unique(self.ads)

    def follow(self, plan: Plan, is_new: Flags, now: tuple[int, int], never_ms: int) -> None:
        """`now` is a time and its hour's impressions. Dates that have yet to come are replaced."""
        now_ms = now[0]
        self._keep(self.rows[:, TIME] <= now_ms)
        was_on, is_last = ~is_new, np.diff(self.ads, append=-1) != 0
        was_on[self.ads[is_last]] = self.rows[is_last, STATE] == ON
        should_be_on = plan.may_run & (plan.starts_ms <= now_ms) & (now_ms < plan.ends_ms)
        switched = np.flatnonzero(should_be_on != was_on)
        self._append(switched, *now, np.where(should_be_on[switched], ON, OFF))
        for times_ms, state in ((plan.starts_ms, ON), (plan.ends_ms, OFF)):
            dated = np.flatnonzero(plan.may_run & (now_ms < times_ms) & (times_ms < never_ms))
            self._append(dated, times_ms[dated], BY_DATE, state)
        self._keep(self.ads.argsort(kind="stable"))
        self._forget_the_oldest()

    def forget_the_start(self) -> None:
        """For a history that is to follow an earlier one. How its ads stood before its first event is then no news."""
        self._keep(self.rows[:, TIME] != 0)

    def include(self, other: Self, factor: int, into: Counts, periods: Periods) -> None:
        """An undo leaves them as they are. An ad that is switched twice in one moment keeps the order that it had."""
        theirs = other._table()
        if len(self.ads):
            known = set(map(tuple, self._table().tolist()))
            theirs = theirs[[tuple(row) not in known for row in theirs.tolist()]]
        self.ads, self.rows = np.append(theirs[:, 0], self.ads), np.vstack([theirs[:, 1:], self.rows])
        self._keep(np.lexsort([self.rows[:, INTO_HOUR], self.rows[:, TIME], self.ads]))
        self._forget_the_oldest()

    def by_column(self, shelf: Shelf, periods: Periods) -> Self:
        """The pool has no switches."""
        narrow = type(self)(periods)
        narrow.ads, narrow.rows = shelf.columns_of(self.ads), self.rows
        narrow._keep(narrow.ads < shelf.pool)
        return narrow

    def saved(self) -> dict[str, Counts]:
        return {"switches": self._table()}

    @classmethod
    def take(cls, saved: dict[str, Counts], periods: Periods, places: Counts | None, ads: int) -> Self | None:
        table = saved.pop("switches", None)
        if table is None:
            return None
        if table.ndim != 2 or table.shape[1] != 4:
            raise ValueError("a table of switches of the wrong shape")
        part = cls(periods)
        part.ads = table[:, 0] if places is None else places[table[:, 0]]
        part.rows = table[:, 1:]
        part._keep(part.ads.argsort(kind="stable"))
        return part

    def _table(self) -> Counts:
        return np.column_stack([self.ads, self.rows])

    def _append(self, ads: Counts, *columns: Counts | int) -> None:
        rows = np.column_stack(np.broadcast_arrays(ads, *columns))[:, 1:]
        self.ads, self.rows = np.append(self.ads, ads), np.vstack([self.rows, rows])

    def _keep(self, chosen: Flags | Counts) -> None:
        self.ads, self.rows = self.ads[chosen], self.rows[chosen]

    def _forget_the_oldest(self) -> None:
        self._keep(self.ads.searchsorted(self.ads, "right") - np.arange(len(self.ads)) <= MOST_SWITCHES)
