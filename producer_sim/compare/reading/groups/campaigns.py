"""How a file's campaigns and ad sets divide its ads."""

import math

import pandas as pd

from producer_sim.compare.reading.groups.combinations import ads_meet, combination_codes, count_combinations
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import meaning_of


def dividing_campaigns(table: Table, rows: pd.DataFrame, tests: list[int], candidates: list[int]) -> list[int]:
    """The candidates that divide the file further than the tests and the larger candidates do."""
    kept: list[int] = []
    for at in sorted(candidates, key=lambda at: (-_level(table.names[at]), at)):
        outer = tests + kept
        if count_combinations(rows, *outer, at) == count_combinations(rows, *outer):
            continue
        if ads_meet(rows, *outer, at):
            kept.append(at)
        else:
            table.warn(f"Each ad has its own {table.names[at]!r}, which may be what sets their rates apart.")
    return kept


def _level(header: str) -> int:
    """It rises from the ad set to the account. An id is a level above its name, which several may share."""
    return math.ceil(meaning_of(header).rank / 2)


def share_their_ads(rows: pd.DataFrame, campaigns: list[int], tests: list[int]) -> bool:
    """Whether every test has a campaign with all its ads."""
    pairs = rows[[*tests, *campaigns, "ad"]].drop_duplicates()
    test_codes = combination_codes(pairs, tests)
    ads_in_test = pairs["ad"].groupby(test_codes).transform("nunique")
    ads_in_campaign = pairs["ad"].groupby(combination_codes(pairs, tests + campaigns)).transform("nunique")
    return bool((ads_in_campaign == ads_in_test).groupby(test_codes).any().all())
