"""Campaigns that last weeks, with a known truth, played through the worker's own history, policies and answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.answers.answer import Answers, answer
from policies.counts.evidence import Counts, Evidence, Floats
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import MICROS, Orders
from policies.counts.tags import FIRST_VIEW, SLOTS, TRACKED, tag
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.silences import Silence, Silences
from policies.inference.strata import Span
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for

MONDAY_MS = 1_578_268_800_000
ORDER_VALUE, LATEST_ORDER_HOURS = 40, 160
TIRING = 0.7  # What each view of an ad leaves of a person's chance of clicking it.


class Sales(NamedTuple):
    """Each is by ad."""

    per_click: tuple[float, ...]
    median_hours: tuple[float, ...]
    refunded: tuple[float, ...] = (0, 0)  # After four to seven days.


class Outage(NamedTuple):
    """The clicks of one ad, or of several, happen but are not reported."""

    ad: int | tuple[int, ...]
    start_hour: float
    hours: float
    trickle: float = 0  # The share that still is.

    def reported(self, hour: float, ads: Counts) -> Floats:
        is_down = self.start_hour <= hour < self.start_hour + self.hours
        return np.where(is_down & np.isin(ads, self.ad), self.trickle, 1.0)


@dataclass(frozen=True)
class Weeks:
    rates: Callable[[float, int], Floats]  # Of clicks. Takes the hour since the start, and the run's number.
    days: float
    per_day: int
    step_hours: float  # Between updates of the weights.
    look_hours: float
    best: int | None = None  # The ad that may be named.
    may_run: Callable[[float], list[bool]] | None = None  # By the ad server's own rule, which it does not report.
    click_seconds: tuple[float, ...] | None = None  # Each ad's median delay.
    sales: Sales | None = None
    reward: str = "clicks"
    people: int = 0  # If any, they come back, keep their ad, tire of it, and click it at most once.
    holdout: float = 0
    control: int | None = None  # The holdout is shown it, and the gain is against it.
    logs_probabilities: bool = False
    outage: Outage | None = None
    clicks_each: float = 1  # The mean for a visitor who clicks at all. Nothing says that they are one visitor's.


def daily(hour: float) -> float:
    return float(np.exp(0.3 * np.sin(2 * np.pi * hour / 24)))


def weekly(hour: float) -> float:
    return daily(hour) * (0.85 if hour // 24 % 7 > 4 else 1)


def times(rates: list[float], swing: Callable[[float], float] = lambda _: 1) -> Callable[[float, int], Floats]:
    return lambda hour, _: np.array(rates) * swing(hour)


def novelty(hour: float, _: int) -> Floats:
    return np.array([0.02, 0.018 * (1 + 0.45 * np.exp(-hour / 72))])


def by_hour(hour: float, run: int) -> Floats:
    return np.array([0.02, 0.019 * (1 + 0.2 * np.sin(2 * np.pi * hour / 24 + run))])


def by_weekday(hour: float, run: int) -> Floats:
    return np.array([0.02, 0.02 * (1.2 if (hour // 24 + run) % 7 > 4 else 0.85)])


def wobbling(hour: float, run: int) -> Floats:
    return 0.02 * np.random.default_rng([run, int(hour // 24)]).lognormal(0, 0.05, 2)


EQUAL = [0.02, 0.02]
WORLDS = {
    "merged": Weeks(times(EQUAL, daily), 60, 1_000_000, 1, 96),
    "evening": Weeks(
        times(EQUAL, lambda h: daily(h + 1)), 60, 50_000, 2, 96, may_run=lambda h: [2 <= h % 24 < 10, True]
    ),
    "late orders": Weeks(
        times(EQUAL), 21, 198_000, 4, 48, 1, sales=Sales((0.08, 0.096), (2, 48)), reward="conversions"
    ),
    "late refunds": Weeks(
        times(EQUAL), 21, 198_000, 4, 48, sales=Sales((0.08 / 0.7, 0.08), (1, 1), (0.3, 0)), reward="revenue"
    ),
    "video": Weeks(times(EQUAL), 100 / 1440, 5_760_000, 1 / 120, 1 / 30, click_seconds=(5, 120)),
    "wear-out": Weeks(times([0.04, 0.04]), 14, 20_000, 3, 24, people=30_000),
    "fading": Weeks(novelty, 21, 50_000, 3, 72, 0, logs_probabilities=True),
}
MOVING = {
    "by the hour": Weeks(by_hour, 21, 200_000, 3, 18, 0),
    "at weekends": Weeks(by_weekday, 21, 200_000, 3, 18, 0),
    "novelty": Weeks(novelty, 21, 200_000, 3, 18, 0),
    "from day to day": Weeks(wobbling, 21, 200_000, 3, 18),
}
CYCLES = {
    "two ads": Weeks(times([0.022, 0.02], weekly), 30, 100_000, 1, 720, 0),
    "five ads": Weeks(times([0.022, 0.02, 0.02, 0.019, 0.018], weekly), 30, 1_000_000, 1, 720, 0),
}
FOUR_ADS = [0.024, 0.02, 0.02, 0.02]


def tracker(hours: float, step_hours: float = 2, start_hour: float = 72, swing=lambda _: 1) -> Weeks:
    """The best of four ads loses its click tracker on day 4 of 21."""
    return Weeks(times(FOUR_ADS, swing), 21, 50_000, step_hours, 24, 0, outage=Outage(0, start_hour, hours))


def dead_link(hour: float, _: int) -> Floats:
    return np.array(FOUR_ADS) * [hour < 72, 1, 1, 1]


TRACKERS = {
    "tracker, 6 hours": tracker(6),
    "tracker, 24 hours": tracker(24),
    "tracker, 6 hours in a cycle": tracker(6, 0.25, 81.5, daily),
    "tracker, 24 hours in a cycle": tracker(24, 0.25, 81.5, daily),
    "dead link": Weeks(dead_link, 21, 50_000, 2, 24),
    "two trackers": Weeks(times([0.04, 0.03, 0.02]), 6, 12_000, 1, 24, 0, outage=Outage((0, 1), 48, 24)),
    "tracker at launch": Weeks(times([0.04, 0.02, 0.01]), 6, 12_000, 1, 24, 0, outage=Outage(0, 0, 8)),
    "never clicked": Weeks(times([*FOUR_ADS[:3], 0]), 21, 50_000, 2, 24, 0),
}


def spread(ads: int, swing: Callable[[float], float], sigma: float = 0.3) -> Callable[[float, int], Floats]:
    return lambda hour, run: 0.02 * np.random.default_rng([6, run]).lognormal(0, sigma, ads) * swing(hour)


def deep_nights(hour: float) -> float:
    return float(np.exp(0.7 * np.sin(2 * np.pi * hour / 24)))


# No tracker breaks in these. They are looked at after every step.
HEALTHY = {
    "30 ads": Weeks(spread(30, weekly), 21, 50_000, 1, 1),
    "deep nights": Weeks(spread(4, deep_nights), 21, 20_000, 1, 1),
    "late clicks": Weeks(spread(4, daily), 3, 200_000, 1 / 6, 1 / 6, click_seconds=(5, 60, 600, 600)),
    "repeat clickers": Weeks(spread(4, daily), 21, 20_000, 1, 1, clicks_each=3),
    "returning visitors": Weeks(spread(4, daily), 14, 20_000, 2, 2, people=30_000),
}


class Visits(NamedTuple):
    """Those that are alike go together."""

    ads: Counts
    tags: Counts
    shown: Counts
    chances: Floats


class Run:
    def __init__(self, world: Weeks, policy: str, seed: int) -> None:
        self.world, self._policy, self._seed = world, POLICIES[policy], seed
        self._random, self._reward = np.random.default_rng([5, seed]), REWARDS[world.reward]
        self.ads = [str(ad) for ad in range(len(world.rates(0, seed)))]
        self.history, self.regret, self.gain = History(), 0.0, 0.0
        self.worth = np.zeros(len(self.ads))  # The true reward of an impression of each ad, in the last step.
        self.history.widen(len(self.ads))
        self._clicks, self._orders = np.zeros((4, 0), np.int64), np.zeros((6, 0), np.int64)  # Those on their way.
        self._people = _People(world.people, len(self.ads), self._random) if world.people else None

    def answers(self, span: Span | None = None) -> Answers:
        timeline, running = self.history.timeline(slice(None)), np.ones(len(self.ads), np.bool_)
        control = None if self.world.control is None else self.ads[self.world.control]
        return answer(
            self.ads, timeline, running, None, {}, self._reward, span, control=control, holdout=self.world.holdout
        )

    def silences(self) -> list[Silence]:
        silences = Silences.of(self.history.timeline(slice(None)))
        return [*silences.found, *silences.never_clicked]

    def play(self) -> Iterator[float]:
        """Yields the hour whenever it is time to look."""
        world, steps = self.world, round(self.world.days * 24 / self.world.step_hours)
        for step in range(steps):
            self._step(step * world.step_hours)
            if (step + 1) % round(world.look_hours / world.step_hours) == 0 or step == steps - 1:
                yield (step + 1) * world.step_hours

    def _step(self, hour: float) -> None:
        world, random = self.world, self._random
        evidence = Evidence(*self.history.counts.sum(axis=0), lambda: self.history.timeline(slice(None)))
        weights = advice_for(evidence, self._policy, self._reward).weights
        may_run = np.array(world.may_run(hour) if world.may_run else [True] * len(weights))
        weights = (weights + 1e-12) * may_run / ((weights + 1e-12) @ may_run)
        rates, count = world.rates(hour, self._seed), round(world.per_day * world.step_hours / 24)
        holdout = world.holdout if world.control is None or may_run[world.control] else 0
        visits = (
            self._people.visit(count, weights, rates, holdout, world.control)
            if self._people
            else self._visit(count, weights, rates, holdout)
        )
        clicks = random.binomial(visits.shown, visits.chances)
        if self._people:
            self._people.note(clicks > 0)
        if world.clicks_each > 1:
            clickers = random.binomial(clicks, 1 / world.clicks_each)
            more = random.poisson(random.gamma(clickers, world.clicks_each - 1))
            clicks = np.minimum(clickers + more, visits.shown)
        if world.outage:
            clicks = random.binomial(clicks, world.outage.reported(hour, visits.ads))

        worth = rates
        if world.sales:
            worth = rates * world.sales.per_click * np.subtract(1, world.sales.refunded)
            worth *= ORDER_VALUE if self._reward.is_money else 1
        self.regret += visits.shown @ (worth.max() - worth[visits.ads])
        if world.control is None:
            self.gain += visits.shown @ (worth[visits.ads] - worth.mean())
        elif self._people:
            self.gain += visits.chances.sum() - self._people.clicks_if_always(rates[world.control])
        else:
            self.gain += visits.shown @ (worth[visits.ads] - worth[world.control])
        self.worth = worth

        now_ms, end_ms = (MONDAY_MS + round(each * HOUR_MS) for each in (hour, hour + world.step_hours))
        self._count(visits, clicks, now_ms, end_ms)
        if world.sales:
            self._sell(world.sales, visits, clicks, now_ms, end_ms)

    def _visit(self, count: int, weights: Floats, rates: Floats, holdout: float) -> Visits:
        control, places = self.world.control, np.arange(len(weights))
        held = np.full(len(weights), holdout / len(weights)) if control is None else holdout * (places == control)
        chances, ads = np.append((1 - holdout) * weights, held), np.tile(places, 2)
        logged = chances.reshape(2, -1).sum(axis=0)[ads] * self.world.logs_probabilities
        tags = tag(0 * ads, logged, np.arange(len(ads)) >= len(places)).astype(np.int64)
        return Visits(ads, tags, self._random.multinomial(count, chances), rates[ads])

    def _count(self, visits: Visits, clicks: Counts, now_ms: int, end_ms: int) -> None:
        ads, tags, zeros = visits.ads, visits.tags | TRACKED * bool(self.world.sales), 0 * visits.ads
        counted = [np.array([ads, zeros + now_ms, zeros + NO_CLICK, visits.tags, visits.shown])]
        if self.world.click_seconds:
            at = np.arange(len(ads)).repeat(clicks)
            delays_ms = 1000 * np.array(self.world.click_seconds)[ads[at]] * self._random.lognormal(0, 1, len(at))
            self._clicks = np.hstack(
                [self._clicks, np.array([ads[at], zeros[at] + now_ms, delays_ms, tags[at]], np.int64)]
            )
            is_here = self._clicks[1] + self._clicks[2] < end_ms
            counted.append(np.vstack([self._clicks[:, is_here], np.ones(is_here.sum(), np.int64)]))
            self._clicks = self._clicks[:, ~is_here]
        else:
            counted.append(np.array([ads, zeros + now_ms, zeros, tags, clicks]))
        events = np.hstack(counted)
        ads, shown_ms, delays_ms, tags, repeats = events[:, events[4] > 0]
        self.history.add(ads, shown_ms, delays_ms, repeats, tags.astype(np.uint16))

    def _sell(self, sales: Sales, visits: Visits, clicks: Counts, now_ms: int, end_ms: int) -> None:
        random = self._random
        at = np.arange(len(clicks)).repeat(random.binomial(clicks, np.array(sales.per_click)[visits.ads]))
        ads, count = visits.ads[at], len(at)
        hours = np.minimum(np.array(sales.median_hours)[ads] * random.lognormal(0, 1, count), LATEST_ORDER_HOURS)
        micros, groups = ORDER_VALUE * MICROS * random.lognormal(-0.18, 0.6, count), random.integers(1, SLOTS, count)
        orders = np.array([ads, np.full(count, now_ms), hours * HOUR_MS, micros, groups, visits.tags[at]], np.int64)
        refunds = orders[:, random.random(count) < np.array(sales.refunded)[ads]]
        refunds[2] = np.maximum(refunds[2] + 1, random.uniform(96, 166, refunds.shape[1]) * HOUR_MS)
        refunds[3] *= -1
        self._orders = np.hstack([self._orders, orders, refunds])
        is_here = self._orders[1] + self._orders[2] < end_ms
        if is_here.any():
            ads, shown_ms, delays_ms, micros, groups, tags = self._orders[:, is_here]
            self.history.add_orders(ads, shown_ms, delays_ms, Orders(micros, groups), tags.astype(np.uint16))
        self._orders = self._orders[:, ~is_here]


class _People:
    def __init__(self, count: int, ads: int, random: np.random.Generator) -> None:
        self._random, self._edges = random, random.lognormal(0, 1, count).cumsum()
        self._draws, self._sides = np.log(random.random((count, ads))), random.random(count)
        self._hashes, self._freshness = random.integers(1, 2**16, count), np.ones((count, ads))
        self._seen, self._last = np.zeros(count, np.bool_), (np.zeros(0, np.intp),) * 2
        self._visits, self._freshness_if_always = np.zeros(count), np.ones(count)

    def visit(self, count: int, weights: Floats, rates: Floats, holdout: float, control: int | None) -> Visits:
        who = np.unique(self._edges.searchsorted(self._random.random(count) * self._edges[-1]))
        held_out = self._sides[who] < holdout
        ads = (self._draws[who] / np.where(held_out[:, None], 1, weights)).argmax(axis=1)
        if control is not None:
            ads[held_out] = control
        tags = tag(self._hashes[who], 0 * who, held_out) | FIRST_VIEW * ~self._seen[who]
        self._seen[who], self._last = True, (who, ads)
        return Visits(ads, tags, np.ones(len(who), np.int64), rates[ads] * self._freshness[who, ads])

    def clicks_if_always(self, rate: float) -> float:
        """Those to expect of the last visitors, had they only ever been shown one ad with this rate."""
        who, _ = self._last
        clicks = rate * self._freshness_if_always[who].sum()
        self._freshness_if_always[who] *= TIRING * (1 - rate * TIRING ** self._visits[who])
        self._visits[who] += 1
        return clicks

    def note(self, clicked: np.ndarray) -> None:
        self._freshness[self._last] *= TIRING * ~clicked


class Judged(NamedTuple):
    false_winner: bool  # At any look.
    false_at_the_end: bool
    both_named: bool
    named_at_the_end: bool
    gain_given: bool
    gain_held: bool  # At the end. It does if none is given.
    regret: float


def judged(world: Weeks, policy: str, seed: int) -> Judged:
    run = Run(world, policy, seed)
    looks = [run.answers() for _ in run.play()]
    winners, gain = [each.finding.winner for each in looks], looks[-1].gain
    wrong = [winner not in (None, str(world.best)) for winner in winners]
    held = not gain or gain.estimate.low - 1e-6 <= run.gain <= gain.estimate.high + 1e-6
    return Judged(
        any(wrong), wrong[-1], len({*winners} - {None}) > 1, winners[-1] is not None, bool(gain), held, run.regret
    )


def regret(world: Weeks, policy: str, seed: int) -> float:
    run = Run(world, policy, seed)
    for _ in run.play():
        pass
    return run.regret


def silences_seen(world: Weeks, policy: str, seed: int) -> tuple[bool, bool]:
    """Whether a running silence was found at any look, and whether one that had ended was."""
    run = Run(world, policy, seed)
    ends_ms = [silence.end_ms for _ in run.play() for silence in run.silences()]
    return None in ends_ms, any(ends_ms)
