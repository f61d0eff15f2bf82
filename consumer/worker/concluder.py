"""Ends campaigns, makes their results final and deletes them, each when its time has come."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from consumer.clock import Clock
from consumer.config.limits import NEVER
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.command import Command
from consumer.learner.commands.conclude import Conclude, Expire
from consumer.learner.shard import Shard
from consumer.results.conclusion import ended_case, ending_of
from consumer.results.quiet import quiet_until_ms
from consumer.results.sections.ending import closing_ms
from consumer.results.weights.allowances import USUAL_AGE_MS, Moment
from consumer.storage.link import Link
from consumer.worker.clock_watch import ClockWatch

# An ended campaign is looked at again after this share of the time since its end.
PAUSE_SHARE, SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS = 0.1, 2000, 600_000


@dataclass
class Appointment:
    shard: Shard
    due_ms: int = 0
    counts: object = None  # Those in its result, at the last look.
    counted_ms: int = 0  # When they were last seen to change.
    quiet_until_ms: int = 0
    last_change: object = None


class Concluder:
    def __init__(self, clock: Clock, lock: AbstractContextManager[Any]) -> None:
        self._clock, self._lock, self._watch = clock, lock, ClockWatch(clock)
        self.start_over()

    def start_over(self) -> None:
        """After an assignment."""
        self._known: set[Shard] = set()
        self._appointments: dict[str, Appointment] = {}
        self._next_ms = math.inf

    def step(self, link: Link, shards: list[Shard], budget_seconds: float) -> None:
        """`shards` have caught up. It must come before the publisher, which clears their lists of edits."""
        if self._watch.has_leapt():
            self.start_over()
        self._collect(shards)
        now_ms, deadline = self._clock.now_ms(), self._clock.monotonic() + budget_seconds
        if now_ms < self._next_ms:
            return
        due = sorted(
            (appointment.due_ms, name)
            for name, appointment in self._appointments.items()
            if appointment.due_ms <= now_ms
        )
        for _, name in due:
            appointment = self._appointments[name]
            campaign = appointment.shard.catalog.existing(name)
            if not campaign or appointment.shard not in shards:
                del self._appointments[name]
                self._known &= set(shards)
                continue
            if command := self._look(appointment, campaign, now_ms):
                link.send_to_shard(appointment.shard, command, now_ms)
            if appointment.due_ms == NEVER:
                del self._appointments[name]
            if self._clock.monotonic() > deadline:
                break
        link.writer.flush()
        self._next_ms = min((appointment.due_ms for appointment in self._appointments.values()), default=math.inf)

    def _collect(self, shards: list[Shard]) -> None:
        for shard in shards:
            catalog = shard.catalog
            for name in catalog.gone or ():
                self._appointments.pop(name, None)
            edited = [catalog.by_number[number] for number in catalog.edited]
            if shard not in self._known:
                self._known.add(shard)
                edited = list(catalog.campaigns.values())
            for campaign in edited:
                if campaign.spec.ends or campaign.ending or campaign.discarded_ms:
                    appointment = self._appointments.setdefault(campaign.name, Appointment(shard))
                    appointment.shard, appointment.due_ms, self._next_ms = shard, 0, 0
                else:
                    self._appointments.pop(campaign.name, None)

    def _look(self, appointment: Appointment, campaign: Campaign, now_ms: int) -> Command | None:
        """Also sets the time of the next look. A command that is lost is written again then."""
        end_ms, expiry_ms, soon_ms = campaign.end_ms, campaign.expiry_ms, now_ms + SHORTEST_PAUSE_MS
        if now_ms >= expiry_ms:
            appointment.due_ms = soon_ms
            return Expire(campaign=campaign.name, due_ms=expiry_ms) if self._watch.vouches(expiry_ms) else None
        if campaign.is_final or not campaign.declared:
            appointment.due_ms = expiry_ms
            return None
        if now_ms < end_ms:
            appointment.due_ms = min(end_ms, expiry_ms)
            is_far_off = end_ms - now_ms > 1000 * appointment.shard.catalog.counting.clock_tolerance_seconds
            return Conclude(campaign=campaign.name, ending=None) if campaign.ending and is_far_off else None
        appointment.due_ms = soon_ms
        moment = Moment(now_ms, appointment.shard.watermarks.complete_until())
        if moment.complete_until_ms < min(end_ms, now_ms - USUAL_AGE_MS):  # A backlog may hold another leader.
            return None
        return self._conclude(appointment, campaign, moment)

    def _conclude(self, appointment: Appointment, campaign: Campaign, moment: Moment) -> Conclude | None:
        shard, now_ms = appointment.shard, moment.now_ms
        with self._lock:
            counts, closes_ms = shard.counts.history(campaign).totals().tobytes(), closing_ms(shard, campaign)
            quiet_ms = quiet_until_ms(shard, campaign, moment.complete_until_ms)
        last_change = shard.changes.notes.get(campaign.name, [])[-1:]  # Such as the removal of its leader.
        seen = appointment.counts, appointment.quiet_until_ms, appointment.last_change
        has_news = (counts, quiet_ms, last_change) != seen
        if counts != appointment.counts:
            appointment.counted_ms = now_ms
        appointment.counts, appointment.quiet_until_ms, appointment.last_change = counts, quiet_ms, last_change
        # Events from before the end may still be coming long after it, as in a replay.
        final_ms = max(closes_ms, appointment.counted_ms + 1000 * shard.catalog.counting.grace_seconds)
        is_final = moment.complete_until_ms >= final_ms and self._watch.vouches(closes_ms)

        pause_ms = min(PAUSE_SHARE * (now_ms - campaign.end_ms), LONGEST_PAUSE_MS, final_ms - now_ms)
        appointment.due_ms = min(now_ms + max(int(pause_ms), SHORTEST_PAUSE_MS), campaign.expiry_ms)
        if campaign.ending and not (has_news or is_final):
            return None
        with self._lock:
            case = ended_case(shard, campaign, moment, is_final)
        ending = ending_of(case, campaign.end_ms, is_final)
        if campaign.ending and campaign.ending.leader == ending.leader and not is_final:
            return None
        return Conclude(campaign=campaign.name, ending=ending)
