"""Spreads an ad's daily cap over the day, as the campaign's traffic is spread.

The ad has a schedule: by any moment, the share of its cap that matches the share of a usual day's traffic which has
passed. Shares do not depend on how busy the day is, so a day with twice or half the traffic needs no forecast. The
ad's weight is held to what would put it on that schedule a few minutes from now.

The schedule starts from the ad's count of two hours ago. So what it missed before then is spread over the rest of the
day, and is not made up in one burst.
"""

from functools import cached_property

import numpy as np

from policies.counts.evidence import TICK_MS, Counts, Floats
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.absences import AbsenceCounts
from policies.counts.zone import HOUR_MS
from policies.serving.usual_day import UsualDay

RECENT_MS = 60_000  # The present rate of traffic is measured over at least this long.
SHORTEST_MS = 3000  # Over which a rise in it is believed.
LOOK_AHEAD_MS, MEMORY_MS = 600_000, 2 * HOUR_MS
# The schedule ends with this share of the day's traffic to spare. It is more while the day's shape is not known.
SPARE, SPARE_AT_FIRST = 0.03, 0.07


class Traffic:
    """A campaign's traffic as it stands at one moment."""

    def __init__(self, history: History, now_ms: int) -> None:
        self._history, self._now_ms, self._zone = history, now_ms, history.days.zone
        self._day = self._zone.day_of(now_ms)
        self._day_start_ms, self._day_end_ms = self._zone.start_ms(self._day), self._zone.start_ms(self._day + 1)

    @cached_property
    def today(self) -> Counts:
        """Each ad's impressions."""
        return self._history.days.impressions_on(self._day, self._history.counts.shape[2])

    @cached_property
    def rates(self) -> Floats:
        """Each ad's recent impressions per millisecond."""
        recent = slice(self._first_period_within(RECENT_MS), None)
        starts_ms = self._history.starts[recent] * TICK_MS
        span_ms = max(self._now_ms - int(starts_ms.min(initial=self._now_ms)), 1000)
        return self._history.counts[recent, IMPRESSIONS].sum(axis=0) / span_ms

    @cached_property
    def highest_rates(self) -> Floats:
        """The same, allowing for traffic that has only just begun or risen, which a mean over a minute understates."""
        history, whole = self._history, self.rates.sum()
        if not whole:
            return self.rates
        first = self._first_period_within(RECENT_MS)
        spans_ms = self._now_ms - history.starts[first:] * TICK_MS
        since = history.counts[first:, IMPRESSIONS].sum(axis=1)[::-1].cumsum()[::-1]
        candidates = (since / np.maximum(spans_ms, 1))[spans_ms >= SHORTEST_MS]
        if len(candidates) < 2 and history.latest[0]:  # It is not known when in its period the traffic began.
            last_span_ms = max(int(history.latest[-1] - history.latest[0]), 1000 * len(history.latest) / since[0])
            candidates = np.append(candidates, len(history.latest) / last_span_ms)
        return self.rates * candidates.max(initial=whole) / whole

    @cached_property
    def _eligible_shares(self) -> Floats:
        """Of the recent traffic, for each ad."""
        absences, first = self._history.part(AbsenceCounts), self._first_period_within(LOOK_AHEAD_MS)
        without = absences.impressions_without(first, len(self.today)) if absences else np.zeros(len(self.today))
        return 1 - without / (self._history.counts[first:, IMPRESSIONS].sum() + 1)

    def _first_period_within(self, span_ms: int) -> int:
        ends_ms = (self._history.starts + self._history.lengths) * TICK_MS
        return int(ends_ms.searchsorted(self._now_ms - span_ms, "right"))

    def paced_weight(self, ad: int, cap: int, start_ms: int, end_ms: int) -> float:
        """The most that the ad may have now. It may be shown between these two times."""
        start_ms, end_ms = max(start_ms, self._day_start_ms), min(end_ms, self._day_end_ms)
        now_ms = max(self._now_ms, start_ms)
        if now_ms >= end_ms:
            return 0
        ahead_ms = min(LOOK_AHEAD_MS, max((end_ms - now_ms) / 6, 5000))
        from_ms = max(start_ms, self._remembered_from_ms, min(self._first_shown_ms[ad], now_ms))
        at_start, at_from, soon, at_end = self._usual_day.traffic_by([start_ms, from_ms, now_ms + ahead_ms, end_ms])
        finish = at_end - (at_end - at_start) * (SPARE if self._usual_day.is_known else SPARE_AT_FIRST)
        progress = (soon - at_from) / (finish - at_from) if soon < finish else 1
        earlier = self.today[ad] - self._remembered[ad]
        allowed = earlier + (cap - earlier) * progress - self.today[ad]
        if allowed <= 0:
            return 0
        return float(allowed / max(self.rates.sum() * self._eligible_shares[ad] * ahead_ms, allowed))

    @cached_property
    def _remembered_from_ms(self) -> int:
        return max(int(self._zone.hour_starts_ms(np.array([self._now_ms - MEMORY_MS]))[0]), self._day_start_ms)

    @cached_property
    def _remembered(self) -> Floats:
        """Each ad's impressions since then."""
        _, ads, counts = self._history.days.hourly(self._remembered_from_ms)
        return np.bincount(ads, counts[:, IMPRESSIONS], len(self.today)).astype(np.float64)

    @cached_property
    def _first_shown_ms(self) -> list[int]:
        shown = np.vstack([self._history.counts[:, IMPRESSIONS] > 0, np.ones(len(self.today), np.bool_)])
        return np.append(self._history.starts * TICK_MS, self._day_end_ms)[shown.argmax(axis=0)].tolist()

    @cached_property
    def _usual_day(self) -> UsualDay:
        return UsualDay(self._history.days, self._day_start_ms, self._day_end_ms)
