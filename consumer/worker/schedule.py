"""How a worker shares its time: how long a poll may wait, how long weights may take, and when chores are due."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

from adbandit._kafka.api import Batch, Member
from consumer.clock import Clock, Every

IDLE_POLL_SECONDS = 0.5
BUSY_POLL_SECONDS = 0.005
NAP_SECONDS, LONGEST_NAP_SECONDS = 0.04, 0.25
SURVEY_SECONDS = 5
COMMIT_SECONDS = 1
# The most time for computing weights in one step: a share of the step under a backlog, a fixed limit otherwise.
WEIGHTS_SHARE = 0.05
WEIGHTS_SECONDS = 0.1
BACKLOG_RECORDS = 5_000
# A fetch of large events holds too few to pay for a step, so a step takes several.
ENOUGH_RECORDS, MOST_POLLS, NEXT_FETCH_SECONDS = 40_000, 10, 0.02


class Pace(Enum):
    BUSY = auto()  # Other work is waiting.
    LINGERING = auto()  # Intake is gathering rows, and watches them arrive between short naps.
    SLEEPING = auto()  # It is gathering them unwatched.
    IDLE = auto()


class Schedule:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.survey = Every(clock, SURVEY_SECONDS)
        self.commit = Every(clock, COMMIT_SECONDS)
        self.look_for_campaigns = Every(clock, IDLE_POLL_SECONDS)
        self._records, self._began = 0, 0.0
        self._is_behind = False

    @property
    def backlog(self) -> bool:
        return self._is_behind or self._records >= BACKLOG_RECORDS

    def first_poll(self, member: Member, pace: Pace, spare_seconds: float) -> list[Batch]:
        """Begins a step. Nothing is due for `spare_seconds`, unless records come."""
        self._records, self._is_behind = 0, False
        if pace in (Pace.LINGERING, Pace.SLEEPING):
            self._clock.sleep(min(spare_seconds, LONGEST_NAP_SECONDS))
            wait_seconds = NAP_SECONDS / 4
        else:
            wait_seconds = min(max(spare_seconds, BUSY_POLL_SECONDS), IDLE_POLL_SECONDS)
        batches = self.poll(member, wait_seconds)
        self._began = self._clock.monotonic()
        return batches

    def poll(self, member: Member, seconds: float = BUSY_POLL_SECONDS) -> list[Batch]:
        batches = member.poll(seconds)
        self._records += sum(len(batch.offsets) for batch in batches)
        return batches

    def further_polls(self, member: Member, records_waiting: Callable[[], int]) -> Iterator[list[Batch]]:
        """For as long as Kafka has a backlog of input."""
        for _ in range(MOST_POLLS - 1):
            if self._records >= ENOUGH_RECORDS or records_waiting() < BACKLOG_RECORDS:
                return
            self._is_behind = True
            yield self.poll(member, NEXT_FETCH_SECONDS)

    def seconds_for_weights(self) -> float:
        return WEIGHTS_SHARE * (self._clock.monotonic() - self._began) if self.backlog else WEIGHTS_SECONDS
