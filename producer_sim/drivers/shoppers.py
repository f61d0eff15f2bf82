"""A world in which clicks lead to late orders, played as a campaign."""

import heapq
import math
from typing import Any

import numpy as np

from adbandit._money import MICROS, as_decimal
from consumer.config.campaigns_file import CampaignSpec
from producer_sim.drivers.player import Outbox, Player, Published, new_campaign
from producer_sim.worlds.shops import Shop
from producer_sim.worlds.underway import BATCH_MS, START_MS

CENT = MICROS // 100


class Shoppers(Player):
    def __init__(self, world: Shop, policy: str, reward: str, seed: int, rounds: int) -> None:
        self.ads = [f"Ad {n + 1}" for n in range(len(world.click_rates))]
        spec = CampaignSpec(ads=self.ads, policy=policy, reward=reward, seed=seed)
        super().__init__(new_campaign(policy), policy, spec, rounds)
        self.conversions, self.micros = np.zeros((2, len(self.ads)), np.int64)
        self._world, self._random = world, np.random.default_rng(seed)
        self._underway: list[tuple[int, int, int, int]] = []  # time, impression id, ad, millionths
        self._after_the_end = 0

    def serve(self, recommendation: Published, outbox: Outbox) -> None:
        if self.served == self.rounds:
            self._after_the_end += len(self._underway)
            self._send_orders(math.inf, outbox)
            self.finished = True
            return
        world, random, first = self._world, self._random, self.served
        time_ms, size = START_MS + first // world.batch * BATCH_MS, min(world.batch, self.rounds - first)
        weights = np.array(self.weights_in(recommendation))
        choices = random.choice(len(self.ads), size, p=weights / weights.sum())
        clicked = random.random(size) < world.click_rates[choices]
        for at in np.flatnonzero(clicked & (random.random(size) < world.conversions_per_click[choices])).tolist():
            value = world.mean_values[choices[at]] * random.lognormal(-(world.value_sigma**2) / 2, world.value_sigma)
            delay_ms = int(BATCH_MS * world.delay_batches * random.lognormal(0, 1))
            due_ms = time_ms + min(delay_ms, 1000 * self.spec.conversion_window_seconds)
            heapq.heappush(self._underway, (due_ms, first + at, int(choices[at]), round(100 * value) * CENT))
        self._send_orders(time_ms + BATCH_MS, outbox)
        for number, choice in enumerate(choices.tolist(), first):
            outbox.send("impressions", self.campaign, number, timestamp=time_ms, ad=self.ads[choice])
        for at in np.flatnonzero(clicked).tolist():
            outbox.send("clicks", self.campaign, first + at, timestamp=time_ms)
        np.add.at(self.shown, choices, 1)
        np.add.at(self.clicks, choices, clicked)
        self.served += size

    def _send_orders(self, before_ms: float, outbox: Outbox) -> None:
        while self._underway and self._underway[0][0] < before_ms:
            time_ms, number, ad, micros = heapq.heappop(self._underway)
            order = {"conversion_id": f"order-{number}", "value": str(as_decimal(micros))}
            outbox.send("conversions", self.campaign, number, timestamp=time_ms, **order)
            self.conversions[ad] += 1
            self.micros[ad] += micros

    def is_counted_in(self, status: dict[str, Any]) -> bool:
        """Whether `status --json` has each ad's orders and revenue as they were sent."""
        counted = status["campaigns"].get(self.campaign, {}).get("ads", {})
        sent = self.result()["ads"].items()
        return all(counted.get(ad, {}).get(key) == row[key] for ad, row in sent for key in ("conversions", "revenue"))

    def result(self) -> dict[str, Any]:
        worth = self._world.rates("revenue")
        columns = (self.shown, self.clicks, self.conversions, self.micros / MICROS, worth)
        keys = ("impressions", "clicks", "conversions", "revenue", "true_revenue_per_impression")
        return {
            "campaign": self.campaign,
            "policy": self.spec.policy,
            "reward": self.spec.reward,
            "seed": self.spec.seed,
            "batch": self._world.batch,
            "impressions": self.served,
            "clicks": int(self.clicks.sum()),
            "conversions": int(self.conversions.sum()),
            "conversions_after_the_end": self._after_the_end,
            "revenue": int(self.micros.sum()) / MICROS,
            "expected_revenue": {
                "as_served": float(self.shown @ worth),
                "even_split": float(self.served * worth.mean()),
                "best_ad": float(self.served * worth.max()),
            },
            "best_ad": self.ads[worth.argmax()],
            "most_clicked_ad": self.ads[self._world.click_rates.argmax()],
            "ads": {
                ad: {key: column[at].item() for key, column in zip(keys, columns, strict=True)}
                for at, ad in enumerate(self.ads)
            },
        }
