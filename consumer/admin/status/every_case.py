"""The counts of every campaign that is served, with one shard in memory at a time."""

from collections.abc import Iterator

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.config.settings import Settings
from consumer.learner.campaigns.imports import INCOMPLETE
from consumer.results.report import declared_in
from consumer.results.result import Case
from consumer.results.sections.breakdown import undated_impressions
from consumer.storage.restore import StartingPoint
from consumer.storage.state import read_shards
from consumer.storage.topics import existing_layout


class EveryCase:
    """The cases have no weights. It raises rather than leave out a campaign."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster = cluster
        self._layout = existing_layout(cluster, settings)
        self._layout.require(range(self._layout.shards))
        # Of the shards that have been read:
        self.is_complete = True  # Whether a worker has read to the end of the input.
        self.undated_impressions = 0

    def __iter__(self) -> Iterator[Case]:
        for number in range(self._layout.shards):
            yield from self._of_shard(number)

    def _of_shard(self, number: int) -> Iterator[Case]:
        [shard] = read_shards(self._cluster, self._layout, StartingPoint.shard, [number])
        if shard.outline.imports.incomplete:
            raise AdbanditError(f"Some campaigns could be missing. {INCOMPLETE}")
        if not shard.watermarks.complete_until():
            self.is_complete = False
        for name in sorted(declared_in(shard)):
            with shard.counts.histories.left_as_found(shard.catalog.campaigns[name].number):
                case = Case.of(shard, name, decision=None, with_after_end=True)
            self.undated_impressions += undated_impressions(case)
            yield case
