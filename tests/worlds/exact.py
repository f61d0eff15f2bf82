"""Histories of an even split in which every ad has exactly the clicks that are expected of it."""

import numpy as np

from policies.counts.history import NO_CLICK, History
from policies.counts.zone import HOUR_MS
from tests.worlds.weeks import MONDAY_MS

STEPS_PER_HOUR, SHOWN_PER_STEP = 4, 1000
RATES = (0.03, 0.02, 0.02)


def down(ads, start_hour, end_hour, share=0.0):
    """For an hour, the share of each ad's clicks that is reported."""

    def reported(hour):
        shares = np.ones(len(RATES))
        shares[ads] = share if start_hour <= hour < end_hour else 1
        return shares

    return reported


def exact_history(reported, hours, delays_ms=(0, 0, 0)):
    steps = np.arange(round(hours * STEPS_PER_HOUR))
    shares = np.array([reported(step / STEPS_PER_HOUR) for step in steps])
    clicks = np.rint(shares * RATES * SHOWN_PER_STEP).astype(np.int64).ravel()
    ads = np.tile(np.arange(len(RATES)), len(steps))
    shown_ms = MONDAY_MS + steps.repeat(len(RATES)) * (HOUR_MS // STEPS_PER_HOUR)
    delays_ms = np.array(delays_ms)[ads]
    arrived = (clicks > 0) & (shown_ms + delays_ms <= shown_ms[-1])

    history = History()
    history.add(ads, shown_ms, np.full(len(ads), NO_CLICK), np.full(len(ads), SHOWN_PER_STEP))
    history.add(ads[arrived], shown_ms[arrived], delays_ms[arrived], clicks[arrived])
    return history
