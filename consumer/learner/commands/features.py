"""Tells a shard which features the app's campaigns list."""

from typing import Literal

from consumer.learner.commands.command import Command
from consumer.learner.outline import FeatureList, Outline
from consumer.learner.shard import Shard


class Features(Command, FeatureList):
    kind: Literal["features"] = "features"

    def apply(self, outline: Outline, shard: Shard | None, stamp: int) -> None:
        outline.features = FeatureList(names=self.names, number=self.number)
