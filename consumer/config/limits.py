"""When a campaign or an ad may be shown, and how much of the traffic an ad may have."""

import re
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from consumer.config.files import Strict, suggest
from policies.counts.zone import UTC, Zone

ALWAYS, NEVER = -(2**62), 2**62  # The start and the end of what has none, in milliseconds.
FIRST_YEAR, LAST_YEAR = 2000, 2199
NO_LIMIT = ". For no limit, leave it out"
A_TIME = "must be a date such as 2027-03-01, or a time such as 2027-03-01T09:00:00 or 2027-03-01T09:00:00+01:00"


def _parsed(text: str) -> date | datetime:
    try:
        return date.fromisoformat(text)
    except ValueError:
        day, midnights = re.subn(r"(?<=[T ])24:00(:00)?(?![:\d.])", "00:00", text)  # The end of that day.
        return datetime.fromisoformat(day) + timedelta(midnights)


def _as_iso(value: Any) -> str:
    """It stays as the user gave it, a date or a time with or without an offset, so that it follows the time zone."""
    try:
        when = _parsed(value.strip().upper()) if isinstance(value, str) else value
    except (ValueError, OverflowError):
        raise ValueError(A_TIME) from None
    if not isinstance(when, date):
        raise ValueError(A_TIME)
    if not FIRST_YEAR <= when.year <= LAST_YEAR:
        raise ValueError(f"must be in the years {FIRST_YEAR} to {LAST_YEAR}{NO_LIMIT}")
    return when.isoformat()


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}  # That one differs from machine to machine.


def _known_zone(name: str) -> str:
    if name != UTC.name and name not in _zones():
        alike = [zone for zone in sorted(_zones()) if name.lower() in (zone.lower(), zone.lower().split("/")[-1])]
        hint = f"Did you mean {alike[0]!r}?" if alike else suggest(name, sorted(_zones()))
        if re.search(r"[+-]\d", name):
            hint = "An offset would not follow the changes of the clocks."
        raise ValueError(f"unknown time zone {name!r}. Give a name such as Europe/Berlin. {hint}".strip())
    return name


ZoneName = Annotated[str, Field(max_length=100), AfterValidator(_known_zone)]
When = Annotated[str, BeforeValidator(_as_iso)]
Impressions = Annotated[int, Field(ge=0, lt=2**53)]


class Dated(Strict):
    starts: When | None = None
    ends: When | None = None  # A date alone means the end of that day.

    def bounds_ms(self, zone: Zone) -> tuple[int, int]:
        """It may be shown from the first, and until just before the second."""
        start = _milliseconds(self.starts, zone, days_later=0) if self.starts else ALWAYS
        return start, _milliseconds(self.ends, zone, days_later=1) if self.ends else NEVER

    def check_times(self, zone: Zone) -> None:
        self.check_clock_changes(zone)
        start, end = self.bounds_ms(zone)
        if end <= start:
            raise ValueError(f"it ends at {self.ends}, which is not after it starts at {self.starts}")

    def check_clock_changes(self, zone: Zone) -> None:
        for key, text in (("starts", self.starts), ("ends", self.ends)):
            when = _parsed(text) if text else None
            if isinstance(when, datetime) and not when.tzinfo:
                first, second = (when.replace(tzinfo=zone.info, fold=fold) for fold in (0, 1))
                if first.timestamp() != second.timestamp():
                    what = "comes twice" if first.timestamp() < second.timestamp() else "does not exist"
                    raise ValueError(
                        f"{key}: {text} {what} in {zone.name}, because the clocks change. "
                        f"Give it with an offset, such as {first.isoformat()}"
                    )


class AdLimits(Dated):
    ELSEWHERE = {"min_weight": "It belongs to the campaign, as in min_weight = { Partner = 0.1 }."}

    max_weight: Annotated[float, Field(ge=0, le=1)] | None = None
    max_impressions: Impressions | None = None
    max_daily_impressions: Impressions | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_table_of_limits(cls, given: Any) -> Any:
        if not isinstance(given, dict | AdLimits):
            raise ValueError(
                "each key of `limits` is an ad, with a table of its own, as in limits.Partner.max_weight = 0.2"
            )
        return given

    @property
    def counts_impressions(self) -> bool:
        return self.max_impressions is not None or self.max_daily_impressions is not None

    @property
    def has_cap(self) -> bool:
        return self.max_weight is not None or self.counts_impressions


def _milliseconds(text: str, zone: Zone, days_later: int) -> int:
    """`days_later` applies to a date alone."""
    when = _parsed(text)
    if not isinstance(when, datetime):
        when = datetime.combine(when + timedelta(days_later), time())
    return round((when if when.tzinfo else when.replace(tzinfo=zone.info)).timestamp() * 1000)
