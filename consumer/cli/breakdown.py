"""`status CAMPAIGN --by`: each ad's share of the traffic and its rate, by hour or by day."""

import math
import textwrap
from typing import Any

import numpy as np

from consumer.admin.status.as_json import counts_as_json
from consumer.cli.terminal import out, print_table, say
from consumer.config.files import counted
from consumer.pages.steps import Step
from consumer.pages.trend import Lines, Trend
from consumer.results.result import Case
from consumer.results.sections.after_view import sold_as_json
from consumer.results.sections.breakdown import By, Row, breakdown, days_within, hours_within
from policies.answers.wording import decimals
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.zone import DAY_MS, HOUR_MS

MOST_ROWS = {By.HOUR: 24, By.DAY: 14}
MOST_ADS = 12
NARROWEST_HEADING, COLUMN_GAP = 13, 3  # In characters.


def breakdown_as_json(case: Case, by: By) -> dict[str, list[dict[str, Any]]]:
    """What the campaign's entry gains. Its keys are a promise to users."""
    return {f"by_{by}": [_as_json(row, by, case.campaign.with_views) for row in breakdown(case, by)]}


def _as_json(row: Row, by: By, with_views: bool) -> dict[str, Any]:
    when = {"day": row.day.isoformat() if row.day else None}
    if by is By.HOUR:
        when["hour"] = row.hour.isoformat() if row.hour else None
    counts = counts_as_json(row.counts)
    if with_views:
        counts["after_view"] = sold_as_json(row.after_view)
    return when | {"ad": row.ad, **counts, "share": row.share, "reward_rate": row.reward_rate}


def print_breakdown(case: Case, by: By, leader: str | None) -> None:
    """The latest hours or days that had traffic, for the busiest ads and for the rest together."""
    zone, reward = case.campaign.zone, case.campaign.reward
    step = Step(HOUR_MS if by is By.HOUR else DAY_MS, zone)
    every_row = hours_within(case, None, None) if by is By.HOUR else days_within(case, None, None)
    say("")
    if len(every_row.times):
        rows = _latest(every_row, MOST_ROWS[by])
        lines = Lines.of(case.ads, rows, leader, MOST_ADS)
        say(f"Each ad's share of the traffic, and its {reward.rate_heading.lower()}, in {zone.name} time:")
        _print_side_by_side([by, "impressions"], lines.names, _cells(case, Trend.of(rows, step, lines)))
        if lines.others or len(rows.times) < len(every_row.times):
            say(f"--json has every {by} and every ad.")
    else:
        say(f"No impression is known by {by}.")
    left_out = int(case.history.counts[:, IMPRESSIONS].sum() - every_row.counts[:, IMPRESSIONS].sum())
    if left_out:
        say(
            f"{counted(left_out, 'impression')} of the total cannot be given {'an hour' if by is By.HOUR else 'a day'}."
        )


def _print_side_by_side(leading: list[str], ads: list[str], cells: list[list[str]]) -> None:
    """Ads that do not fit go on in another table, which repeats the leading columns."""
    widths = [max(map(len, column)) for column in zip([*leading, *[""] * len(ads)], *cells, strict=True)]
    first = len(leading)
    ad_width = max(NARROWEST_HEADING, *widths[first:])
    room = out.width - sum(widths[:first]) - COLUMN_GAP * (first - 1)
    at_once = max(1, room // (ad_width + COLUMN_GAP))
    headers = [*leading, *(textwrap.fill(ad, ad_width) for ad in ads)]
    for start in range(first, len(headers), at_once):
        if start > first:
            say("")
        part_headers, *part_rows = ([*row[:first], *row[start : start + at_once]] for row in (headers, *cells))
        print_table(part_headers, part_rows)


def _latest(rows: Dated, count: int) -> Dated:
    starts_ms = np.unique(rows.times)[-count:].tolist()
    return rows.between(starts_ms[0], starts_ms[-1])


def _cells(case: Case, trend: Trend) -> list[list[str]]:
    reward, step = case.campaign.reward, trend.step
    rows = trend.rows(reward)
    places = decimals(rate for row in rows for rate in row.rates if not math.isnan(rate))
    rates = [["" if math.isnan(rate) else reward.rate_text(rate, places) for rate in row.rates] for row in rows]
    width = max(len(rate) for of_row in rates for rate in of_row)

    cells: list[list[str]] = []
    expected_ms = rows[0].start_ms
    for row, of_row in zip(rows, rates, strict=True):
        if row.start_ms > expected_ms:
            cells.append(["...", *[""] * (1 + len(of_row))])
        expected_ms = step.end_ms(row.start_ms)
        start = step.zone.hour_of(row.start_ms)
        when = f"{start:%a %d %b %Y}" if step.is_day else f"{start:%d %b %H:%M %Z}"
        ads = [f"{share:.0%} {rate:>{width}}" if rate else "-" for share, rate in zip(row.shares, of_row, strict=True)]
        cells.append([when, f"{row.total.impressions:,}", *ads])
    return cells
