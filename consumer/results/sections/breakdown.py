"""A campaign's counts by day or by hour, as rows that add up to its totals."""

from collections.abc import Iterator
from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from consumer.results.counted import Counted
from consumer.results.result import Case, day_numbers, span_of
from consumer.results.sections.after_view import AfterViewOverTime, Sold
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.zone import Zone


class By(StrEnum):
    DAY = "day"
    HOUR = "hour"


class Row(NamedTuple):
    """One ad in one hour or day. A click or a conversion goes with its impression."""

    day: date | None  # None for what is undated.
    hour: datetime | None  # Its start, in the campaign's zone. None for what is known only by day.
    ad: str
    counts: Counted
    share: float | None  # Of the impressions in that hour or day.
    reward_rate: float | None  # Per impression.
    after_view: Sold | None = None  # As in `AdTotals`.


def breakdown(case: Case, by: By, first: date | None = None, last: date | None = None) -> list[Row]:
    """Oldest first, and only where the ad ran. A range has nothing that is undated."""
    if by is By.DAY:
        dated = list(_rows(case, days_within(case, first, last), By.DAY))
    else:
        without_hour = _rows(case, whole_days_within(case, first, last), By.DAY)
        with_hour = _rows(case, hours_within(case, first, last), By.HOUR)
        dated = sorted([*without_hour, *with_hour], key=lambda row: row.day or date.min)
    undated = {} if first or last else case.undated()
    rows = [*(Row(None, None, ad, counts, None, None) for ad, counts in undated.items()), *dated]
    if case.after_view is None:
        return rows
    return [row._replace(after_view=_after_view(case.after_view, row, by)) for row in rows]


def _after_view(over_time: AfterViewOverTime, row: Row, by: By) -> Sold | None:
    if row.hour:
        return over_time.in_hour(row.ad, round(1000 * row.hour.timestamp()))
    if row.day is None:
        return over_time.undated(row.ad)
    return over_time.on_day(row.ad, row.day) if by is By.DAY else over_time.without_hour_on(row.ad, row.day)


def undated_impressions(case: Case) -> int:
    return sum(counts.impressions for counts in case.undated().values())


def days_within(case: Case, first: date | None, last: date | None) -> Dated:
    """With each day's start in milliseconds."""
    days, ads, counts = case.history.days.daily().between(*day_numbers(first, last))
    distinct, which = np.unique(days, return_inverse=True)
    starts_ms = np.array([case.campaign.zone.start_ms(day) for day in distinct.tolist()], np.int64)
    return Dated(starts_ms[which], ads, counts)


def hours_within(case: Case, first: date | None, last: date | None) -> Dated:
    return case.history.days.hourly().between(*_bounds_ms(case.campaign.zone, first, last))


def whole_days_within(case: Case, first: date | None, last: date | None) -> Dated:
    """What has a day, but no hour."""
    return case.history.days.whole_days().between(*_bounds_ms(case.campaign.zone, first, last))


def _bounds_ms(zone: Zone, first: date | None, last: date | None) -> tuple[int, int]:
    """Both are within the range."""
    start_ms, end_ms = span_of(zone, first, last)
    return start_ms, end_ms - 1


def _rows(case: Case, dated: Dated, by: By) -> Iterator[Row]:
    starts_ms, which = np.unique(dated.times, return_inverse=True)
    starts = [case.campaign.zone.hour_of(start_ms) for start_ms in starts_ms.tolist()]
    traffic = np.bincount(which, dated.counts[:, IMPRESSIONS]).tolist()
    amounts = case.campaign.reward.amounts(dated.counts, axis=-1)
    columns = (column.tolist() for column in (which, dated.ads, dated.counts, amounts))
    for place, ad, exact, amount in zip(*columns, strict=True):
        start, counts = starts[place], Counted.of(*exact)
        yield Row(
            day=start.date(),
            hour=start if by is By.HOUR else None,
            ad=case.ads[ad],
            counts=counts,
            share=counts.impressions / traffic[place] if traffic[place] else None,
            reward_rate=amount / counts.impressions if counts.impressions else None,
        )
