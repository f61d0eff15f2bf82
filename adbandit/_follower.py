"""Reads the recommendations topic from its beginning and on, in a background thread, through any outage."""

import logging
import threading
import time
from contextlib import closing

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka import Connection, connect
from adbandit._kafka.api import Batch, Cluster, Partition, Topic
from adbandit._recommendations import Recommendations
from adbandit._retry import Backoff

log = logging.getLogger("adbandit")

LOOK_AROUND_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600  # After a longer one, Kafka may have dropped tombstones that it has yet to read.
MAX_BACKOFF_SECONDS = 5
STOP_SECONDS = 10  # Only a name lookup or a token request cannot be interrupted.


class Follower:
    """One thread's work. Another process needs another follower."""

    def __init__(self, connection: Connection, topic: str, recommendations: Recommendations) -> None:
        self._connection, self._topic, self._recommendations = connection, topic, recommendations
        self._stopping = threading.Event()
        self._cluster: Cluster | None = None
        self._backoff = Backoff(MAX_BACKOFF_SECONDS)
        self.settled = threading.Event()  # Set once the first attempt has reached the end, or has failed.
        self.refusal: AdbanditError | None = None  # The last failure that was no outage.
        self._thread = threading.Thread(target=self._run, name="adbandit-client", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        while self._thread.is_alive() and time.monotonic() < deadline:
            self._thread.join(0.05)
            if cluster := self._cluster:
                cluster.interrupt()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(connect(self._connection)) as self._cluster:
                    self._follow(self._cluster)
            except Exception as error:  # Whatever it was, the ad server needs this thread to go on.
                if not self._stopping.is_set():
                    self._report(error)
            self.settled.set()
            self._stopping.wait(self._backoff.failed())

    def _report(self, error: Exception) -> None:
        meanwhile = "Serving the last weights" if self._recommendations.ready else "Serving no ads"
        if isinstance(error, Unavailable | OSError):
            log.warning("%s %s, and trying again.", str(error), meanwhile)
            return
        if isinstance(error, AdbanditError):
            self.refusal = error
        else:
            self.refusal = AdbanditError(
                f"The {self._connection.client} client failed with {type(error).__name__}: {error}. "
                "Check client_options, and that `pip check` accepts the client's version."
            )
            self.refusal.__cause__ = error
        log.error("%s %s, and trying again.", str(self.refusal), meanwhile)

    def _follow(self, cluster: Cluster) -> None:
        topic = cluster.describe([self._topic]).get(self._topic)
        if not topic:
            raise Unavailable(f"Topic {self._topic} does not exist yet.")
        if not topic.led:
            raise Unavailable(f"Topic {self._topic} has no leader.")
        if topic.leaderless and not self._recommendations.ready:
            raise Unavailable(f"A partition of {self._topic} has no leader.")
        self._recommendations.begin_reading(topic.id)
        behind: dict[Partition, int] | None = cluster.end_offsets(topic.led)
        looked_at, polled_at = time.monotonic(), time.time()
        with closing(cluster.reader(cluster.start_offsets(topic.led))) as reader:
            while not self._stopping.is_set():
                if behind is not None and all(reader.position(partition) >= end for partition, end in behind.items()):
                    behind = None
                    self._backoff.succeeded()
                    self._recommendations.reach_end(of_all_partitions=not topic.leaderless)
                    self.settled.set()
                for batch in reader.poll(0.5):
                    self._take(batch)
                polled_before, polled_at = polled_at, time.time()  # That clock runs on while a machine is suspended.
                if polled_at - polled_before > LONGEST_PAUSE_SECONDS:
                    raise Unavailable(f"This process was paused, so it reads {self._topic} again.")
                if time.monotonic() - looked_at > LOOK_AROUND_SECONDS:
                    looked_at = time.monotonic()
                    self._look_around(cluster, topic)

    def _take(self, batch: Batch) -> None:
        for key, value in zip(batch.keys, batch.values, strict=True):
            if value:
                self._recommendations.accept(value, key)
            elif key and value is None:
                self._recommendations.remove(key.decode(errors="replace"))

    def _look_around(self, cluster: Cluster, topic: Topic) -> None:
        self._recommendations.shrink()
        self._recommendations.warn_if_stale()
        if cluster.describe([self._topic]).get(self._topic) != topic:
            raise Unavailable(f"Topic {self._topic} was re-created, or its partitions have changed.")
        if not topic.leaderless:
            self._recommendations.drop_abandoned()
