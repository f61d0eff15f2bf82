"""Takes a file's rows to the counts of its tests."""

from dataclasses import replace

import pandas as pd

from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.logs.log import Asked, Log
from producer_sim.compare.reading.events import count_once
from producer_sim.compare.reading.groups.ad_names import ad_names, question_twins
from producer_sim.compare.reading.groups.campaigns import dividing_campaigns, share_their_ads
from producer_sim.compare.reading.groups.counting import count_test
from producer_sim.compare.reading.groups.segment_columns import segments_of_a_log, segments_of_totals
from producer_sim.compare.reading.groups.times import forget_times, rank_times, times_date_the_ads
from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.rows import is_a_log
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import tidy

WHOLE_FILE = ""  # The name of the only test, where no column divides the file.
NO_NAME = "(no name)"


def tests_in(table: Table, roles: Roles, rows: pd.DataFrame, asked: Asked) -> dict[str, FileCounts]:
    """A file of one test gives one entry. The columns under `campaign` and `maybe` get their final roles here."""
    if not rows["shown"].any():
        raise table.refusal("there are no impressions.")
    rows["ad"] = ad_names(rows, roles)
    log = Log(table, rows, asked)
    rows = log.rows
    is_ordered = rank_times(table, roles, rows)
    count_once(table, roles, rows, is_ordered)
    question_twins(table, rows)
    if roles["impressions"]:
        _question_surplus_clicks(table, rows)

    campaigns = dividing_campaigns(table, rows, roles["test"], roles.pop("campaign", []))
    _settle_segments(table, roles, rows, roles["test"] + campaigns)
    return _Division(table, roles, log, is_ordered or not roles["time"]).tests(campaigns)


def _question_surplus_clicks(table: Table, rows: pd.DataFrame) -> None:
    """A row of totals may have more clicks than impressions, but an ad may not."""
    lines = rows.index[rows["clicks"] > rows["shown"]]
    if not len(lines):
        return
    totals = rows.groupby("ad", observed=True)[["shown", "clicks"]].sum()
    impossible = totals.query("clicks > shown > 0").index
    if len(impossible):
        ad = impossible[0]
        raise table.error(rows.index[rows["ad"] == ad][0], f"{ad!r} has more clicks than impressions.")
    table.warn(
        f"Line {table.place(lines[0])} has more clicks than impressions, as happens when a platform dates a click "
        "by its own day. The totals count such clicks, and the verdict does not."
    )


def _settle_segments(table: Table, roles: Roles, rows: pd.DataFrame, outer: list[int]) -> None:
    """`outer` holds the columns that divide the file already."""
    candidates = roles.pop("maybe", [])
    if is_a_log(roles, rows):
        uneven, even = segments_of_a_log(table, rows, outer, candidates)
        roles["segment"] += uneven
        roles["context"] = even
        return
    if times_date_the_ads(table, roles, rows, outer):
        forget_times(roles, rows)
    roles["segment"] = segments_of_totals(table, roles, rows, outer, candidates)


class _Division:
    def __init__(self, table: Table, roles: Roles, log: Log, is_ordered: bool) -> None:
        self._table, self._roles, self._log, self._is_ordered = table, roles, log, is_ordered

    def tests(self, campaigns: list[int]) -> dict[str, FileCounts]:
        """The columns of campaigns become either segments or tests."""
        roles = self._roles
        if not campaigns or not share_their_ads(self._log.rows, campaigns, roles["test"]):
            roles["test"] += campaigns
        elif roles["test"]:
            roles["segment"] += campaigns
        else:
            return self._pooled_unless_winners_differ(campaigns)
        return self._counted(roles["test"], roles["segment"])

    def _pooled_unless_winners_differ(self, campaigns: list[int]) -> dict[str, FileCounts]:
        roles = self._roles
        pooled = self._counted([], roles["segment"] + campaigns)
        apart = self._counted(campaigns, roles["segment"])
        leader = pooled[WHOLE_FILE].overall.leader
        if all(test.overall.winner in (None, leader) for test in apart.values()):
            roles["segment"] += campaigns
            return pooled
        roles["test"] += campaigns
        return apart

    def _counted(self, test_columns: list[int], segments: list[int]) -> dict[str, FileCounts]:
        if not test_columns:
            return {WHOLE_FILE: self._count(self._log.rows, [], segments)}
        tests: dict[str, FileCounts] = {}
        for values, rows in self._log.rows.groupby(test_columns, observed=True):
            name = _unused_name(tidy(" / ".join(map(str, values))) or NO_NAME, tests)
            tests[name] = self._count(rows, test_columns, segments)
        return tests

    def _count(self, rows: pd.DataFrame, test_columns: list[int], segments: list[int]) -> FileCounts:
        weighed_rows, split = self._log.checked(rows, test_columns)
        counts = count_test(self._table, self._roles, weighed_rows, segments, self._is_ordered)
        return replace(counts, split=split, rows=self._log.to_export(rows))


def _unused_name(wanted: str, tests: dict[str, FileCounts]) -> str:
    """Different values of several columns can join into the same text."""
    name, number = wanted, 1
    while name in tests:
        number += 1
        name = f"{wanted} ({number})"
    return name
