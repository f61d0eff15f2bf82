import numpy as np

from policies.bandits import adaptive
from policies.counts.history import NO_CLICK, History
from policies.counts.zone import HOUR_MS
from tests.policies.bandits.adaptive.rigs import with_and_without
from tests.worlds import weeks


@with_and_without("cycles")
def test_the_leaders_night_does_not_hand_its_traffic_to_a_starved_ad(parameters, holds):
    hours = np.arange(5 * 24 + 20)  # It ends at the bottom of the cycle.
    shown = np.where(hours[:, None] < 2, 2000, [4000, 4])
    rates = np.outer([weeks.daily(hour) for hour in hours], [0.022, 0.02])
    clicks = np.diff(np.rint((shown * rates).cumsum(axis=0)), axis=0, prepend=0).astype(np.int64)
    ads, shown_ms = np.tile([0, 1], len(hours)), weeks.MONDAY_MS + hours.repeat(2) * HOUR_MS
    history = History()
    history.add(ads, shown_ms, np.full(len(ads), NO_CLICK), shown.ravel())
    history.add(ads, shown_ms, np.zeros_like(ads), clicks.ravel())
    assert (adaptive.weights(history.timeline(slice(None)).evidence(), parameters)[0] > 0.7) == holds
