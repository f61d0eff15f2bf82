"""Plays a file as a campaign: shows what the worker recommends, and sends the clicks that the file holds."""

import heapq
import math
from typing import Any

import numpy as np

from consumer.config.campaigns_file import CampaignSpec
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.drivers.player import Outbox, Player, Published, new_campaign
from producer_sim.worlds.arena import click_delays_ms
from producer_sim.worlds.underway import BATCH_MS, START_MS, WINDOW_MS


class Replay(Player):
    """One pass through a file, as a campaign of its own."""

    def __init__(self, matrix: Matrix, policy: str, batch: int, seed: int, click_delay_seconds: float = 0) -> None:
        spec = CampaignSpec(ads=matrix.ads, policy=policy, seed=seed)
        super().__init__(new_campaign(policy), policy, spec, rounds=len(matrix.cells))
        self._matrix, self._batch = matrix, batch
        self._random = np.random.default_rng(seed)
        self._click_delay_seconds, self._late_clicks = click_delay_seconds, 0
        self._underway: list[tuple[int, int, int, bool]] = []  # time, impression id, ad, is within the window

    def serve(self, recommendation: Published, outbox: Outbox) -> None:
        first, ads = self.served, self._matrix.ads
        rounds = self._matrix.cells[first : first + self._batch]
        if not len(rounds):
            self.finished = not self.send_clicks(math.inf, outbox)
            return
        weights = self.weights_in(recommendation)
        if self._batch == 1:
            choices = [ads.index(recommendation["ad"])]
        else:
            choices = self._random.choice(len(ads), len(rounds), p=weights).tolist()
        time_ms = START_MS + first // self._batch * BATCH_MS
        for choice in choices:
            self.show(choice, time_ms, outbox)
        self.send_clicks(time_ms + BATCH_MS, outbox)

    def show(self, choice: int, time_ms: int, outbox: Outbox) -> None:
        """Shows an ad to the next visitor in the file."""
        outbox.send("impressions", self.campaign, self.served, timestamp=time_ms, ad=self._matrix.ads[choice])
        if self._matrix.cells[self.served % self.rounds, choice]:
            delay_ms = int(click_delays_ms(self._random, self._click_delay_seconds, 1)[0])
            heapq.heappush(self._underway, (time_ms + delay_ms, self.served, choice, delay_ms <= WINDOW_MS))
        self.shown[choice] += 1
        self.served += 1

    @property
    def clicks_underway(self) -> bool:
        return bool(self._underway)

    def send_clicks(self, before_ms: float, outbox: Outbox) -> bool:
        """Returns whether the worker will count any of them."""
        counted = self.clicks.sum()
        while self._underway and self._underway[0][0] < before_ms:
            time_ms, number, choice, in_window = heapq.heappop(self._underway)
            outbox.send("clicks", self.campaign, number, timestamp=time_ms)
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
