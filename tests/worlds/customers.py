"""Campaigns whose orders name only a customer, and go to that customer's last click or else their last view.

Customers come back, some far more often than others, and most of their orders would have come anyway.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from policies.answers.answer import Answers, answer
from policies.counts.calendar import Windows
from policies.counts.evidence import Counts, Floats, Timeline
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import AFTER_VIEW, MICROS, Orders
from policies.counts.tags import FIRST_VIEW, TRACKED, group_of, tag
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.rewards import REWARDS
from producer_sim.worlds import shops
from tests.worlds.weeks import MONDAY_MS

WINDOWS = Windows(view_ms=DAY_MS)
MEDIAN_DELAY_MS = 4 * HOUR_MS  # From an impression to an order that it causes.
BUSIEST_HOUR, BUYING_HOUR = 14, 20
TIME, AD, TAG = range(3)  # What is remembered of a customer's last click, and of their last view.


@dataclass(frozen=True)
class Market:
    """The arrays are by ad."""

    click_rates: Floats
    per_click: Floats  # The orders that a click causes,
    per_view: Floats  # and that an impression causes without one.
    values: Floats  # The mean of those orders.
    anyway: float  # The orders that no ad causes, for each impression. Some are out of every window.
    keys: bool = True  # Whether a customer keeps their ad, and their side of the holdout.
    customers: int = 40_000
    visits_sigma: float = 1.3  # Of the log of how often a customer comes,
    buying_sigma: float = 1.0  # and of how readily they buy. Those who come more often also buy more.
    days: int = 21
    per_day: int = 20_000
    step_hours: int = 6  # Between updates of the weights.
    holdout: float = 0

    @property
    def worth(self) -> Floats:
        """The revenue that an impression causes."""
        return (self.click_rates * self.per_click + self.per_view) * self.values


def identical(ads: int, keys: bool) -> Market:
    """About nine in ten of the orders that count follow a view, and none of those is the ad's doing."""
    return Market(*(np.full(ads, each) for each in (0.004, 0.04, 0, 40)), anyway=0.02, keys=keys)


def unclicked_seller(run: int, keys: bool, lead: float = 1.3, anyway: float = 0.0005) -> Market:
    """The shop `independent`, with one ad that is never clicked and earns `lead` times what the best other does."""
    shop, ad = shops.shop("independent", run), run % shops.ADS
    is_other = np.arange(shops.ADS) != ad
    per_view = lead * shop.rates("revenue")[is_other].max() / shop.mean_values * ~is_other
    market = Market(shop.click_rates * is_other, shop.conversions_per_click, per_view, shop.mean_values, anyway)
    return replace(market, customers=200_000, per_day=48_000, step_hours=4, keys=keys)


class Run:
    def __init__(self, market: Market, weigh: Callable[[Timeline], Floats], seed: int) -> None:
        self.market, self._weigh, self._random = market, weigh, np.random.default_rng([27, seed])
        random, count, ads = self._random, market.customers, len(market.values)
        visits = random.lognormal(0, market.visits_sigma, count)
        buying = np.sqrt(visits) * random.lognormal(0, market.buying_sigma, count)
        self._visiting, self._buying = (each.cumsum() / each.sum() for each in (visits, buying))
        self._draws, self._hashes = -random.exponential(1, (count, ads)), random.integers(1, 2**16, count)
        self._is_held_out = random.random(count) < market.holdout
        self._last_view, self._last_click = np.zeros((2, 3, count), np.int64)
        self._coming = np.zeros((3, 0), np.int64)  # The time, customer and value of each order that is on its way.
        self.history, self.weights = History(), np.full(ads, 1 / ads)
        self.history.widen(ads)
        self.regret = 0.0

    def timeline(self) -> Timeline:
        return self.history.timeline(slice(None), windows=WINDOWS)

    def answers(self, reward: str) -> Answers:
        ads = [str(ad) for ad in range(len(self.weights))]
        return answer(ads, self.timeline(), np.ones(len(ads), np.bool_), self.weights, {}, REWARDS[reward])

    def play(self) -> Iterator[int]:
        """Yields the number of each day as it ends."""
        for day in range(self.market.days):
            for hour in range(24 * day, 24 * (day + 1), self.market.step_hours):
                self.weights = self._weigh(self.timeline())
                self._step(np.arange(hour, hour + self.market.step_hours))
            yield day + 1

    def _step(self, hours: Counts) -> None:
        market, random = self.market, self._random
        times_ms, who = self._arrivals(hours, market.per_day, BUSIEST_HOUR, self._visiting)
        held_out = self._is_held_out[who] if market.keys else random.random(len(who)) < market.holdout
        draws = self._draws[who] if market.keys else -random.exponential(1, (len(who), len(self.weights)))
        ads = (draws / np.where(held_out[:, None], 1, self.weights + 1e-12)).argmax(axis=1)
        is_first = np.zeros(len(who), np.bool_)
        is_first[np.unique(who, return_index=True)[1]] = True
        is_first &= self._last_view[TIME, who] == 0
        tags = tag(self._hashes[who], 0 * who, held_out) | np.uint16(FIRST_VIEW) * is_first
        clicked = random.random(len(who)) < market.click_rates[ads]
        self.history.add(ads, times_ms, np.full(len(ads), NO_CLICK), tags=tags)
        self.history.add(ads[clicked], times_ms[clicked], 0 * ads[clicked], tags=tags[clicked] | TRACKED)
        self.regret += float((market.worth.max() - market.worth[ads]).sum())

        sold = random.random(len(who)) < market.per_view[ads] + clicked * market.per_click[ads]
        delays_ms = MEDIAN_DELAY_MS * random.lognormal(0, 1, sold.sum())
        self._expect(times_ms[sold] + delays_ms, who[sold], market.values[ads[sold]])
        anyway_ms, buyers = self._arrivals(hours, market.anyway * market.per_day, BUYING_HOUR, self._buying)
        self._expect(anyway_ms, buyers, np.full(len(buyers), market.values.mean()))

        is_here = self._coming[0] < MONDAY_MS + (hours[-1] + 1) * HOUR_MS
        self._attribute(self._coming[:, is_here], who, np.array([times_ms, ads, tags]), clicked)
        self._coming = self._coming[:, ~is_here]

    def _arrivals(self, hours: Counts, per_day: float, peak_hour: int, edges: Floats) -> tuple[Counts, Counts]:
        """Their times, rising, and their customers. Nights and weekends are quiet."""
        busy = (1 + 0.7 * np.cos(2 * np.pi * (hours - peak_hour) / 24)) * np.where(hours // 24 % 7 > 4, 0.75, 1.1)
        starts_ms = MONDAY_MS + hours.repeat(self._random.poisson(per_day / 24 * busy)) * HOUR_MS
        times_ms = np.sort(starts_ms + self._random.integers(0, HOUR_MS, len(starts_ms)))
        who = edges[:-1].searchsorted(np.sort(self._random.random(len(times_ms))))
        return times_ms, self._random.permutation(who)

    def _expect(self, times_ms: Floats | Counts, who: Counts, mean_values: Floats) -> None:
        micros = MICROS * mean_values * self._random.lognormal(-0.5, 1, len(who))
        self._coming = np.hstack([self._coming, np.array([times_ms, who, micros], np.int64)])

    def _attribute(self, orders: Counts, who: Counts, views: Counts, clicked: np.ndarray) -> None:
        """Takes a step's orders and its views, and brings each customer's last view and click up to date."""
        times_ms, buyers, micros = orders
        view = _last_before(self._last_view, who, views, buyers, times_ms)
        click = _last_before(self._last_click, who[clicked], views[:, clicked], buyers, times_ms)
        self._last_view[:, who], self._last_click[:, who[clicked]] = views, views[:, clicked]

        after_click = times_ms - click[TIME] <= WINDOWS.conversion_ms
        counts = after_click | (times_ms - view[TIME] <= WINDOWS.view_ms)
        if counts.any():
            shown_ms, ads, tags = np.where(after_click, click, view)[:, counts]
            tags, marks = tags.astype(np.uint16), np.where(after_click, 0, AFTER_VIEW).astype(np.uint8)
            counted = Orders(micros[counts], group_of(tags).astype(np.int64), marks[counts])
            self.history.add_orders(ads, shown_ms, times_ms[counts] - shown_ms, counted, tags)


def _last_before(earlier: Counts, who: Counts, touches: Counts, buyers: Counts, times_ms: Counts) -> Counts:
    """For each order, its customer's last touch. `earlier` has that of every customer before these touches."""
    found, relevant = earlier[:, buyers], np.flatnonzero(np.isin(who, buyers))
    is_before = (who[relevant] == buyers[:, None]) & (touches[TIME, relevant] <= times_ms[:, None])
    orders, places = is_before.nonzero()
    found[:, orders] = touches[:, relevant[places]]  # They are in order of time, so the last one stays.
    return found


class Judged(NamedTuple):
    """Of identical ads."""

    false_winner: bool  # At any look.
    false_lead: bool  # The same, if it did not wait for the windows to pass.
    gain_held: bool  # At the end. It does if none is given.
    top_weight: float  # At the end.
    view_share: float  # Of the orders that count.


def judged(market: Market, policy: str, reward: str, seed: int, look_days: int = 2) -> Judged:
    run = Run(market, shops.by_policy(policy, reward), seed)
    looks = [run.answers(reward) for day in run.play() if (market.days - day) % look_days == 0]
    funnel, gain = run.timeline().funnel, looks[-1].gain
    assert funnel
    assert funnel.views
    return Judged(
        false_winner=any(look.finding.winner for look in looks),
        false_lead=any(shops.winner_so_far(look.finding) for look in looks),
        gain_held=not gain or gain.estimate.low - 1e-6 <= 0 <= gain.estimate.high + 1e-6,
        top_weight=float(run.weights.max()),
        view_share=float(funnel.views.conversions.sum() / funnel.conversions.sum()),
    )


def regret(market: Market, weigh: Callable[[Timeline], Floats], seed: int) -> float:
    run = Run(market, weigh, seed)
    for _ in run.play():
        pass
    return run.regret
