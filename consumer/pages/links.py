"""The pages' URLs, and long lists cut into pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

T = TypeVar("T")
CAMPAIGNS = "/campaigns/"
PAGE_ROWS = 50


def url(path: str, query: dict[str, str] | None = None, **more: object) -> str:
    given = {key: value for key, value in {**(query or {}), **more}.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


def list_url(place: str) -> str:
    """Takes a query of the list, as a campaign's address holds it. Only what chooses the rows is kept."""
    return url("/", {key: value for key, value in parse_qsl(place) if key in ("q", "sort", "show", "page")})


def campaign_url(name: str, query: dict[str, str] | None = None, **more: object) -> str:
    """A browser resolves `.` and `..` in a path however they are escaped, so those two go in the query."""
    if name in (".", ".."):
        return url(CAMPAIGNS, query, name=name, **more)
    return url(CAMPAIGNS + quote(name, safe=""), query, **more)


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: Sequence[T]
    number: int
    pages: int
    skipped: int
    total: int

    @classmethod
    def of(cls, rows: Sequence[T], number: int | None) -> "Page[T]":
        """None is all the rows. A number past the end gives the last page, since a list can shrink."""
        if number is None:
            return cls(rows, 1, 1, 0, len(rows))
        pages = max(1, -(-len(rows) // PAGE_ROWS))
        skipped = (min(number, pages) - 1) * PAGE_ROWS
        return cls(rows[skipped : skipped + PAGE_ROWS], min(number, pages), pages, skipped, len(rows))
