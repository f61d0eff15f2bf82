"""Round times to label an axis with, by the clocks of a time zone."""

import math
from datetime import time

import numpy as np

from consumer.pages.steps import MINUTE_MS, Step
from policies.counts.zone import QUARTER_MS, Zone, date_of

MOST_DAYS, MOST_TIMES = 5, 8
MOST_BESIDE_A_DATE = 7  # Among more labels than this, a date would touch its neighbours.
SPACINGS_MS = [round(minutes * MINUTE_MS) for minutes in (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)]


def time_labels(start_ms: int, end_ms: int, step: Step) -> dict[float, str]:
    """By time. In a chart by day a label stands at the middle of its day, and otherwise at the moment that it names."""
    zone = step.zone
    if step.is_day:
        days = _some_days(zone.day_of(start_ms), zone.day_of(end_ms - 1))
        return {(zone.start_ms(day) + zone.start_ms(day + 1)) / 2: _day_text(day) for day in days}
    for spacing_ms in SPACINGS_MS:
        most = MOST_TIMES if spacing_ms >= MINUTE_MS else MOST_TIMES // 2  # Seconds make a label wider.
        if end_ms - start_ms <= most * spacing_ms:
            return _round_times(start_ms, end_ms, spacing_ms, zone)
    days = _some_days(zone.day_of(start_ms - 1) + 1, zone.day_of(end_ms))
    return {zone.start_ms(day): _day_text(day) for day in days}


def _some_days(first: int, last: int) -> range:
    return range(first, last + 1, (last - first) // MOST_DAYS + 1)


def _round_times(start_ms: int, end_ms: int, spacing_ms: int, zone: Zone) -> dict[float, str]:
    """Midnight is named by its day."""
    grain_ms = math.gcd(spacing_ms, QUARTER_MS)
    times_ms = np.arange(start_ms + -start_ms % grain_ms, end_ms + 1, grain_ms)
    round_ms = times_ms[zone.on_the_wall(times_ms) % spacing_ms == 0].tolist()
    labels: dict[float, str] = {}
    for time_ms in round_ms:
        when = zone.time_of(time_ms)
        if when.time() != time():
            labels[time_ms] = f"{when:%H:%M}" if spacing_ms >= MINUTE_MS else f"{when:%H:%M:%S}"
        elif len(round_ms) > MOST_BESIDE_A_DATE:
            labels[time_ms] = f"{when:%a}"
        else:
            labels[time_ms] = _day_text(zone.day_of(time_ms))
    return labels


def _day_text(day: int) -> str:
    when = date_of(day)
    return f"{when.day} {when:%b}"
