"""The numbers as CSV. No file has a row of totals, so each column of counts adds up to the total on the page."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from decimal import Decimal

from consumer.pages.freshness import age_seconds
from consumer.pages.listing import ListRow
from consumer.pages.span import Span
from consumer.results.counted import Counted
from consumer.results.result import Case
from consumer.results.sections.ad_rows import AdRow, ad_rows
from consumer.results.sections.after_view import Sold
from consumer.results.sections.breakdown import By, breakdown

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # Some spreadsheets also take the full-width forms.
HEADERS = {
    By.DAY: ["day", "ad", *Counted._fields, "currency"],
    By.HOUR: ["day", "hour", "hour_utc", "ad", *Counted._fields, "currency", "share", "reward", "reward_rate"],
}
LIFT = ["control", "lift_over_control", "lift_over_control_low", "lift_over_control_high"]
AFTER_VIEW = [f"{name}_after_view" for name in Sold._fields]  # They come last, and only if a campaign has that part.


def over_time(case: Case, span: Span, by: By) -> bytes:
    return _sheet([*HEADERS[by], *_after_view_headers(case)], _cells_over_time(case, span, by))


def all_over_time(cases: Iterable[Case], span: Span, by: By) -> bytes:
    """Each case is let go once its lines are written, so which columns there are is known only at the end."""
    parts = [
        (case.campaign.with_views, _lines([case.name, *cells] for cells in _cells_over_time(case, span, by)))
        for case in cases
    ]
    headers = ["campaign", *HEADERS[by]]
    if not any(with_views for with_views, _ in parts):
        return _file(headers, (lines for _, lines in parts))
    zeros = ",0" * len(AFTER_VIEW)  # No name holds a line break, so each one ends a row.
    filled = (lines if with_views else lines.replace("\r\n", f"{zeros}\r\n") for with_views, lines in parts)
    return _file([*headers, *AFTER_VIEW], filled)


def _after_view_headers(case: Case) -> list[str]:
    return AFTER_VIEW if case.campaign.with_views else []


def _after_view_cells(case: Case, sold: Sold | None) -> Sequence[object]:
    if not case.campaign.with_views:
        return []
    return [None] * len(AFTER_VIEW) if sold is None else sold


def _cells_over_time(case: Case, span: Span, by: By) -> Iterator[list[object]]:
    currency, reward = case.campaign.currency, case.campaign.reward.name
    for row in breakdown(case, by, *span):
        day, after_view = row.day or "undated", _after_view_cells(case, row.after_view)
        if by is By.DAY:
            yield [day, row.ad, *row.counts, currency, *after_view]
        else:
            hours = [row.hour.isoformat(), row.hour.astimezone(UTC).isoformat()] if row.hour else [None, None]
            yield [day, *hours, row.ad, *row.counts, currency, row.share, reward, row.reward_rate, *after_view]


def by_ad(case: Case, span: Span) -> bytes:
    campaign = case.campaign

    def cells(row: AdRow) -> list[object]:
        answer = [campaign.reward.name, *(row.rate or [None] * 3), row.weight, row.standing, row.state]
        if campaign.control is not None:
            answer += [campaign.control, *(row.lift or [None] * 3)]
        return [row.name, *row.counts, campaign.currency, *answer, *_after_view_cells(case, row.after_view)]

    rates = ["reward", "reward_rate", "reward_low", "reward_high"]
    headers = ["ad", *Counted._fields, "currency", *rates, "weight", "standing", "state"]
    if campaign.control is not None:
        headers += LIFT
    return _sheet([*headers, *_after_view_headers(case)], map(cells, ad_rows(case, case.result(*span))))


def by_campaign(rows: Iterable[ListRow], now_ms: int) -> bytes:
    def cells(row: ListRow) -> list[object]:
        overview, brief = row.entry.overview, row.brief
        counts = [overview.impressions, overview.clicks, overview.conversions, overview.revenue, brief.currency]
        gain = [brief.reward.name, *brief.gain] if brief.gain else [None] * 4
        attention = " ".join([*overview.troubles, *brief.faults])
        choice = [brief.chance_best, brief.expected_loss, brief.control, ", ".join(brief.left_out_ahead)]
        ages = [round(row.lag_seconds, 3), age_seconds(row.entry.complete_until_ms, now_ms)]
        return [overview.name, *counts, brief.badge.kind, brief.leader, *gain, attention, *choice, *ages]

    counts = [*Counted._fields, "currency"]
    gain = ["gain_in", "gain", "gain_low", "gain_high"]
    choice = ["chance_best", "expected_loss", "control", "left_out_ahead"]
    ages = ["verdict_lag_seconds", "data_age_seconds"]
    return _sheet(["campaign", *counts, "verdict", "leader", *gain, "attention", *choice, *ages], map(cells, rows))


def _sheet(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    return _file(headers, [_lines(rows)])


def _lines(rows: Iterable[Sequence[object]]) -> str:
    """Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a name either."""
    writer = csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _file(headers: Sequence[str], lines: Iterable[str]) -> bytes:
    text = "".join([",".join(headers), "\r\n", *lines])
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8.


def _cell(value: object) -> object:
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value if not isinstance(value, Decimal) or value else 0
