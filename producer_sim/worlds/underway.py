"""Simulated time, and the clicks and orders that are on their way in it."""

import numpy as np

from consumer.config.campaigns_file import CampaignSpec
from policies.counts.evidence import Counts

# A seed gives the same history whenever and however fast it is played.
START_MS = 1_577_836_800_000  # 2020
BATCH_MS = 30_000
WINDOW_MS = CampaignSpec(ads=[]).window_seconds * 1000


def start_of(batch: int) -> int:
    return START_MS + batch * BATCH_MS


class Underway:
    """An event is a column: its ad, the time of its impression, its delay, and whatever else it carries."""

    def __init__(self, window_ms: float = WINDOW_MS) -> None:
        self._window_ms = window_ms
        self._events: Counts | None = None

    def pass_batch(self, batch: int, ads: Counts, delays_ms: Counts, *more: Counts) -> Counts:
        """Takes the events that a batch has set off, and returns all that arrive by its end, within the window."""
        new = np.array([ads, np.full(len(ads), start_of(batch)), delays_ms, *more], np.int64)
        new = new[:, new[2] <= self._window_ms]
        events = new if self._events is None else np.hstack([self._events, new])
        _, shown_ms, delays_ms, *_ = events
        has_arrived = shown_ms + delays_ms < start_of(batch + 1)
        self._events = events[:, ~has_arrived]
        return events[:, has_arrived]
