"""Whether the time of day can be trusted with a step that cannot be taken back."""

from consumer.clock import Clock

LEAP_SECONDS = 60
# How long a clock must have run evenly. One that is wrong at boot is usually put right within seconds.
AFTER_START_SECONDS, AFTER_LEAP_SECONDS = 30, 3600


class ClockWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset_seconds = self._offset()
        self._distrust(AFTER_START_SECONDS)

    def has_leapt(self) -> bool:
        """Since it was last asked."""
        before, self._offset_seconds = self._offset_seconds, self._offset()
        has_leapt = abs(self._offset_seconds - before) > LEAP_SECONDS
        if has_leapt:
            self._distrust(AFTER_LEAP_SECONDS)
        return has_leapt

    def vouches(self, passed_ms: int) -> bool:
        """For a time that has passed by this clock. It holds at once if the clock ran evenly up to it."""
        return passed_ms > self._even_since_ms or self._clock.monotonic() >= self._trusted_from

    def _distrust(self, seconds: float) -> None:
        self._even_since_ms, self._trusted_from = self._clock.now_ms(), self._clock.monotonic() + seconds

    def _offset(self) -> float:
        return self._clock.now_ms() / 1000 - self._clock.monotonic()
