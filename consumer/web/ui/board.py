"""What the list shows of the shards."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from consumer.clock import Clock
from consumer.learner.shard import Shard
from consumer.pages.listing import Listed
from consumer.results.attention.watch import Watch
from consumer.results.basis import basis_of, last_reset
from consumer.results.overview import Overview, overviews
from consumer.results.quiet import quiet_until_ms
from consumer.results.result_totals import ResultTotals
from consumer.results.weights.allowances import has_ended

POST_SECONDS = 2
# Of the time, at most. On a busy machine, posts would otherwise hold up every request.
POST_SHARE_WHEN_WATCHED, POST_SHARE = 0.15, 0.02
WATCHED_SECONDS = 60  # After the list was last asked for.
WATCH_SECONDS = 0.1  # For each post.


@dataclass(frozen=True)
class Board:
    """It is replaced whole, so reading it needs no lock."""

    entries: dict[str, Listed] = field(default_factory=dict)  # The busiest first.
    complete_until_ms: int = 0
    loaded: bool = False
    undeclared: tuple[str, ...] = ()  # A sentence for each campaign that events name in vain.
    from_snapshot: bool = False  # Whether any shard skims.
    was_watched: bool = False  # If not, it may be much older than the shards.


def complete_until_ms(shards: list[Shard]) -> int:
    return min((shard.watermarks.complete_until() for shard in shards), default=0)


class Poster:
    """Makes the board from time to time, and less often while nobody looks. `lock` is held while the shards change."""

    def __init__(self, clock: Clock, lock: AbstractContextManager[Any]) -> None:
        self.board, self._clock, self._lock = Board(), clock, lock
        self._watch = Watch(clock.monotonic, lock, WATCH_SECONDS)
        self._posted_at = self._looked_at = -math.inf
        self._post_seconds = 0.0
        self._totals = ResultTotals()

    def note_a_look(self) -> None:
        self._looked_at = self._clock.monotonic()

    @property
    def is_watched(self) -> bool:
        return self._clock.monotonic() - self._looked_at < WATCHED_SECONDS

    @property
    def is_due(self) -> bool:
        share = POST_SHARE_WHEN_WATCHED if self.is_watched else POST_SHARE
        return self._clock.monotonic() >= self._posted_at + max(POST_SECONDS, self._post_seconds / share)

    def make_due(self) -> None:
        self._posted_at = -math.inf

    def post(self, shards: list[Shard], are_all: bool) -> None:
        self._posted_at = self._clock.monotonic()
        watched: list[tuple[Shard, list[Overview]]] = []
        entries: list[Listed] = []
        for shard in shards:
            with self._lock:
                counted = overviews(shard)
                entries += self.entries_of(shard, counted)
            watched.append((shard, counted))
        self._watch.renew(watched)
        self.board = Board(
            entries=self.with_troubles(entries),
            complete_until_ms=complete_until_ms(shards),
            loaded=are_all,
            undeclared=tuple(each.text for each in self._watch.undeclared.values()),
            from_snapshot=any(shard.skims for shard in shards),
            was_watched=self.is_watched,
        )
        with self._lock:
            self._totals.keep_only(self.board.entries)
        for shard in shards:
            shard.catalog.edited.clear()
            with self._lock:  # The watch reads every history in turn. Only those in steady use stay unpacked.
                shard.counts.histories.put_away_idle()
        self._post_seconds = self._clock.monotonic() - self._posted_at

    def entries_of(self, shard: Shard, counted: list[Overview]) -> Iterator[Listed]:
        """Takes the shard's overviews. The lock must be held."""
        now_ms, until_ms = self._clock.now_ms(), shard.watermarks.complete_until()
        for whole in counted:
            campaign, notes = shard.catalog.campaigns[whole.name], shard.changes.notes.get(whole.name, [])
            basis, quiet_ms = basis_of(campaign, notes, now_ms), quiet_until_ms(shard, campaign, until_ms)
            overview = self._totals.put_into(whole, shard, now_ms)
            revision = overview.totals, basis, quiet_ms
            ended, was_reset = has_ended(campaign, now_ms), last_reset(notes) is not None
            yield Listed(overview, campaign.paused, len(campaign.spec.ads), basis, revision, ended, was_reset, until_ms)

    def with_troubles(self, entries: list[Listed]) -> dict[str, Listed]:
        """By name, the busiest first."""
        for entry in entries:
            entry.overview.troubles.extend(each.text for each in self._watch.by_campaign.get(entry.overview.name, ()))
        return {entry.overview.name: entry for entry in sorted(entries, key=lambda each: each.overview.busiest_first)}
