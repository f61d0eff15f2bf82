"""A synthetic shop's campaigns for the live demo: three weeks of history at speed, then traffic without end."""

import random
import sys
from dataclasses import dataclass
from typing import Any

from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignSpec
from policies.counts.zone import DAY_MS
from producer_sim.drivers.devices import ADS, DEVICES, RATES, SHARES
from producer_sim.drivers.player import Chooser, Outbox, Player, Published

PAST_DAYS, BATCHES_A_DAY, PAST_BATCH, LIVE_BATCH, LIVE_PAUSE_SECONDS = 21, 2, 500, 20, 0.2
PAST_BATCHES, ORDERS_PER_CLICK = PAST_DAYS * BATCHES_A_DAY, 0.3


@dataclass(frozen=True)
class Offer:
    click_rates: list[float]  # By device.
    order_value: float = 0


WORLDS: dict[str, tuple[dict[str, Offer], dict[str, Any]]] = {
    "summer-sale": (
        {"Free shipping": Offer([0.12] * 3), "20% off": Offer([0.075] * 3), "New arrivals": Offer([0.055] * 3)},
        {"holdout": 0.2},
    ),
    "home-banner": (dict(zip(ADS, map(Offer, RATES.T.tolist()), strict=True)), {"context": ["device"]}),
    "checkout-offer": (
        {"Premium range": Offer([0.1] * 3, 60), "Bargain bin": Offer([0.15] * 3, 15)},
        {"reward": "revenue", "holdout": 0.2, "control": "Bargain bin"},
    ),
}


class Storefront(Player):
    def __init__(self, campaign: str, seed: int, clock: Clock) -> None:
        self._offers, options = WORLDS[campaign]
        spec = CampaignSpec(ads=list(self._offers), seed=seed, **options)
        super().__init__(campaign, campaign, spec, rounds=sys.maxsize)
        self._batches = 0
        self._clock, self._luck = clock, random.Random(f"{seed}/{campaign}")

    def serve(self, recommendation: Published, outbox: Outbox) -> None:
        to_go = max(0, PAST_BATCHES - self._batches)  # The batches of history that are still to be served.
        if not to_go:
            self._clock.sleep(LIVE_PAUSE_SECONDS)
        luck, time_ms = self._luck, self._clock.now_ms() - to_go * DAY_MS // BATCHES_A_DAY
        chooser = Chooser(recommendation)

        def send(topic: str, **fields: Any) -> None:
            outbox.send(topic, self.campaign, self.served, timestamp=time_ms, **fields)

        visits = round(PAST_BATCH * luck.uniform(0.8, 1.2)) if to_go else LIVE_BATCH
        for _ in range(visits):
            time_ms += DAY_MS // BATCHES_A_DAY // visits if to_go else 0
            [device] = luck.choices(range(len(DEVICES)), SHARES)
            context, visitor = {"device": DEVICES[device]}, f"{luck.getrandbits(64):x}"
            choice = chooser.choose(context, visitor)
            send("impressions", ad=choice.ad, holdout=choice.holdout, context=context, visitor=visitor)
            offer = self._offers[choice.ad]
            if luck.random() < offer.click_rates[device]:
                send("clicks")
                self.clicks[self.spec.ads.index(choice.ad)] += 1
                if offer.order_value and luck.random() < ORDERS_PER_CLICK:
                    value = f"{offer.order_value * luck.lognormvariate(0, 0.3):.2f}"
                    send("conversions", conversion_id=self.served, value=value, currency="EUR")
            self.served += 1
        self._batches += 1
