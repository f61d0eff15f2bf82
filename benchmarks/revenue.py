"""Regret in revenue, and how often the answers about it are wrong. Needs no broker.

python -m benchmarks.revenue [regret] [answers] [window] [unclicked] [identical]
"""

from dataclasses import replace
from itertools import product
from multiprocessing.pool import Pool

import numpy as np
from scipy.special import ndtr

from benchmarks.tables import print_tables, ratio, row
from policies.counts.calendar import DEFAULT_WINDOWS, Windows
from policies.counts.evidence import Floats, Timeline
from policies.inference.as_clicks import sum_of_squares
from producer_sim.worlds import shops
from tests.worlds import customers

RUNS, DRAWS, LEAST_ORDERS = 200, 300, 10

# Whether visitors keep their ad, what the unclicked ad earns beside the best other, and the orders that come anyway.
SELLERS = {
    "it is the best, with keys": (True, 1.3, 0.0005),
    "it is the best, without keys": (False, 1.3, 0.0005),
    "it is not the best, with keys": (True, 0.7, 0.0005),
    "it is the best, and most orders come anyway": (True, 1.3, 0.01),
}
# The width and the least orders that did best on runs 0 to 29 of the first two, by whether there are keys.
BEST_GAUSSIAN = {True: (0.35, 60), False: (0.5, 10)}


class GaussianThompson:
    """On revenue per impression, with the variance of all ads together. It splits evenly until the first orders."""

    def __init__(self, seed: int, width: float = 1, least_orders: int = LEAST_ORDERS) -> None:
        """`width` multiplies the standard errors."""
        self._random, self._width, self._least_orders = np.random.default_rng([seed, 2]), width, least_orders

    def __call__(self, timeline: Timeline) -> Floats:
        shown, funnel = timeline.impressions.sum(axis=0) + 1, timeline.funnel
        if not funnel or funnel.conversions.sum() < self._least_orders:
            return np.full(len(shown), 1 / len(shown))
        errors = self._width * np.sqrt(sum_of_squares(funnel.by_size).sum() / shown.sum() / shown)
        draws = self._random.normal(funnel.revenue.sum(axis=0) / shown, errors, (DRAWS, len(shown)))
        return 0.998 * np.bincount(draws.argmax(axis=1), minlength=len(shown)) / DRAWS + 0.002 / len(shown)


def regret(name: str, policy: str, run: int, windows: Windows = DEFAULT_WINDOWS) -> float:
    weigh = GaussianThompson(run) if policy == "gaussian" else shops.by_policy("adaptive", policy)
    *_, last = shops.trade(replace(shops.shop(name, run), windows=windows), weigh, run)
    return last.regret


def regret_table(pool: Pool, scale: float) -> None:
    row("world", "runs", "Gaussian Thompson", 'ratio with reward = "revenue"', 'with "clicks"')
    for name in shops.SHAPES:
        runs = range(1000, 1000 + max(4, round(RUNS * scale)))
        theirs, ours = (
            np.array(pool.starmap(regret, [(name, p, n) for n in runs], 2)) for p in ("gaussian", "revenue")
        )
        clicks = np.array(pool.starmap(regret, [(name, "clicks", n) for n in runs[: len(runs) // 4]], 2))
        by_clicks = clicks.mean() / theirs[: len(clicks)].mean()
        row(name, len(runs), f"{theirs.mean():,.0f}", ratio(lambda x: x.mean(-1), ours, theirs), f"{by_clicks:.2f}")


def answers(ads: int, sigma: float, policy: str, run: int) -> list[float]:
    """With no ads given, those of the world `independent`."""
    world = shops.Shop(*(np.full(ads, rate) for rate in (0.02, 0.05, 40))) if ads else shops.shop("independent", run)
    world, named = replace(world, value_sigma=sigma, delay_batches=10, batches=60, batch=30_000), False
    rates, names = world.rates("revenue"), [f"Ad {n + 1}" for n in range(len(world.click_rates))]
    for number, trading in enumerate(shops.trade(world, shops.by_policy(policy, "revenue"), run)):
        if number % 3 == 2:
            found = trading.answers("revenue")
            named |= shops.winner_so_far(found.finding) not in (None, names[rates.argmax()] if not ads else None)
    arrived = ndtr(np.log(np.arange(world.batches, 0, -1) / world.delay_batches))
    served = np.array(trading.served)
    truth, due = arrived @ served @ (rates - rates.mean()), rates * (arrived @ served) / served.sum(axis=0)
    _, low, high = found.gain.estimate if found.gain else (0, -np.inf, np.inf)
    inside = [found.rates[ad].low <= rate <= found.rates[ad].high for ad, rate in zip(names, due, strict=True)]
    return [named, low - 1e-6 <= truth <= high + 1e-6, np.mean(inside)]


def answers_table(pool: Pool, scale: float) -> None:
    row("ads", "sigma of log values", "policy", "runs", "false winners", "gain held", "an ad's rate held")
    for ads, sigma, policy in [
        *((2, sigma, policy) for sigma in (1, 2) for policy in ("adaptive", "prove", "uniform")),
        *((8, sigma, "adaptive") for sigma in (1, 2)),
        (0, 1, "adaptive"),
    ]:
        results = pool.starmap(answers, [(ads, sigma, policy, n) for n in range(max(2, round(100 * scale)))], 2)
        row(
            f"{ads} equal" if ads else "8 unequal",
            sigma,
            policy,
            len(results),
            *map("{:.0%}".format, np.mean(results, 0)),
        )


def window_table(pool: Pool, scale: float) -> None:
    """What a view window costs where every order follows a click."""
    row("world", "runs", "ratio to Gaussian Thompson without a view window", "with one", "with one, over without")
    for name in shops.SHAPES:
        runs = range(1000, 1000 + max(4, round(RUNS * scale)))
        theirs, without, with_one = (
            np.array(pool.starmap(regret, [(name, policy, n, windows) for n in runs], 2))
            for policy, windows in [
                ("gaussian", DEFAULT_WINDOWS),
                ("revenue", DEFAULT_WINDOWS),
                ("revenue", customers.WINDOWS),
            ]
        )
        pairs = (without, theirs), (with_one, theirs), (with_one, without)
        row(name, len(runs), *(ratio(lambda x: x.mean(-1), *pair) for pair in pairs))


def regret_beside_unclicked(name: str, policy: str, run: int) -> float:
    market = customers.unclicked_seller(run, *SELLERS[name])
    is_peer = policy == "gaussian"
    weigh = GaussianThompson(run, *BEST_GAUSSIAN[market.keys]) if is_peer else shops.by_policy("adaptive", policy)
    return customers.regret(market, weigh, run)


def unclicked_table(pool: Pool, scale: float) -> None:
    row("the ad that is never clicked", "runs", "Gaussian Thompson", 'ratio with reward = "revenue"')
    for name in SELLERS:
        runs = range(1000, 1000 + max(4, round(RUNS * scale)))
        theirs, ours = (
            np.array(pool.starmap(regret_beside_unclicked, [(name, policy, n) for n in runs], 2))
            for policy in ("gaussian", "revenue")
        )
        row(name, len(runs), f"{theirs.mean():,.0f}", ratio(lambda x: x.mean(-1), ours, theirs))


def identical_table(pool: Pool, scale: float) -> None:
    measures = "false winners", "without waiting", "gain held", "top weight", "orders after a view"
    row("ads", "policy", "reward", "holdout", "keys", "runs", *measures)
    kinds = [
        *(
            (2, policy, reward, 0)
            for policy in ("adaptive", "prove", "uniform")
            for reward in ("revenue", "conversions")
        ),
        (2, "thompson", "conversions", 0),
        (5, "adaptive", "revenue", 0),
        (2, "adaptive", "revenue", 0.1),
        (2, "adaptive", "clicks", 0),
    ]
    count = max(2, round(100 * scale))
    for number, ((ads, policy, reward, holdout), keys) in enumerate(product(kinds, (True, False))):
        first = 1000 + number * count  # No two rows share a run, so they can be added up.
        market = replace(customers.identical(ads, keys), holdout=holdout)
        runs = [(market, policy, reward, n) for n in range(first, first + count)]
        means = np.mean(pool.starmap(customers.judged, runs, 2), axis=0)
        row(ads, policy, reward, holdout, "yes" if keys else "no", count, *map("{:.0%}".format, means))


TABLES = {
    "regret": regret_table,
    "answers": answers_table,
    "window": window_table,
    "unclicked": unclicked_table,
    "identical": identical_table,
}


if __name__ == "__main__":
    print_tables(TABLES)
