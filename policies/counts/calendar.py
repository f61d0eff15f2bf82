"""What ties a timeline to the clock: the times of its periods, its counts by hour, and when each ad could be shown."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from policies.counts.churn.former import Former
from policies.counts.evidence import Counts, Flags, Floats, Timeline
from policies.counts.kinds import CLICKS
from policies.counts.orders import amounts_of
from policies.counts.parts.days import Dated, Days
from policies.counts.parts.switches import Switches
from policies.counts.zone import DAY_MS, HOUR_MS


class Windows(NamedTuple):
    """How long after its impression a click or a conversion can count."""

    click_ms: int = HOUR_MS
    conversion_ms: int = 7 * DAY_MS
    view_ms: int = 0  # For a conversion that follows no click. With 0, none counts.

    @property
    def order_ms(self) -> int:
        return max(self.conversion_ms, self.view_ms)


DEFAULT_WINDOWS = Windows()
FOREVER = 2**62


class Void(NamedTuple):
    """A time whose counts say nothing of how the ads compare. The end is not in it."""

    start_ms: int
    end_ms: int
    ad: int | None  # Its place in the history, or None for all ads.


class Rows(NamedTuple):
    """A row for each hour or day in which one of a timeline's ads ran, oldest first."""

    starts_ms: Counts
    columns: Counts
    shown: Floats
    wins: Floats  # Negative where the refunds exceed the orders.

    def between(self, start_ms: float, end_ms: float) -> "Rows":
        first, end = self.starts_ms.searchsorted([start_ms, end_ms])
        return Rows._make(column[first:end] for column in self)

    def pick(self, chosen: Flags) -> "Rows":
        return Rows._make(column[chosen] for column in self)

    def only(self, kept: Flags) -> "Rows":
        """The other rows' counts become zero."""
        return self._replace(shown=self.shown * kept, wins=self.wins * kept)

    def times(self) -> tuple[Counts, Counts]:
        """The different starts, and each row's place among them."""
        is_edge = np.ones(len(self.starts_ms) + 1, np.bool_)
        is_edge[1:-1] = self.starts_ms[1:] > self.starts_ms[:-1]
        [edges] = is_edge.nonzero()
        return self.starts_ms[edges[:-1]], np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])


class Calendar(NamedTuple):
    """It reads the history's own tables, and so is good only until that changes."""

    starts_ms: Counts  # Of the timeline's periods.
    ends_ms: Counts
    shown: Counts  # The impressions by period, of all the campaign's ads.
    now_ms: int
    windows: Windows
    days: Days
    switches: Switches | None
    ads: Counts  # The places of the timeline's ads.
    wins: tuple[int, float] = (CLICKS, 1.0)  # The kind of count that stands for its clicks, and how much of it is one.
    heard: Floats | None = None  # The share of each period for which that was being read, if not all of it.
    void: tuple[Void, ...] = ()  # An hour or a period that reaches into one of these is left out of the comparisons.
    held_out_ad: int | None = None  # If given, only the impressions of the ad in this place count as the holdout.
    # If given, the places here are the history's columns, of which the last is the pool of its former ads.
    former: Former | None = None

    @property
    def all_ads(self) -> int:
        return self.shown.shape[1]

    @property
    def life_ms(self) -> int:
        """Since its first dated period began."""
        return self.now_ms - int(self.starts_ms[self.starts_ms > 0].min(initial=self.now_ms))

    def rows(self, dated: Dated) -> Rows:
        """Takes one of the tables of `days`, with its times in milliseconds."""
        column_of = np.full(self.all_ads, -1)
        column_of[self.ads] = np.arange(len(self.ads))
        columns = column_of[dated.ads]
        rows = Rows(dated.times, columns, dated.counts[:, 0].astype(np.float64), self.wins_in(dated.counts))
        return rows if len(self.ads) == self.all_ads else rows.pick(columns >= 0)

    def held_out_hours(self) -> Dated:
        hours = self.days.hourly(table=self.days.held_out)
        if self.held_out_ad is None:
            return hours
        return Dated._make(column[hours.ads == self.held_out_ad] for column in hours)

    def is_void(self, starts_ms: Counts, ends_ms: Counts) -> Flags:
        """By stretch of time, and by the timeline's ad. Counts without a date never are."""
        flags = np.zeros((len(starts_ms), len(self.ads)), np.bool_)
        for void in self.void:
            overlaps = (starts_ms > 0) & (starts_ms < void.end_ms) & (void.start_ms < ends_ms)
            flags[overlaps] |= True if void.ad is None else self.ads == void.ad
        return flags

    def wins_in(self, counts: Counts) -> Floats:
        """Takes rows with all five kinds of count."""
        kind, unit = self.wins
        return amounts_of(kind, counts.T) / unit

    def periods_of(self, times_ms: Counts) -> Counts:
        """For times at which the campaign may have had no traffic, the period before."""
        return (self.starts_ms.searchsorted(times_ms, "right") - 1).clip(0)


def with_void(timeline: Timeline, void: Iterable[Void]) -> Timeline:
    """The same timeline, with these times void as well. Its counts stay as they are."""
    calendar = timeline.calendar
    return timeline._replace(calendar=calendar and calendar._replace(void=(*calendar.void, *void)))
