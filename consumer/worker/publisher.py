"""Publishes recommendations, within a time budget and in turn, so that no campaign starves."""

import math
from collections import OrderedDict
from contextlib import AbstractContextManager
from typing import Any

from pydantic_core import to_json

from adbandit._kafka.api import Writer
from consumer.clock import Clock, Every, iso_time
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.allowances import Moment
from consumer.results.recommendation import Decision, decide_or_fall_back
from consumer.worker.faults import Faults
from consumer.worker.tombstones import Tombstones

REPEAT_SECONDS = 30
# A busy campaign waits for a whole number of slices, so they are cut to divide the queue evenly.
SLICES_PER_ROUND = 3
LEAST_SLICE = 25  # campaigns


class Publisher:
    def __init__(self, topic: str, clock: Clock, lock: AbstractContextManager[Any], faults: Faults) -> None:
        """Reading a history brings it up to date, so that is done under the shards' lock."""
        self._topic, self._clock, self._lock = topic, clock, lock
        self._faults = faults
        self.tombstones = Tombstones(topic, clock)
        self.start_over()

    def start_over(self) -> None:
        """After an assignment, every campaign is published anew."""
        self._repeat = Every(self._clock, REPEAT_SECONDS)
        self._queue: OrderedDict[str, tuple[Shard, Campaign]] = OrderedDict()
        self._outdated: set[str] = set()
        self._known: set[Shard] = set()
        self._renewals: dict[str, tuple[int, Shard]] = {}  # When dates or caps call for a new decision.
        self._next_renewal_ms = math.inf
        self.latest: dict[str, Decision] = {}
        self.tombstones.start_over()

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self.tombstones.busy

    def publish(self, shards: list[Shard], writer: Writer, budget_seconds: float) -> None:
        """`shards` have caught up. At least one waiting campaign goes out, whatever the budget."""
        self._forget_deleted(shards)
        self.tombstones.write(shards, writer)
        self._collect(shards)
        deadline = self._clock.monotonic() + budget_seconds
        size = max(LEAST_SLICE, math.ceil(len(self._queue) / SLICES_PER_ROUND))
        messages: list[dict[str, Any]] = []
        while self._queue and len(messages) < size:
            name, (shard, campaign) = self._queue.popitem(last=False)
            if name in self._outdated:
                self._outdated.remove(name)
                self._decide(shard, campaign)
            messages.append({"campaign": name, **self.latest[name].as_message(), "sequence": shard.outline.sequence})
            if not campaign.declared:
                messages[-1]["retired"] = True
            if self._clock.monotonic() > deadline:
                break
        if messages:
            timestamp = iso_time(self._clock.now_ms())
            for message in messages:  # Together, so that they share a request.
                writer.send(self._topic, to_json(message | {"timestamp": timestamp}), message["campaign"].encode())
            writer.flush()
            self.tombstones.note_own(len(messages))

    def _forget_deleted(self, shards: list[Shard]) -> None:
        """A name that has been used again is queued anew, as a campaign that a command has changed."""
        for shard in shards:
            for name in shard.catalog.gone or ():
                for by_name in (self._queue, self._renewals, self.latest):
                    by_name.pop(name, None)
                self._outdated.discard(name)
                self._faults.forget(name)

    def _decide(self, shard: Shard, campaign: Campaign) -> None:
        moment = Moment(self._clock.now_ms(), shard.watermarks.complete_until())
        with self._lock:
            decision = self.latest[campaign.name] = decide_or_fall_back(shard.counts, campaign, moment)
        self._faults.note(campaign.name, "weights", decision.fault)
        self._renewals.pop(campaign.name, None)
        if campaign.declared and (renewal_ms := decision.renewal_ms):
            self._renewals[campaign.name] = renewal_ms, shard
            self._next_renewal_ms = min(self._next_renewal_ms, renewal_ms)

    def _collect_renewals(self, shards: list[Shard]) -> None:
        now_ms = self._clock.now_ms()
        if now_ms < self._next_renewal_ms:
            return
        for name, (renewal_ms, shard) in list(self._renewals.items()):
            if renewal_ms <= now_ms:
                del self._renewals[name]
                if shard in shards:
                    shard.counts.changed.add(shard.catalog.campaigns[name].number)
        self._next_renewal_ms = min((renewal_ms for renewal_ms, _ in self._renewals.values()), default=math.inf)

    def _collect(self, shards: list[Shard]) -> None:
        self._collect_renewals(shards)
        repeat = self._repeat.due()
        for shard in shards:
            catalog, changed = shard.catalog, shard.counts.changed
            if shard not in self._known:
                self._known.add(shard)
                # A worker may have stopped before it could tell clients of a prune.
                changed.update(campaign.number for campaign in catalog.campaigns.values())
            if repeat:
                self._queue.update((campaign.name, (shard, campaign)) for campaign in catalog.declared)
                # A renewal goes by the time of day, which may have been put back since.
                self._outdated.update(campaign.name for campaign in catalog.declared if campaign.spec.has_limits)
            for number in changed | catalog.edited:
                campaign = catalog.by_number[number]
                if campaign.deleted_at is None:
                    self._outdated.add(campaign.name)
                    self._queue[campaign.name] = shard, campaign
                    if number in catalog.edited:  # Someone is waiting to see their change take effect.
                        self._queue.move_to_end(campaign.name, last=False)
            changed.clear()
            catalog.edited.clear()
