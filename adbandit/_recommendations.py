"""The current recommendation of each campaign, built from the records of their topic."""

import json
import logging
import math
import time
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from adbandit._serving import Serving

log = logging.getLogger("adbandit")

STALE_SECONDS = 120  # Workers repeat every recommendation each 30 s.
ROLLBACK_SECONDS = 60
MOST_DELETED = 200  # So many of the latest deletes are remembered, against a stalled worker's last word.
MOST_UNPARSED = 5  # For each campaign. Some may turn out to be no recommendations.


class Recommendation(NamedTuple):
    topic_id: str
    sequence: int
    published: float
    serving: Serving
    retired: bool = False
    deleted: bool = False

    @classmethod
    def parse(cls, value: bytes, topic_id: str) -> "Recommendation":
        message = json.loads(value)
        published = datetime.fromisoformat(message["timestamp"]).timestamp()
        retired, deleted = message.get("retired") is True, message.get("deleted") is True
        return cls(topic_id, int(message["sequence"]), published, Serving(message), retired, deleted)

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
        self._unparsed: dict[str, list[bytes]] = {}  # By campaign, its last records.
        self._deleted: dict[str, Recommendation] = {}  # The last of each, the earliest first.
        self._outdated: set[str] = set()  # Those served that it has seen deleted, before it reached the end.
        self._removals = 0
        self._at_end = False
        self._first_published = math.inf

    def accept(self, value: bytes, key: bytes | None = None) -> None:
        """The topic holds many outdated records of each campaign, so none is parsed before the end is reached."""
        if key and not self._at_end:
            values = self._unparsed.setdefault(key.decode(errors="replace"), [])
            values.append(value)
            del values[:-MOST_UNPARSED]
        elif new := self._parse(value):
            self._enter(new)

    def _parse(self, value: bytes) -> Recommendation | None:
        try:
            return Recommendation.parse(value, self._topic_id)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            log.warning("Skipping a record that is not a recommendation.")
            return None

    def _enter_unparsed(self, campaign: str) -> None:
        """Its last two, since the very last may be a stalled worker's."""
        newest_first = filter(None, map(self._parse, reversed(self._unparsed.pop(campaign, []))))
        for recommendation in reversed(list(islice(newest_first, 2))):
            self._enter(recommendation)

    def _enter(self, new: Recommendation) -> None:
        self._first_published = min(self._first_published, new.published)
        campaign = new.serving.campaign
        if not new.replaces(self._read.get(campaign) or self._deleted.get(campaign)):
            return
        self._deleted.pop(campaign, None)
        if new.deleted:
            self.remove(campaign)
            self._deleted[campaign] = new
            if len(self._deleted) > MOST_DELETED:
                del self._deleted[next(iter(self._deleted))]
            return
        self._read[campaign] = new
        if self._at_end:
            _offer(self.served, new)

    def remove(self, campaign: str) -> None:
        """For a tombstone."""
        self._enter_unparsed(campaign)  # Its delete is remembered.
        self._removals += 1
        self._read.pop(campaign, None)
        if self._at_end:
            self.served.pop(campaign, None)
        elif campaign in self.served:
            self._outdated.add(campaign)

    def reach_end(self, of_all_partitions: bool) -> None:
        """A campaign that the same topic no longer has was deleted, and Kafka has since dropped its tombstone."""
        for campaign in list(self._unparsed):
            self._enter_unparsed(campaign)
        self._unparsed = {}
        served = {}
        for campaign, held in self.served.items():
            would_be_read = of_all_partitions and self._topic_id and held.topic_id == self._topic_id
            if campaign not in self._outdated and (campaign in self._read or not would_be_read):
                served[campaign] = held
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

    def shrink(self) -> None:
        """A dictionary keeps the room of the keys that it has lost."""
        if self._removals > len(self._read):
            self._read, self.served, self._removals = dict(self._read.items()), dict(self.served.items()), 0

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
