"""Adds up the rows of one test, by ad and group. A group is one period of one combination of segments."""

import re

import numpy as np
import pandas as pd

from consumer.config.campaigns_file import MAX_ADS
from policies.counts.evidence import Counts
from policies.counts.tags import SLOTS
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.revenue import FileRevenue, Takings
from producer_sim.compare.logs.weights import Places, Weighed, long_enough
from producer_sim.compare.reading.cells import segments_of
from producer_sim.compare.reading.dates import by_hour
from producer_sim.compare.reading.groups.combinations import combination_codes
from producer_sim.compare.reading.roles import FLAGS, Roles
from producer_sim.compare.reading.rows import is_a_log
from producer_sim.compare.reading.table import Table

MAX_PERIODS, MAX_CELLS = 2_000, 20_000_000
LEAST_PER_AD = 20  # The impressions in a period of a log.
LEAST_RISING_GROUPS = 7
RISING = "The counts only ever rise. If they are running totals, the verdict is void: give each period's own counts."


def count_test(table: Table, roles: Roles, rows: pd.DataFrame, segments: list[int], is_ordered: bool) -> FileCounts:
    """If the rows have a `weight`, it is scaled on the way."""
    names, ads = _ads_in_order(table, roles, rows)
    periods = _periods_of_times(roles, rows, len(names), is_ordered)
    audiences = combination_codes(rows, segments)
    if "weight" in rows:
        periods = long_enough(periods, rows, ads, audiences)
    groups, group_periods, group_audiences = _groups(periods[rows["time"].to_numpy()], audiences)
    del audiences  # It is as long as the file.
    if len(group_periods) * len(names) > MAX_CELLS:
        raise table.refusal(
            f"ads times groups is over the limit of {MAX_CELLS:,}. Choose fewer with {FLAGS['segment']}."
        )

    shown, clicks = _summed(rows, groups, ads, (len(group_periods), len(names)))
    if is_ordered and _only_rise(shown, clicks):
        table.warn(RISING)
    counts = FileCounts(names, shown, clicks, group_periods if is_ordered else None)
    if roles["visitor"]:
        counts.by_visitor = _summed(rows, rows["visitor"].to_numpy(), ads, (SLOTS, len(names))).transpose(0, 2, 1)
    sales = None
    if roles["value"]:
        counts.revenue, sales = FileRevenue.of(_takings(roles, rows, ads, groups), shown)
    if "weight" in rows:
        counts.weighed, rows["weight"] = Weighed.of(rows, ads, groups, sales)
    counts.segments = segments_of(table, roles, rows, segments, ads, groups, (group_periods, group_audiences), sales)
    counts.hourly = by_hour(rows, names, ads)
    return counts


def _ads_in_order(table: Table, roles: Roles, rows: pd.DataFrame) -> tuple[list[str], Places]:
    """The test's ads, and each row's place among them."""
    ads = rows["ad"].cat.remove_unused_categories()
    if len(ads.cat.categories) > MAX_ADS:
        raise table.refusal(f"there are more than {MAX_ADS:,} ads. Is {table.names[roles['ad'][0]]!r} the ad column?")
    names = sorted(ads.cat.categories.tolist(), key=_natural_order)
    return names, ads.cat.reorder_categories(names).cat.codes.to_numpy()


def _natural_order(name: str) -> list[tuple[int, str]]:
    """`Ad 2` comes before `Ad 10`."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", name)]


def _periods_of_times(roles: Roles, rows: pd.DataFrame, ad_count: int, is_ordered: bool) -> Counts:
    """For each rank of time. A log's times, and any that are very many, are joined into periods of like traffic."""
    traffic = np.bincount(rows["time"].to_numpy(), rows["shown"])
    if not is_ordered or (not is_a_log(roles, rows) and np.count_nonzero(traffic) <= MAX_PERIODS):
        return np.arange(len(traffic))
    period_traffic = max(traffic.sum() / MAX_PERIODS, LEAST_PER_AD * ad_count)
    return ((traffic.cumsum() - traffic) // period_traffic).astype(np.int64)


def _groups(periods: Counts, audiences: Counts) -> tuple[Counts, Counts, Counts]:
    """Takes each row's period and audience. Returns each row's group, and each group's period and audience."""
    audience_count = int(audiences.max()) + 1
    groups, keys = pd.factorize(periods * audience_count + audiences, sort=True)
    return groups, keys // audience_count, keys % audience_count


def _summed(rows: pd.DataFrame, groups: Places, ads: Places, shape: tuple[int, int]) -> Counts:
    """The impressions and then the clicks, by group and ad."""
    group_count, ad_count = shape
    cells = groups.astype(np.int64) * ad_count + ads
    sums = [np.bincount(cells, rows[name], group_count * ad_count) for name in ("shown", "clicks")]
    return np.array(sums, np.int64).reshape(2, *shape)


def _only_rise(shown: Counts, clicks: Counts) -> bool:
    if len(shown) < LEAST_RISING_GROUPS:
        return False
    return bool((np.diff(shown, axis=0) > 0).all() and (np.diff(clicks, axis=0) >= 0).all())


def _takings(roles: Roles, rows: pd.DataFrame, ads: Places, groups: Counts) -> Takings:
    counts_orders = "orders" in rows and (not roles["conversions"] or rows["orders"].any())
    return Takings(
        ads=ads.astype(np.int64),
        groups=groups,
        impressions=rows["shown"].to_numpy(float),
        micros=rows["micros"].to_numpy(),
        orders=rows["orders"].to_numpy(float) if counts_orders else None,
        visitors=rows["visitor"].to_numpy(np.int64) if roles["visitor"] else None,
        are_totals=not is_a_log(roles, rows),
    )
