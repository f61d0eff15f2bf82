"""An ad that would take all the traffic, under a daily cap and on a real calendar."""

from datetime import date
from typing import NamedTuple

import numpy as np

from policies.counts.history import NO_CLICK, History
from policies.counts.parts.days import Days
from policies.counts.parts.part import Missing
from policies.counts.zone import DAY_MS, HOUR_MS, Zone, number_of
from policies.serving.pacing import Traffic

USUAL_TRAFFIC, CAP = 1_000_000, 100_000
STEP_MS = 120_000  # A worker renews the weight several times a second.
SHAPES = {  # The traffic in each hour on the clock.
    "flat": np.ones(24),
    "daily cycle": 1 + 0.8 * np.sin((np.arange(24) - 9) * np.pi / 12),
    "office hours": np.where((np.arange(24) >= 8) & (np.arange(24) < 18), 1, 0.01),
}


class PacedDay(NamedTuple):
    used: float  # Of the cap.
    furthest: float  # The widest gap between the share of the cap that was used and that of the day's traffic.


def paced_day(
    shape: str,
    level: float = 1,
    days_before: int = 2,
    eligible: float = 1,
    alone: bool = False,
    day: date = date(2026, 6, 3),
    zone: str = "Europe/Berlin",
    seed: int = 0,
) -> PacedDay:
    """`level` is that day's traffic over the usual. If the ad is `alone`, no other takes what it leaves."""
    random, history, place = np.random.default_rng(seed), History(), Zone(zone)
    history.widen(2)
    history.with_part(Days).zone = place
    start_ms, end_ms = place.start_ms(number_of(day)), place.start_ms(number_of(day) + 1)

    def per_hour(times_ms):
        return (SHAPES[shape] * USUAL_TRAFFIC / SHAPES[shape].sum())[place.on_the_wall(times_ms) % DAY_MS // HOUR_MS]

    earlier = np.arange(start_ms - days_before * DAY_MS, start_ms, HOUR_MS)
    ads, times = np.tile([0, 1], len(earlier)), earlier.repeat(2)
    shares = np.tile([CAP / USUAL_TRAFFIC, 0 if alone else 1 - CAP / USUAL_TRAFFIC], len(earlier))
    history.add(ads, times, 0 * ads + NO_CLICK, random.poisson(per_hour(times) * shares))

    times_ms = np.arange(start_ms, end_ms, STEP_MS)
    requests, taken = random.poisson(level * per_hour(times_ms) * STEP_MS / HOUR_MS), []
    missing = Missing(np.array([[False], [False], [True]]), np.array([0]), np.zeros(3, np.bool_))
    for now_ms, count in zip(times_ms.tolist(), requests.tolist(), strict=True):
        weight, open_to_it = Traffic(history, now_ms).paced_weight(0, CAP, 0, end_ms), random.binomial(count, eligible)
        taken.append(min(random.binomial(open_to_it, weight), CAP - sum(taken)))
        repeats = np.array([taken[-1], (open_to_it - taken[-1]) * (not alone), count - open_to_it])
        times = np.full(3, now_ms + STEP_MS // 2)
        history.add(
            np.array([0, 1, 1]), times, 0 * times + NO_CLICK, repeats, missing=missing if eligible < 1 else None
        )
    used = np.cumsum(taken) / CAP
    return PacedDay(used[-1], np.abs(used - requests.cumsum() / requests.sum()).max())


DAYS = {
    "flat": {"shape": "flat"},
    "daily cycle": {"shape": "daily cycle"},
    "twice the traffic": {"shape": "daily cycle", "level": 2},
    "half the traffic": {"shape": "daily cycle", "level": 0.5},
    "office hours": {"shape": "office hours"},
    "eligible for 30%": {"shape": "daily cycle", "eligible": 0.3},
    "23 hours": {"shape": "daily cycle", "day": date(2026, 3, 29)},
    "25 hours": {"shape": "daily cycle", "day": date(2026, 10, 25)},
    "a zone at half past": {"shape": "daily cycle", "zone": "Asia/Kolkata"},
    "the only ad": {"shape": "daily cycle", "alone": True},
    "the first day": {"shape": "daily cycle", "days_before": 0},
}
