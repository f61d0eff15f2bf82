"""What was last worked out for each campaign, and from which state of it. A result takes milliseconds."""

from collections.abc import Container, Mapping
from typing import Generic, TypeVar

Kept = TypeVar("Kept")
NOTHING = object()


class ResultCache(Generic[Kept]):
    """One thread at a time writes to it, and any may look. A revision is whatever changes when a result may."""

    def __init__(self) -> None:
        self.known: dict[str, Kept] = {}
        self._revisions: dict[str, object] = {}  # The one renewed longest ago is first.

    def is_due(self, name: str, revision: object) -> bool:
        return self._revisions.get(name, NOTHING) != revision

    def due(self, revisions: Mapping[str, object]) -> list[str]:
        """Those that have nothing yet, and then those that have waited longest."""
        new = [name for name in revisions if name not in self._revisions]
        return [*new, *(name for name in self._revisions if name in revisions and self.is_due(name, revisions[name]))]

    def put(self, name: str, revision: object, kept: Kept) -> None:
        self._revisions.pop(name, None)
        self.known[name], self._revisions[name] = kept, revision

    def keep_only(self, names: Container[str]) -> None:
        for name in [name for name in self._revisions if name not in names]:
            del self.known[name], self._revisions[name]
