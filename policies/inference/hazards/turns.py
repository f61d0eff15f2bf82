"""Whether the lead goes round with the clock or the week."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from policies.counts.evidence import TINY, Counts, Floats
from policies.counts.zone import DAY_MS, HOUR_MS, Zone, weekdays
from policies.inference.observations import Observations
from policies.inference.strata import Strata

FALSE_ALARM = 0.002  # At one look.
LONGEST_STRATUM_MS = 4 * HOUR_MS  # For one to have a time of day.
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
# Each is a first hour or weekday, and a number of them. They wrap round.
HOURS = [(first, count) for count in (2, 4, 8, 12) for first in range(24)]
DAYS = [(first, count) for count in (1, 2, 5) for first in range(7)]
IN_HOURS, IN_DAYS = (
    np.array([(np.arange(size) - first) % size < count for first, count in runs])
    for runs, size in ((HOURS, 24), (DAYS, 7))
)


class Turn(NamedTuple):
    ad: int  # It does better than the leader
    when: str  # at these times.


def find_turn(strata: Strata, zone: Zone, leader: int, rivals: Counts, chosen: slice) -> Turn | None:
    """Among the chosen strata, by the score test of Mantel and Haenszel."""
    observed = Observations.of(strata.timeline).strata(chosen)
    (n1, k1), (n2, k2) = observed.beside(leader, rivals)
    shares = n2 / (n1 + n2 + TINY)
    dispersion = np.maximum(observed.dispersion[leader], observed.dispersion[rivals])
    excess, variances = k2 - (k1 + k2) * shares, (k1 + k2) * shares * (1 - shares) * dispersion

    starts_ms, ends_ms = strata.starts_ms[chosen], strata.ends_ms[chosen]
    on_the_wall = zone.on_the_wall((starts_ms + ends_ms) // 2)
    lengths_ms = np.where(starts_ms > 0, ends_ms - starts_ms, np.inf)
    by_hour = (on_the_wall // HOUR_MS % 24 == np.arange(24)[:, None]) & (lengths_ms <= LONGEST_STRATUM_MS)
    by_day = (weekdays(on_the_wall // DAY_MS) == np.arange(7)[:, None]) & (lengths_ms <= DAY_MS)

    def by_time(by_stratum: Floats) -> Floats:
        """A row for each of HOURS, and then for each of DAYS."""
        return np.vstack([IN_HOURS @ (by_hour @ by_stratum), IN_DAYS @ (by_day @ by_stratum)])

    within = by_time(excess)
    is_behind_otherwise = excess.sum(axis=0) < within
    scores = within / np.sqrt(by_time(variances) + 1) * is_behind_otherwise
    if scores.max() > -ndtri(FALSE_ALARM / scores.size):
        time, rival = np.unravel_index(scores.argmax(), scores.shape)
        return Turn(int(rivals[rival]), _in_words(int(time)))
    return None


def _in_words(time: int) -> str:
    if time < len(HOURS):
        first, count = HOURS[time]
        return f"from {first:02}:00 to {(first + count) % 24:02}:00"
    first, count = DAYS[time - len(HOURS)]
    start, end = WEEKDAYS[first], WEEKDAYS[(first + count - 1) % 7]
    in_general = {1: f"on {start}s", 2: f"on {start}s and {end}s"}.get(count, f"from {start} to {end}")
    return {(5, 2): "at weekends", (0, 5): "on weekdays"}.get((first, count), in_general)
