"""A campaign whose ads come and go, played into a shard's counts a day at a time."""

from dataclasses import dataclass

import numpy as np

from consumer.admin.status.read import case_of
from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.feature import Feature
from consumer.learner.commands.declare import Declare
from consumer.learner.counts.histories import Shown
from consumer.learner.counts.restricted import Bit
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from policies.counts.orders import Orders
from policies.counts.parts.segments import PLACES
from policies.counts.tags import FIRST_VIEW, TRACKED, group_of, tag
from policies.counts.zone import DAY_MS, HOUR_MS
from tests.support.rigs import T0
from tests.worlds.audiences import MIXES

NAME, RATE, ORDER_RATE = "summer", 0.03, 0.1
START_MS = T0 // DAY_MS * DAY_MS + 9 * HOUR_MS + 20 * 60_000  # The ads are replaced at this time of day.
RESTRICTED = 2  # So many ads are for half of the visitors, in a world with lists.


@dataclass(frozen=True)
class Churn:
    live: int = 20
    replaced: int = 20  # Each day.
    stock: int = 10**6  # After so many ads, the first ones return.
    days: int = 365
    per_hour: int = 400  # On average. Both the traffic and the rates follow the time of day.
    features: int = 3
    spread: float = 0.3  # Of the ads' log rates,
    by_segment: float = 0  # and of what the first feature adds to those.
    revenue: bool = False
    visitors: bool = False  # With the probabilities too.
    lists: bool = False
    control: bool = False  # An ad that stays.


class Churning:
    """The ads are drawn by their clicks so far, so that a lucky one gets more, as under a bandit."""

    def __init__(self, world: Churn, seed: int = 0) -> None:
        self.world, self.random, self.shard = world, np.random.default_rng(seed), Shard(Outline(0, 1))
        self.day, self.gain = 0, 0.0  # The true gain, in clicks.
        self._mixes = {name: MIXES[name] for name in list(MIXES)[: world.features]}
        ads, first_values = min(world.stock, world.live + world.replaced * (world.days + 10)), len(MIXES["device"])
        logs = self.random.normal(0, world.spread, ads) + self.random.normal(0, world.by_segment, (first_values, ads))
        self._rates, self._so_far = RATE * np.exp(logs), np.zeros((2, ads))

    @property
    def now_ms(self) -> int:
        return START_MS + self.day * DAY_MS

    @property
    def campaign(self):
        return self.shard.catalog.campaigns[NAME]

    def case(self):
        return case_of(self.shard, self.campaign, self.now_ms)

    def play(self) -> "Churning":
        for _ in range(self.world.days):
            self.declare()
            self.serve_a_day()
            self.read()
        return self

    def declare(self) -> None:
        world, counts = self.world, self.shard.counts
        self._live = (self.day * world.replaced + np.arange(world.live)) % world.stock
        if world.control:
            self._live[0] = 0
        spec = CampaignSpec(
            ads=[f"ad-{number}" for number in self._live],
            context=list(self._mixes),
            reward="revenue" if world.revenue else "clicks",
            control="ad-0" if world.control else None,
        )
        Declare(campaigns={NAME: spec}).apply(self.shard.outline, self.shard, self.now_ms)
        if not self.day and self._mixes:
            values = {name: [f"{name}-{code}" for code in range(len(mix))] for name, mix in self._mixes.items()}
            counts.vocabulary.adopt(0, [Feature(name=name, values=own) for name, own in values.items()], 0)
        if world.lists:
            counts.restricted.bits[0] = [Bit(ad=ad, since=0) for ad in spec.ads[-RESTRICTED:]]

    def serve_a_day(self) -> None:
        hours = [self._draw(self.now_ms + hour * HOUR_MS) for hour in range(24)]
        self.count(*map(np.concatenate, zip(*hours, strict=True)))
        self.day += 1

    def _draw(self, start_ms: int):
        world, random, live = self.world, self.random, self._live
        cycle = 1 + 0.4 * np.sin(2 * np.pi * (start_ms % DAY_MS) / DAY_MS)
        size = random.poisson(world.per_hour * cycle) + 1
        codes = np.zeros((size, PLACES), np.uint8)
        for place, mix in enumerate(self._mixes.values()):
            codes[:, place] = 1 + random.choice(len(mix), size, p=mix)
        segments = np.maximum(codes[:, 0], 1) - 1
        is_restricted = world.lists & (random.random(size) < 0.5)
        eligible = ~(is_restricted[:, None] & (np.arange(world.live) >= world.live - RESTRICTED))

        shown, clicks = self._so_far[:, live]
        rates = self._rates[:, live][segments]
        tastes = rates / (MIXES["device"] @ self._rates[:, live])  # Those are known from the start.
        scores = ((clicks + 10) / (shown + 10 / RATE) * tastes) ** 4 * eligible
        even = eligible / eligible.sum(axis=1, keepdims=True)
        weights = 0.9 * scores / scores.sum(axis=1, keepdims=True) + 0.1 * even
        chosen = (weights.cumsum(axis=1)[:, :-1] < random.random((size, 1))).sum(axis=1)
        own_rates = cycle * rates[np.arange(size), chosen]
        is_clicked = random.random(size) < own_rates
        self.gain += own_rates.sum() - cycle * (rates[:, 0] if world.control else even * rates).sum()
        self._so_far[:, live] += [np.bincount(chosen, each, world.live) for each in (None, is_clicked)]
        times_ms = start_ms + np.sort(random.integers(0, HOUR_MS - 60_000, size))
        return chosen, times_ms, codes, is_restricted, weights[np.arange(size), chosen], is_clicked

    def count(self, chosen, times_ms, codes, is_restricted, chances, is_clicked) -> None:
        world, random, counts, size = self.world, self.random, self.shard.counts, len(chosen)
        tags = np.zeros(size, np.uint16)
        if world.visitors:
            tags = tag(random.integers(1, 2**16, size), chances, np.zeros(size))
            tags[random.random(size) < 0.3] |= FIRST_VIEW
        masks = is_restricted * np.uint64((1 << RESTRICTED) - 1) if world.lists else None
        slots = self.campaign.slots_of(self.campaign.spec.ads)[chosen]
        shown = Shown(slots, times_ms, tags, codes if world.features else None, masks)
        counts.add_impressions(shown, chances if world.visitors else None)
        clicked = shown.pick(is_clicked)
        if world.revenue:
            clicked = clicked._replace(tags=clicked.tags | np.uint16(TRACKED))
        counts.add_clicks(clicked, random.integers(500, 20_000, len(clicked.slots)))
        if world.revenue:
            sold = clicked.pick(random.random(len(clicked.slots)) < ORDER_RATE)
            size = len(sold.slots)
            groups = group_of(sold.tags).astype(np.int64) if world.visitors else random.integers(1, 64, size)
            orders = Orders((1e6 * random.lognormal(3.5, 0.7, size)).astype(np.int64), groups)
            counts.add_orders(sold, np.full(size, 50_000), orders, None)

    def read(self) -> None:
        """As a worker does, which adds the events that are queued."""
        self.shard.counts.history(self.campaign)
