"""Two ways to put adaptive in a situation: counts without noise, and a campaign that it serves itself."""

import numpy as np
import pytest

from policies.bandits import adaptive
from policies.bandits.adaptive import DEFAULTS
from policies.counts.evidence import Evidence, Timeline
from producer_sim.worlds.arena import Learner, click_delays_ms
from tests.support.seeds import seeds

RATES = np.array([0.015, 0.02, 0.03, 0.026])


def with_and_without(part):
    """Runs a test twice. What it claims must be true with the part, and false without it."""
    cases = [(DEFAULTS, True), (DEFAULTS.without(part), False)]
    return pytest.mark.parametrize(("parameters", "holds"), cases, ids=[f"with {part}", f"without {part}"])


def weigh(impressions, rates, parameters):
    """The weights after exactly the expected clicks. Both arrays broadcast to a row per period."""
    impressions, rates = np.broadcast_arrays(np.atleast_2d(impressions).astype(float), rates)
    timeline = Timeline(impressions, impressions * rates)
    totals = (counts.sum(axis=0).round().astype(np.int64) for counts in timeline[:2])
    return adaptive.weights(Evidence(*totals, lambda: timeline), parameters)


class Campaign:
    def __init__(self, seed, ads=4, delay=0, batch=2000, parameters=DEFAULTS):
        self.learner, self.random = Learner(ads, True), np.random.default_rng(seed)
        self.number, self.delay, self.batch, self.parameters = 0, delay, batch, parameters

    def run(self, rates, batches):
        """Serves the first len(rates) ads, and returns their weights in each batch."""
        live, seen = np.arange(len(rates)), []
        for _ in range(batches):
            seen.append(adaptive.weights(self.learner.evidence(live), self.parameters))
            shown, clicks = np.zeros((2, len(self.learner.clicks)), np.int64)
            shown[live] = self.random.multinomial(self.batch, seen[-1])
            clicks[live] = self.random.binomial(shown[live], rates)
            delays = click_delays_ms(self.random, self.delay, clicks.sum()) if self.delay else None
            self.learner.record(self.number, shown, clicks, delays)
            self.number += 1
        return np.array(seen)


def in_most_runs(holds, runs=7):
    """Whether `holds(seed)` is true for most seeds. It stops as soon as that is settled.

    A claim that is true of 85% of runs passes this 99 times in 100, and one true of 15% passes once in 100.
    """
    outcomes = []
    for seed in seeds(runs):
        outcomes.append(bool(holds(seed)))
        if outcomes.count(outcomes[-1]) > runs / 2:
            break
    return outcomes.count(True) > runs / 2
