"""Plays the ad server: shows what the worker recommends, and sends the clicks that the file holds."""

import heapq
import json
import math
import secrets
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np
from pydantic_core import to_json

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Writer
from adbandit._kafka.scan import scan
from consumer.admin.campaigns import commands as campaigns
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile, CampaignSpec
from consumer.config.settings import Settings
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.worlds.arena import BATCH_MS, START_MS, WINDOW_MS, click_delays_ms

CAMPAIGN_PREFIX = "replay-"
PATIENCE_SECONDS = 45  # Long enough for another worker to take over from one that died.
NO_WORKER = (
    f"No worker answered within {PATIENCE_SECONDS} s. Start `adbandit run` with the same --bootstrap-servers and "
    "--app-id, or use --in-process."
)
SAMPLED_RECORDS = 200


def send_event(
    writer: Writer, settings: Settings, campaign: str, number: int, time_ms: int, ad: str | None = None
) -> None:
    """An impression of the ad, or else a click."""
    event = {"impression_id": number, "campaign": campaign, "timestamp": time_ms}
    if ad is None:
        writer.send(settings.clicks_topic, to_json(event), campaign.encode())
    else:
        writer.send(settings.impressions_topic, to_json(event | {"ad": ad}), campaign.encode())


class Player(Protocol):
    """A campaign that is served in batches, each from a recommendation that reflects the one before."""

    campaign: str
    label: str
    spec: CampaignSpec
    served: int
    rounds: int
    finished: bool

    def is_reflected_in(self, recommendation: dict[str, Any]) -> bool: ...

    def serve(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None: ...


class Replay:
    """One pass through a file, as a campaign of its own."""

    def __init__(self, matrix: Matrix, policy: str, batch: int, seed: int, click_delay_seconds: float = 0) -> None:
        self.campaign = f"{CAMPAIGN_PREFIX}{policy}-{secrets.token_hex(4)}"
        self.spec = CampaignSpec(ads=matrix.ads, policy=policy, seed=seed)
        self.label, self.served = policy, 0
        self.shown, self.clicks = np.zeros((2, len(matrix.ads)), np.int64)
        self.rounds = len(matrix.cells)
        self.finished = False
        self._matrix, self._batch = matrix, batch
        self._random = np.random.default_rng(seed)
        self._click_delay_seconds, self._late_clicks = click_delay_seconds, 0
        self._underway: list[tuple[int, int, int, bool]] = []  # time, impression id, ad, is within the window

    def is_reflected_in(self, recommendation: dict[str, Any]) -> bool:
        return (recommendation["impressions"], recommendation["clicks"]) == (
            self.served,
            self.clicks.sum(),
        )

    def serve(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None:
        first, ads = self.served, self._matrix.ads
        rounds = self._matrix.cells[first : first + self._batch]
        if not len(rounds):
            self.finished = not self.send_clicks(math.inf, writer, settings)
            return
        if recommendation["ad"] is None:
            raise AdbanditError(f"Campaign {self.campaign} was paused, so the replay cannot go on.")
        if self._batch == 1:
            choices = [ads.index(recommendation["ad"])]
        else:
            weights = [recommendation["weights"].get(ad, 0) for ad in ads]
            choices = self._random.choice(len(ads), len(rounds), p=weights).tolist()
        time_ms = START_MS + first // self._batch * BATCH_MS
        for choice in choices:
            self.show(choice, time_ms, writer, settings)
        self.send_clicks(time_ms + BATCH_MS, writer, settings)

    def show(self, choice: int, time_ms: int, writer: Writer, settings: Settings) -> None:
        """Shows an ad to the next visitor in the file."""
        send_event(writer, settings, self.campaign, self.served, time_ms, self._matrix.ads[choice])
        if self._matrix.cells[self.served % self.rounds, choice]:
            delay_ms = int(click_delays_ms(self._random, self._click_delay_seconds, 1)[0])
            heapq.heappush(self._underway, (time_ms + delay_ms, self.served, choice, delay_ms <= WINDOW_MS))
        self.shown[choice] += 1
        self.served += 1

    @property
    def clicks_underway(self) -> bool:
        return bool(self._underway)

    def send_clicks(self, before_ms: float, writer: Writer, settings: Settings) -> bool:
        """Returns whether the worker will count any of them."""
        counted = self.clicks.sum()
        while self._underway and self._underway[0][0] < before_ms:
            time_ms, number, choice, in_window = heapq.heappop(self._underway)
            send_event(writer, settings, self.campaign, number, time_ms)
            self.clicks[choice] += in_window
            self._late_clicks += not in_window
        return bool(self.clicks.sum() > counted)

    def result(self) -> dict[str, Any]:
        shown = self.shown.tolist()
        counts = zip(self._matrix.ads, shown, self.clicks.tolist(), strict=True)
        return {
            "campaign": self.campaign,
            "policy": self.spec.policy,
            "seed": self.spec.seed,
            "batch": self._batch,
            "impressions": self.served,
            "clicks": int(self.clicks.sum()),
            "late_clicks": self._late_clicks,
            "ads": {ad: {"impressions": n, "clicks": k} for ad, n, k in counts},
        }


def play(cluster: Cluster, settings: Settings, replays: Sequence[Player], between_polls: Callable[[], object]) -> None:
    """Runs the replays side by side, each waiting for a recommendation that reflects its last batch."""
    clock, running = Clock(), {replay.campaign.encode(): replay for replay in replays}
    campaigns.apply(cluster, settings, CampaignsFile(campaigns={}), clock)
    topic = cluster.describe([settings.topic("recommendations")])[settings.topic("recommendations")]
    with (
        closing(cluster.reader(cluster.end_offsets(topic.partitions))) as reader,
        closing(cluster.writer()) as writer,
    ):
        campaigns.apply(cluster, settings, CampaignsFile(campaigns={r.campaign: r.spec for r in replays}), clock)
        deadline = clock.monotonic() + PATIENCE_SECONDS
        while not all(replay.finished for replay in replays):
            between_polls()
            for batch in reader.poll(0.5):
                for key, value in zip(batch.keys, batch.values, strict=True):
                    replay = running.get(key or b"")
                    if replay and value and replay.is_reflected_in(recommendation := json.loads(value)):
                        writer.flush()
                        replay.serve(recommendation, writer, settings)
                        deadline = clock.monotonic() + PATIENCE_SECONDS
            if clock.monotonic() > deadline:
                writer.flush()
                raise AdbanditError(NO_WORKER)
        writer.flush()


def refuse_real_traffic(cluster: Cluster, settings: Settings) -> None:
    """Looks at the oldest and newest records of every input partition."""
    partitions = [p for topic in cluster.describe(settings.input_topics).values() for p in topic.led]
    starts, ends = cluster.start_offsets(partitions), cluster.end_offsets(partitions)
    newest = {p: max(starts[p], ends[p] - SAMPLED_RECORDS) for p in partitions}
    oldest_end = {p: min(newest[p], starts[p] + SAMPLED_RECORDS) for p in partitions}
    ours = f'"campaign":"{CAMPAIGN_PREFIX}'.encode()
    for stretch in ((newest, ends), (starts, oldest_end)):
        for batches in scan(cluster, *stretch):
            for batch in batches:
                if not all(value and ours in value for value in batch.values):
                    raise AdbanditError(
                        f"Topic {batch.partition.topic} holds events that no replay sent, so it may be real "
                        "traffic. Use other topics (ADBANDIT_IMPRESSIONS_TOPIC, ADBANDIT_CLICKS_TOPIC), "
                        "or add --force."
                    )
