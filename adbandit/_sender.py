"""Sends one topic's events from a background thread, through any outage, out of a bounded buffer.

A batch that Kafka has not confirmed is sent again. The workers drop the repeats.
"""

import atexit
import logging
import math
import os
import threading
import time
import weakref
from collections import deque
from contextlib import closing
from queue import SimpleQueue

from adbandit._child_exit import ChildExit
from adbandit._errors import Denied, Unavailable
from adbandit._kafka import Connection, connect
from adbandit._kafka.api import Cluster, Writer
from adbandit._retry import Backoff

log = logging.getLogger("adbandit")

BATCH_EVENTS = 2_000
GATHER_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 5
COMPLAIN_SECONDS = 10
FLUSH_SECONDS = 10
_open: "weakref.WeakSet[Sender]" = weakref.WeakSet()
_waited_at_exit = 0.0


def writer_for(cluster: Cluster, topic: str) -> Writer:
    if not cluster.describe([topic]):
        raise Unavailable(f"Topic {topic} does not exist.")
    cluster.close()
    return cluster.writer()


class Sender:
    """It connects with the first event, so a client that sends none needs no right to write.

    A signal handler may call `close` in the middle of `send`. So the lock and the queue are re-entrant, and the thread
    takes no lock: callers only add to the right of the buffer, and it alone takes from the left.
    """

    def __init__(self, connection: Connection, topic: str, max_events: int, max_bytes: float = math.inf) -> None:
        self._connection, self._topic = connection, topic
        self._max_events, self._max_bytes = max_events, max_bytes
        self._closed = False
        self._start_afresh()
        _open.add(self)

    def move_here(self) -> None:
        """After a fork, the parent sends what was buffered. The child must not use the parent's connections."""
        if not self.is_here:
            self._start_afresh()

    @property
    def is_here(self) -> bool:
        return self._process_id == os.getpid()

    def _start_afresh(self) -> None:
        self._process_id = os.getpid()
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._events: deque[bytes] = deque()  # Until Kafka has confirmed them.
        self._thread: threading.Thread | None = None
        self._cluster: Cluster | None = None
        self._complained_at = -float("inf")
        self._bytes_taken = self._bytes_confirmed = 0  # Two totals, so that only one thread changes each.
        self.confirmed = self.dropped = self._reported = 0
        self.denial: str | None = None  # What Kafka said when it last refused our login or our rights.

    @property
    def waiting(self) -> int:
        return len(self._events)

    def send(self, event: bytes) -> None:
        with self._lock:
            waiting_bytes = self._bytes_taken - self._bytes_confirmed
            taken = not self._closed and len(self._events) < self._max_events and waiting_bytes < self._max_bytes
            if taken:
                self._bytes_taken += len(event)
                self._events.append(event)
                if not self._thread:
                    self._start()
            else:
                self.dropped += 1
        if not taken:
            self._report_drops("the client is closed" if self._closed else "the buffer is full")
        elif self._wake.empty():
            self._wake.put(None)

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="adbandit-sender", daemon=True)
        try:
            _child_exit.prepare()
            self._thread.start()
        except (RuntimeError, OSError):  # It may have no more threads or files. The next event or `close` tries again.
            self._thread = None

    def flush(self, deadline: float) -> None:
        """Waits until Kafka has every event, or the monotonic clock reaches the deadline."""
        while self._events and self._thread and time.monotonic() < deadline:
            time.sleep(0.005)

    def close(self, deadline: float) -> None:
        _open.discard(self)
        with self._lock:
            self._closed, again = True, self._closed
            if self._events and not self._thread:
                self._start()
        self._wake.put(None)
        self.flush(deadline)
        self._stopping.set()
        self._wake.put(None)
        with self._lock:
            self.dropped += (left := len(self._events))
            self._events = deque()
        self._complained_at = -float("inf")
        self._report_drops("Kafka had not confirmed them when the client closed" if left else "the buffer was full")
        if self._thread and self._thread.is_alive() and not again:
            if left and (cluster := self._cluster):
                cluster.interrupt()
            self._thread.join(0.5 if left else FLUSH_SECONDS)

    def _report_drops(self, cause: str) -> None:
        if self.dropped > self._reported and time.monotonic() - self._complained_at > COMPLAIN_SECONDS:
            new, self._reported, self._complained_at = self.dropped - self._reported, self.dropped, time.monotonic()
            log.warning("Dropped %d events for %s, because %s.", new, self._topic, cause)

    def _run(self) -> None:
        backoff = Backoff(MAX_BACKOFF_SECONDS)
        while not self._stopping.is_set():
            try:
                with closing(connect(self._connection)) as self._cluster:
                    self._deliver(self._cluster, backoff)
            except Exception as error:  # Whatever it was, the ad server needs this thread to go on.
                if isinstance(error, Denied):
                    self.denial = str(error)
                if not self._stopping.is_set():
                    log.warning("%s Keeping %d events for %s, and trying again.", error, len(self._events), self._topic)
                self._stopping.wait(backoff.failed())

    def _deliver(self, cluster: Cluster, backoff: Backoff) -> None:
        with closing(writer_for(cluster, self._topic)) as writer:
            _flush_first_at_exit()
            while not self._stopping.is_set():
                events = self._events
                if not events:
                    self._wake.get()
                    continue
                if len(events) < BATCH_EVENTS:  # A round trip costs as much as hundreds of events.
                    self._stopping.wait(GATHER_SECONDS)
                batch = [events[at] for at in range(min(len(events), BATCH_EVENTS))]
                writer.send_all(self._topic, batch)
                writer.flush()
                self._bytes_confirmed += sum(map(len, batch))
                self.confirmed += len(batch)
                for _ in batch:
                    events.popleft()
                backoff.succeeded()
                self._report_drops("the buffer was full")


def _open_here() -> list[Sender]:
    """Any other was copied by a fork, and holds the parent's events."""
    return [sender for sender in list(_open) if sender.is_here]


def _flush_first_at_exit() -> None:
    """The last handler registered runs first, and each producer of kafka-python registers one that closes it."""
    atexit.unregister(_flush_before_producers)
    atexit.register(_flush_before_producers)


def _flush_before_producers() -> None:
    """It closes nothing, since the program's own exit handlers may still send."""
    global _waited_at_exit
    started = time.monotonic()
    for sender in _open_here():
        sender.flush(started + FLUSH_SECONDS - _waited_at_exit)
    _waited_at_exit += time.monotonic() - started


@atexit.register
def _flush_at_exit() -> None:
    deadline = time.monotonic() + FLUSH_SECONDS - _waited_at_exit
    for sender in _open_here():
        sender.close(deadline)


def _flush_in_child() -> None:
    """No later handler may run to report what is left."""
    _flush_before_producers()
    for sender in _open_here():
        if sender._events:
            sender.close(deadline=0)


_child_exit = ChildExit(_flush_in_child)
