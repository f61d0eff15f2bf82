"""Puts the names of common undeclared targets into the journal, so that the pages and the alerts can give them."""

from consumer.clock import Clock, Every
from consumer.config.settings import Settings
from consumer.intake.stray_names import read_names
from consumer.learner.commands.stray_names import StrayNames
from consumer.learner.shard import Shard
from consumer.storage.link import Link

PAUSE_SECONDS = 10
MOST_READS, MOST_POLLS = 2, 10  # The worker does nothing else meanwhile.


class StrayNaming:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._turn = Every(clock, PAUSE_SECONDS, at_once=True)

    def step(self, link: Link, shards: list[Shard]) -> None:
        now_ms = self._clock.now_ms()
        lasting = [each for shard in shards for each in shard.strays.lasting(now_ms).items()]
        lasting.sort(key=lambda each: -each[1].spell.records)
        wanted = {target: stray for target, stray in lasting if not stray.names}
        if not wanted or not self._turn.due():
            return
        names = read_names(link.cluster, self._settings, wanted, MOST_READS, MOST_POLLS)
        for shard in shards:
            if own := {target: names[target] for target in names.keys() & shard.strays.by_target.keys()}:
                link.send_to_shard(shard, StrayNames(names=own), now_ms)
        link.writer.flush()
