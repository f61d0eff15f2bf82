"""The verdict and the gain of every campaign, for the list. Each takes milliseconds, so they are renewed in turn."""

import logging
import threading
from collections import deque
from collections.abc import Iterable

from consumer.config.files import counted
from consumer.pages.listing import Brief, Listed, ListRow, row_of
from consumer.results.cache import ResultCache
from consumer.results.counted import Counted
from consumer.web.ui.follower import JournalFollower

log = logging.getLogger(__name__)

IDLE_SECONDS, MOST_WANTED = 0.2, 500
# Seconds of rest for each one of work. It hurries only for what someone is looking at.
REST_WHEN_WANTED, REST_WHEN_NEW, REST_WHEN_STALE = 0.1, 1, 9
COMPLETE_SECONDS = 5  # What a request that needs every verdict may spend on them.


class VerdictsPendingError(Exception):
    def __init__(self, count: int) -> None:
        super().__init__(f"This needs every verdict. Still working out {counted(count, 'verdict')}. Try again shortly.")


class Briefs:
    """One thread steps it, and any may read it or ask it to complete some rows."""

    def __init__(self, follower: JournalFollower) -> None:
        self._cache = ResultCache[Brief]()
        self.known = self._cache.known
        self._follower = follower
        self._writing = threading.Lock()
        self._wanted: deque[str] = deque(maxlen=MOST_WANTED)
        self._round: deque[str] = deque()

    def want(self, names: Iterable[str]) -> None:
        """These go first."""
        self._wanted.extendleft(reversed([name for name in names if self._is_due(name)]))

    def completed(self, rows: list[ListRow]) -> list[ListRow]:
        """Works out the missing verdicts and then the oldest, while its time lasts. Raises if any is still missing."""
        clock, rows = self._follower.clock, list(rows)
        deadline = clock.monotonic() + COMPLETE_SECONDS
        due = [at for at, row in enumerate(rows) if row.is_pending or row.lag_seconds]
        for at in sorted(due, key=lambda at: (not rows[at].is_pending, -rows[at].lag_seconds)):
            if clock.monotonic() >= deadline:
                break
            rows[at] = row_of(rows[at].entry, self._renew(rows[at].entry), clock.now_ms())
        if pending := [row.entry.overview.name for row in rows if row.is_pending]:
            self.want(pending)
            raise VerdictsPendingError(len(pending))
        return rows

    def step(self) -> float:
        """Renews one. Returns the seconds to wait before the next step."""
        if not self._round:
            self._plan()
        for queue in (self._wanted, self._round):
            while queue:
                name = queue.popleft()
                if (entry := self._follower.board.entries.get(name)) and self._is_due(name):
                    usual = REST_WHEN_STALE if name in self.known else REST_WHEN_NEW
                    began = self._follower.clock.monotonic()
                    self._renew(entry)
                    took = self._follower.clock.monotonic() - began
                    return min(1, took * (REST_WHEN_WANTED if self._wanted else usual))
        return IDLE_SECONDS

    def _plan(self) -> None:
        board = self._follower.board
        shown = {name: entry.revision for name, entry in board.entries.items() if entry.overview.impressions}
        with self._writing:
            if board.loaded:
                self._cache.keep_only(shown)
            self._round.extend(self._cache.due(shown))

    def _is_due(self, name: str) -> bool:
        entry = self._follower.board.entries.get(name)
        return bool(entry and entry.overview.impressions and self._cache.is_due(name, entry.revision))

    def _renew(self, entry: Listed) -> Brief | None:
        """The shard is at least as new as the entry, so a verdict is never taken for newer than it is."""
        name, now_ms = entry.overview.name, self._follower.clock.now_ms()
        if not (case := self._follower.case(name)):
            return None
        result, before = case.result(), self.known.get(name)
        brief = Brief.of(result)._replace(basis=entry.basis, revision=entry.revision, made_ms=now_ms)
        if result.apart.after_end:
            brief = brief._replace(counts=Counted.of(*case.history.totals().sum(axis=1).tolist()))
        if not before or before.faults != brief.faults:
            for fault in filter(None, (result.weights_fault, result.answers_fault)):
                log.error("Campaign %r cannot be worked out in full.", name, exc_info=fault)
        with self._writing:
            self._cache.put(name, entry.revision, brief)
        return brief
