"""The one source of time, so that tests can step it by hand."""

import math
import time
from datetime import UTC, datetime


def iso_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def monotonic(self) -> float:
        return time.monotonic()

    def thread_seconds(self) -> float:
        """The CPU time of the calling thread."""
        return time.thread_time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Every:
    """Comes due once per period, first after one period unless `at_once`."""

    def __init__(self, clock: Clock, seconds: float, at_once: bool = False) -> None:
        self._clock = clock
        self._seconds = seconds
        self._last = -math.inf if at_once else clock.monotonic()

    def due(self) -> bool:
        now = self._clock.monotonic()
        if now - self._last < self._seconds:
            return False
        self._last = now
        return True
