"""Keeps the decoders told which features the campaigns list, whichever shards this worker owns."""

from collections.abc import Collection, Mapping

from consumer.clock import Clock, Every
from consumer.decoding.decoder import Decoder
from consumer.learner.outline import FeatureList, Outline
from consumer.storage.link import Link
from consumer.storage.state import read_outlines

LOOK_UP_SECONDS = 15


class WantedFeatures:
    def __init__(self, decoders: Mapping[str, Decoder], clock: Clock) -> None:
        self._decoders, self._known = decoders, FeatureList(number=-1)
        self._look_up = Every(clock, LOOK_UP_SECONDS)

    def look_up(self, link: Link) -> bool:
        """Before any input is read, since the worker's own shards may be far from their ends.

        False while they cannot be known: before the first `apply` has ended, or if no shard has been readable yet.
        """
        if readable := link.layout.readable_shards[-1:]:
            [shard] = read_outlines(link.cluster, link.layout, readable)
            if not shard.prepared:
                return False
            self._take([shard])
        return self._known.number >= 0

    def follow(self, link: Link, live: Collection[Outline]) -> None:
        if live:
            self._take(live)
        elif self._look_up.due():
            self.look_up(link)

    def _take(self, shards: Collection[Outline]) -> None:
        for shard in shards:
            if shard.features.number > self._known.number:
                self._known = shard.features
                for decoder in self._decoders.values():
                    decoder.read_features(self._known.names)
