"""Tells a shard the names behind some undeclared targets, which its worker has looked up in the input."""

from typing import Literal

from consumer.learner.commands.command import Command
from consumer.learner.join.strays import Names
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


class StrayNames(Command):
    kind: Literal["stray_names"] = "stray_names"
    names: dict[int, Names]

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        if shard:
            shard.strays.name(self.names)
