"""How a campaign's traffic is usually spread over the day."""

import numpy as np

from policies.counts.evidence import Counts, Floats
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Days
from policies.counts.zone import DAY_MS, HOUR_MS, Zone

USUAL_DAYS = 7
LEAST_HOURS_SEEN = 18  # Of the 24 on the clock. Until then, the traffic is taken to be even.
FLAT_SHARE = 0.05  # Of the usual day, so that an hour which has had no traffic still has a part of the cap.


class UsualDay:
    """The shape of the days before, laid over the one between two times."""

    def __init__(self, days: Days, start_ms: int, end_ms: int) -> None:
        by_hour = _by_hour_of_day(days, start_ms)
        self.is_known = by_hour is not None
        if by_hour is None:
            by_hour = np.ones(24)
        self._edges_ms = np.append(np.arange(start_ms, end_ms, HOUR_MS), end_ms)
        between_edges = by_hour[_hours_of_day(days.zone, self._edges_ms[:-1])] * np.diff(self._edges_ms)
        self._totals = np.append(0, between_edges.cumsum())

    def traffic_by(self, times_ms: list[float]) -> list[float]:
        """From the start of the day, in no particular unit."""
        return np.interp(times_ms, self._edges_ms, self._totals).tolist()


def _by_hour_of_day(days: Days, until_ms: int) -> Floats | None:
    """The traffic in each hour on the clock, over the last days. None until most hours have been seen."""
    since_ms = until_ms - USUAL_DAYS * DAY_MS
    starts_ms, _, counts = days.hourly(since_ms).between(since_ms, until_ms - 1)
    if not counts.any():
        return None
    seen = np.bincount(_hours_of_day(days.zone, np.arange(starts_ms[0], until_ms, HOUR_MS)), minlength=24)
    if np.count_nonzero(seen) < LEAST_HOURS_SEEN:
        return None
    by_hour = np.bincount(_hours_of_day(days.zone, starts_ms), counts[:, IMPRESSIONS], 24) / np.maximum(seen, 1)
    mean = by_hour[seen > 0].mean()
    return np.where(seen > 0, by_hour, mean) + FLAT_SHARE * mean if mean else None


def _hours_of_day(zone: Zone, times_ms: Counts) -> Counts:
    return zone.on_the_wall(times_ms) % DAY_MS // HOUR_MS
