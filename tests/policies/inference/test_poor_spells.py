"""An ad that has become much worse is told from one whose clicks have stopped."""

import numpy as np
import pytest

from policies.bandits import adaptive
from policies.counts.history import NO_CLICK, History
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.silences import Silences
from tests.support.rigs import T0
from tests.support.seeds import seeds

RUNS = 20


def after_a_return(seed, rate):
    """The second ad once had a rate of 20%. For a day it has now had this one, beside an ad at 10%."""
    random, history = np.random.default_rng(seed), History()
    for first_hour, hours, count, rates, shares in (
        (0, 48, 14_000, [0, 0.2], [0, 1]),
        (48, 144, 4000, [0.05, 0], [1, 0]),
        (264, 24, 8000, [0.1, rate], [0.5, 0.5]),
    ):
        ads = random.choice(2, count, p=shares)
        times_ms = T0 + first_hour * HOUR_MS + np.arange(count) * hours * HOUR_MS // count
        is_clicked = random.random(count) < np.array(rates)[ads]
        history.add(ads, times_ms, np.full(count, NO_CLICK))
        history.add(ads[is_clicked], times_ms[is_clicked], np.full(is_clicked.sum(), 5000))
    return history.timeline(slice(None))


@pytest.mark.statistical
def test_an_ad_that_returns_with_a_fifth_of_its_rate_is_seldom_taken_for_silent():
    timelines = [after_a_return(seed, 0.04) for seed in seeds(RUNS)]
    assert sum(bool(Silences.of(each).found) for each in timelines) <= RUNS / 4
    assert sum(adaptive.weights(each.evidence())[1] > 0.1 for each in timelines) <= RUNS / 4


@pytest.mark.parametrize("rate", [0, 0.01])
def test_one_that_returns_with_a_trickle_at_most_is_silent(rate):
    for seed in seeds(3):
        assert [silence.ad for silence in Silences.of(after_a_return(seed, rate)).found] == [1]
