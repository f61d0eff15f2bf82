"""What a demo's pages say about themselves, so that nobody takes them for real results."""

from typing import NamedTuple


class Demo(NamedTuple):
    text: str
    title: str | None = None  # In the place of the campaign's name.
