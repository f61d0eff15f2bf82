"""Keeps a client's threads running in whichever process uses it, since no thread survives a fork."""

import os
import threading
import time
import weakref
from collections.abc import Sequence

from adbandit import _uwsgi
from adbandit._follower import Follower
from adbandit._kafka import Connection
from adbandit._recommendations import Recommendations
from adbandit._sender import Sender

NO_PROCESS = -1
LOOK_AGAIN_SECONDS = 0.1
_open: "weakref.WeakSet[Background]" = weakref.WeakSet()


class Background:
    """Call `notice_fork` before each use of a sender, and before using the weights once `look_again_at` has passed."""

    def __init__(
        self, connection: Connection, topic: str, recommendations: Recommendations, senders: Sequence[Sender]
    ) -> None:
        self._connection, self._topic = connection, topic
        self._recommendations, self._senders = recommendations, senders
        self._locks: dict[int, threading.RLock] = {}  # One for each process, since a fork may copy a lock held.
        self._follower: Follower | None = Follower(connection, topic, recommendations)
        self._closed = False
        self.process_id = os.getpid()
        self.look_again_at = 0.0  # On the monotonic clock.
        _open.add(self)

    def wait_until_started(self, seconds: float) -> None:
        """Raises a failure that is no outage."""
        follower = self._follower
        assert follower
        follower.settled.wait(seconds)
        if follower.refusal and not self._recommendations.ready:
            self.close(time.monotonic())
            raise follower.refusal
        if _uwsgi.is_loader():
            follower.stop()
            self._follower, self.process_id = None, NO_PROCESS
            _uwsgi.call_in_each_worker(lambda: self._start_worker(seconds))

    def _start_worker(self, wait_seconds: float) -> None:
        self.move_here()
        if self._follower:
            self._follower.settled.wait(wait_seconds)

    def notice_fork(self) -> None:
        """A fork that is made outside Python runs none of its hooks."""
        if self.process_id == os.getpid():
            self.look_again_at = time.monotonic() + LOOK_AGAIN_SECONDS
        else:
            self.move_here()

    def move_here(self, keep_weights: bool = False) -> None:
        """Copied weights may be kept only if they were being followed until a moment ago."""
        here = os.getpid()
        with self._locks.setdefault(here, threading.RLock()):
            if self.process_id == here or _uwsgi.is_loader():
                return
            if not keep_weights:
                self._recommendations.forget()
            for sender in self._senders:
                sender.move_here()
            self._follower = None
            if not self._closed:
                self._follower = Follower(self._connection, self._topic, self._recommendations)
            self.process_id = here

    def close(self, deadline: float) -> None:
        self._closed = True
        _open.discard(self)
        self.move_here()
        for sender in self._senders:
            sender.close(deadline)
        if self._follower:
            self._follower.stop()


def _after_fork() -> None:
    for background in list(_open):
        background.move_here(keep_weights=background.process_id == os.getppid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
