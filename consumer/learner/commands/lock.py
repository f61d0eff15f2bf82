"""Takes or gives up the right to change campaigns. It fails if another holds it, unless it `breaks` that hold."""

from typing import Literal

from consumer.learner.commands.command import Command
from consumer.learner.outline import LockHolder, Outline
from consumer.learner.shard import Shard


class Lock(Command):
    kind: Literal["lock"] = "lock"
    token: str
    by: str = ""
    held: bool = True
    breaks: str | None = None

    def has_effect(self, outline: Outline) -> bool:
        return not outline.lock or outline.lock.token in (self.token, self.breaks)

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        outline.lock = LockHolder(token=self.token, by=self.by) if self.held else None
