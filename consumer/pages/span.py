"""The range of days that a page or a report covers, in the campaign's time zone."""

from datetime import date, timedelta
from typing import NamedTuple

from adbandit._errors import AdbanditError
from consumer.pages.formats import day


class Span(NamedTuple):
    """Both ends are in it. None is no limit."""

    first: date | None = None
    last: date | None = None

    @classmethod
    def parse(cls, first: str | None, last: str | None) -> "Span":
        span = cls(_day("from", first), _day("to", last))
        if span.first and span.last and span.first > span.last:
            raise AdbanditError(f"The range ends on {span.last}, before it starts on {span.first}. Swap the two days.")
        return span

    @property
    def limited(self) -> bool:
        return any(self)

    @property
    def query(self) -> dict[str, str]:
        return {key: end.isoformat() for key, end in zip(("from", "to"), self, strict=True) if end}

    def holds(self, when: date) -> bool:
        return (self.first or date.min) <= when <= (self.last or date.max)

    def in_words(self) -> str:
        if self.first and self.last:
            return day(self.first) if self.first == self.last else f"{day(self.first)} to {day(self.last)}"
        return f"From {day(self.first)}" if self.first else f"Up to {day(self.last)}" if self.last else "All time"


def presets(today: date) -> dict[str, Span]:
    monday = today - timedelta(today.weekday())
    return {
        "All time": Span(),
        "Today": Span(today, today),
        "Last 7 days": Span(today - timedelta(6), today),
        "Last week": Span(monday - timedelta(7), monday - timedelta(1)),
        "Last 30 days": Span(today - timedelta(29), today),
    }


def _day(end: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise AdbanditError(f"`{end}` must be a day such as 2026-06-01, and not {text!r}.") from None
