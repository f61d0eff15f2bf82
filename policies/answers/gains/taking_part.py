"""What an even split among the ads that could be shown at the time would have given each.

Moments are measured in the campaign's impressions so far, since an ad may be switched in the middle of a stratum.
"""

import numpy as np

from policies.counts.calendar import Calendar
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.switches import BY_DATE, INTO_HOUR, ON, STATE, TIME
from policies.counts.zone import HOUR_MS
from policies.inference.strata import Span, Strata


def even_shares(
    timeline: Timeline, strata: Strata, running: Flags, span: Span | None, in_pool: Floats | None = None
) -> Floats:
    """By stratum and ad. The timeline has all the campaign's ads.

    An ad takes part from its first impression. If nothing says when it stopped running, that was at its last.
    `in_pool` says, by stratum, how many ads the last column stands for.
    """
    calendar, impressions = timeline.calendar, strata.timeline.impressions
    shown = impressions > 0
    earlier, later = _shown_outside(calendar, span) if calendar and span else (False, False)
    has_begun = np.logical_or.accumulate(shown) | earlier
    goes_on = np.logical_or.accumulate(shown[::-1])[::-1] | later | running
    members = np.ones(shown.shape)
    members[:, -1] = 1 if in_pool is None else in_pool
    if not (calendar and calendar.switches):
        return _normalised((has_begun & goes_on) * members)

    clock = _Clock(calendar)
    first = clock.at(span.start_ms) if span else clock.total - strata.traffic.sum()
    edges = first + np.append(0, strata.traffic.cumsum())
    switches = {ad: calendar.switches.of_ad(ad) for ad in calendar.switches.switched_ads().tolist()}
    moments = {ad: clock.of_switches(rows) for ad, rows in switches.items()}
    # A piece is a run of impressions within one stratum, during which nothing was switched.
    cuts = np.unique(np.concatenate([edges, *moments.values()]).clip(edges[0], edges[-1]))
    strata_of, lengths = edges.searchsorted(cuts[:-1], "right") - 1, np.diff(cuts)
    is_on = (has_begun & goes_on)[strata_of]
    for ad, rows in switches.items():
        states = np.append(rows[0, STATE] != ON, rows[:, STATE] == ON)
        passed = moments[ad].searchsorted(cuts[:-1], "right")
        known_to_end = (passed < len(rows)) & (moments[ad][-1] < clock.total + 1)
        is_on[:, ad] = states[passed] & has_begun[strata_of, ad] & (known_to_end | goes_on[strata_of, ad])
    shares = np.zeros(shown.shape)
    np.add.at(shares, strata_of, _normalised(is_on * members[strata_of]) * lengths[:, None])

    # What an ad had while it was off, from a cache or from events that were read late, was no choice of ours.
    unchosen = _normalised(impressions) * (shares == 0)
    return _normalised(shares) * (1 - unchosen.sum(axis=1, keepdims=True)) + unchosen


def less_void(shares: Floats, timeline: Timeline, strata: Strata) -> Floats:
    """Where an ad's counts are void, the even split is among the others, as the split that it is compared with is."""
    calendar = timeline.calendar
    if not (calendar and calendar.void):
        return shares
    is_left_out = calendar.is_void(strata.starts_ms, strata.ends_ms) & (strata.timeline.impressions == 0)
    return _normalised(shares * ~is_left_out)


def _normalised(amounts: Floats | Flags) -> Floats:
    return amounts / np.maximum(amounts.sum(axis=1, keepdims=True), TINY)


def _shown_outside(calendar: Calendar, span: Span) -> tuple[Flags, Flags]:
    """For each ad: whether before the span, and whether after it."""
    outside = np.zeros((2, calendar.all_ads), np.bool_)
    for times_ms, ads, _ in (calendar.days.hourly(), calendar.days.whole_days()):
        outside[0, ads[times_ms < span.start_ms]] = True
        outside[1, ads[times_ms >= span.end_ms]] = True
    return outside[0], outside[1]


class _Clock:
    """Turns a time into the number of impressions before it. Those that are in no hour lie below zero."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar, (self._times_ms, _, counts) = calendar, calendar.days.hourly()
        self._before = np.append(0, counts[:, IMPRESSIONS].cumsum())
        self.total = int(self._before[-1])
        days = calendar.days.whole_days()
        self._day_times_ms, self._day_counts = days.times, days.counts[:, IMPRESSIONS]

    def at(self, start_ms: int) -> int:
        """For the start of a day."""
        by_day = self._day_counts[self._day_times_ms >= start_ms].sum()
        return int(self._before[self._times_ms.searchsorted(start_ms)] - by_day)

    def of_switches(self, rows: Counts) -> Floats:
        """One that has yet to come is beyond the total."""
        calendar, times_ms = self._calendar, rows[:, TIME]
        hours_ms = calendar.days.zone.hour_starts_ms(times_ms)
        start, end = (self._before[self._times_ms.searchsorted(hours_ms, side)] for side in ("left", "right"))

        # A date's place within its hour is read from the periods, which are finer for as long as it is recent.
        passed = calendar.shown.sum(axis=1).cumsum()
        curve = np.column_stack([calendar.starts_ms, calendar.ends_ms]).ravel(), np.append(0, passed).repeat(2)[1:-1]
        before, until, after = (np.interp(each, *curve) for each in (hours_ms, times_ms, hours_ms + HOUR_MS))
        by_date = (end - start) * (until - before) / np.maximum(after - before, TINY)
        moments = np.minimum(start + np.where(rows[:, INTO_HOUR] == BY_DATE, by_date, rows[:, INTO_HOUR]), end)
        return np.where(times_ms >= calendar.ends_ms.max(), self.total + 1, np.maximum.accumulate(moments))
