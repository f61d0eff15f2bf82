"""Publishes recommendations: new ones as the agenda has them due, within a time budget, and repeats of the rest."""

import math
from collections import OrderedDict
from contextlib import AbstractContextManager
from typing import Any

from pydantic_core import to_json

from adbandit._kafka.api import Writer
from consumer.clock import Clock, iso_time
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import Decision, decide_or_fall_back
from consumer.worker.agenda import Agenda, Reason, Served
from consumer.worker.faults import Faults
from consumer.worker.tombstones import Tombstones

REPEAT_SECONDS = 27  # Readers are promised one in 30 s, and a step may be slow.
TOGETHER_SECONDS = 1  # Repeats that are due this soon go with one that is due now.
MOST_REPEATS = 500  # In one step.


class Publisher:
    def __init__(self, topic: str, clock: Clock, lock: AbstractContextManager[Any], faults: Faults) -> None:
        """Reading a history brings it up to date, so that is done under the shards' lock."""
        self._topic, self._clock, self._lock = topic, clock, lock
        self._faults = faults
        self.tombstones = Tombstones(topic, clock)
        self.start_over()

    def start_over(self) -> None:
        """After an assignment, every campaign is published anew."""
        self._agenda = Agenda(self._clock.monotonic())
        self._served: dict[str, Served] = {}
        self._known: set[Shard] = set()
        self._repeats: OrderedDict[str, float] = OrderedDict()  # When each is due, the soonest first.
        self._renewals: dict[str, int] = {}  # When dates or caps call for a new decision.
        self._next_renewal_ms = math.inf
        self.latest: dict[str, Decision] = {}
        self.tombstones.start_over()

    @property
    def busy(self) -> bool:
        now = self._clock.monotonic()
        return self._agenda.has_work(now) or self._next_repeat <= now or self.tombstones.busy

    @property
    def in_first_round(self) -> bool:
        """Whether some campaigns have yet to be published by this worker."""
        return self._agenda.in_first_round

    @property
    def idle_seconds(self) -> float:
        """How soon it must be called again, even if no event comes."""
        return self._agenda.seconds_to_silence(self._clock.monotonic())

    @property
    def _next_repeat(self) -> float:
        return next(iter(self._repeats.values()), math.inf)

    def publish(self, shards: list[Shard], writer: Writer, budget_seconds: float) -> None:
        """`shards` have caught up. At least one campaign that is due goes out, whatever the budget."""
        self._forget_deleted(shards)
        self.tombstones.write(shards, writer)
        now = self._clock.monotonic()
        self._collect(shards, now)
        repeated = self._due_repeats(now)
        decided = self._decide_some(now, now + budget_seconds)
        self._send(list(dict.fromkeys(decided + repeated)), writer, now)

    def _forget_deleted(self, shards: list[Shard]) -> None:
        """A name that has been used again is queued anew, as a campaign that a command has changed."""
        for shard in shards:
            for name in shard.catalog.gone or ():
                if served := self._served.pop(name, None):
                    self._agenda.remove(served)
                for by_name in (self._repeats, self._renewals, self.latest):
                    by_name.pop(name, None)
                self._faults.forget(name)

    def _collect(self, shards: list[Shard], now: float) -> None:
        self._collect_new_shards(shards, now)
        self._collect_renewals(now)
        for shard in shards:
            catalog, changed = shard.catalog, shard.counts.changed
            for number in changed | catalog.edited:
                campaign = catalog.by_number[number]
                if campaign.deleted_at is not None:
                    continue
                served = self._served_as(shard, campaign, now)
                if number in catalog.edited:
                    self._agenda.add(served, Reason.EDITED, now)
                else:
                    self._agenda.note_change(served, now)
            changed.clear()
            catalog.edited.clear()
        self._agenda.release_the_silent(now)

    def _collect_new_shards(self, shards: list[Shard], now: float) -> None:
        """Also their retired campaigns, since a worker may have stopped before it could tell clients of a prune."""
        for shard in shards:
            if shard in self._known:
                continue
            self._known.add(shard)
            recent = shard.counts.by_campaign["recent"]
            for campaign in sorted(shard.catalog.campaigns.values(), key=lambda each: -recent[each.number]):
                if campaign.deleted_at is not None:
                    continue
                served = self._served_as(shard, campaign, now)
                if any(limits.counts_impressions for limits in campaign.spec.limits.values()):
                    self._agenda.add(served, Reason.LIMITS, now)  # Its leases are running out.

    def _served_as(self, shard: Shard, campaign: Campaign, now: float) -> Served:
        """One that is new to the publisher is queued for its first weights."""
        if not (served := self._served.get(campaign.name)):
            served = self._served[campaign.name] = Served(shard, campaign)
            self._agenda.add(served, Reason.FIRST, now)
        served.campaign = campaign
        return served

    def _collect_renewals(self, now: float) -> None:
        now_ms = self._clock.now_ms()
        if now_ms < self._next_renewal_ms:
            return
        for name in [name for name, renewal_ms in self._renewals.items() if renewal_ms <= now_ms]:
            del self._renewals[name]
            self._agenda.add(self._served[name], Reason.LIMITS, now)
        self._next_renewal_ms = min(self._renewals.values(), default=math.inf)

    def _due_repeats(self, now: float) -> list[Served]:
        due: list[Served] = []
        if self._next_repeat > now:
            return due
        while self._next_repeat <= now + TOGETHER_SECONDS and len(due) < MOST_REPEATS:
            name, _ = self._repeats.popitem(last=False)
            served, allowances = self._served[name], self.latest[name].allowances
            if allowances and not allowances.hold_good_at(self._clock.now_ms()):
                self._agenda.add(served, Reason.LIMITS, now)
            if served.reason is not Reason.EDITED:  # Its sequence would say that it reflects the command.
                due.append(served)
        return due

    def _decide_some(self, now: float, deadline: float) -> list[Served]:
        decided = []
        while served := self._agenda.next(now):
            cpu_before = self._clock.thread_seconds()
            decision = self._decide(served.shard, served.campaign)
            cost_seconds, now = self._clock.thread_seconds() - cpu_before, self._clock.monotonic()
            self._agenda.note_decision(served, _cap_rooms(served.campaign, decision), cost_seconds, now)
            decided.append(served)
            if now > deadline:
                break
        return decided

    def _decide(self, shard: Shard, campaign: Campaign) -> Decision:
        moment = Moment(self._clock.now_ms(), shard.watermarks.complete_until())
        with self._lock:
            decision = self.latest[campaign.name] = decide_or_fall_back(shard.counts, campaign, moment)
        self._faults.note(campaign.name, "weights", decision.fault)
        self._renewals.pop(campaign.name, None)
        if campaign.declared and (renewal_ms := decision.renewal_ms):
            self._renewals[campaign.name] = renewal_ms
            self._next_renewal_ms = min(self._next_renewal_ms, renewal_ms)
        return decision

    def _send(self, campaigns: list[Served], writer: Writer, now: float) -> None:
        if not campaigns:
            return
        timestamp = iso_time(self._clock.now_ms())
        for served in campaigns:  # Together, so that they share a request.
            name = served.campaign.name
            message = {"campaign": name, **self.latest[name].as_message(), "sequence": served.shard.outline.sequence}
            self._repeats.pop(name, None)
            if served.campaign.declared:
                self._repeats[name] = now + REPEAT_SECONDS
            else:
                message["retired"] = True
            writer.send(self._topic, to_json(message | {"timestamp": timestamp}), name.encode())
        writer.flush()
        self.tombstones.note_own(len(campaigns))


def _cap_rooms(campaign: Campaign, decision: Decision) -> dict[int, float]:
    """By place among the campaign's ads."""
    if not decision.allowances:
        return {}
    by_ad = decision.allowances.by_ad
    rooms = ((place, by_ad[ad].room) for place, ad in enumerate(campaign.spec.ads) if ad in by_ad)
    return {place: room for place, room in rooms if room is not None and room > 0}
