"""The commands with which intake says where it reads the input from."""

from typing import Literal

from consumer.journal.inheritance import Cut
from consumer.learner.commands.command import Command
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class Start(Command):
    """Where counting begins in each input partition. Only a shard's first one has effect."""

    kind: Literal["start"] = "start"
    positions: Cut
    # For partitions that had no leader to ask: the record time to begin at, or 0 for their beginning.
    postponed: dict[str, int] = {}

    def has_effect(self, outline: Outline) -> bool:
        return not outline.watermarks.started

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        outline.watermarks.start(self.positions, self.postponed)


class Rewind(Command):
    """An input partition lost its newest records, so offsets from here on will be used again."""

    kind: Literal["rewind"] = "rewind"
    positions: Cut

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        outline.watermarks.rewind(self.positions)
