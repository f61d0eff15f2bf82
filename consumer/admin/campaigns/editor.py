"""The outlines from which a change is worked out, and the means to keep them up to date and to write to them."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from adbandit._errors import TryAgain
from adbandit._kafka.api import Cluster, Partition
from consumer.admin.campaigns.sending import author, send
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.command import Change, PlannedChange
from consumer.learner.outline import Outline
from consumer.storage.state import catch_up, read_outlines
from consumer.storage.topics import Layout, existing_layout

WAIT_SECONDS = 0.25


@dataclass
class Editor:
    """A command makes one and drops it. The campaigns API keeps one, so that it need not read the outlines again."""

    cluster: Cluster
    settings: Settings
    layout: Layout
    shards: Sequence[Outline]  # The readable ones, in order.
    clock: Clock
    by: str = field(default_factory=author)

    @classmethod
    def open(cls, cluster: Cluster, settings: Settings, clock: Clock, layout: Layout | None = None) -> Self:
        layout = layout or existing_layout(cluster, settings)
        return cls(cluster, settings, layout, read_outlines(cluster, layout, layout.readable_shards), clock)

    def by_shard(self, names: Collection[str]) -> dict[int, list[str]]:
        """Refuses names whose shards cannot be read."""
        grouped: dict[int, list[str]] = {}
        for name in names:
            grouped.setdefault(shard_of(name, self.layout.shards), []).append(name)
        self.layout.require(grouped)
        return grouped

    def campaign(self, name: str) -> Campaign | None:
        [number] = self.by_shard([name])
        return next(shard for shard in self.shards if shard.number == number).catalog.existing(name)

    def catch_up(self, shards: Sequence[Outline]) -> None:
        catch_up(self.cluster, self.layout, shards)

    def wait_for_news(self) -> None:
        """Between two looks at a lock that another holds."""
        self.clock.sleep(WAIT_SECONDS)

    def send(self, commands: Mapping[int, Change]) -> dict[Partition, int]:
        return send(self.cluster, self.settings, self.layout, commands, self.clock, self.by)

    def send_planned(self, commands: Mapping[int, PlannedChange]) -> dict[Partition, int]:
        """For commands that were worked out from its shards, under the lock. It brings those up to date."""
        revision = secrets.token_hex(8)
        changing = [shard for shard in self.shards if shard.number in commands]
        planned = {
            shard.number: commands[shard.number].model_copy(update={"follows": shard.revision, "revision": revision})
            for shard in changing
        }
        ends = self.send(planned)
        self.catch_up(changing)
        if any(shard.revision != revision for shard in changing):
            raise TryAgain(
                "Another `apply` or `import` came between, so this one may not have taken effect. "
                "Look at `adbandit changes`, and run it again if it is still wanted."
            )
        return ends
