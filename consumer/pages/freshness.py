"""How far a live page can be trusted, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from consumer.pages.formats import age

STALE_SECONDS = 120


def age_seconds(complete_until_ms: int, now_ms: int) -> float | None:
    """Of counts that are complete until then. None if that is not known."""
    return max(0, now_ms - complete_until_ms) / 1000 if complete_until_ms else None


class Notice(NamedTuple):
    title: str
    text: str


@dataclass(frozen=True)
class Freshness:
    app_id: str
    now_ms: int
    complete_until_ms: int  # 0 if that is not known yet.
    loaded: bool  # Whether every shard is there.
    workers: int | None  # None if that is not known.
    problem: Notice | None
    from_snapshot: bool = False  # Whether some of the counts are only as new as a snapshot.

    @property
    def age_seconds(self) -> float | None:
        return age_seconds(self.complete_until_ms, self.now_ms)

    def notices(self) -> Iterator[Notice]:
        if self.problem:
            yield self.problem
        elif not self.loaded:
            yield Notice("Loading", "The campaigns are being read from Kafka. They appear here as they arrive.")
        elif self.workers == 0:
            text = "Nothing new is counted until `adbandit run` is started. Meanwhile, events wait in Kafka."
            yield Notice("No worker is running", text)
        elif self.from_snapshot and (self.age_seconds is None or self.age_seconds > STALE_SECONDS):
            text = (
                "There are too many events to follow here, so the counts stand still until a worker saves newer ones. "
                "Changes to campaigns show at once. `adbandit status` says whether the workers are behind."
            )
            yield Notice("The counts are waiting for a snapshot", text)
        elif self.age_seconds is None:
            yield Notice("The counts are not complete", "No worker has read to the end of the input yet.")
        elif self.age_seconds > STALE_SECONDS:
            text = f"The events of the last {age(self.age_seconds)} are not all counted. `adbandit status` says more."
            yield Notice("The counts are behind", text)
