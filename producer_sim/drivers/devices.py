"""A world where the best ad depends on the device, played as a campaign."""

import secrets
from typing import Any

import numpy as np

from adbandit._kafka.api import Writer
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.settings import Settings
from producer_sim.drivers.ad_server import CAMPAIGN_PREFIX
from producer_sim.drivers.servers import Server

ADS = ["Get the app", "Free shipping", "Lookbook", "Newsletter"]
DEVICES, SHARES = ["mobile", "desktop", "tablet"], [0.5, 0.35, 0.15]
RATES = np.array([[0.08, 0.04, 0.04, 0.03], [0.03, 0.09, 0.05, 0.04], [0.04, 0.04, 0.1, 0.03]])  # By device and ad.
ROUNDS, BATCH = 30_000, 500


class Visitors:
    """One seed gives the same people, with the same readiness to click, with and without context."""

    def __init__(self, server: Server, with_context: bool, seed: int) -> None:
        self.campaign = f"{CAMPAIGN_PREFIX}devices-{secrets.token_hex(4)}"
        self.label = "with context" if with_context else "without context"
        self.spec = CampaignSpec(ads=ADS, context=["device"] * with_context, seed=seed)
        self.served, self.rounds, self.finished = 0, ROUNDS, False
        self.shown, self.clicks = np.zeros((2, *RATES.shape), np.int64)
        random = np.random.default_rng(seed)
        self._devices, self._reluctance = random.choice(len(DEVICES), ROUNDS, p=SHARES), random.random(ROUNDS)
        self._server = server

    def is_reflected_in(self, recommendation: dict[str, Any]) -> bool:
        return (recommendation["impressions"], recommendation["clicks"]) == (self.served, self.clicks.sum())

    def serve(self, recommendation: dict[str, Any], writer: Writer, settings: Settings) -> None:
        self.finished = self.served == self.rounds
        self._server.follow(recommendation, writer, settings)
        for number in range(self.served, min(self.served + BATCH, self.rounds)):
            device = self._devices[number]
            ad = ADS.index(self._server.show(self.campaign, number, {"device": DEVICES[device]}))
            self.shown[device, ad] += 1
            if self._reluctance[number] < RATES[device, ad]:
                self._server.click(self.campaign, number)
                self.clicks[device, ad] += 1
            self.served += 1
