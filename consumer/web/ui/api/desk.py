"""Hands the requests' work with Kafka to one thread, which takes all that are waiting together."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster
from consumer.clock import Clock
from consumer.web.http.errors import ApiError
from consumer.web.ui.api.line import Line

log = logging.getLogger(__name__)

SILENCE_SECONDS = 5  # The Kafka clients would take up to 30 s to give up.
LOOK_SECONDS, IDLE_SECONDS = 0.1, 1
MOST_AT_ONCE = 500

Wish = TypeVar("Wish")


class Errand(Generic[Wish]):
    def __init__(self, wish: Wish) -> None:
        self.wish = wish
        self.outcome: Future[Any] = Future()

    def begin(self) -> bool:
        """False if its caller has been told that it failed. It must then be left undone."""
        return self.outcome.running() or (not self.outcome.done() and self.outcome.set_running_or_notify_cancel())

    def fail(self, error: Exception) -> None:
        if self.begin():
            self.outcome.set_exception(error)


class Desk(Generic[Wish]):
    """One thread steps it, and the event loop asks it."""

    def __init__(self, connect: Callable[[], Cluster], clock: Clock) -> None:
        self.line, self.clock = Line(connect, clock), clock
        self.has_failed = False  # Whether its last step did.
        self.is_working = False
        self._waiting: SimpleQueue[Errand[Wish]] = SimpleQueue()

    def work(self, errands: list[Errand[Wish]]) -> None:
        """Gives each its outcome. It is also called with none, when the desk is idle."""
        raise NotImplementedError

    def hang_up(self) -> None:
        self.line.close()

    def unavailable(self, cause: str, has_begun: bool) -> ApiError:
        return ApiError(503, "unavailable", cause)

    async def ask(self, wish: Wish) -> Any:
        """Waits for as long as Kafka keeps answering, since another change may hold the lock."""
        errand = Errand(wish)
        if not self._kafka_is_silent():
            self._waiting.put(errand)
            outcome = asyncio.wrap_future(errand.outcome)
            outcome.add_done_callback(lambda done: done.cancelled() or done.exception())  # Nobody may be left to look.
            while not (outcome.done() or self._kafka_is_silent()):
                await asyncio.wait([outcome], timeout=LOOK_SECONDS)
        has_begun = not errand.outcome.cancel()
        if has_begun and errand.outcome.done():
            return errand.outcome.result()
        raise self.unavailable(f"Kafka has not answered for {SILENCE_SECONDS} s.", has_begun)

    def step(self, idle_seconds: float = IDLE_SECONDS) -> float:
        """It waits for errands itself, so no time needs to pass before the next step."""
        errands = self._take(idle_seconds)
        if not self.has_failed:
            self.line.note_answer()  # Nothing was asked meanwhile, so that was no silence.
        self.is_working = True
        try:
            self.work(errands)
            self.has_failed = False
        except Exception as error:  # Whatever it was, later requests need this thread to go on.
            self.has_failed = True
            self._fail(errands, error)
            with suppress(AdbanditError):
                self.hang_up()
        self.is_working = False
        return 0

    def _kafka_is_silent(self) -> bool:
        return self.is_working and self.clock.monotonic() - self.line.heard_at > SILENCE_SECONDS

    def _take(self, idle_seconds: float) -> list[Errand[Wish]]:
        errands = []
        with suppress(Empty):
            errands.append(self._waiting.get(timeout=idle_seconds))
            while len(errands) < MOST_AT_ONCE:
                errands.append(self._waiting.get_nowait())
        return errands

    def _fail(self, errands: list[Errand[Wish]], error: Exception) -> None:
        if not isinstance(error, Unavailable):
            self.line.note_answer()
        if not isinstance(error, AdbanditError):
            log.error("The campaigns API failed.", exc_info=error)
        for errand in errands:
            if isinstance(error, AdbanditError):
                errand.fail(self.unavailable(str(error), has_begun=errand.outcome.running()))
            else:
                errand.fail(ApiError(500, "failed", "The request failed. The log of `adbandit ui` says why."))
