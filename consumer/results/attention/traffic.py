"""Whether a campaign has lost its traffic. Nights, weekends and a daily e-mail are quiet too, so the clock matters."""

import numpy as np

from policies.counts.evidence import Floats
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.zone import DAY_MS, HOUR_MS

SHORTEST_MS = HOUR_MS // 2
MARGIN_MS = 600_000  # Traffic may come so much earlier or later than it did on another day.
LEAST_MISSING = 50  # Impressions.
LOST_SHARE, BACK_SHARE, FEW = 0.05, 0.25, 3  # Of the usual traffic; and impressions that mean nothing.
FIRST_NIGHT_SHARE = 0.1  # Of its mean rate, which is expected of a campaign that has no earlier day to go by.
DAYS_BACK = np.array([1, 2, 3, 4, 5, 6, 7, 14])


def lost_since_ms(history: History, last_ms: int, now_ms: int, running_since_ms: int) -> int | None:
    """Takes all that was counted, and the time of the last impression. All the times are on the events' clock."""
    times_ms, _, counts = history.days.hourly(last_ms - 22 * DAY_MS)
    if not len(times_ms):
        return None
    hours_ms, hour_of = np.unique(times_ms, return_inverse=True)
    passed = np.bincount(hour_of, counts[:, IMPRESSIONS]).cumsum()
    ends_ms = np.maximum(np.minimum(hours_ms + HOUR_MS, last_ms), hours_ms + 1)
    curve = np.column_stack([hours_ms, ends_ms]).ravel(), np.append(0, passed).repeat(2)[1:-1]

    def shown(starts_ms: Floats, ends_ms: Floats | int) -> Floats:
        return np.maximum(np.interp(ends_ms, *curve) - np.interp(starts_ms, *curve), 0)

    def usual(starts_ms: Floats) -> Floats:
        """The least that the same time had on the same weekday, or before there is one, on any earlier day."""
        earlier_ms = starts_ms[:, None] - DAYS_BACK * DAY_MS
        until_ms = np.minimum(now_ms - DAYS_BACK * DAY_MS, starts_ms[:, None])
        is_known = earlier_ms >= hours_ms[0]
        is_known &= (DAYS_BACK >= 7) | ~is_known[:, DAYS_BACK == 7]
        least = np.where(is_known, shown(earlier_ms + MARGIN_MS, until_ms - MARGIN_MS), np.inf).min(axis=1)
        at_first = FIRST_NIGHT_SHARE * passed[-1] * (now_ms - starts_ms) / max(last_ms - hours_ms[0], HOUR_MS)
        return np.where(is_known.any(axis=1), least, at_first * (starts_ms >= last_ms))

    lately_ms = np.array([now_ms - 2.0 * SHORTEST_MS])
    if now_ms - last_ms < SHORTEST_MS and shown(lately_ms, now_ms) > max(BACK_SHARE * usual(lately_ms)[0], FEW):
        return None
    starts_ms = np.append(ends_ms[ends_ms >= max(running_since_ms, now_ms - 7 * DAY_MS)], last_ms).astype(np.float64)
    starts_ms = starts_ms[starts_ms <= now_ms - SHORTEST_MS]
    due, had = usual(starts_ms), shown(starts_ms, now_ms)
    is_lost = (due >= LEAST_MISSING) & (had <= LOST_SHARE * due)
    if not is_lost.any():
        return None
    return int(starts_ms[is_lost][(BACK_SHARE * due - had)[is_lost].argmax()])
