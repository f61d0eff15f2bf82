"""Tells from the times of a campaign's events whether their sender waits for our answers, and when it has stopped.

A replay sends nothing until a recommendation reflects its last event, so every answer that is held back stalls it. Real
traffic goes on regardless. The only way to tell them apart is to hold an answer back now and then. If the campaign
falls silent, it gets prompt answers for a while, and for longer each time. The silence is measured in the campaign's
own gaps between events, so a trial costs a replay a few rounds, however fast it runs.
"""

SILENT_GAPS = 6  # Random arrivals leave such a gap once in 400 times.
LONGEST_SILENCE_SECONDS = 30
REMEMBERED_GAPS = 16
FIRST_PROMPT_ANSWERS = 3  # They show its gaps.
FEWEST_PROMPT_ANSWERS, MOST_PROMPT_ANSWERS = 1, 1024  # Between two trials.
STREAM_ARRIVALS = 4  # So many during one wait are more than the parts of a batch.


class Rhythm:
    def __init__(self) -> None:
        self.heard_at: float | None = None
        self._gap_seconds, self._gaps = 0.0, 0
        self._prompt_answers = self._between_trials = FIRST_PROMPT_ANSWERS
        self._unanswered_arrivals = 0

    @property
    def silent_at(self) -> float:
        """If nothing has come by then, the sender has stopped or is waiting."""
        return (self.heard_at or 0) + min(SILENT_GAPS * self._gap_seconds, LONGEST_SILENCE_SECONDS)

    def note_arrival(self, now: float, without_waiting: bool) -> None:
        if self.heard_at is not None:
            self._gaps = min(self._gaps + 1, REMEMBERED_GAPS)
            gap_seconds = min(now - self.heard_at, LONGEST_SILENCE_SECONDS)
            self._gap_seconds += (gap_seconds - self._gap_seconds) / self._gaps
        self.heard_at = now
        if not without_waiting:
            self._unanswered_arrivals = 0
            return
        self._prompt_answers = 0
        self._unanswered_arrivals += 1
        if self._unanswered_arrivals >= STREAM_ARRIVALS:
            self._between_trials = FEWEST_PROMPT_ANSWERS

    def note_silence(self) -> None:
        self._prompt_answers = self._between_trials
        if SILENT_GAPS * self._gap_seconds < LONGEST_SILENCE_SECONDS:  # Otherwise the trial was cut short.
            self._between_trials = min(4 * self._between_trials, MOST_PROMPT_ANSWERS)

    def take_prompt_answer(self) -> bool:
        if not self._prompt_answers:
            return False
        self._prompt_answers -= 1
        return True
