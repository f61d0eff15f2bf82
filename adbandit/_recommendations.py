"""The current recommendation of each campaign, built from the records of their topic."""

import json
import logging
import math
import time
from datetime import datetime
from typing import NamedTuple

from adbandit._serving import Serving

log = logging.getLogger("adbandit")

STALE_SECONDS = 120  # Workers repeat every recommendation each 30 s.
ROLLBACK_SECONDS = 60


class Recommendation(NamedTuple):
    topic_id: str
    sequence: int
    published: float
    serving: Serving

    @classmethod
    def parse(cls, value: bytes, topic_id: str) -> "Recommendation":
        message = json.loads(value)
        published = datetime.fromisoformat(message["timestamp"]).timestamp()
        return cls(topic_id, int(message["sequence"]), published, Serving(message))

    def replaces(self, held: "Recommendation | None") -> bool:
        """A lower sequence is a stalled worker's last word, unless the higher one has stopped being repeated."""
        if held is None or held.topic_id != self.topic_id:
            return True
        return self.sequence >= held.sequence or self.published - held.published >= ROLLBACK_SECONDS


class Recommendations:
    """Each connection reads the topic from its beginning. What it reads is served only once it has reached the end.

    One thread writes. Any thread may read `served` and `ready`.
    """

    def __init__(self) -> None:
        self.served: dict[str, Recommendation] = {}
        self.ready = False
        self._warned_of_stale = False
        self.begin_reading("")

    def forget(self) -> None:
        self.ready = False
        self.served = {}

    def begin_reading(self, topic_id: str) -> None:
        self._topic_id = topic_id
        self._read: dict[str, Recommendation] = {}
        self._at_end = False
        self._first_published = math.inf

    def accept(self, value: bytes) -> None:
        try:
            new = Recommendation.parse(value, self._topic_id)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            log.warning("Skipping a record that is not a recommendation.")
            return
        self._first_published = min(self._first_published, new.published)
        _offer(self._read, new)
        if self._at_end:
            _offer(self.served, new)

    def reach_end(self) -> None:
        served = dict(self.served)
        for recommendation in self._read.values():
            _offer(served, recommendation)
        self.served = served
        self._at_end = True
        self.ready = True

    def drop_abandoned(self) -> None:
        """Drops what is left from a topic since re-created, once the workers have had time to publish it again."""
        last_published = max((each.published for each in self._read.values()), default=-math.inf)
        if self._at_end and last_published - self._first_published > STALE_SECONDS:
            self.served = {campaign: held for campaign, held in self.served.items() if campaign in self._read}

    def warn_if_stale(self) -> None:
        oldest = time.time() - STALE_SECONDS
        stale = [campaign for campaign, held in self.served.items() if held.serving.ads and held.published < oldest]
        if stale and not self._warned_of_stale:
            log.warning("%d recommendations are over %d s old, such as %r.", len(stale), STALE_SECONDS, stale[0])
        self._warned_of_stale = bool(stale)


def _offer(by_campaign: dict[str, Recommendation], new: Recommendation) -> None:
    campaign = new.serving.campaign
    if new.replaces(by_campaign.get(campaign)):
        by_campaign[campaign] = new
