"""Whether a campaign has lost its traffic. Nights, weekends and a daily e-mail are quiet too, so the clock matters."""

import numpy as np

from policies.counts.evidence import Flags, Floats
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.zone import DAY_MS, HOUR_MS, weekdays

SHORTEST_MS = HOUR_MS // 2
LONGEST_MS = 8 * DAY_MS  # No campaign that should be running is quiet for longer.
LEAST_MISSING = 50  # Impressions.
LOST_SHARE, BACK_SHARE, FEW = 0.05, 0.25, 3  # Of the usual traffic; and impressions that mean nothing.
ABRUPT_HOURS, ABRUPT_SHARE = 2, 0.25  # With no day to go by, this share of its last rate is expected for so long.
DAYS_BACK = np.array([1, 2, 3, 4, 5, 6, 7, 14])
WEEKLY = DAYS_BACK >= 7


def lost_since_ms(history: History, last_ms: int, now_ms: int, running_since_ms: int) -> int | None:
    """Takes all that was counted, and the time of the last impression. All the times are on the events' clock."""
    times_ms, _, counts = history.days.hourly(last_ms - 22 * DAY_MS)
    if not len(times_ms) or now_ms < times_ms[-1]:
        return None
    if now_ms - last_ms > LONGEST_MS:
        return last_ms
    hours_ms = np.arange(times_ms[0], now_ms + 1, HOUR_MS)
    shown = np.bincount((times_ms - times_ms[0]) // HOUR_MS, counts[:, IMPRESSIONS], len(hours_ms)).astype(np.float64)
    usual, is_known = _usual(shown, weekdays(history.days.zone.days_of(hours_ms)) >= 5)
    due_by = np.append(0, usual.cumsum())

    def due_since(starts_ms: Floats) -> Floats:
        starts, now = ((each - hours_ms[0]) / HOUR_MS for each in (starts_ms, now_ms))
        return np.interp(now, np.arange(len(due_by)), due_by) - np.interp(starts, np.arange(len(due_by)), due_by)

    if now_ms - last_ms >= SHORTEST_MS:
        missing = float(due_since(np.array(last_ms)))
        if not is_known[np.flatnonzero(shown)[-1:]].all():
            hours = min((now_ms - last_ms) / HOUR_MS, ABRUPT_HOURS)
            missing = max(missing, ABRUPT_SHARE * hours * history.since(last_ms - HOUR_MS)[IMPRESSIONS].sum())
        if missing >= LEAST_MISSING:
            return last_ms
    elif (
        shown[-2:].sum() > max(BACK_SHARE * due_since(hours_ms[-2:])[0], FEW)
        or shown[-1] > BACK_SHARE * usual[-1] + FEW
    ):
        return None

    due, had = due_since(hours_ms.astype(np.float64)), shown[::-1].cumsum()[::-1]
    is_lost = (due >= LEAST_MISSING) & (had <= LOST_SHARE * due)
    is_lost &= (running_since_ms <= hours_ms) & (hours_ms <= now_ms - SHORTEST_MS)
    return int(hours_ms[is_lost][(BACK_SHARE * due - had)[is_lost].argmax()]) if is_lost.any() else None


def _usual(shown: Floats, is_weekend: Flags) -> tuple[Floats, Flags]:
    """The least that each hour had on the same weekday or, before there is one, on any day of the same kind.

    It is 0 where neither is known. Traffic may come an hour earlier or later than it did then.
    """
    padded = np.pad(shown, 1, mode="edge")
    least_around = np.minimum(np.minimum(padded[:-2], padded[2:]), shown)
    earlier = np.arange(len(shown))[:, None] - 24 * DAYS_BACK
    is_alike = (earlier >= 0) & (is_weekend[earlier.clip(0)] == is_weekend[:, None])
    is_alike &= WEEKLY | ~is_alike[:, WEEKLY].any(axis=1, keepdims=True)
    is_known = is_alike.any(axis=1)
    return np.where(is_known, np.where(is_alike, least_around[earlier.clip(0)], np.inf).min(axis=1), 0), is_known
