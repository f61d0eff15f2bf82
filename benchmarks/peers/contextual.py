"""The regret of Vowpal Wabbit or of MABWiser's LinUCB in one run of a world. Both learn after every batch."""

import json
import sys
from functools import cache

import numpy as np
import pylibvw
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace


class Wabbit:
    """Every feature is crossed with the ad."""

    def __init__(self, population, options):
        self.model = Workspace(f"--cb_explore_adf --quadratic ca --quiet {options}")
        self.example = cache(self.model.example)
        texts = (" ".join(f"{feature}_{value}" for feature, value in enumerate(cell)) for cell in population.cells)
        self.cells = [self.example(f"shared |c {text}") for text in texts]
        self.ads = [self.example(f"|a ad{ad}") for ad in range(population.rates.shape[1])]

    def weights(self):
        self.chances = np.array([self.model.predict([cell, *self.ads]) for cell in self.cells])
        return self.chances

    def learn(self, cells, ads, clicked):
        for at in np.random.default_rng(0).permutation(len(cells)).tolist():
            cell, ad = cells[at], ads[at]
            lines = [self.cells[cell], *self.ads]
            lines[1 + ad] = self.example(f"0:{-int(clicked[at])}:{max(self.chances[cell, ad], 1e-6):.1e} |a ad{ad}")
            pylibvw.vw.learn_multi(self.model, lines)  # The wrapper would reset the examples that are used again.


class LinUcb:
    """On one-hot features, after an even first batch."""

    def __init__(self, population, alpha):
        self.count, self.started = population.rates.shape[1], False
        self.features = np.hstack([column[:, None] == np.unique(column) for column in population.cells.T]) * 1.0
        self.model = MAB(list(range(self.count)), LearningPolicy.LinUCB(alpha=float(alpha)))

    def weights(self):
        if not self.started:
            return np.full(self.count, 1 / self.count)
        return np.eye(self.count)[self.model.predict(self.features)]

    def learn(self, cells, ads, clicked):
        self.started = True
        self.model.partial_fit(ads, clicked * 1.0, self.features[cells])


def main(paths, name, run, peer, setting):
    sys.path += paths  # The worlds are adbandit's, which is not installed beside the peers.
    from benchmarks.context import world
    from tests.worlds.visits import visits

    population, regret = world(name, run), 0.0
    learner = {"Vowpal Wabbit": Wabbit, "LinUCB": LinUcb}[peer](population, setting)
    for batch in visits(population, run, learner.weights):
        learner.learn(batch.cells, batch.ads, batch.clicked)
        regret += batch.regret
    print(regret)


main(*json.loads(sys.argv[1]))
