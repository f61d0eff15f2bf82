"""A shard's own time, by which ids are forgotten. It follows the journal's stamps, but never jumps with them."""

from consumer.journal.stored import Stored

LONGEST_STEP_MS = 60_000  # A working app writes every 5 s. A longer step is an outage or a wrong clock.
PATIENCE = 12  # After this many records in a row from far behind, it is the newest stamp that was wrong.


class SteadyClock(Stored):
    now: int = 0
    newest_stamp: int = 0
    behind: int = 0

    def tick(self, stamp: int) -> None:
        step = stamp - self.newest_stamp
        self.behind = self.behind + 1 if step < -LONGEST_STEP_MS else 0
        if 0 < step <= LONGEST_STEP_MS:
            self.now += step
        if step > 0 or self.behind >= PATIENCE:
            self.newest_stamp, self.behind = stamp, 0

    @property
    def latest(self) -> int:
        """For the record just seen. If its stamp could not move the clock, the clock may be up to a step slow."""
        return self.now + LONGEST_STEP_MS * bool(self.behind)

    def reading(self, time_ms: int) -> int:
        """For a time that is not after the newest stamp. It errs on the early side."""
        return self.now - (self.newest_stamp - time_ms)
