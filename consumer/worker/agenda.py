"""Which campaign's weights to compute next. docs/architecture.md explains the rule."""

import math
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from enum import IntEnum, auto

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.weights.movement import Tally, has_grown, has_moved
from consumer.worker.rhythm import Rhythm
from consumer.worker.time_share import TimeShare


class Reason(IntEnum):
    """Why a campaign's weights are due, with the weightiest first."""

    EDITED = auto()  # By a command.
    LIMITS = auto()  # A date, a lease or a cap.
    FIRST = auto()  # Since its shard was assigned.
    MOVED = auto()  # Its evidence has.
    AWAITED = auto()  # It is quiet, its traffic has stopped, or its sender waits for the answer.
    ROUTINE = auto()  # Its events have waited long enough.


# Of a core, while traffic flows. The other reasons have no limit.
SHARES = {Reason.MOVED: 0.1, Reason.AWAITED: 0.05, Reason.ROUTINE: 0.02}
OVERDUE_SHARE, OVERDUE_SECONDS = 0.12, 5  # A further share, for evidence that moved so long ago.
NEGLIGIBLE_SHARE = 0.02  # While an answer to every change would take less, none is held back.
ROUTINE_SECONDS = 20
LULL_SECONDS = 2
BATCH_SECONDS = 0.25  # The parts of one batch arrive within this.
QUIET_PER_SECOND = 5  # With fewer impressions, every click and order is answered.
CAP_STEP = 0.002  # Of what is left of a cap.
SWINGING_GROWTH = 0.01  # Of an ad's impressions, under a policy whose weights do not last.


@dataclass(eq=False)
class Served:
    """A campaign, with what was known when its weights were last computed, and what has happened since."""

    shard: Shard
    campaign: Campaign
    tally: Tally = field(default_factory=lambda: Tally([], [], [], []))
    cap_rooms: dict[int, float] = field(default_factory=dict)  # The impressions left, by place in the tally.
    decided_at: float = 0
    cost_seconds: float = 0
    reason: Reason | None = None
    waiting_since: float | None = None  # When the oldest event came that its weights lack.
    responses: int = 0  # Its clicks and orders, when it last changed.
    rhythm: Rhythm = field(default_factory=Rhythm)


class Agenda:
    def __init__(self, now: float) -> None:
        # With when each joined its queue.
        self._queues: dict[Reason, OrderedDict[Served, float]] = {reason: OrderedDict() for reason in Reason}
        self._turns = deque(reason for reason in Reason if reason is not Reason.EDITED)
        self._shares = {reason: TimeShare(share, now) for reason, share in SHARES.items()}
        self._overdue = TimeShare(OVERDUE_SHARE, now)
        self._negligible = TimeShare(NEGLIGIBLE_SHARE, now)
        self._held: dict[Served, None] = {}  # They become due when they fall silent.
        self._next_silence = math.inf  # None comes sooner.
        self._heard_at = -math.inf
        self._flows_until = -math.inf  # Traffic flows while events come for campaigns that we have not answered.

    @property
    def in_first_round(self) -> bool:
        return bool(self._queues[Reason.FIRST])

    def add(self, served: Served, reason: Reason, now: float) -> None:
        """It keeps a weightier reason that it has."""
        if reason is Reason.EDITED or served.reason is None or reason < served.reason:
            self.remove(served)
            served.reason = reason
            self._queues[reason][served] = now
        if reason is Reason.EDITED:  # Someone is waiting to see their change take effect.
            self._queues[reason].move_to_end(served, last=False)

    def remove(self, served: Served) -> None:
        self._held.pop(served, None)
        if served.reason:
            del self._queues[served.reason][served]
            served.reason = None

    def note_change(self, served: Served, now: float) -> None:
        if served.waiting_since is None:
            served.waiting_since = now
        waited_seconds = now - served.waiting_since
        without_waiting = waited_seconds > BATCH_SECONDS
        served.rhythm.note_arrival(now, without_waiting)
        self._heard_at = now
        self._negligible.spend(served.cost_seconds, now)
        if without_waiting:
            self._flows_until = now + LULL_SECONDS
            if served.reason is Reason.AWAITED:  # It was not, after all.
                self.remove(served)
        if served.reason and served.reason <= Reason.FIRST:
            return
        if reason := self._reason_to_answer(served, now):
            self.add(served, reason, now)
        elif served.reason in (None, Reason.ROUTINE):
            if waited_seconds >= ROUTINE_SECONDS:
                self.add(served, Reason.ROUTINE, now)
            self._held[served] = None
            self._next_silence = min(self._next_silence, served.rhythm.silent_at)

    def _reason_to_answer(self, served: Served, now: float) -> Reason | None:
        then, tally = served.tally, Tally.of(served.shard.counts, served.campaign)
        has_response, served.responses = tally.responses > served.responses, tally.responses
        for place, room in served.cap_rooms.items():
            if tally.impressions[place] - then.impressions[place] > CAP_STEP * room:
                return Reason.LIMITS
        if served.reason is Reason.MOVED or has_moved(then, tally):
            return Reason.MOVED
        if not served.campaign.policy.weights_last and has_grown(then, tally, SWINGING_GROWTH):
            return Reason.MOVED
        impressions = sum(tally.impressions) - sum(then.impressions)
        is_quiet = impressions <= QUIET_PER_SECOND * (now - served.decided_at + 1)
        if self._negligible.has_time(now) or (is_quiet and has_response) or served.rhythm.take_prompt_answer():
            return Reason.AWAITED
        return None

    def seconds_to_silence(self, now: float) -> float:
        """How long it may be until a campaign that is held back becomes due."""
        return min(self._next_silence, self._heard_at + LULL_SECONDS) - now if self._held else math.inf

    def release_the_silent(self, now: float) -> None:
        if self.seconds_to_silence(now) > 0:
            return
        is_lull = now >= self._heard_at + LULL_SECONDS
        for served in [each for each in self._held if is_lull or each.rhythm.silent_at <= now]:
            served.rhythm.note_silence()
            self.add(served, Reason.AWAITED, now)
        self._next_silence = min((each.rhythm.silent_at for each in self._held), default=math.inf)

    def has_work(self, now: float) -> bool:
        return any(self._may_serve(reason, now) for reason in Reason)

    def next(self, now: float) -> Served | None:
        """Commands go first. The other reasons take turns, so that none starves."""
        if edited := self._queues[Reason.EDITED]:
            return next(iter(edited))
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            if self._may_serve(self._turns[-1], now):
                return next(iter(self._queues[self._turns[-1]]))
        return None

    def _may_serve(self, reason: Reason, now: float) -> bool:
        if not self._queues[reason] or (reason is Reason.ROUTINE and self.in_first_round):
            return False
        share = self._share_for(reason, now)
        return not share or share.has_time(now)

    def _share_for(self, reason: Reason, now: float) -> TimeShare | None:
        """The one that pays for the first in that queue. None if there is no limit."""
        if now >= self._flows_until:
            return None
        if reason is Reason.MOVED and not self._shares[reason].has_time(now):
            queued_at = next(iter(self._queues[reason].values()))
            if now - queued_at > OVERDUE_SECONDS:
                return self._overdue
        return self._shares.get(reason)

    def note_decision(self, served: Served, cap_rooms: dict[int, float], cost_seconds: float, now: float) -> None:
        served.tally, served.cap_rooms = Tally.of(served.shard.counts, served.campaign), cap_rooms
        served.responses, served.waiting_since = served.tally.responses, None
        served.decided_at, served.cost_seconds = now, cost_seconds
        if served.reason and (share := self._share_for(served.reason, now)):
            share.spend(cost_seconds, now)
        self.remove(served)
