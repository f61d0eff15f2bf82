"""Keeps the list for a process that runs on. A look at a campaign takes up to milliseconds, so they take turns."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from consumer.learner.shard import Shard
from consumer.results.attention import strays
from consumer.results.attention.lookout import Lookout
from consumer.results.attention.trouble import Trouble
from consumer.results.cache import ResultCache
from consumer.results.overview import Overview

IDLE_MS = 120_000  # A campaign in which nothing has happened is looked at this often.


class Watch:
    """One thread at a time renews it. `lock` is the one that is held while the shards change."""

    def __init__(self, timer: Callable[[], float], lock: AbstractContextManager[Any], budget_seconds: float) -> None:
        self._timer, self._lock, self._budget_seconds = timer, lock, budget_seconds
        self._cache = ResultCache[list[Trouble]]()
        self.by_campaign = self._cache.known
        self.undeclared: dict[str, Trouble] = {}  # By the name of each campaign that events name in vain.

    def renew(self, shards: Sequence[tuple[Shard, list[Overview]]]) -> None:
        served, revisions, spells = {}, {}, strays.Spells()
        for shard, overviews in shards:
            with self._lock:
                lookout, turn = Lookout(shard), shard.watermarks.complete_until() // IDLE_MS
            spells |= lookout.strays
            for overview in overviews:
                served[overview.name] = lookout, overview
                last_note = shard.changes.notes.get(overview.name, [])[-1:]
                revisions[overview.name] = overview.ledger, last_note, lookout.strays.get(overview.name), turn
        self.undeclared = strays.undeclared_campaigns(spells, served)
        self._cache.keep_only(served)
        deadline = self._timer() + self._budget_seconds
        for name in self._cache.due(revisions):
            lookout, overview = served[name]
            with self._lock:
                self._cache.put(name, revisions[name], lookout.troubles(overview))
            if self._timer() > deadline:
                return
