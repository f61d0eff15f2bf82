"""The leader's chance of being the best and its expected loss, against the truth. Needs no broker.

ADBANDIT_TEST_DATA=FOLDER python -m benchmarks.choice [headlines] [sizes] [equal] [weeks]
"""

from functools import partial
from multiprocessing.pool import Pool

import numpy as np

from benchmarks.tables import print_tables, row
from policies.counts.evidence import Floats
from policies.rewards import REWARDS
from policies.serving.registry import DEFAULT_POLICY, POLICIES
from tests.worlds import choices

USED_TESTS, FIRST_SEED = 700, 20_000  # Earlier ones were used to choose the constants.
HEADERS = "tests", "said and true, by band", "expected loss", "true loss"
STEADY = np.ones(choices.BATCHES)
SWINGS = {"steady": STEADY, "rising threefold": np.linspace(0.5, 1.5, choices.BATCHES)}


def unused_tests(scale: float) -> list[Floats]:
    tests = choices.headline_tests()[USED_TESTS:]
    return tests[: round(scale * len(tests))]


def calibration(pool: Pool, tests: list[Floats], policy: str, impressions: int) -> list[object]:
    runs = [[(rates, seed)] for seed, rates in enumerate(tests, FIRST_SEED)]
    parts = pool.map(partial(choices.endings, policy=policy, impressions=impressions), runs)
    found = [ending for part in parts for ending in part]
    bands = "; ".join(f"{band.said:.0%} and {band.true:.0%} of {band.tests}" for band in choices.bands(found))
    return [len(found), bands, *(f"{loss:.2%}" for loss in choices.mean_losses(found))]


def headlines(pool: Pool, scale: float) -> None:
    row("policy", *HEADERS)
    for policy in POLICIES:
        row(policy, *calibration(pool, unused_tests(scale), policy, 15_000))


def sizes(pool: Pool, scale: float) -> None:
    tests, luck = unused_tests(scale), np.random.default_rng(FIRST_SEED)
    row("ads", "impressions", *HEADERS)
    for impressions in (1500, 150_000, 1_500_000):
        row("all", f"{impressions:,}", *calibration(pool, tests, DEFAULT_POLICY, impressions))
    row(2, "15,000", *calibration(pool, [rates[:2] for rates in tests], DEFAULT_POLICY, 15_000))
    ratios = np.concatenate([rates / rates.mean() for rates in tests])
    for ads, impressions in ((30, 150_000), (2000, 6_000_000)):
        crowds = [0.012 * luck.choice(ratios, ads) for _ in range(len(tests) // 5)]
        row(f"{ads:,}", f"{impressions:,}", *calibration(pool, crowds, DEFAULT_POLICY, impressions))


def is_sure(table: Floats, policy: str, batch: int, seed: int) -> bool:
    return (choices.last_finding(table, policy, seed, batch).chance_best or 0) >= choices.SURE


def equal(pool: Pool, scale: float) -> None:
    row("two equal ads: runs that give one 95%", "impressions", *POLICIES)
    seeds = range(FIRST_SEED, FIRST_SEED + round(500 * scale))
    for name, swing in SWINGS.items():
        for batch in (50, 500, 50_000):
            table = np.outer(swing, [0.02, 0.02])
            shares = (np.mean(pool.map(partial(is_sure, table, policy, batch), seeds)) for policy in POLICIES)
            row(name, f"{batch * choices.BATCHES:,}", *(f"{share:.1%}" for share in shares))


def sure_looks(name: str, policy: str, seed: int) -> list[bool]:
    return choices.sure_looks(choices.EQUAL_WORLDS[name], policy, seed)


def weeks(pool: Pool, scale: float) -> None:
    row("two equal ads", "policy", "looks that give one 95%", "last looks that do")
    seeds = range(FIRST_SEED, FIRST_SEED + round(100 * scale))
    for name, world in choices.EQUAL_WORLDS.items():
        for policy in (policy.name for policy in POLICIES.values() if policy.takes(REWARDS[world.reward])):
            looks = np.array(pool.map(partial(sure_looks, name, policy), seeds))
            row(name, policy, f"{looks.mean():.1%}", f"{looks[:, -1].mean():.1%}")


if __name__ == "__main__":
    print_tables({"headlines": headlines, "sizes": sizes, "equal": equal, "weeks": weeks})
