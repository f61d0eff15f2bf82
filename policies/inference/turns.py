"""Whether the lead goes round with the clock or the week."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from policies.counts.evidence import TINY, Counts
from policies.counts.zone import DAY_MS, HOUR_MS, Zone, is_weekend
from policies.inference.observations import Observations
from policies.inference.strata import Strata

BLOCK_HOURS = 4
TIMES = [
    *(f"from {hour:02}:00 to {hour + BLOCK_HOURS:02}:00" for hour in range(0, 24, BLOCK_HOURS)),
    "on weekdays",
    "at weekends",
]
FALSE_ALARM = 0.002  # At one look.


class Turn(NamedTuple):
    ad: int  # It does better than the leader
    when: str  # at these times.


def find_turn(strata: Strata, zone: Zone, leader: int, rivals: Counts, since: int) -> Turn | None:
    """Among the strata from `since` on, by the score test of Mantel and Haenszel."""
    observed = Observations.of(strata.timeline)
    (n1, k1), (n2, k2) = observed.beside(leader, rivals)
    shares = n2 / (n1 + n2 + TINY)
    dispersion = np.maximum(observed.dispersion[leader], observed.dispersion[rivals])
    excess, variances = k2 - (k1 + k2) * shares, (k1 + k2) * shares * (1 - shares) * dispersion

    on_the_wall = zone.on_the_wall((strata.starts_ms + strata.ends_ms) // 2)
    lengths_ms, weekend = strata.ends_ms - strata.starts_ms, is_weekend(on_the_wall // DAY_MS)
    blocks = on_the_wall % DAY_MS // (BLOCK_HOURS * HOUR_MS) == np.arange(24 // BLOCK_HOURS)[:, None]
    members = np.vstack([blocks & (lengths_ms <= BLOCK_HOURS * HOUR_MS), [~weekend, weekend] & (lengths_ms <= DAY_MS)])
    members &= (np.arange(len(weekend)) >= since) & (strata.starts_ms > 0)
    scores = members @ excess / np.sqrt(members @ variances + 1)
    # A rival that is ahead at all times is no matter of turns.
    scores *= excess[since:].sum(axis=0) - members @ excess < 0
    time, rival = np.unravel_index(scores.argmax(), scores.shape)
    return Turn(int(rivals[rival]), TIMES[time]) if scores.max() > -ndtri(FALSE_ALARM / scores.size) else None
