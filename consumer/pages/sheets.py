"""The numbers as CSV. No file has a row of totals, so each column of counts adds up to the total on the page."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal

from consumer.pages.listing import ListRow
from consumer.pages.span import Span
from consumer.results.ad_rows import ad_rows
from consumer.results.result import Case, Counted

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # Some spreadsheets also take the full-width forms.


def by_day(case: Case, span: Span) -> bytes:
    daily = case.daily(*span)
    rows = [*(("undated", ad, counts) for ad, counts in daily.undated.items()), *daily.rows]
    cells = ((day, ad, *counts, case.campaign.currency) for day, ad, counts in rows)
    return _sheet(["day", "ad", *Counted._fields, "currency"], cells)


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
