"""Whether the ads were shown as often as their logged probabilities say.

split_check.py makes the main test, and two_leaders.py covers what that one hardly sees. Each stretch of time that is
found is then left out, and the rest is tested again.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.splits import DRAWN, Splits
from policies.inference.hazards.split_check import LEAST_DRAWS, Groups, SplitCheck
from policies.inference.hazards.two_leaders import two_leaders

MOST_STRETCHES = 5


class Mismatch(NamedTuple):
    ad: int  # The column of the one that is furthest short of its share.
    start_ms: int
    end_ms: int | None  # None while it lasts.
    share: float  # Of the impressions in that time,
    due_share: float  # and what the probabilities give it.
    favoured: int | None  # The column of an ad that has too many, if that explains it better.


def find_mismatches(history: History, has_one_leader: bool = False) -> list[Mismatch]:
    """Those that still last come first.

    `has_one_leader` says that all requests are drawn from the same weights, which do not leap to and fro.
    """
    splits, ads = history.part(Splits), len(history.kept)
    if not splits or ads < 2:
        return []
    traffic = history.counts[:, IMPRESSIONS].sum(axis=1)
    checks = _checks(splits, traffic, ads)
    starts_ms, ends_ms = history.period_bounds_ms()
    found: list[Mismatch] = []

    def note(check: SplitCheck, short: int, favoured: int | None, first: int, end: int, lasts: bool) -> None:
        share, due_share = check.shares(short, first, end)
        # The fault may have ended within the next period.
        ended = check.end_of_testing(first, end, traffic) if lasts else min(end + 1, len(traffic))
        end_ms = None if ended is None else int(ends_ms[ended - 1])
        found.append(Mismatch(short, int(starts_ms[first]), end_ms, share, due_share, favoured))
        for each in checks.values():
            each.leave_out(first, ended or len(traffic))

    if has_one_leader and "leading" in splits.tables and "all" in checks:
        for pair in two_leaders(splits.to_read("leading", ads)[..., :ads], traffic.astype(np.float64), starts_ms):
            if len(found) < MOST_STRETCHES and checks["all"].bears_out(pair):
                note(checks["all"], pair.leader, pair.other, pair.first, pair.end, pair.lasts)

    while checks and len(found) < MOST_STRETCHES:
        worst_sets = {check: check.worst_set() for check in checks.values()}
        check = max(worst_sets, key=worst_sets.__getitem__)
        z, column = worst_sets[check]
        if z < check.threshold:
            break
        first, end = check.stretch_of(column)
        short, favoured = check.culprits(column, first, end)
        note(check, short, favoured, first, end, lasts=not check.has_recovered(column, first, end))
    return sorted(found, key=lambda each: (each.end_ms is not None, each.start_ms))


def _checks(splits: Splits, traffic: Counts, ads: int) -> dict[str, SplitCheck]:
    """For all views and for first views, by the name of their table, where there are enough of them."""
    unlogged, groups = np.maximum(traffic - splits.to_read("logged"), 0), None
    if "by_group" in splits.tables:
        by_ad = splits.to_read("by_ad_and_group", ads)[:, :ads]
        groups = Groups(splits.to_read("by_group")[:, 1:].astype(np.float64), by_ad.astype(np.float64))

    checks = {}
    for name, its_groups in (("all", groups), ("first_views", None)):
        if name in splits.tables and splits.tables[name][:, DRAWN].sum() >= LEAST_DRAWS:
            sums = splits.sums(name, ads)
            # The weights of many ads together say nothing, so the pool's draws count as if they had no probability.
            of_pool = sums[:, DRAWN, ads:].sum(axis=1)
            checks[name] = SplitCheck(sums[..., :ads], unlogged + of_pool, its_groups)
    return checks
