"""A world where the best ad depends on the device, played as a campaign."""

import numpy as np

from consumer.config.campaigns_file import CampaignSpec
from producer_sim.drivers.player import Outbox, Player, Published, new_campaign
from producer_sim.drivers.servers import Server

ADS = ["Get the app", "Free shipping", "Lookbook", "Newsletter"]
DEVICES, SHARES = ["mobile", "desktop", "tablet"], [0.5, 0.35, 0.15]
RATES = np.array([[0.08, 0.04, 0.04, 0.03], [0.03, 0.09, 0.05, 0.04], [0.04, 0.04, 0.1, 0.03]])  # By device and ad.
ROUNDS, BATCH = 30_000, 500


class Visitors(Player):
    """One seed gives the same people, with the same readiness to click, with and without context."""

    def __init__(self, server: Server, with_context: bool, seed: int) -> None:
        label = "with context" if with_context else "without context"
        spec = CampaignSpec(ads=ADS, context=["device"] if with_context else [], seed=seed)
        super().__init__(new_campaign("devices"), label, spec, ROUNDS, segments=(len(DEVICES),))
        random = np.random.default_rng(seed)
        self._devices, self._reluctance = random.choice(len(DEVICES), ROUNDS, p=SHARES), random.random(ROUNDS)
        self._server = server

    def serve(self, recommendation: Published, outbox: Outbox) -> None:
        self.finished = self.served == self.rounds
        self._server.follow(recommendation, outbox)
        for number in range(self.served, min(self.served + BATCH, self.rounds)):
            device = self._devices[number]
            ad = ADS.index(self._server.show(self.campaign, number, {"device": DEVICES[device]}))
            self.shown[device, ad] += 1
            if self._reluctance[number] < RATES[device, ad]:
                self._server.click(self.campaign, number)
                self.clicks[device, ad] += 1
            self.served += 1
