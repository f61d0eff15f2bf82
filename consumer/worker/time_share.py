"""A limit on the share of a worker's time that goes to one kind of work."""

SAVED_SECONDS = 5  # Its share of this much time can be saved up, or be owed.


class TimeShare:
    def __init__(self, share: float, now: float) -> None:
        self._share, self._most = share, share * SAVED_SECONDS
        self._seconds, self._as_of = self._most, now

    def has_time(self, now: float) -> bool:
        return self._left(now) > 0

    def spend(self, seconds: float, now: float) -> None:
        self._seconds, self._as_of = max(self._left(now) - seconds, -self._most), now

    def _left(self, now: float) -> float:
        return min(self._seconds + (now - self._as_of) * self._share, self._most)
