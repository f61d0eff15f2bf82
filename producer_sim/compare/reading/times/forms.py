"""Times that pandas does not read as their writers mean them: serial numbers, weeks, months, days without a year."""

import re
from datetime import date, timedelta

import numpy as np

from policies.counts.evidence import Floats
from producer_sim.compare.reading.times.orders import LEAP_YEAR
from producer_sim.compare.reading.values import MONTH

FIRST_SERIAL, LAST_SERIAL, SERIAL_OF_1970 = 36_526, 54_789, 25_569  # The first two are the years 2000 and 2050.
DAY_SECONDS, LEAP_YEAR_DAYS = 86_400, 366
MONTHS = MONTH[1 : MONTH.index(")")].split("|")
WEEK = r"(?:w|wk|cw|kw|week|woche|semaine|semana)\.? ?"
NAMED_WEEKS = (
    rf"(?P<year>20\d\d)[-/ ]?{WEEK}(?P<week>\d\d?)(?:-(?P<day>[1-7]))?",
    rf"{WEEK}(?P<week>\d\d?)[-/,. ]+(?P<year>20\d\d)",
)
BARE_WEEKS = (r"(?P<year>20\d\d)[-/ ]?(?P<week>\d\d?)", r"(?P<week>\d\d?)[-/. ](?P<year>20\d\d)")
SHORT_MONTH = rf"(?P<month>{MONTH}|0?[1-9]|1[0-2])[-/ ]'?(?P<year>[1-4]\d)"
LEAST_MONTHS = 3
NAME_AND_NUMBER = (rf"(?P<number>\d\d?)\.?[-/ ]?(?P<month>{MONTH})", rf"(?P<month>{MONTH})[-/ ]'?(?P<number>\d\d?)")


def are_serials(numbers: Floats) -> bool:
    """A spreadsheet counts days from 1900, and shows that count in a cell without a date format."""
    return bool(len(numbers) and ((numbers >= FIRST_SERIAL) & (numbers < LAST_SERIAL)).all())


def unix_seconds(serials: Floats) -> Floats:
    return np.rint((serials - SERIAL_OF_1970) * DAY_SECONDS)


def from_serials(texts: list[str]) -> list[str] | None:
    """A time of day may follow, from a column of its own."""
    matches = _matches(texts, r"(\d{5}(?:[.,]\d+)?)( \d\d?:.*)?")
    serials = np.array([float(match[1].replace(",", ".")) for match in matches])
    if not are_serials(serials):
        return None
    times = np.datetime_as_string(unix_seconds(serials).astype(np.int64).astype("datetime64[s]")).tolist()
    return [time[:10] + match[2] if match[2] else time for time, match in zip(times, matches, strict=True)]


def from_weeks(texts: list[str], period: str) -> list[str] | None:
    """Each ISO week's Monday. `2026-05` is a week only if the header says so."""
    weeks = [match.groupdict() for match in _matches(texts, *NAMED_WEEKS, *(BARE_WEEKS if period == "week" else ()))]
    # Some calendars have a week 0 or 53 where ISO has none, so weeks are counted on from the first.
    days = [
        date.fromisocalendar(int(week["year"]), 1, int(week.get("day") or 1)) + timedelta(weeks=int(week["week"]) - 1)
        for week in weeks
    ]
    return list(map(str, days)) or None


def from_months(texts: list[str], period: str) -> list[str] | None:
    """`Dec-26` or `12/26`. They could be days, so the months must follow each other or the header must name them."""
    months = [
        12 * (2000 + int(match["year"])) + _month_number(match["month"]) - 1 for match in _matches(texts, SHORT_MONTH)
    ]
    if not months:
        return None
    distinct, span = len(set(months)), max(months) - min(months) + 1
    is_likely = span <= 12 * distinct if period == "month" else not period and span == distinct >= LEAST_MONTHS
    return [f"{month // 12}-{month % 12 + 1:02}-01" for month in months] if is_likely else None


def _month_number(month: str) -> int:
    return int(month) if month.isdigit() else 1 + MONTHS.index(month[:3].lower())


def days_without_a_year(texts: list[str]) -> list[date] | None:
    """`22-Dec` and `Dec 22`."""
    try:
        return [date(LEAP_YEAR, month, number) for month, number in _named_days(texts)] or None
    except ValueError:
        return None


def day_numbers(days: list[date]) -> list[int]:
    """For days without a year. The count starts after the longest pause, so that January can follow December."""
    in_year = np.array([day.timetuple().tm_yday for day in days])
    distinct = np.unique(in_year)
    first = distinct[np.diff(distinct, prepend=distinct[-1] - LEAP_YEAR_DAYS).argmax()]
    numbers: list[int] = ((in_year - first) % LEAP_YEAR_DAYS + 1).tolist()
    return numbers


def _named_days(texts: list[str]) -> list[tuple[int, int]]:
    """Each text's month, and the number beside it."""
    matches = _matches(texts, *NAME_AND_NUMBER)
    return [(_month_number(match["month"]), int(match["number"])) for match in matches]


def _matches(texts: list[str], *patterns: str) -> list[re.Match[str]]:
    """Empty unless every text has one of the forms."""
    forms = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
    matches = []
    for text in texts:
        match = next(filter(None, (form.fullmatch(text) for form in forms)), None)
        if match is None:
            return []
        matches.append(match)
    return matches
