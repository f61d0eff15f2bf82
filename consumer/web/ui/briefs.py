"""The verdict and the gain of every campaign, for the list. Each takes milliseconds, so they are renewed in turn."""

import logging
import math
import threading
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from consumer.config.files import counted
from consumer.pages.listing import Brief, Listed, ListRow, row_of
from consumer.results.cache import ResultCache
from consumer.results.revision import Revision
from consumer.web.ui.board import Board
from consumer.web.ui.follower import JournalFollower

log = logging.getLogger(__name__)

IDLE_SECONDS, MOST_WANTED = 0.2, 500
# Seconds of rest for each one of work. It hurries only for what someone is looking at, or what may have changed.
REST_WHEN_WANTED, REST_WHEN_NEW, REST_WHEN_STALE, REST_WHEN_UNSEEN = 0.1, 1, 9, 99
LEAST_AGE_MS = 10_000  # Of a verdict on a page that is being looked at, before it is renewed for a small change.
RENEW_SECONDS = 5  # What a request that needs every verdict may spend on old ones.


class VerdictsPendingError(Exception):
    def __init__(self, count: int) -> None:
        super().__init__(f"This needs every verdict. Still working out {counted(count, 'verdict')}. Try again shortly.")


class Movement(NamedTuple):
    """Of a campaign's evidence since its verdict."""

    since: Revision
    has_moved: bool = False


class Briefs:
    """One thread steps it, and any may read it or ask it to complete some rows."""

    def __init__(self, follower: JournalFollower) -> None:
        self._cache = ResultCache[Brief]()
        self.known = self._cache.known
        self._movements = ResultCache[Movement]()  # Each is judged again only when its entry has changed.
        self._follower = follower
        self._writing = threading.Lock()
        # In the order in which they are served: changed much and looked at, changed much, looked at, and the rest.
        self._wanted: deque[str] = deque(maxlen=MOST_WANTED)
        self._changed: deque[str] = deque()
        self._seen: deque[str] = deque(maxlen=MOST_WANTED)
        self._rest: deque[str] = deque()
        self._planned: Board | None = None
        self._rests_until = -math.inf  # For those that have changed little.

    def want(self, names: Iterable[str]) -> None:
        """Someone is looking at these."""
        board, recent_ms = self._follower.board, self._follower.clock.now_ms() - LEAST_AGE_MS
        for name in reversed(list(names)):
            entry, brief = board.entries.get(name), self.known.get(name)
            if not entry or not self._is_due(entry):
                continue
            if self._has_changed_much(entry):
                self._wanted.appendleft(name)
            elif brief and brief.made_ms <= recent_ms and name not in self._seen:
                self._seen.append(name)

    def completed(self, rows: list[ListRow], seconds: float) -> list[ListRow]:
        """Works out the missing verdicts, and raises if that takes longer. Then it renews the oldest for a while."""
        clock, rows = self._follower.clock, list(rows)
        began = clock.monotonic()
        due = [at for at, row in enumerate(rows) if row.is_pending or row.lag_seconds]
        for at in sorted(due, key=lambda at: (not rows[at].is_pending, -rows[at].lag_seconds)):
            entry = rows[at].entry
            if rows[at].is_pending:  # Another thread may have come to it meanwhile.
                rows[at] = row_of(entry, self.known.get(entry.overview.name), clock.now_ms())
            allowed_seconds = seconds if rows[at].is_pending else min(seconds, RENEW_SECONDS)
            if (rows[at].is_pending or rows[at].lag_seconds) and clock.monotonic() - began < allowed_seconds:
                rows[at] = row_of(entry, self._renew(entry), clock.now_ms())
        if pending := [row.entry.overview.name for row in rows if row.is_pending]:
            self.want(pending)
            raise VerdictsPendingError(len(pending))
        return rows

    def step(self) -> float:
        """Renews one. Returns the seconds to wait before the next step."""
        clock, board = self._follower.clock, self._follower.board
        if board is not self._planned:
            self._plan(board)
        for queue in (self._wanted, self._changed, self._seen, self._rest):
            if queue is self._rest and not self._follower.poster.is_watched and clock.monotonic() < self._rests_until:
                break
            while queue:
                entry = board.entries.get(name := queue.popleft())
                if not entry or not self._is_due(entry):
                    continue
                if queue is self._wanted and not self._has_changed_much(entry):  # It was wanted twice.
                    continue
                usual = REST_WHEN_STALE if name in self.known else REST_WHEN_NEW
                began = clock.monotonic()
                self._renew(entry)
                took = clock.monotonic() - began
                if queue is self._rest:
                    self._rests_until = began + took * REST_WHEN_UNSEEN
                return min(1, took * (REST_WHEN_WANTED if self._wanted else usual))
        return IDLE_SECONDS

    def _plan(self, board: Board) -> None:
        shown = {name: entry.revision for name, entry in board.entries.items() if entry.overview.impressions}
        with self._writing:
            if board.loaded:
                self._cache.keep_only(shown)
                self._movements.keep_only(shown)
            due = self._cache.due(shown)
        self._planned, self._changed, self._rest = board, deque(), deque()
        for name in due:
            entry = board.entries[name]
            self._judge_movement(entry)
            (self._changed if self._has_changed_much(entry) else self._rest).append(name)

    def _judge_movement(self, entry: Listed) -> None:
        """This needs the shard to stand still, so it is not left to a request for the list."""
        name = entry.overview.name
        if self._has_changed_much(entry) or not self._movements.is_due(name, entry.revision):
            return
        revision = self._follower.revision(name)
        with self._writing:
            since = self._movements.known[name].since
            has_moved = revision is not None and revision.has_moved_since(since)
            self._movements.put(name, entry.revision, Movement(since, has_moved))

    def _is_due(self, entry: Listed) -> bool:
        return bool(entry.overview.impressions and self._cache.is_due(entry.overview.name, entry.revision))

    def _has_changed_much(self, entry: Listed) -> bool:
        brief, movement = self.known.get(entry.overview.name), self._movements.known.get(entry.overview.name)
        return not brief or not movement or brief.basis != entry.basis or movement.has_moved

    def _renew(self, entry: Listed) -> Brief | None:
        """The shard is at least as new as the entry, so a verdict is never taken for newer than it is."""
        name, now_ms = entry.overview.name, self._follower.clock.now_ms()
        revision, case = self._follower.revision(name), self._follower.case(name)
        if not revision or not case:
            return None
        result, before = case.result(), self.known.get(name)
        brief = Brief.of(result)._replace(basis=entry.basis, revision=entry.revision, made_ms=now_ms)
        if not before or before.faults != brief.faults:
            for fault in filter(None, (result.weights_fault, result.answers_fault)):
                log.error("Campaign %r cannot be worked out in full.", name, exc_info=fault)
        with self._writing:
            self._cache.put(name, entry.revision, brief)
            self._movements.put(name, entry.revision, Movement(revision))
        return brief
