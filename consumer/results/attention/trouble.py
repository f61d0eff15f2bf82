"""One thing that needs attention."""

from enum import StrEnum, auto
from typing import NamedTuple


class Cause(StrEnum):
    """The values are labels of a metric, and docs/attention.md has an entry for each."""

    NO_AD = auto()
    NO_TRAFFIC = auto()
    LOST_TRAFFIC = auto()
    UNDECLARED_AD = auto()
    UNDECLARED_CAMPAIGN = auto()
    SPLIT = auto()
    HEAVY_VISITOR = auto()
    NO_CLICKS = auto()
    AD_WITHOUT_CLICKS = auto()
    NO_CONVERSIONS = auto()
    LATE_EVENTS = auto()
    CLICKS_WITHOUT_IMPRESSIONS = auto()
    OTHER_CURRENCY = auto()
    FEATURE = auto()


class Trouble(NamedTuple):
    cause: Cause
    text: str
    since_ms: int = 0  # 0 if that is not known.
    ad: str | None = None
