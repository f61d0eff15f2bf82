"""What `check` has found."""

from dataclasses import dataclass, field
from typing import Any

MOST_NAMES = 20  # In one finding.


@dataclass
class Findings:
    lines: list[tuple[str, str]] = field(default_factory=list)  # ok, note or FAIL, and the text
    facts: dict[str, Any] = field(default_factory=dict)

    def add(self, good: bool | None, text: str) -> None:
        """None makes it a note."""
        if good is None:
            self.note(text)
        else:
            self.lines.append(("ok" if good else "FAIL", text))

    def note(self, text: str) -> None:
        self.lines.append(("note", text))

    @property
    def passed(self) -> bool:
        return all(level != "FAIL" for level, _ in self.lines)
