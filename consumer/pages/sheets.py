"""The numbers as CSV. No file has a row of totals, so each column of counts adds up to the total on the page."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from decimal import Decimal

from consumer.pages.listing import ListRow
from consumer.pages.span import Span
from consumer.results.ad_rows import ad_rows
from consumer.results.breakdown import By, breakdown
from consumer.results.counted import Counted
from consumer.results.result import Case

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # Some spreadsheets also take the full-width forms.
HEADERS = {
    By.DAY: ["day", "ad", *Counted._fields, "currency"],
    By.HOUR: ["day", "hour", "hour_utc", "ad", *Counted._fields, "currency", "share", "reward", "reward_rate"],
}


def over_time(case: Case, span: Span, by: By) -> bytes:
    return _sheet(HEADERS[by], _cells_over_time(case, span, by))


def all_over_time(cases: Iterable[Case], span: Span, by: By) -> bytes:
    rows = ([case.name, *cells] for case in cases for cells in _cells_over_time(case, span, by))
    return _sheet(["campaign", *HEADERS[by]], rows)


def _cells_over_time(case: Case, span: Span, by: By) -> Iterator[list[object]]:
    currency, reward = case.campaign.currency, case.campaign.reward.name
    for row in breakdown(case, by, *span):
        day = row.day or "undated"
        if by is By.DAY:
            yield [day, row.ad, *row.counts, currency]
        else:
            hours = [row.hour.isoformat(), row.hour.astimezone(UTC).isoformat()] if row.hour else [None, None]
            yield [day, *hours, row.ad, *row.counts, currency, row.share, reward, row.reward_rate]


def by_ad(case: Case, span: Span) -> bytes:
    campaign = case.campaign
    cells = (
        (ad, *counts, campaign.currency, campaign.reward.name, *(rate or [None] * 3), weight, standing, state)
        for ad, counts, rate, weight, standing, state in ad_rows(case, case.result(*span))
    )
    rates = ["reward", "reward_rate", "reward_low", "reward_high"]
    return _sheet(["ad", *Counted._fields, "currency", *rates, "weight", "standing", "state"], cells)


def by_campaign(rows: Iterable[ListRow]) -> bytes:
    def cells(row: ListRow) -> list[object]:
        own, brief = row.entry.overview, row.brief
        answer = [
            brief.badge.kind,
            brief.leader,
            brief.reward.name if brief.gain else None,
            *(brief.gain or [None] * 3),
        ]
        counts = [own.impressions, own.clicks, own.conversions, own.revenue]
        return [own.name, *counts, brief.currency, *answer, " ".join([*own.troubles, *brief.faults])]

    answer = ["verdict", "leader", "gain_in", "gain", "gain_low", "gain_high"]
    return _sheet(["campaign", *Counted._fields, "currency", *answer, "attention"], map(cells, rows))


def _sheet(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text is quoted, so that a spreadsheet that splits at semicolons finds no formula inside a name either."""
    writer = csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(buffer).writerow(headers)
    writer.writerows(map(_cell, row) for row in rows)
    text = buffer.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8.


def _cell(value: object) -> object:
    if isinstance(value, str) and (value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value if not isinstance(value, Decimal) or value else 0
