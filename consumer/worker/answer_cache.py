"""The verdict and the gain of each campaign, for the metrics.

They take up to tens of milliseconds each, which is too much for every campaign at every scrape. So a scrape renews
those that are out of date for a limited time. What is left of those that matter is done before the next scrapes, on
another thread. A worker that is not scraped works out none.
"""

import threading
from collections import deque
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from consumer.clock import Clock
from consumer.results.cache import ResultCache
from consumer.results.result import Case
from consumer.results.revision import Revision
from consumer.worker.faults import Faults
from policies.answers.answer import Answers

RENEW_SECONDS = 0.25  # In one scrape.
LEAST_SHARE, MOST_SHARE = 0.1, 0.3  # Of a core, between scrapes.
FILLING_SECONDS = 210  # Missing answers are spread over this long, if those shares allow.
# The ages at which answers are renewed between scrapes: if their evidence has moved, and after any change.
MOVED_SECONDS, OLDEST_SECONDS = 180, 1800


# Gives a campaign as it is when its turn comes, or None if it has been deleted.
Look = Callable[[str], tuple[Case, Revision] | None]


class Job(NamedTuple):
    name: str
    with_gains: bool
    look: Look


class Known(NamedTuple):
    answers: Answers | None  # None if working them out failed.
    has_gains: bool
    revision: Revision
    at: float

    def is_worth_renewing(self, revision: Revision, with_gains: bool, now: float) -> bool:
        """For answers that are out of date: whether they are renewed between scrapes too."""
        age_seconds = now - self.at
        if revision.voids(self.revision) or age_seconds > OLDEST_SECONDS:
            return True
        if age_seconds < MOVED_SECONDS:
            return False
        lacks_gains = with_gains and not self.has_gains
        has_waited_longer = revision.quiet_until_ms > self.revision.quiet_until_ms
        return lacks_gains or has_waited_longer or revision.has_moved_since(self.revision)


class AnswerCache:
    def __init__(self, clock: Clock, faults: Faults) -> None:
        self._clock, self._faults = clock, faults
        self._cache = ResultCache[Known]()  # By each one's revision, and whether it has gains.
        self._pressing: deque[Job] = deque()
        self._filled_by: float | None = None  # None while no answers are missing.
        self._changing = threading.Condition()  # Guards those three. It is not held while answers are worked out.

    def renewed(self, revisions: Mapping[str, Revision], with_gains: Container[str], look: Look) -> dict[str, Known]:
        now = self._clock.monotonic()
        jobs = {name: Job(name, name in with_gains, look) for name in revisions}
        with self._changing:
            self._cache.keep_only(revisions)
            self._pressing, minor = self._triage(jobs, revisions, now)
            is_filling = len(self._cache.known) < len(revisions)
            self._filled_by = (self._filled_by or now + FILLING_SECONDS) if is_filling else None
        while self._renew_next(self._pressing) or self._renew_next(minor):
            if self._clock.monotonic() > now + RENEW_SECONDS:
                break
        with self._changing:
            self._changing.notify()
            return self._cache.known.copy()

    def _triage(
        self, jobs: dict[str, Job], revisions: Mapping[str, Revision], now: float
    ) -> tuple[deque[Job], deque[Job]]:
        """Those that are due, as the pressing ones and the rest.

        Answers that may be wrong by now go first, then the missing ones in the order given, then the oldest.
        """
        have_gains = {name for name, known in self._cache.known.items() if known.has_gains}
        wanted = {name: (revisions[name], job.with_gains or name in have_gains) for name, job in jobs.items()}
        pressing, minor = deque[Job](), deque[Job]()
        for name in self._cache.due(wanted):
            job, known = jobs[name], self._cache.known.get(name)
            if known and revisions[name].may_reverse(known.revision):
                pressing.appendleft(job)
            elif not known or known.is_worth_renewing(revisions[name], job.with_gains, now):
                pressing.append(job)
            else:
                minor.append(job)
        return pressing, minor

    def renew_between_scrapes(self, wait_seconds: float | None = None) -> float:
        """Does one of those that a scrape has left, once there is one. Returns the seconds to rest after it."""
        with self._changing:
            self._changing.wait_for(lambda: self._pressing, wait_seconds)
        began, cpu_before = self._clock.monotonic(), self._clock.thread_seconds()
        self._renew_next(self._pressing)
        cpu_seconds = self._clock.thread_seconds() - cpu_before
        with self._changing:
            even_seconds = ((self._filled_by or began) - began) / (len(self._pressing) + 1)
        turn_seconds = min(max(even_seconds, cpu_seconds / MOST_SHARE), cpu_seconds / LEAST_SHARE)
        return max(0, began + turn_seconds - self._clock.monotonic())

    def _renew_next(self, jobs: deque[Job]) -> bool:
        """Returns whether there was one."""
        with self._changing:
            if not jobs:
                return False
            name, with_gains, look = jobs.popleft()
        at = self._clock.monotonic()
        if not (found := look(name)):
            return True
        case, revision = found
        result = replace(case, with_gains=with_gains).result()
        answers = None if result.answers_fault else result.answers
        with self._changing:
            known = self._cache.known.get(name)
            if not known or known.at <= at:  # Another thread may have had a later look.
                self._cache.put(name, (revision, with_gains), Known(answers, with_gains, revision, at))
                self._faults.note(name, "answers", result.answers_fault)
        return True
