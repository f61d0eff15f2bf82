"""Takes events to one topic for callers who wait until Kafka has them. It keeps none for later."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from queue import SimpleQueue
from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka import Connection, connect
from adbandit._kafka.api import Cluster, Writer
from adbandit._retry import Backoff
from adbandit._sender import writer_for

log = logging.getLogger(__name__)

CONFIRM_SECONDS = 3
MAX_BACKOFF_SECONDS = 2
TOO_SLOW = f"Kafka did not confirm a write within {CONFIRM_SECONDS} s."


class Parcel(NamedTuple):
    events: list[bytes]
    outcome: Future[str | None]  # Why Kafka has not confirmed them, or None once it has.


class Courier:
    """It connects with the first events, so a server that gets none needs no right to write.

    Its thread writes all the parcels that are waiting together, so that they share one round trip.
    """

    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection, self._topic = connection, topic
        self._waiting: SimpleQueue[Parcel | None] = SimpleQueue()  # None only wakes the thread.
        self._in_hand: list[Parcel] = []
        self._thread: threading.Thread | None = None
        self._cluster: Cluster | None = None
        self._stopping = threading.Event()
        self._failure: str | None = None  # From a failure until the next connection.
        self._logged: str | None = None
        self._busy_since: float | None = None

    @property
    def trouble(self) -> str | None:
        """Why events would wait in vain now."""
        busy_since = self._busy_since
        is_stuck = busy_since is not None and time.monotonic() - busy_since >= CONFIRM_SECONDS
        return self._failure or (TOO_SLOW if is_stuck else None)

    async def deliver(self, events: list[bytes]) -> str | None:
        """None once Kafka has them all. Otherwise the cause, and Kafka may have any of them."""
        parcel = Parcel(events, Future())
        self._waiting.put(parcel)
        if not self._thread:
            self._busy_since = time.monotonic()
            thread = threading.Thread(target=self._run, name="adbandit-courier", daemon=True)
            thread.start()
            self._thread = thread
        try:
            async with asyncio.timeout(CONFIRM_SECONDS):
                return await asyncio.wrap_future(parcel.outcome)
        except TimeoutError:
            return TOO_SLOW

    def close(self) -> None:
        self._stopping.set()
        self._waiting.put(None)
        if self._thread:
            if self._busy_since is not None and self._cluster:
                self._cluster.interrupt()
            self._thread.join(0.5)

    def _run(self) -> None:
        backoff = Backoff(MAX_BACKOFF_SECONDS)
        while not self._stopping.is_set():
            try:
                with (
                    closing(connect(self._connection)) as self._cluster,
                    closing(writer_for(self._cluster, self._topic)) as writer,
                ):
                    self._failure = None
                    while not self._stopping.is_set():
                        self._write_waiting(writer)
                        backoff.succeeded()
            except Exception as error:  # Whatever it was, later callers need this thread to go on.
                self._fail(error)
                self._stopping.wait(backoff.failed())

    def _write_waiting(self, writer: Writer) -> None:
        self._busy_since = None
        self._take(self._waiting.get())
        self._busy_since = time.monotonic()
        self._take_the_rest()
        writer.send_all(self._topic, [event for parcel in self._in_hand for event in parcel.events])
        writer.flush()
        if self._in_hand:
            self._logged = None
        self._answer(None)

    def _fail(self, error: Exception) -> None:
        is_explained = isinstance(error, AdbanditError)
        self._failure = str(error) if is_explained else f"The Kafka client failed with {type(error).__name__}."
        if self._failure != self._logged and not self._stopping.is_set():
            log.warning("%s Refusing events for %s, and trying again.", error, self._topic)
            self._logged = self._failure
        self._take_the_rest()
        self._answer(self._failure)

    def _take(self, parcel: Parcel | None) -> None:
        """One whose caller has been refused meanwhile is not written."""
        if parcel and parcel.outcome.set_running_or_notify_cancel():
            self._in_hand.append(parcel)

    def _take_the_rest(self) -> None:
        for _ in range(self._waiting.qsize()):
            self._take(self._waiting.get())

    def _answer(self, failure: str | None) -> None:
        for parcel in self._in_hand:
            parcel.outcome.set_result(failure)
        self._in_hand = []
