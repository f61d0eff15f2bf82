"""The worlds that adaptive's parts are measured in do what they say."""

import numpy as np

from producer_sim.worlds.arena import World, play, steps


def test_clicks_in_an_outage_happen_but_are_not_reported():
    *_, last = every = list(steps(World(np.ones((10, 2)), 100, outage=range(3, 7)), "uniform", 0))
    assert sum(step.clicks for step in every) == 1000
    assert last.learner.clicks.sum() == 600


def test_an_ad_is_neither_shown_nor_missed_before_its_launch():
    world = World(np.array([[0.1, 0], [0.1, 0], [0.1, 0.5]]), 100, launches=np.array([0, 2]))
    assert [step.learner.impressions[1] > 0 for step in steps(world, "uniform", 0)] == [False, False, True]
    assert (play(world, "uniform", 0).regret > 0).tolist() == [False, False, True]
