"""The verdict and the gain of each campaign, for the metrics.

They take up to tens of milliseconds each, which is too much for every campaign at every scrape. So a scrape renews
those that are out of date for a limited time. What is left of those that matter is done before the next scrapes, on
another thread. A worker that is not scraped works out none.
"""

import threading
from collections import deque
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from consumer.clock import Clock
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.basis import basis_of
from consumer.results.movement import LARGE, Tally, has_moved
from consumer.results.quiet import quiet_until_ms
from consumer.results.recommendation import Decision
from consumer.results.result import Case
from consumer.worker.faults import Faults
from policies.answers.answer import Answers

RENEW_SECONDS = 0.25  # In one scrape.
LEAST_SHARE, MOST_SHARE = 0.1, 0.3  # Of a core, between scrapes.
FILLING_SECONDS = 210  # Missing answers are spread over this long, if those shares allow.
# The ages at which answers are renewed between scrapes: if their evidence has moved, and after any change.
MOVED_SECONDS, OLDEST_SECONDS = 180, 1800


class Revision(NamedTuple):
    """Whatever a campaign's answers may change with."""

    basis: object
    tally: Tally
    heard_ms: int  # For events that are not in the tally.
    weights: dict[str, float] | None
    quiet_until_ms: int

    @classmethod
    def of(cls, shard: Shard, campaign: Campaign, decision: Decision | None, now_ms: int) -> Self:
        weights = decision.split.weights if decision else None
        shown_ads = None if weights is None else frozenset(weights)
        basis = basis_of(campaign, shard.changes.notes.get(campaign.name, []), now_ms), shown_ads
        quiet_ms = quiet_until_ms(shard, campaign, shard.watermarks.complete_until())
        heard_ms = int(shard.counts.by_campaign["heard_ms"][campaign.number])
        return cls(basis, Tally.of(shard.counts, campaign), heard_ms, weights, quiet_ms)

    def may_reverse(self, then: "Revision") -> bool:
        return self.basis == then.basis and self.tally != then.tally and has_moved(then.tally, self.tally, LARGE)

    def matters_since(self, then: "Revision", age_seconds: float) -> bool:
        if self.basis != then.basis or age_seconds > OLDEST_SECONDS:
            return True
        if age_seconds < MOVED_SECONDS:
            return False
        return self.quiet_until_ms > then.quiet_until_ms or has_moved(then.tally, self.tally)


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


class AnswerCache:
    def __init__(self, clock: Clock, faults: Faults) -> None:
        self._clock, self._faults = clock, faults
        self._known: dict[str, Known] = {}
        self._pressing: deque[Job] = deque()
        self._filled_by: float | None = None  # None while no answers are missing.
        self._changing = threading.Condition()  # Guards those three. It is not held while answers are worked out.

    def renewed(self, revisions: Mapping[str, Revision], with_gains: Container[str], look: Look) -> dict[str, Known]:
        """Answers that may be wrong by now go first, then the missing ones in the order given, then the oldest."""
        now = self._clock.monotonic()
        jobs = {name: Job(name, name in with_gains, look) for name in revisions}
        with self._changing:
            self._known = {name: known for name, known in self._known.items() if name in revisions}
            self._pressing = deque(job for job in jobs.values() if job.name not in self._known)
            self._filled_by = (self._filled_by or now + FILLING_SECONDS) if self._pressing else None
            minor: deque[Job] = deque()
            for name, known in sorted(self._known.items(), key=lambda pair: pair[1].at):
                lacks_gains, age_seconds = jobs[name].with_gains and not known.has_gains, now - known.at
                if revisions[name].may_reverse(known.revision):
                    self._pressing.appendleft(jobs[name])
                elif lacks_gains and age_seconds > MOVED_SECONDS:
                    self._pressing.append(jobs[name])
                elif lacks_gains or revisions[name] != known.revision:
                    matters = revisions[name].matters_since(known.revision, age_seconds)
                    (self._pressing if matters else minor).append(jobs[name])
        while self._renew_next(self._pressing) or self._renew_next(minor):
            if self._clock.monotonic() > now + RENEW_SECONDS:
                break
        with self._changing:
            self._changing.notify()
            return self._known.copy()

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
            if name not in self._known or self._known[name].at <= at:  # Another thread may have had a later look.
                self._known[name] = Known(answers, with_gains, revision, at)
                self._faults.note(name, "answers", result.answers_fault)
        return True
