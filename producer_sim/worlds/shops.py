"""Worlds in which clicks lead to orders, played with the worker's own statistics and no broker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.answers.answer import Answers, answer
from policies.answers.finding import Finding
from policies.counts.calendar import DEFAULT_WINDOWS, Windows
from policies.counts.evidence import Counts, Floats, Timeline
from policies.counts.history import NO_CLICK, History
from policies.counts.kinds import CLICKS
from policies.counts.orders import MICROS, Orders
from policies.counts.tags import SLOTS, TRACKED
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from producer_sim.worlds.underway import BATCH_MS, Underway, start_of

ADS = 8
# How far conversions per click follow the click rate, how they vary besides, and how the order values vary.
SHAPES = {
    "independent": (0, 0.3, 0.15),
    "clickbait": (-1.5, 0.3, 0.15),
    "aligned": (0, 0.02, 0.02),
    "big orders": (0, 0.3, 0.5),
    "late": (0, 0.3, 0.15),
}


@dataclass(frozen=True)
class Shop:
    click_rates: Floats
    conversions_per_click: Floats
    mean_values: Floats
    value_sigma: float = 1.0  # Of the log of an order's value.
    delay_batches: float = 5  # The median. Delays are log-normal too.
    batches: int = 200
    batch: int = 5000
    feed_stops_at: int | None = None  # From this batch on, no conversion is reported.
    windows: Windows = DEFAULT_WINDOWS  # As the policy is told them. Every order follows a click all the same.

    def rates(self, reward: str) -> Floats:
        """Per impression."""
        stages = [self.click_rates, self.conversions_per_click, self.mean_values]
        return np.prod(stages[: 1 + REWARDS[reward].kind - CLICKS], axis=0)


def shop(name: str, run: int) -> Shop:
    random, (slope, conversion_spread, value_spread) = np.random.default_rng([run, 1]), SHAPES[name]
    appeal, value, selling = random.normal(0, [[0.3], [value_spread], [conversion_spread]], (3, ADS))
    rates = 0.02 * np.exp(appeal), 0.05 * np.exp(slope * appeal + selling), 40 * np.exp(value)
    return Shop(*rates, delay_batches=40 if name == "late" else 5)


class Trading(NamedTuple):
    """The campaign after a batch."""

    history: History
    weights: Floats  # That the batch was served with.
    regret: float  # In revenue, so far.
    served: list[Counts]  # By batch and ad.

    def answers(self, reward: str) -> Answers:
        ads, timeline = [f"Ad {n + 1}" for n in range(len(self.weights))], self.history.timeline(slice(None))
        return answer(ads, timeline, np.ones(len(ads), np.bool_), self.weights, {}, REWARDS[reward])


def winner_so_far(finding: Finding) -> str | None:
    """The ad that would be named if no more orders could come. These worlds end long before their window does."""
    is_ahead = finding.only_waits and finding.lift_interval is not None and finding.lift_interval[0] > 0
    return finding.leader if is_ahead else finding.winner


def by_policy(policy: str, reward: str) -> Callable[[Timeline], Floats]:
    return lambda timeline: advice_for(timeline.evidence(), POLICIES[policy], REWARDS[reward]).weights


def trade(world: Shop, weigh: Callable[[Timeline], Floats], seed: int, holdout: float = 0) -> Iterator[Trading]:
    random, history, worth = np.random.default_rng(seed), History(), world.rates("revenue")
    history.widen(count := len(worth))
    underway, regret, served = Underway(window_ms=np.inf), 0.0, []
    ads, tags = np.tile(np.arange(count), 2), np.repeat([0, TRACKED >> 1], count)
    for number in range(world.batches):
        weights, now_ms = weigh(history.timeline(slice(None), windows=world.windows)), start_of(number)
        shown = random.multinomial(world.batch, np.append((1 - holdout) * weights, np.full(count, holdout / count)))
        clicks = random.binomial(shown, world.click_rates[ads])
        for repeats, delay, flag in ((shown, NO_CLICK, 0), (clicks, 0, TRACKED)):
            own = repeats > 0
            times, flags = np.full(own.sum(), now_ms), (tags[own] | flag).astype(np.uint16)
            history.add(ads[own], times, 0 * times + delay, repeats[own], flags)
        served.append(shown[:count] + shown[count:])
        regret += float(served[-1] @ (worth.max() - worth))

        at, sigma = (
            np.arange(2 * count).repeat(random.binomial(clicks, world.conversions_per_click[ads])),
            world.value_sigma,
        )
        cents = np.rint(100 * world.mean_values[ads[at]] * random.lognormal(-(sigma**2) / 2, sigma, len(at)))
        delays_ms = BATCH_MS * world.delay_batches * random.lognormal(0, 1, len(at))
        arrived = underway.pass_batch(
            number, ads[at], delays_ms.astype(np.int64), (cents * MICROS / 100).astype(np.int64), tags[at]
        )
        if arrived.size and (world.feed_stops_at is None or number < world.feed_stops_at):
            which, shown_ms, waited_ms, micros, tagged = arrived
            orders = Orders(micros, random.integers(1, SLOTS, len(micros)))
            history.add_orders(which, shown_ms, waited_ms, orders, tagged.astype(np.uint16))
        yield Trading(history, weights, regret, served)
