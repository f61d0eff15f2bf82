"""The worker: one step polls Kafka and does what is due. It is driven from outside, and starts no thread."""

import logging
import math
from contextlib import suppress

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Batch, Cluster, Commit, OffsetGone, Partition
from consumer.clock import Clock, Every
from consumer.config.files import some_of
from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from consumer.intake import mappings
from consumer.intake.common_values import CommonValues
from consumer.intake.intake import Intake
from consumer.intake.start_offsets import NotDeclaredYet
from consumer.intake.wanted_features import WantedFeatures
from consumer.learner.reader import check_shard_count
from consumer.storage import fault_notes
from consumer.storage.link import Link
from consumer.storage.topics import Layout, prepare_topics, read_layout, refuse_during_reshard
from consumer.worker.concluder import Concluder
from consumer.worker.faults import Faults
from consumer.worker.owned_shards import OwnedShards, Phase
from consumer.worker.publisher import Publisher
from consumer.worker.schedule import NAP_SECONDS, Pace, Schedule
from consumer.worker.stray_naming import StrayNaming

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, cluster: Cluster, settings: Settings, clock: Clock) -> None:
        self._cluster, self._settings, self._clock = cluster, settings, clock
        self._decoders = decoders(settings, clock=clock)
        self._features = WantedFeatures(self._decoders, clock)
        self._common_values = CommonValues()
        self._layout = prepare_topics(cluster, settings)
        self._client_id = mappings.client_id(settings)
        self._complain = Every(clock, 60, at_once=True)
        self.outvoted: set[Partition] = set()  # Its input partitions, while another mapping is in force.
        self._link: Link | None = None
        self._unopened: set[Partition] = set()
        self._committed: dict[Partition, Commit] = {}
        self._schedule = Schedule(clock)
        self._stray_naming = StrayNaming(settings, clock)
        self.failures = 0
        self.shards = OwnedShards(settings.snapshot_interval_seconds, clock)
        self.faults = Faults()
        self.publisher = Publisher(settings.topic("recommendations"), clock, self.shards.lock, self.faults)
        self._concluder = Concluder(clock, self.shards.lock)
        self.intake: Intake | None = None  # None while there is no assignment.

    @property
    def ready(self) -> bool:
        return self.intake is not None and self.shards.ready

    @property
    def max_metric_series(self) -> int:
        return self._settings.max_metric_series

    @property
    def shard_count(self) -> int:
        return self._layout.shards

    @property
    def leaderless(self) -> list[Partition]:
        return self._layout.leaderless

    def step(self) -> None:
        """After `Unavailable`, the next step starts again from the commits, on a new connection."""
        try:
            self._step(self._link or self._connect())
        except Unavailable as error:
            if isinstance(error, OffsetGone) and error.partition.topic == self._layout.journal.name:
                self.shards.forget(error.partition.number)
            self.failures += 1
            self.disconnect()
            raise

    def stop(self) -> None:
        """Saves what saves the next owner time. Nothing is lost if this fails or never runs."""
        try:
            if self._link:
                self.shards.snapshot(self._link, everything=True)
                if self.intake:
                    self._commit_offsets(self._link, self.intake)
        except Unavailable as error:
            log.warning("Stopping without a last snapshot: %s", error)
        finally:
            self.disconnect()

    def disconnect(self) -> None:
        link, self._link, self.intake = self._link, None, None
        self.shards.suspend()
        self.publisher.tombstones.stop_looking()
        if link:
            link.writer.close()
            link.member.close()
        self._cluster.close()

    def _connect(self) -> Link:
        self._layout = self._current_layout()
        if self.leaderless:
            log.warning("These have no leader, and the rest goes on: %s.", some_of(list(map(str, self.leaderless))))
        topics = [self._layout.journal.name, *self._settings.input_topics]
        writer = self._cluster.writer()
        try:
            headers = any(decoder.reads_headers for decoder in self._decoders.values())
            member = self._cluster.join(self._settings.app_id, topics, headers, self._client_id)
        except AdbanditError:
            writer.close()
            raise
        self._link = Link(self._cluster, member, writer, self._layout)
        return self._link

    def _current_layout(self) -> Layout:
        layout = read_layout(self._cluster, self._settings)
        if layout.journal.id != self._layout.journal.id:
            raise AdbanditError(
                f"{layout.journal.name} was re-created while this worker ran, as `adbandit reshard` does. "
                "Start the worker again. If anything is lost, it will say so."
            )
        check_shard_count(self._layout.shards, layout.shards)
        return layout

    def _step(self, link: Link) -> None:
        schedule = self._schedule
        # 1. Read: input goes to intake, and journal records to their shards.
        pace, spare_seconds = self._pace(link)
        self._take(link, schedule.first_poll(link.member, pace, spare_seconds))
        was_away = pace is Pace.SLEEPING or (self._publishes(link) and self.publisher.busy)
        if was_away and not schedule.backlog:
            # kafka-python fetched those before the sleep, or the last slice of weights. Fetch what has come since.
            self._take(link, schedule.poll(link.member))
        for batches in schedule.further_polls(link.member, lambda: self.intake.records_waiting() if self.intake else 0):
            self._take(link, batches)
        if not (intake := self.intake):
            return
        self.shards.advance(link)
        if schedule.survey.due():
            self._look_around(link, intake)
        # 2. Journal the rows that are due.
        for batch in intake.write():
            self.shards.feed_if_next(batch)
        # 3. Publish, and save what spares the next owner time.
        self._concluder.step(link, self.shards.live, schedule.seconds_for_weights())
        if self._publishes(link):
            self.publisher.publish(self.shards.live, link.writer, schedule.seconds_for_weights())
            if self.shards.ready:
                self.publisher.tombstones.look_for_leftovers(link, self.shards.live)
        if schedule.commit.due():
            self._commit_offsets(link, intake)
        self.shards.snapshot(link)

    def _publishes(self, link: Link) -> bool:
        topic = link.layout.recommendations
        return bool(self.intake and topic and not topic.leaderless)

    def _pace(self, link: Link) -> tuple[Pace, float]:
        """And the seconds that it has to spare."""
        publishes = self._publishes(link)
        if self.shards.having(Phase.LOADING) or (publishes and self.publisher.busy):
            return Pace.BUSY, 0
        if self.intake and self.intake.linger.lingering and self.shards.ready:
            unwatched_seconds = self.intake.linger.seconds_unwatched(self._clock.monotonic())
            return (Pace.SLEEPING, unwatched_seconds) if unwatched_seconds > 0 else (Pace.LINGERING, NAP_SECONDS)
        return Pace.IDLE, self.publisher.idle_seconds if publishes else math.inf

    def _take(self, link: Link, batches: list[Batch]) -> None:
        if link.member.rebalancing:
            self.intake = None
            return
        if (assignment := link.member.take_assignment()) is not None:
            self._assign(link, assignment)
        if not (intake := self.intake):
            return
        if self._unopened and (
            assignment or (batches and not self.outvoted) or self._schedule.look_for_campaigns.due()
        ):
            self._open_inputs(link, intake)
        for batch in batches:
            if batch.partition.topic == link.layout.journal.name:
                self.shards.feed(batch)
        if intake.sources:
            self._features.follow(link, [shard.outline for shard in self.shards.live])
        for batch in batches:
            if batch.partition.topic != link.layout.journal.name:
                intake.read(batch)

    def _assign(self, link: Link, assignment: set[Partition]) -> None:
        self.intake = None
        journal = {partition for partition in assignment if partition.topic == link.layout.journal.name}
        self._unopened, self._committed = assignment - journal, {}
        log.info("Assigned shards %s and %d input partitions.", sorted(p.number for p in journal), len(self._unopened))
        self.outvoted = set()
        refuse_during_reshard(link.cluster, self._settings)
        self._check_layout(link)
        self.shards.assign(link, journal)
        self.publisher.start_over()
        self._concluder.start_over()
        self.intake = Intake(link, self._settings, self._clock, self._decoders, self._common_values)
        if not self.intake.start_offsets.first_apply_has_begun():
            log.info("No campaigns are declared yet. Input is not read until `adbandit apply` has run.")

    def _open_inputs(self, link: Link, intake: Intake) -> None:
        if (
            intake.start_offsets.first_apply_has_begun()
            and self._mapping_is_in_force(link)
            and self._features.look_up(link)
        ):
            with suppress(NotDeclaredYet):
                intake.open(self._unopened)
                self._unopened = set()
                if link.layout.leaderless:  # What is read now must be read again, so mark where it begins.
                    self._commit_offsets(link, intake)
                self._look_around(link, intake)

    def _mapping_is_in_force(self, link: Link) -> bool:
        group, self.outvoted = self._settings.app_id, set()
        workers = link.cluster.client_ids(group)
        if self._client_id not in workers:  # `client_options` may replace the id.
            workers.append(self._client_id)
        inputs = [partition for topic in link.layout.inputs for partition in topic.partitions]
        commits = link.cluster.committed(group, inputs) if mappings.differ(workers) else {}
        if self._client_id in mappings.waiting(workers, commits.values()):
            self.outvoted = self._unopened
            if self._complain.due():
                log.warning(
                    "This worker's topics or mapping differ from those in force, so it reads no input until the "
                    "workers that have those are gone. It is %s, among %s.",
                    self._client_id,
                    some_of(sorted(workers)),
                )
        return not self.outvoted

    def _check_layout(self, link: Link) -> None:
        layout = self._current_layout()
        if layout.leaderless != link.layout.leaderless:
            raise Unavailable("A partition has lost its leader, or has one again.")
        if layout != link.layout:
            raise Unavailable("A topic was re-created or given more partitions.")

    def _look_around(self, link: Link, intake: Intake) -> None:
        now_ms = self._clock.now_ms()
        self._check_layout(link)
        intake.survey(now_ms)
        self.shards.survey(link)
        self.shards.carry(link)
        self._stray_naming.step(link, self.shards.live)

    def _commit_offsets(self, link: Link, intake: Intake) -> None:
        link.writer.flush()
        # Restore never uses the journal's commits. They show lag to Kafka's tools, and progress to `apply`.
        offsets, failing = intake.commits(), self.faults.failing("weights")
        for shard in self.shards.live:
            note = fault_notes.note_for(shard.catalog, failing)
            offsets[Partition(link.layout.journal.name, shard.number)] = Commit(shard.outline.offset, note)
        if offsets and offsets != self._committed and link.member.commit(offsets):
            self._committed = offsets
