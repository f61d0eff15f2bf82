"""Which of the numbers in `01/12/26` is the day. A column has one order, which all its cells decide together."""

import re
from datetime import date
from enum import StrEnum

NUMERIC_DATE = r"\d\d?(?:/\d\d?/|-\d\d?-|\. ?\d\d?\. ?)(?:\d{4}|\d\d)"
FAR_LONGER = 4  # A reading that makes the file last this many times as long as another is not believed.
LAST_SHORT_YEAR = 68  # As in POSIX, 69 is 1969.
LEAP_YEAR = 2000


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


Readings = dict[DateOrder, list[date]]


def day_of(text: str, order: DateOrder) -> date | None:
    """None if the text is no date in that order. One without a year is put in LEAP_YEAR."""
    parts = dict(zip(order.value, re.findall(r"\d+", text), strict=False))
    year = parts.get("y", str(LEAP_YEAR))
    if len(year) == 1 or "d" not in parts:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) <= LAST_SHORT_YEAR else 1900
    try:
        return date(century + int(year), int(parts["m"]), int(parts["d"]))
    except ValueError:
        return None


def possible_readings(texts: list[str], orders: list[DateOrder]) -> Readings:
    """Those in which every text is a date. Orders that give the same dates count as one."""
    readings: Readings = {}
    for order in orders:
        days = [day for text in texts if (day := day_of(text, order))]
        if len(days) == len(texts) and days not in readings.values():
            readings[order] = days
    return readings


def usual_readings(readings: Readings, example: str) -> Readings:
    """Points go with the day first. Only dashes usually go with a short year first."""
    usual = dict(readings)
    if "." in example and DateOrder.DMY in usual:
        usual.pop(DateOrder.MDY, None)
    others = [_span(days) for order, days in usual.items() if order is not DateOrder.YMD]
    if DateOrder.YMD in usual and others and "-" not in example and _span(usual[DateOrder.YMD]) >= min(others):
        del usual[DateOrder.YMD]
    return usual


def likely_readings(readings: Readings, period: str) -> Readings:
    """`period` is what the header calls a row: `day`, `week`, `month` or nothing.

    01/03 to 04/03 is four days, since nobody reports on the third of each month. But 1/1 to 4/1 may be four months.
    """
    fitting = {order: days for order, days in readings.items() if _fits(days, period)} or readings
    shortest = min(map(_span, fitting.values()))
    return {
        order: days
        for order, days in fitting.items()
        if _span(days) < FAR_LONGER * shortest or (period != "day" and _fits(days, "month"))
    }


def were_swapped(typed: list[date], converted: list[date]) -> bool:
    """A spreadsheet that expects the other order converts the days up to 12 wrongly, and leaves the rest as text."""
    if not converted or any(day.day > 12 for day in converted) or any(day.day <= 12 for day in typed):
        return False
    swapped = [date(day.year, day.day, day.month) for day in converted]
    return _span(typed + converted) >= FAR_LONGER * _span(typed + swapped)


def _fits(days: list[date], period: str) -> bool:
    if period == "month":
        return all(day.day == 1 for day in days)
    return period != "week" or len({day.weekday() for day in days}) == 1


def _span(days: list[date]) -> int:
    return (max(days) - min(days)).days + 1
