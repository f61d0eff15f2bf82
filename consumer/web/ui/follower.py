"""Keeps a copy of every shard, from the snapshots and then the journal. It joins no group and writes nothing."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace

from adbandit._errors import AdbanditError, Denied, Unavailable
from adbandit._kafka.api import Batch, Cluster, OffsetGone, Partition
from adbandit._retry import Backoff
from consumer.admin.status.read import case_of
from consumer.admin.status.subject import Subject
from consumer.clock import Clock, Every
from consumer.config.settings import Settings
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.reader import feed
from consumer.learner.shard import Shard
from consumer.pages.freshness import Freshness, Notice
from consumer.pages.listing import Listed
from consumer.results.attention.lookout import with_troubles
from consumer.results.attention.watch import Watch
from consumer.results.basis import basis_of, has_ended, last_reset
from consumer.results.overview import overviews
from consumer.results.quiet import quiet_until_ms
from consumer.results.result import Case
from consumer.storage.restore import find_origins
from consumer.storage.state import finish
from consumer.storage.topics import Layout, existing_layout

log = logging.getLogger(__name__)

POLL_SECONDS, POST_SECONDS, LOOK_AROUND_SECONDS, MAX_BACKOFF_SECONDS = 0.2, 2, 5, 5
POST_SHARE = 0.15  # Of the time, at most. On a busy machine, posts would otherwise hold up every request.
WATCH_SECONDS = 0.1  # For each post.
RECORDS_PER_TURN = 50  # A page waits for no more than these.
CONNECTING = Notice("Connecting to Kafka", "Kafka has not answered yet. This page fills in as soon as it does.")


@dataclass(frozen=True)
class Board:
    """What the list shows. It is replaced whole, so reading it needs no lock."""

    entries: dict[str, Listed] = field(default_factory=dict)  # The busiest first.
    complete_until_ms: int = 0
    loaded: bool = False
    undeclared: tuple[str, ...] = ()  # A sentence for each campaign that events name in vain.


class JournalFollower:
    """One thread steps it, and any may read it. Through an outage it keeps what it has."""

    def __init__(self, connect: Callable[[], Cluster], settings: Settings, clock: Clock) -> None:
        self.board, self.clock = Board(), clock
        self.connect, self.settings = connect, settings
        self._lock = threading.Lock()
        self._watch = Watch(clock.monotonic, self._lock, WATCH_SECONDS)
        self._shards: dict[int, Shard] = {}
        self._restoring: dict[int, int] = {}  # The shards not shown yet, and the offset that each must reach.
        self._journal_id = ""
        self._workers: int | None = None
        self._problem: Notice | None = CONNECTING
        self._session: Iterator[None] | None = None
        self._backoff = Backoff(MAX_BACKOFF_SECONDS)

    def freshness(self, complete_until_ms: int | None = None) -> Freshness:
        board, now = self.board, self.clock.now_ms()
        until = board.complete_until_ms if complete_until_ms is None else complete_until_ms
        return Freshness(self.settings.app_id, now, until, board.loaded, self._workers, self._problem)

    def subject(self, name: str) -> Subject | None:
        with self._lock:
            if not (found := self._find(name)):
                return None
            shard, campaign = found
            case = case_of(shard, campaign, self.clock.now_ms())
            overview = next(each for each in overviews(shard) if each.name == name)
            return Subject(case, with_troubles(shard, overview), shard.watermarks.complete_until())

    def current_board(self) -> Board:
        """It is made afresh if a command has come since the last was posted."""
        board, shards = self.board, self._shown()
        if board.loaded and any(shard.catalog.edited for shard in shards):
            with suppress(Unavailable):
                return replace(board, entries=self.entries_now(shard.number for shard in shards))
        return board

    def case(self, name: str) -> Case | None:
        """Also of a campaign that is not on the board yet."""
        with self._lock:
            found = self._find(name)
            return case_of(*found, self.clock.now_ms()) if found else None

    def _find(self, name: str) -> tuple[Shard, Campaign] | None:
        for shard in self._shown():
            if (campaign := shard.catalog.existing(name)) and campaign.declared:
                return shard, campaign
        return None

    def has_read(self, journal_id: str, number: int, end: int) -> bool:
        """Whether that shard is shown, and has come that far. It never waits for the lock."""
        shard = self._shards.get(number)
        if journal_id != self._journal_id or not shard or number in self._restoring:
            return False
        return shard.read_from >= end

    @contextmanager
    def holding(self, number: int) -> Iterator[Shard]:
        """The shard stands still meanwhile."""
        with self._lock:
            if number not in self._shards or number in self._restoring:
                raise Unavailable("The journal is being read again. Try again.")
            yield self._shards[number]

    @property
    def reads_sales(self) -> bool:
        return any(shard.join.conversions.facts.on for shard in self._shards.values())

    def entries_now(self, numbers: Iterable[int]) -> dict[str, Listed]:
        """Those of these shards. The board's may be seconds old."""
        entries: list[Listed] = []
        for number in numbers:
            with self.holding(number) as shard:
                entries += _entries(shard, self.clock.now_ms())
        return self._with_troubles(entries)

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
                f"{error} What was read before is still shown." if self._shards else str(error),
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
            self._shards, self._restoring, self.board = {}, {}, Board()

    def _follow(self) -> Iterator[None]:
        with closing(self.connect()) as cluster:
            layout = existing_layout(cluster, self.settings)
            self._problem = _leaderless(layout)
            self._count_workers(cluster)
            positions = self._restore(cluster, layout)
            post_at, looking = self.clock.monotonic(), Every(self.clock, LOOK_AROUND_SECONDS)
            with closing(cluster.reader(positions)) as reader:
                while True:
                    for batch in reader.poll(POLL_SECONDS):
                        self._feed(batch)
                    reached = {partition.number: reader.position(partition) for partition in positions}
                    behind = {n: end for n, end in self._restoring.items() if reached.get(n, -1) < end}
                    arrived, self._restoring = behind != self._restoring, behind
                    began = self.clock.monotonic()
                    if began >= post_at or arrived:
                        self._post(layout)
                        post_at = began + max(POST_SECONDS, (self.clock.monotonic() - began) / POST_SHARE)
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
        held = {number: shard.read_from for number, shard in self._shards.items()}
        if lost := [p.number for p in partitions if not starts[p] <= held.get(p.number, -1) <= ends[p]]:
            with self._lock:  # First, so that memory never holds a shard twice.
                self._shards = {number: shard for number, shard in self._shards.items() if number not in lost}
                self.board = replace(self.board, loaded=False)
            for origin in finish(find_origins(cluster, layout, lost)):
                shard = origin.shard()
                with self._lock:
                    self._shards[origin.number], self._restoring[origin.number] = shard, origin.end
        return {partition: self._shards[partition.number].read_from for partition in partitions}

    def _feed(self, batch: Batch) -> None:
        for at in range(0, len(batch.offsets), RECORDS_PER_TURN):
            part = slice(at, at + RECORDS_PER_TURN)
            with self._lock:
                shard = self._shards[batch.partition.number]
                feed(shard, Batch(batch.partition, batch.offsets[part], (), (), batch.values[part]))
            self.clock.sleep(0)  # A lock is not fair, so a page that waits for it is given its turn.

    def _count_workers(self, cluster: Cluster) -> None:
        with suppress(Denied):  # The age of the data still tells when the workers have stopped.
            self._workers = len(cluster.client_ids(self.settings.app_id))

    def _shown(self) -> list[Shard]:
        return [shard for number, shard in self._shards.items() if number not in self._restoring]

    def _post(self, layout: Layout) -> None:
        shards, by_shard = self._shown(), []
        for shard in shards:
            with self._lock:
                by_shard.append(list(_entries(shard, self.clock.now_ms())))
        self._watch.renew(
            [(shard, [each.overview for each in own]) for shard, own in zip(shards, by_shard, strict=True)]
        )
        entries = self._with_troubles([entry for own in by_shard for entry in own])
        until = min((shard.watermarks.complete_until() for shard in shards), default=0)
        self.board = Board(
            entries,
            until,
            len(shards) == layout.shards,
            tuple(each.text for each in self._watch.undeclared.values()),
        )
        for shard in shards:
            shard.catalog.edited.clear()

    def _with_troubles(self, entries: list[Listed]) -> dict[str, Listed]:
        """By name, the busiest first."""
        for entry in entries:
            entry.overview.troubles.extend(each.text for each in self._watch.by_campaign.get(entry.overview.name, ()))
        return {entry.overview.name: entry for entry in sorted(entries, key=lambda each: each.overview.busiest_first)}


def _entries(shard: Shard, now_ms: int) -> Iterator[Listed]:
    complete_until_ms = shard.watermarks.complete_until()
    for own in overviews(shard):
        campaign, notes = shard.catalog.campaigns[own.name], shard.changes.notes.get(own.name, [])
        counts, basis = (own.impressions, own.clicks, own.conversions, own.revenue), basis_of(campaign, notes, now_ms)
        revision = counts, basis, quiet_until_ms(shard, campaign, complete_until_ms)
        ended, was_reset = has_ended(campaign, now_ms), last_reset(notes) is not None
        yield Listed(own, campaign.paused, len(campaign.spec.ads), basis, revision, ended, was_reset)


def _leaderless(layout: Layout) -> Notice | None:
    if not (missing := layout.shards - len(layout.readable_shards)):
        return None
    text = f"{missing} of {layout.shards} shards have no leader, so their campaigns are missing or out of date."
    return Notice("Part of Kafka is down", text)
