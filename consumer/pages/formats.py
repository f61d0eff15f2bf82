"""Numbers and times as the pages write them."""

from datetime import date
from decimal import Decimal

from consumer.config.files import counted as counted
from policies.counts.zone import UTC, Zone
from policies.rewards.reward import Reward

MINUS = "\N{MINUS SIGN}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def money(amount: Decimal | float) -> str:
    return f"{amount:,.2f}".replace("-", MINUS)


def share(part: float, whole: float, places: int = 2) -> str:
    return f"{part / whole:.{places}%}" if whole else "-"


def gained(amount: float, reward: Reward) -> str:
    places = reward.places_for(amount)
    return f"{amount:+,.{places}f}".replace("-", MINUS) if round(amount, places) else "0"


def day(when: date) -> str:
    return f"{when.day} {when:%b} {when.year}"


def day_of(time_ms: int, zone: Zone) -> date:
    return zone.time_of(time_ms).date()


def moment(time_ms: int, zone: Zone = UTC, seconds: bool = True) -> str:
    when = zone.time_of(time_ms)
    clock = f"{when:%H:%M:%S}" if seconds else f"{when:%H:%M}"
    return f"{day(when)}, {clock} {when:%Z}"


def age(seconds: float) -> str:
    for size, unit in ((86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(max(1, round(seconds)), "second")
