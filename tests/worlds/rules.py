"""Campaigns in which not every ad may be shown, played with the worker's statistics and the client's own rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from adbandit._rule import NOTHING
from adbandit._serving import Serving
from policies.answers.answer import Answers, answer
from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import MICROS, Orders
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.tags import SLOTS, TRACKED, tag
from policies.rewards import REWARDS
from policies.serving import published
from policies.serving.floors import with_floors
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from producer_sim.worlds.underway import BATCH_MS, START_MS

HOUR_MS = 3_600_000
FEATURE = "audience"
PAGES_DRAWN = 40  # For each kind of request in a batch. Each stands for an equal part of its visitors.
REGRET_WORLDS = ("best is out half the time", "half are eligible", "best capped at 20%", "page of three")
VARIANTS = ("for revenue", "with context")


class Requests(NamedTuple):
    """The kinds of request in one batch."""

    audiences: Counts
    eligible: Flags  # By kind and ad.
    visitors: Counts


@dataclass(frozen=True)
class RuledWorld:
    rates: Floats  # Of clicks, by audience and ad.
    requests: Callable[[np.random.Generator, int], Requests]  # Takes the batch's number.
    batches: int = 200
    batch_ms: int = BATCH_MS
    slots: tuple[float, ...] = (1,)  # The factor of each slot on the page.
    max_weights: dict[int, float] = field(default_factory=dict)
    floors: dict[int, float] = field(default_factory=dict)
    conversions: Floats | None = None  # Per click, by audience and ad. If so, the reward is revenue.
    with_context: bool = False  # Whether the audience is a feature of the campaign.
    holdout: float = 0

    @property
    def worth(self) -> Floats:
        """The reward per impression. An order is worth 1 on average."""
        return self.rates if self.conversions is None else self.rates * self.conversions


def regret_world(name: str, run: int, variant: str = "") -> RuledWorld:
    """Ten ads around 2%, and 200 batches of 2,000 visitors.

    For revenue, about a fifth of the clicks lead to an order. With context, the ads differ between two audiences.
    """
    luck, audiences = np.random.default_rng([3, run]), 1 + (variant == "with context")
    rates = 0.02 * luck.lognormal(0, 0.3, (audiences, 10))
    conversions = 0.2 * luck.lognormal(0, 0.3, (1, 10)) if variant == "for revenue" else None
    best = int((rates * (1 if conversions is None else conversions)).sum(axis=0).argmax())

    def requests(random: np.random.Generator, _: int) -> Requests:
        eligible = np.ones((audiences, 10), np.bool_)
        if name == "half are eligible":
            eligible = random.permuted(np.tile(np.arange(10) < 5, (40, 1)), axis=1)
        elif name == "best is out half the time":
            eligible = np.vstack([eligible & (np.arange(10) != best), eligible])
        kinds = len(eligible)
        return Requests(np.arange(kinds) % audiences, eligible, np.full(kinds, 2000 // kinds))

    slots, max_weights = (1, 1, 1) if "page" in name else (1,), {best: 0.2} if "capped" in name else {}
    return RuledWorld(rates, requests, 200, BATCH_MS, slots, max_weights, {}, conversions, with_context=audiences > 1)


def members_world(qualities: list[float], for_members: int = 1, in_stock: float = 1, **more: object) -> RuledWorld:
    """The first ads are only for members, who are 30% of the visitors and click twice as much. It lasts two weeks.

    With less than all in stock, each batch has 200 lists of its own.
    """
    ads, kinds = len(qualities), 2 if in_stock == 1 else 200

    def requests(random: np.random.Generator, _: int) -> Requests:
        audiences = np.arange(2) if kinds == 2 else (random.random(kinds) > 0.3).astype(np.int64)
        eligible = (random.random((kinds, ads)) < in_stock) & (
            (audiences == 0)[:, None] | (np.arange(ads) >= for_members)
        )
        visitors = np.array([2400, 5600]) if kinds == 2 else np.full(kinds, 40)
        return Requests(*(each[eligible.any(axis=1)] for each in (audiences, eligible, visitors)))

    settings = {"batches": 84, "batch_ms": 4 * HOUR_MS} | more
    return RuledWorld(np.outer([0.04, 0.02], qualities), requests, **settings)


def pages_world(rates: list[float]) -> RuledWorld:
    """Three slots that are worth 1, 0.5 and 0.3, on 20,000 pages a day for two weeks."""
    every_ad = Requests(np.zeros(1, np.int64), np.ones((1, len(rates)), np.bool_), np.array([5000]))
    return RuledWorld(np.array([rates]), lambda *_: every_ad, batches=56, batch_ms=6 * HOUR_MS, slots=(1, 0.5, 0.3))


WORSE = [0.8, 1, 1]
ANSWER_WORLDS = {
    "equal ads, one for members": members_world([1, 1, 1]),
    "that one is 20% worse": members_world(WORSE),
    "pages of equal ads": pages_world([0.02] * 5),
    "worse, with a 10% holdout": members_world(WORSE, holdout=0.1),
    "worse, with membership as context": members_world(WORSE, with_context=True),
    "worse, for revenue": members_world(WORSE, conversions=np.outer([0.2, 0.1], [1, 1, 1])),
    "worse, on pages of two": members_world([*WORSE, 1, 1], slots=(1, 0.5)),
    "equal, on pages of two, with a floor of 80%": members_world([1, 1, 1], slots=(1, 0.3), floors={0: 0.8}),
    "30 ads, 3 worse for members, half in stock": members_world([0.8] * 3 + [1] * 27, 3, in_stock=0.5),
}


class RuledCampaign:
    def __init__(self, world: RuledWorld, seed: int, policy: str = "adaptive") -> None:
        self.world, self._policy, self._random = world, POLICIES[policy], np.random.default_rng([4, seed])
        self._reward = REWARDS["clicks" if world.conversions is None else "revenue"]
        self.ads = [f"Ad {number:02}" for number in range(world.rates.shape[1])]
        self._names = {0: (FEATURE, [str(each) for each in range(len(world.rates))])} if world.with_context else {}
        self.history, self.regret, self.gain = History(), 0.0, 0.0
        self.history.widen(len(self.ads))

    def answers(self) -> Answers:
        timeline, running = self.history.timeline(slice(None), self._names), np.ones(len(self.ads), np.bool_)
        return answer(self.ads, timeline, running, None, self._names, self._reward)

    def play(self) -> Iterator[int]:
        """Yields the number of each batch once it has been learned from."""
        world = self.world
        for number in range(world.batches):
            requests = world.requests(self._random, number)
            shown = self._serve(requests)
            worth, slots = world.worth[requests.audiences], np.array(world.slots)
            earned = np.einsum("khsa,ka,s->", shown, worth, slots)
            self.regret += most_to_earn(world, requests) - earned
            evenly = (worth * requests.eligible).sum(axis=1) / requests.eligible.sum(axis=1)
            self.gain += earned - np.einsum("khsa,k,s->", shown, evenly, slots)
            self._learn(START_MS + number * world.batch_ms, requests, shown)
            yield number

    def _serving(self) -> Serving:
        advice = advice_for(self.history.timeline(slice(None), self._names).evidence(), self._policy, self._reward)
        floors = np.array([self.world.floors.get(ad, 0.0) for ad in range(len(self.ads))])
        limits = {self.ads[ad]: {"max_weight": most} for ad, most in self.world.max_weights.items()}
        weights = with_floors(advice.weights, floors)
        message = {"campaign": "", "weights": dict(zip(self.ads, weights.tolist(), strict=True))}
        message["rule"] = published.rule(advice, self.ads, floors, with_shares=bool(floors.any())) | {"limits": limits}
        return Serving(message | {"context": published.context(advice, self.ads, floors, self._names)})

    def _serve(self, requests: Requests) -> Counts:
        """The impressions by kind of request, outside or in the holdout, slot and ad."""
        world, random, serving = self.world, self._random, self._serving()
        shown = np.zeros((len(requests.visitors), 2, len(world.slots), len(self.ads)), np.int64)
        held_out = random.binomial(requests.visitors, world.holdout)
        places = {ad: place for place, ad in enumerate(self.ads)}
        for kind, (audience, eligible, visitors) in enumerate(zip(*(each.tolist() for each in requests), strict=True)):
            menu = serving.menu({FEATURE: audience}).among([ad for ad in self.ads if eligible[places[ad]]])
            if len(world.slots) > 1:
                sizes = random.multinomial(visitors, np.full(drawn := min(PAGES_DRAWN, visitors // 10), 1 / drawn))
                for key, size in zip(random.integers(1, 2**62, drawn).tolist(), sizes.tolist(), strict=True):
                    for slot, choice in enumerate(menu.many(len(world.slots), key)):
                        shown[kind, 0, slot, places[choice.ad]] += size
                continue
            weights = [*(menu.weights.get(ad, 0) for ad in self.ads), menu.weights.get(NOTHING, 0)]
            shown[kind, 0, 0] = random.multinomial(visitors - held_out[kind], weights / np.sum(weights))[:-1]
            if world.holdout:
                shown[kind, 1, 0] = random.multinomial(held_out[kind], np.divide(eligible, sum(eligible)))
        return shown

    def _learn(self, now_ms: int, requests: Requests, shown: Counts) -> None:
        world, random = self.world, self._random
        kinds, held_out, slots, ads = shown.nonzero()
        audiences, impressions = requests.audiences[kinds], shown[shown > 0]
        clicks = random.binomial(impressions, world.rates[audiences, ads] * np.array(world.slots)[slots])
        tags, codes = tag(0 * ads, 0 * ads, held_out), np.zeros((len(ads), PLACES), np.uint8)
        codes[:, 0], codes[:, PAGE_SLOT] = (audiences + 1) * world.with_context, (slots + 1) * (len(world.slots) > 1)

        def missing(at: Counts) -> Missing | None:
            flags = ~requests.eligible[kinds[at]]
            return Missing(flags, np.arange(len(self.ads)), np.zeros(len(at), np.bool_)) if flags.any() else None

        at = np.append(np.arange(len(ads)), np.flatnonzero(clicks))
        is_click = np.arange(len(at)) >= len(ads)
        tracked = (tags[at] | TRACKED * is_click * (world.conversions is not None)).astype(np.uint16)
        times, repeats = np.full(len(at), now_ms), np.append(impressions, clicks[clicks > 0])
        self.history.add(ads[at], times, np.where(is_click, 0, NO_CLICK), repeats, tracked, codes[at], missing(at))
        if world.conversions is not None:
            at = np.arange(len(ads)).repeat(random.binomial(clicks, world.conversions[audiences, ads]))
            micros = (MICROS * random.lognormal(-0.25, 0.5**0.5, len(at))).astype(np.int64)
            if len(at):
                orders, times = Orders(micros, random.integers(1, SLOTS, len(at))), np.full(len(at), now_ms)
                self.history.add_orders(ads[at], times, 0 * at, orders, tags[at], codes[at], missing(at))


def most_to_earn(world: RuledWorld, requests: Requests) -> float:
    """By always showing the best ads that may be shown. At most one ad has a cap, and then there is one slot."""
    worth = world.worth[requests.audiences] * requests.eligible
    best = -np.sort(-worth)[:, : len(world.slots)] @ world.slots
    for ad, most in world.max_weights.items():
        best = most * best + (1 - most) * np.delete(worth, ad, axis=1).max(axis=1)
    return float(requests.visitors @ best)


def regret(world: RuledWorld, seed: int, policy: str = "adaptive") -> float:
    campaign = RuledCampaign(world, seed, policy)
    for _ in campaign.play():
        pass
    return campaign.regret


class Judged(NamedTuple):
    false_winner: bool  # At any of a look every two days. No ad is better than all others.
    gain_held: bool  # At the end.
    regret: float


def judged(world: RuledWorld, seed: int, policy: str = "adaptive") -> Judged:
    campaign, every = RuledCampaign(world, seed, policy), 48 * HOUR_MS // world.batch_ms
    looks = [campaign.answers() for number in campaign.play() if number % every == every - 1]
    _, low, high = looks[-1].gain.estimate
    return Judged(
        any(each.finding.winner for each in looks), low - 1e-6 <= campaign.gain <= high + 1e-6, campaign.regret
    )


def thompson_regret(world: RuledWorld, seed: int) -> float:
    """Of the textbook loop: each visitor gets the highest draws among the ads that may be shown.

    Each audience is learned apart. For revenue it counts orders, and so is spared the noise in their values.
    """
    random, worth, lost = np.random.default_rng([4, seed]), world.worth, 0.0
    tries, wins = np.zeros_like(worth), np.zeros_like(worth)
    for number in range(world.batches):
        requests = world.requests(random, number)
        audiences, allowed = (each.repeat(requests.visitors, axis=0) for each in requests[:2])
        for ad, most in world.max_weights.items():
            allowed[np.arange(len(allowed)) % 100 >= 100 * most, ad] = False
        draws = np.where(allowed, random.beta((wins + 1)[audiences], (tries - wins + 1)[audiences]), -1)
        cells = (-draws).argsort(axis=1)[:, : len(world.slots)] + audiences[:, None] * worth.shape[1]
        shown = np.bincount(cells.ravel(), minlength=worth.size).reshape(worth.shape)
        lost += most_to_earn(world, requests) - np.vdot(shown, worth)
        tries, wins = tries + shown, wins + random.binomial(shown, worth)
    return lost
