"""The verdict and the gain of each campaign, for the metrics.

They take a few milliseconds each, which is too much for every campaign at every scrape. So a scrape renews those that
are out of date, the oldest first, for a limited time.
"""

import threading
from collections.abc import Callable, Mapping

from consumer.clock import Clock
from consumer.results.cache import ResultCache
from consumer.results.report import CampaignReport
from consumer.results.result import Case
from consumer.worker.faults import Faults
from policies.answers.answer import Answers

RENEW_SECONDS = 0.25


class AnswerCache:
    def __init__(self, clock: Clock, faults: Faults) -> None:
        self._clock, self._faults = clock, faults
        self._cache = ResultCache[Answers | None]()
        self._lock = threading.Lock()

    def renewed(
        self, reports: Mapping[str, CampaignReport], case_of: Callable[[str], Case | None]
    ) -> dict[str, Answers]:
        with self._lock:
            self._cache.keep_only(reports)
            deadline = self._clock.monotonic() + RENEW_SECONDS
            for name in self._cache.due(reports):
                if not (case := case_of(name)):  # It has just been deleted.
                    continue
                result = case.result()
                self._faults.note(name, "answers", result.answers_fault)
                self._cache.put(name, reports[name], None if result.answers_fault else result.answers)
                if self._clock.monotonic() > deadline:
                    break
            return {name: answers for name, answers in self._cache.known.items() if answers}
