"""Decides whether intake writes at once or gathers more rows first.

A restore reads every journal record of the last window, so steady traffic must not become a record per event.
But waiting gains nothing when traffic is sparse, or when the sender waits for our answer. So intake tries
lingering now and then, and goes on with it for as long as events keep arriving meanwhile.

Watching them arrive takes several polls, and a poll costs the same however little it brings. So once traffic has proved
steady, most lingers are slept through.
"""

FULL_ROWS = 5_000
PLENTY_ROWS = 500  # No linger begins with so many.
WORTH_ROWS = 3  # Arriving in the second half of a linger.
WORTH_SHARE = 1 / 3  # The same, of plenty. Fewer are the tail of a large batch.
FIRST_TRIAL, LAST_TRIAL = 16, 1024  # Prompt writes between two trials, doubling while they fail.
MOST_UNWATCHED = 25  # Lingers in a row.


class Linger:
    def __init__(self, linger_seconds: float) -> None:
        self._linger = linger_seconds
        self._since: float | None = None
        self._rows_at_half_time = 0
        self._between_trials = self._until_trial = FIRST_TRIAL
        self._unwatched = self._next_unwatched = 0  # Lingers from this one on, and after the next that is worth it.

    @property
    def lingering(self) -> bool:
        return self._since is not None

    def seconds_unwatched(self, now: float) -> float:
        """For how long it has no need to hear of new rows."""
        return self._since + self._linger - now if self._unwatched and self._since is not None else 0

    def should_write(self, rows: int, now: float) -> bool:
        if self._since is None:
            if not rows or rows >= PLENTY_ROWS or not self._linger:
                return True
            if self._until_trial:
                self._until_trial -= 1
                return True
            self._since = now
        if rows >= FULL_ROWS or not (rows or self._unwatched):
            self._since, self._unwatched = None, 0
            return True
        if now - self._since <= self._linger / 2:
            self._rows_at_half_time = rows
        if now < self._since + self._linger:
            return False
        if self._unwatched:
            self._unwatched = self._unwatched - 1 if rows >= WORTH_ROWS else 0
        else:
            self._judge(rows)
        self._since = now if self._unwatched else None
        return True

    def _judge(self, rows: int) -> None:
        least_rows = WORTH_SHARE * rows if rows >= PLENTY_ROWS else WORTH_ROWS
        if rows - self._rows_at_half_time >= least_rows:
            self._between_trials = FIRST_TRIAL
            self._unwatched = self._next_unwatched
            self._next_unwatched = min(4 * self._next_unwatched + 1, MOST_UNWATCHED)
        else:
            self._until_trial, self._next_unwatched = self._between_trials, 0
            self._between_trials = min(2 * self._between_trials, LAST_TRIAL)
