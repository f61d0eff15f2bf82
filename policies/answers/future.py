"""How many more impressions a campaign can hope for. A forecast beyond them is not given."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from policies.answers.finding import Obstacle
from policies.counts.calendar import FOREVER, Calendar
from policies.counts.evidence import Floats
from policies.counts.zone import DAY_MS

RECENT_MS = 7 * DAY_MS  # The pace of traffic is measured over this long.
HORIZON_MS = 90 * DAY_MS  # For a campaign without an end.
# A forecast is at most so many times the impressions so far. An end says that the campaign is meant to last till then.
MOST_TIMES, MOST_TIMES_WITH_END = 10, 100


class Cap(NamedTuple):
    """What an ad may still have."""

    in_all: float = math.inf
    per_day: float = math.inf


class Future(NamedTuple):
    """What is declared of the rest of a campaign's life."""

    end_ms: int = FOREVER
    has_ended: bool = False  # By the real time, which a campaign's own stops following once its events do.
    caps: Mapping[str, Cap] = MappingProxyType({})

    def is_over(self, now_ms: int) -> bool:
        return self.has_ended or self.end_ms <= now_ms

    def obstacle(
        self, needed: float, ads: Sequence[str], shares: Floats, so_far: float, calendar: Calendar | None, now_ms: int
    ) -> Obstacle | None:
        """Why the campaign will not get that many more impressions, of which these ads must have these shares."""
        has_end = self.end_ms < FOREVER
        left_ms = self.end_ms - now_ms if has_end else HORIZON_MS
        if self.is_over(now_ms):
            return "end"
        for ad, share in zip(ads, shares.tolist(), strict=True):
            cap = self.caps.get(ad, Cap())
            room = min(cap.in_all, cap.per_day * math.ceil(left_ms / DAY_MS))
            if room < math.inf and (not share or needed * share > room):
                return "caps"
        is_too_slow = needed > _pace(calendar, now_ms) * left_ms
        if is_too_slow and has_end:
            return "end"
        if needed > so_far * (MOST_TIMES_WITH_END if has_end else MOST_TIMES):
            return "size"
        return "pace" if is_too_slow else None


def _pace(calendar: Calendar | None, now_ms: int) -> float:
    """The recent impressions per millisecond. It is infinite if none has a date."""
    if not calendar or not calendar.starts_ms.any():
        return math.inf
    is_dated = calendar.starts_ms > 0
    starts_ms, ends_ms = calendar.starts_ms[is_dated], calendar.ends_ms[is_dated]
    since_ms = max(now_ms - RECENT_MS, int(starts_ms[0]))
    recent_shares = np.clip((ends_ms - since_ms) / np.maximum(ends_ms - starts_ms, 1), 0, 1)
    return float(recent_shares @ calendar.shown[is_dated].sum(axis=1)) / max(now_ms - since_ms, 1)


OPEN_ENDED = Future()
