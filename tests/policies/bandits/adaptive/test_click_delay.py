import numpy as np
import pytest

from policies.bandits import adaptive
from policies.bandits.adaptive import DEFAULTS
from policies.bandits.adaptive.click_delay import share_due
from policies.counts.evidence import TICK_MS
from producer_sim.worlds.arena import Learner, World, steps
from tests.policies.bandits.adaptive.rigs import with_and_without
from tests.support.seeds import seed


@pytest.mark.statistical
def test_it_learns_the_click_delay():
    world = World(np.full((100, 2), 0.05), 2000, click_delay_seconds=300)
    *_, last = steps(world, "uniform", seed(), keeps_history=True)
    history = last.learner.history
    ages = (history.latest[0] - history.starts * TICK_MS) / 1000
    due = share_due(history.timeline(slice(None)).delays, DEFAULTS)
    # The median, and one standard deviation of the log delay on each side.
    assert np.interp([110, 300, 815], ages[::-1], due[::-1]) == pytest.approx([0.16, 0.5, 0.84], abs=0.06)


@with_and_without("click delay")
def test_an_ad_is_not_blamed_for_clicks_that_are_still_on_their_way(parameters, holds):
    learner = Learner(2, keeps_history=True)
    for number in range(60):
        shown = np.array([1000 if number < 40 else 0, 100 if number < 52 else 5000])
        clicks = shown * [2, 3] // 100
        learner.record(number, shown, clicks, np.resize([0, 300_000, 300_000], clicks.sum()))
    assert (adaptive.weights(learner.evidence(), parameters)[1] > 0.9) == holds
