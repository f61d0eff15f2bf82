"""What a log really earned, as one more row in the table of policies."""

from dataclasses import replace

import numpy as np

from producer_sim.compare.comparison import Judged, PolicyRuns, Simulation
from producer_sim.compare.reading.dataset import Dataset

THE_LOG = "the log itself"


def with_the_log(simulation: Simulation | None, dataset: Dataset, tests: dict[str, Judged]) -> Simulation | None:
    """Its clicks are those in the file. Its regret is that of its split, at the rates that the policies played on."""
    if not simulation or not (dataset.kind == "a log" or "probability" in dataset.columns):
        return simulation
    [(name, test)] = tests.items()
    counts = dataset.tests[name]
    rates = np.array([test.ads[ad].fair.mean for ad in counts.ads])
    shown = counts.impressions.sum(axis=0)
    best = max(test.ads[ad].fair.mean for ad in simulation.policies["uniform"].shown)
    by_group = np.column_stack([counts.impressions.sum(axis=1), counts.impressions @ (best - rates)])
    periods = np.zeros(len(by_group), np.int64) if counts.periods is None else counts.periods
    rounds, regret = (np.append(0, np.bincount(periods, column).cumsum()) for column in by_group.T)
    clicks = float(counts.clicks.sum())
    runs = PolicyRuns(
        clicks=clicks,
        clicks_range=[clicks, clicks],
        regret=float(regret[-1]),
        regret_curve=np.interp(simulation.curve_rounds, rounds, regret).round(3).tolist(),
        shown={ad: float(count) for ad, count in zip(counts.ads, shown.tolist(), strict=True) if count},
    )
    return replace(simulation, policies=simulation.policies | {THE_LOG: runs})
