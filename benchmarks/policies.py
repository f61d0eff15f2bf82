"""Regret in each world, what adaptive's parts are worth, a published result, and campaigns of few ads. Needs no broker.

python -m benchmarks.policies [worlds] [ablation] [paper] [few]
"""

from functools import partial
from multiprocessing.pool import Pool

import numpy as np

from benchmarks import worlds
from benchmarks.tables import print_tables, ratio, row
from policies.bandits import adaptive
from policies.bandits.policy import Policy
from policies.serving.registry import POLICIES
from producer_sim.worlds.arena import Learner, play
from producer_sim.worlds.drifting import few_ads

RIVALS = ("thompson", "adaptive")
PAPER = {100: 11_550, 316: 21_594, 1000: 59_256}  # Chapelle and Li (2011), Table 1: regret by feedback interval.
PAPER_STEPS, PAPER_ADS, PAPER_CHURN = 1_000_000, 10, 0.001
FEW_ADS_RUNS = 4_000
# For each world, the number of runs and the parts of adaptive that it bears on.
ABLATIONS = {
    "late clicks": (30, ["click delay"]),
    "outage": (30, ["outages"]),
    "daily cycle": (60, ["common swing"]),
    "change in a cycle": (30, ["common swing"]),
    "new ads": (40, ["newcomer prior", "trial"]),
    "poor new ads": (30, ["newcomer prior", "trial"]),
    "slow drift": (40, ["drift"]),
    "sudden change": (30, ["jumps", "even share"]),
    "headlines": (120, ["pooled prior", "hope", "sharpening", "even share"]),
}


def regret(world: str, policy: str | Policy, run: int) -> float:
    return float(play(worlds.WORLDS[world][0](run), policy, run).regret[-1])


def world_table(pool: Pool, scale: float) -> None:
    row("world", "runs", "thompson", "adaptive", "ratio of means", "ratio of 95th percentiles")
    for name, (_, runs) in worlds.WORLDS.items():
        if name in worlds.NEED_DATA and not worlds.DATA.is_dir():
            row(name, f"skipped: its file is not in {worlds.DATA}")
            continue
        numbers = range(max(2, round(runs * scale)))
        theirs, ours = (np.array(pool.starmap(regret, [(name, p, n) for n in numbers], 1)) for p in RIVALS)
        means = ratio(lambda x: x.mean(axis=-1), ours, theirs)
        tails = ratio(lambda x: np.percentile(x, 95, axis=-1), ours, theirs)
        row(name, len(numbers), f"{theirs.mean():,.0f}", f"{ours.mean():,.0f}", means, tails)


def ablation_table(pool: Pool, scale: float) -> None:
    row("part", "world", "runs", "regret with it", "without it", "ratio of means")
    for name, (runs, parts) in ABLATIONS.items():
        if name in worlds.NEED_DATA and not worlds.DATA.is_dir():
            row(", ".join(parts), name, f"skipped: its file is not in {worlds.DATA}")
            continue
        numbers = range(max(2, round(runs * scale)))
        whole = np.array(pool.starmap(regret, [(name, "adaptive", n) for n in numbers], 1))
        for part in parts:
            policy = partial(adaptive.weights, parameters=adaptive.DEFAULTS.without(part))
            without = np.array(pool.starmap(regret, [(name, policy, n) for n in numbers], 1))
            means = ratio(lambda x: x.mean(axis=-1), without, whole)
            row(part, name, len(numbers), f"{whole.mean():,.0f}", f"{without.mean():,.0f}", means)


def churn_regret(policy: str, interval: int, run: int) -> float:
    """Ads are replaced at feedback times, by new ones with Beta(4, 4) rates."""
    world, random = np.random.default_rng([run, 1]), np.random.default_rng(run)
    replaced = world.binomial(interval, PAPER_CHURN, round(PAPER_STEPS / interval))
    rates = world.beta(4, 4, PAPER_ADS + replaced.sum())
    learner, live = Learner(len(rates), policy == "adaptive"), np.arange(PAPER_ADS)
    total, newest = 0.0, PAPER_ADS
    for number, count in enumerate(replaced):
        shown = np.zeros(len(rates), np.int64)
        shown[live] = random.multinomial(interval, POLICIES[policy].weights(learner.evidence(live)))
        learner.record(number, shown, random.binomial(shown, rates))
        total += interval * rates[live].max() - shown @ rates
        for _ in range(count):
            live[world.integers(PAPER_ADS)], newest = newest, newest + 1
    return total


def paper_table(pool: Pool, scale: float) -> None:
    row("feedback every", "runs", "the paper's Thompson", *RIVALS)
    for interval, published in PAPER.items():
        runs = max(2, round(scale * (4 + interval / 60)))
        results = [np.array(pool.starmap(churn_regret, [(p, interval, n) for n in range(runs)], 1)) for p in RIVALS]
        cells = (f"{r.mean():,.0f} ± {r.std(ddof=1) / runs**0.5:,.0f}" for r in results)
        row(f"{interval:,}", runs, f"{published:,}", *cells)


def tail_regret(ads: int, policy: str | Policy, run: int) -> float:
    return float(play(few_ads(run, ads), policy, run).regret[-1])


def few_ads_table(pool: Pool, scale: float) -> None:
    row("ads", "runs", "thompson", "adaptive", "ratio of means", "ratio of 99th percentiles")
    numbers = range(max(2, round(FEW_ADS_RUNS * scale)))
    for ads in (2, 3):
        theirs, ours = (np.array(pool.starmap(tail_regret, [(ads, p, n) for n in numbers], 20)) for p in RIVALS)
        means = ratio(lambda x: x.mean(axis=-1), ours, theirs)
        tails = ratio(lambda x: np.percentile(x, 99, axis=-1), ours, theirs)
        row(ads, f"{len(numbers):,}", f"{theirs.mean():,.0f}", f"{ours.mean():,.0f}", means, tails)


TABLES = {"worlds": world_table, "ablation": ablation_table, "paper": paper_table, "few": few_ads_table}


if __name__ == "__main__":
    print_tables(TABLES)
