"""Keeps a copy of every shard, from the snapshots and then the journal. It joins no group and writes nothing."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from adbandit._errors import AdbanditError, Denied, Unavailable
from adbandit._kafka.api import Batch, Cluster, OffsetGone, Partition
from adbandit._retry import Backoff
from consumer.admin.status.read import case_of
from consumer.admin.status.subject import Subject
from consumer.clock import Clock, Every
from consumer.config.settings import Settings
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.pages.freshness import Freshness, Notice
from consumer.pages.listing import Listed
from consumer.results.attention.lookout import overview_of
from consumer.results.overview import overviews
from consumer.results.result import Case
from consumer.results.revision import Revision
from consumer.storage.restore import find_origins
from consumer.storage.state import finish
from consumer.storage.topics import Layout, existing_layout
from consumer.web.ui.board import Board, Poster, complete_until_ms
from consumer.web.ui.copies import ShardCopy, keep_to_memory, room_beside
from consumer.web.ui.renewals import Renewals

log = logging.getLogger(__name__)

POLL_SECONDS, SURVEY_SECONDS, LOOK_AROUND_SECONDS, MAX_BACKOFF_SECONDS = 0.2, 1, 5, 5
# The exact copies share this much time for learning what the journal held at a survey, and at the start.
KEEP_UP_SECONDS, RESTORE_SECONDS = 3, 60
FAR_AHEAD_RECORDS = 10_000  # If a snapshot is so far ahead of the reader, that skips to it.
LOADING_TURNS = 4  # The snapshots of one turn's shards are in memory together.
RECORDS_PER_TURN = 50  # A page waits for no more than these.
MOST_FORMER_ADS = 2000  # That a page compares for a range. With three features, each takes about 110 kB.
CONNECTING = Notice("Connecting to Kafka", "Kafka has not answered yet. This page fills in as soon as it does.")


class JournalFollower:
    """One thread steps it, and any may read it. Through an outage it keeps what it has."""

    def __init__(self, connect: Callable[[], Cluster], settings: Settings, clock: Clock) -> None:
        self.connect, self.settings, self.clock = connect, settings, clock
        self._lock = threading.Lock()
        self.poster = Poster(clock, self._lock)
        self._copies: dict[int, ShardCopy] = {}  # It is replaced and never changed, so any thread may go through it.
        self._restoring: dict[int, int] = {}  # The shards not shown yet, and the offset that each must reach.
        self._journal_id = ""
        self._workers: int | None = None
        self._problem: Notice | None = CONNECTING
        self._session: Iterator[None] | None = None
        self._backoff = Backoff(MAX_BACKOFF_SECONDS)

    @property
    def board(self) -> Board:
        return self.poster.board

    def freshness(self, of: Board | Subject | None = None) -> Freshness:
        of, now = of or self.board, self.clock.now_ms()
        state = self.board.loaded, self._workers, self._problem
        return Freshness(self.settings.app_id, now, of.complete_until_ms, *state, of.from_snapshot)

    def subject(self, name: str) -> Subject | None:
        with self._lock:
            if not (found := self._find(name)):
                return None
            shard, campaign = found
            case = replace(case_of(shard, campaign, self.clock.now_ms()), most_former_ads=MOST_FORMER_ADS)
            return Subject(case, overview_of(shard, name), shard.watermarks.complete_until(), shard.skims)

    def current_board(self) -> Board:
        """It is made afresh if a command has come since the last was posted, or if nobody had been looking."""
        self.poster.note_a_look()
        shards = self._shown()
        is_edited = any(shard.catalog.edited for shard in shards)  # First, since a post clears that last.
        board = self.board
        if board.loaded and (is_edited or not board.was_watched):
            until = complete_until_ms(shards)
            with suppress(Unavailable):
                entries = self.entries_now(shard.number for shard in shards)
                return replace(board, entries=entries, complete_until_ms=until)
        return board

    def case(self, name: str) -> Case | None:
        """Also of a campaign that is not on the board yet."""
        with self._lock:
            if not (found := self._find(name)):
                return None
            shard, campaign = found
            with shard.counts.histories.left_as_found(campaign.number):
                return case_of(shard, campaign, self.clock.now_ms())

    def revision(self, name: str) -> Revision | None:
        with self._lock:
            if not (found := self._find(name)):
                return None
            shard, campaign = found
            return Revision.of(shard, campaign, decision=None, now_ms=self.clock.now_ms())

    def _find(self, name: str) -> tuple[Shard, Campaign] | None:
        for shard in self._shown():
            if (campaign := shard.catalog.existing(name)) and campaign.declared:
                return shard, campaign
        return None

    def has_read(self, journal_id: str, number: int, end: int) -> bool:
        """Whether that shard is shown, and has come that far. It never waits for the lock."""
        copy = self._copies.get(number)
        if journal_id != self._journal_id or not copy or number in self._restoring:
            return False
        return copy.shard.read_from >= end

    @contextmanager
    def holding(self, number: int) -> Iterator[Shard]:
        """The shard stands still meanwhile."""
        with self._lock:
            if number not in self._copies or number in self._restoring:
                raise Unavailable("The journal is being read again. Try again.")
            yield self._copies[number].shard

    @property
    def reads_sales(self) -> bool:
        return any(copy.shard.join.conversions.facts.on for copy in self._copies.values())

    def entries_now(self, numbers: Iterable[int]) -> dict[str, Listed]:
        """Those of these shards. The board's may be seconds old."""
        entries: list[Listed] = []
        for number in numbers:
            with self.holding(number) as shard:
                entries += self.poster.entries_of(shard, overviews(shard))
        return self.poster.with_troubles(entries)

    def step(self) -> float:
        """Returns the seconds to wait before the next step."""
        try:
            self._session = self._session or self._follow()
            next(self._session)
            return 0
        except (StopIteration, OffsetGone):
            pass  # The topics changed, or a worker trimmed the journal. The next session sees what is left.
        except Unavailable as error:
            self._report(
                "Kafka cannot be reached",
                f"{error} What was read before is still shown." if self._copies else str(error),
            )
        except Denied as error:
            self._report("Kafka refuses this login", str(error))
        except AdbanditError as error:
            self._report("The campaigns cannot be read", str(error))
            self._forget()
        except Exception:  # A shard may be half fed, and the pages need this thread to go on.
            log.exception("Following the journal failed.")
            self._report("The campaigns cannot be read", "The log of `adbandit ui` says why.")
            self._forget()
        self._session = None
        return self._backoff.failed()

    def _report(self, title: str, text: str) -> None:
        if (notice := Notice(title, text)) != self._problem:
            log.warning("%s: %s Trying again.", title, text)
        self._problem, self._workers = notice, None

    def _forget(self) -> None:
        with self._lock:
            self._copies, self._restoring, self.poster.board = {}, {}, Board()

    def _follow(self) -> Iterator[None]:
        with closing(self.connect()) as cluster:
            layout = existing_layout(cluster, self.settings)
            self._problem = _leaderless(layout)
            self._count_workers(cluster)
            positions = self._restore(cluster, layout)
            looking, surveying = Every(self.clock, LOOK_AROUND_SECONDS), Every(self.clock, SURVEY_SECONDS)
            self.poster.make_due()
            renewals = Renewals(cluster, layout, lambda: self._copies, self.clock)
            with closing(cluster.reader(positions)) as reader, closing(renewals):
                while True:
                    for batch in reader.poll(0 if renewals.is_busy else POLL_SECONDS):
                        self._feed(batch)
                    reached = {partition.number: reader.position(partition) for partition in positions}
                    behind = {n: end for n, end in self._restoring.items() if reached.get(n, -1) < end}
                    arrived, self._restoring = behind != self._restoring, behind
                    if surveying.due():
                        self._set_goals(cluster, positions)
                        renewals.survey()
                    renewed = renewals.step()
                    if renewed:
                        with self._lock:
                            self._copies = self._copies | {renewed.shard.number: renewed}
                    if arrived or renewed or self.poster.is_due:
                        shown = self._shown()
                        self.poster.post(shown, are_all=len(shown) == layout.shards)
                    if renewed and renewed.shard.read_from > reached[renewed.shard.number] + FAR_AHEAD_RECORDS:
                        return  # The next session reads on from there.
                    if looking.due():
                        if existing_layout(cluster, self.settings) != layout:
                            return
                        self._count_workers(cluster)
                        self._backoff.succeeded()
                    yield

    def _restore(self, cluster: Cluster, layout: Layout) -> dict[Partition, int]:
        """Loads the shards that cannot go on from where they are. Returns where to read from."""
        if layout.journal.id != self._journal_id:
            self._forget()
            self._journal_id = layout.journal.id
        if not layout.readable_shards:
            layout.require(range(layout.shards))
        partitions = [Partition(layout.journal.name, number) for number in layout.readable_shards]
        starts, ends = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
        held = {number: copy.shard.read_from for number, copy in self._copies.items()}
        if lost := [p.number for p in partitions if not starts[p] <= held.get(p.number, -1) <= ends[p]]:
            with self._lock:  # First, so that memory never holds a shard twice.
                self._copies = {number: copy for number, copy in self._copies.items() if number not in lost}
                self.poster.board = replace(self.board, loaded=False)
            for turn in range(min(LOADING_TURNS, len(lost))):
                self._load(cluster, layout, lost[turn::LOADING_TURNS])
        for partition in partitions:
            self._copies[partition.number].drop_goal()
            self._copies[partition.number].aim_at(ends[partition], RESTORE_SECONDS / len(partitions))
        return {partition: self._copies[partition.number].shard.read_from for partition in partitions}

    def _load(self, cluster: Cluster, layout: Layout, numbers: list[int]) -> None:
        for origin in finish(find_origins(cluster, layout, numbers)):
            copy = ShardCopy.of(origin, self.clock, room_beside([]))  # A larger one may give way to it.
            with self._lock:
                self._restoring = self._restoring | {origin.number: origin.end}
                self._copies = self._copies | {origin.number: copy}
                keep_to_memory(self._copies.values())

    def _feed(self, batch: Batch) -> None:
        copy = self._copies[batch.partition.number]
        copy.aim_at(batch.offsets[-1] + 1, KEEP_UP_SECONDS)
        records = RECORDS_PER_TURN if copy.is_exact else len(batch.offsets)
        for at in range(0, len(batch.offsets), records):
            part = slice(at, at + records)
            with self._lock:
                copy.feed(Batch(batch.partition, batch.offsets[part], (), (), batch.values[part]))
            self.clock.sleep(0)  # A lock is not fair, so a page that waits for it is given its turn.
        with self._lock:
            keep_to_memory(self._copies.values())

    def _set_goals(self, cluster: Cluster, partitions: Iterable[Partition]) -> None:
        """An exact copy that cannot keep up would hold up the commands behind its events."""
        exact = [partition for partition in partitions if self._copies[partition.number].is_exact]
        if not exact:
            return
        for partition, end in cluster.end_offsets(exact).items():
            self._copies[partition.number].aim_at(end, KEEP_UP_SECONDS / len(exact))

    def _count_workers(self, cluster: Cluster) -> None:
        with suppress(Denied):  # The age of the data still tells when the workers have stopped.
            self._workers = len(cluster.client_ids(self.settings.app_id))

    def _shown(self) -> list[Shard]:
        return [copy.shard for number, copy in self._copies.items() if number not in self._restoring]


def _leaderless(layout: Layout) -> Notice | None:
    if not (missing := layout.shards - len(layout.readable_shards)):
        return None
    text = f"{missing} of {layout.shards} shards have no leader, so their campaigns are missing or out of date."
    return Notice("Part of Kafka is down", text)
