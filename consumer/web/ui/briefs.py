"""The verdict and the gain of every campaign, for the list. Each takes milliseconds, so they are renewed in turn."""

import logging
from collections import deque
from collections.abc import Iterable

from consumer.pages.listing import Brief
from consumer.results.cache import ResultCache
from consumer.results.counted import Counted
from consumer.web.ui.follower import JournalFollower

log = logging.getLogger(__name__)

IDLE_SECONDS, MOST_WANTED = 0.2, 500
# Seconds of rest for each one of work. It hurries only for what someone is looking at.
REST_WHEN_WANTED, REST_WHEN_NEW, REST_WHEN_STALE = 0.1, 1, 9


class Briefs:
    """One thread steps it, and any may read it."""

    def __init__(self, follower: JournalFollower) -> None:
        self._cache = ResultCache[Brief]()
        self.known = self._cache.known
        self._follower = follower
        self._wanted: deque[str] = deque(maxlen=MOST_WANTED)
        self._round: deque[str] = deque()

    def want(self, names: Iterable[str]) -> None:
        """These go first."""
        self._wanted.extendleft(reversed([name for name in names if self._is_due(name)]))

    def step(self) -> float:
        """Renews one. Returns the seconds to wait before the next step."""
        if not self._round:
            self._plan()
        for queue in (self._wanted, self._round):
            while queue:
                if self._is_due(name := queue.popleft()):
                    usual = REST_WHEN_STALE if name in self.known else REST_WHEN_NEW
                    began = self._follower.clock.monotonic()
                    self._renew(name)
                    took = self._follower.clock.monotonic() - began
                    return min(1, took * (REST_WHEN_WANTED if self._wanted else usual))
        return IDLE_SECONDS

    def _plan(self) -> None:
        board = self._follower.board
        shown = {name: entry.revision for name, entry in board.entries.items() if entry.overview.impressions}
        if board.loaded:
            self._cache.keep_only(shown)
        self._round.extend(self._cache.due(shown))

    def _is_due(self, name: str) -> bool:
        entry = self._follower.board.entries.get(name)
        return bool(entry and entry.overview.impressions and self._cache.is_due(name, entry.revision))

    def _renew(self, name: str) -> None:
        if not (entry := self._follower.board.entries.get(name)):
            return
        if not (subject := self._follower.subject(name)):
            return
        result = subject.case.result()
        brief, before = Brief.of(result), self.known.get(name)
        if result.apart.after_end:
            brief = brief._replace(counts=Counted.of(*subject.case.history.totals().sum(axis=1).tolist()))
        if not before or before.faults != brief.faults:
            for fault in filter(None, (result.weights_fault, result.answers_fault)):
                log.error("Campaign %r cannot be worked out in full.", name, exc_info=fault)
        self._cache.put(name, entry.revision, brief)
