"""A campaign with context whose true gain is known. It is played in counts, so much traffic costs no more."""

from dataclasses import dataclass

import numpy as np

from adbandit._serving import Serving
from policies.answers.answer import answer
from policies.answers.estimate import Estimate
from policies.answers.gains.gain import Gain
from policies.context.advice import advise
from policies.counts.evidence import Counts, Floats
from policies.counts.history import NO_CLICK, History
from policies.counts.kinds import CLICKS
from policies.counts.parts.segments import PLACES
from policies.counts.parts.switches import Plan
from policies.counts.zone import DAY_MS
from policies.serving.published import context
from producer_sim.worlds.underway import START_MS
from tests.worlds.audiences import MIXES, RATE

DEVICES = MIXES["device"]
NAMES = {0: ("device", [str(value) for value in range(len(DEVICES))])}
STEPS_A_DAY = 12
NEVER_MS = 2 * START_MS


@dataclass(frozen=True)
class World:
    live: int = 10
    days: int = 4
    per_day: int = 50_000
    by_ad: float = 0.3  # The spread of the log rates between ads,
    by_segment: float = 0.5  # between segments,
    by_both: float = 0  # and of what an ad has in one segment alone.
    replaced_daily: bool = False
    targeted: bool = False  # The ad server knows beforehand what each segment likes, and does not follow the policy.
    cycle: float = 0.4  # How far the traffic and the rates swing in a day. It begins at a random hour of that.
    control: bool = False  # The first ad, which stays.


class Played:
    def __init__(self, world: World, seed: int) -> None:
        self._world, self._random = world, np.random.default_rng(seed)
        count = world.live * (world.days if world.replaced_daily else 1)
        self.ads = [f"ad-{number}" for number in range(count)]
        logs = self._random.normal(0, world.by_both, (len(DEVICES), count))
        logs += self._random.normal(0, world.by_ad, count) + self._random.normal(0, world.by_segment, (len(DEVICES), 1))
        self._rates = RATE * np.exp(logs)
        self._phase = self._random.random()
        self.history, self.true_gain = History(), 0.0
        self.history.widen(count)
        for day in range(world.days):
            self._play_a_day(day)

    def gain(self) -> Estimate:
        timeline, control = self.history.timeline(slice(None), NAMES), self.ads[0] if self._world.control else None
        found = answer(self.ads, timeline, self._running, None, NAMES, control=control).gain
        assert isinstance(found, Gain)
        return found.estimate

    @property
    def clicks(self) -> int:
        return int(self.history.shown_and_clicked()[CLICKS].sum())

    def _play_a_day(self, day: int) -> None:
        world = self._world
        live = np.arange(world.live) + day * world.live * world.replaced_daily
        if world.control:
            live[0] = 0
        self._running = np.isin(np.arange(len(self.ads)), live)
        starts_ms = np.zeros(len(self.ads), np.int64)
        self.history.follow(Plan(self._running, starts_ms, starts_ms + NEVER_MS), NEVER_MS)
        rates = self._rates[:, live]
        baseline = rates[:, :1] if world.control else rates.mean(axis=1, keepdims=True)
        for step in range(STEPS_A_DAY):
            weights = self._targeted(live) if world.targeted else self._of_the_policy(live)
            shares = DEVICES[:, None] * weights / weights.sum(axis=1, keepdims=True)
            cycle = 1 + world.cycle * np.sin(2 * np.pi * (step / STEPS_A_DAY + self._phase))
            shown = self._random.poisson(world.per_day / STEPS_A_DAY * cycle * shares)
            clicked = self._random.binomial(shown, np.minimum(cycle * rates, 1))
            self.true_gain += cycle * float((shown * (rates - baseline)).sum())
            time_ms = START_MS + day * DAY_MS + step * DAY_MS // STEPS_A_DAY
            self._count(live, time_ms, shown, NO_CLICK)
            self._count(live, time_ms, clicked, 0)

    def _targeted(self, live: Counts) -> Floats:
        shown, clicks = self.history.shown_and_clicked()[:, live]
        tastes = self._rates[:, live] / (DEVICES @ self._rates[:, live])
        scores = ((clicks + 10) / (shown + 10 / RATE) * tastes) ** 4
        return 0.9 * scores / scores.sum(axis=1, keepdims=True) + 0.1 / len(live)

    def _of_the_policy(self, live: Counts) -> Floats:
        """By segment and ad, as a client works them out."""
        timeline, ads = self.history.timeline(live, NAMES), [self.ads[place] for place in live]
        if not timeline.clicks.any():
            return np.ones((len(DEVICES), len(live)))
        advice = advise(timeline)
        message = {"campaign": "", "weights": dict(zip(ads, advice.weights.tolist(), strict=True))}
        client = Serving(message | {"context": context(advice, ads, np.zeros(len(ads)), NAMES)})
        menus = (client.menu({"device": value}).weights for value in NAMES[0][1])
        return np.array([[weights[ad] for ad in ads] for weights in menus])

    def _count(self, live: Counts, time_ms: int, counts: Counts, delay_ms: int) -> None:
        segments, columns = counts.nonzero()
        codes = np.zeros((len(segments), PLACES), np.uint8)
        codes[:, 0] = segments + 1
        times_ms, delays_ms = np.full(len(segments), time_ms), np.full(len(segments), delay_ms)
        self.history.add(live[columns], times_ms, delays_ms, counts[segments, columns], codes=codes)
