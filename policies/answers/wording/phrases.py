"""What the sentences are made of: lists of names, percentages, days and times."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from enum import Enum, auto
from typing import NamedTuple

from policies.counts.zone import Zone

MOST_NAMES = 6


class Role(Enum):
    HEADLINE = auto()  # It only says who won or leads, which a page has in its heading.
    REASON = auto()
    CONDITION = auto()  # What the verdict rests on, or leaves out.
    NO_FORECAST = auto()  # It stands in for the number of impressions that would settle the verdict.


class Sentence(NamedTuple):
    text: str
    role: Role = Role.REASON


def listed(names: list[str]) -> str:
    shown = names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1:,} more"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def decimals(rates: Iterable[float]) -> int:
    """For percentages: enough to give the highest three digits, and to tell it from the next."""
    top, second, *_ = [*sorted(set(map(abs, rates)), reverse=True), 0, 0]
    least = max(2, 2 - math.floor(math.log10(100 * top))) if top else 2
    return next((places for places in range(least, least + 3) if f"{top:.{places}%}" != f"{second:.{places}%}"), least)


def percents(rates: Sequence[float]) -> list[str]:
    return [f"{rate:.{decimals(rates)}%}" for rate in rates]


def signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"


def day_text(text: str) -> str:
    day = date.fromisoformat(text)
    return f"{day.day} {day:%b %Y}"


def moment_text(text: str, zone: Zone) -> str:
    return zone.time_text(round(1000 * datetime.fromisoformat(text).timestamp()))
