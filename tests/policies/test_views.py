"""Learning from orders that follow no click. `python -m benchmarks.revenue` has the figures, from many more runs."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import AFTER_VIEW, MICROS, Orders
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PLACES
from policies.counts.tags import SLOTS, TRACKED
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.silences import Silences
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from producer_sim.worlds import shops
from tests.support.seeds import seed, seeds
from tests.worlds import customers
from tests.worlds.weeks import MONDAY_MS

REVENUE = shops.by_policy("adaptive", "revenue")
NAMES = {0: ("device", ["phone", "desk"])}


class Shop:
    """Two ads, with exactly the counts that a test gives them."""

    def __init__(self):
        self.history, self._random = History(), np.random.default_rng(0)
        self.history.widen(2)

    def show(self, hour, ad, shown, clicks=0, orders=0, value=40, device=0, alone=False):
        """The orders follow no click. With `alone`, the other ad was not eligible."""

        def events(count):
            codes = np.zeros((count, PLACES), np.uint8)
            codes[:, 0] = device
            flags = np.tile(np.arange(2) != ad, (count, 1))
            missing = Missing(flags, np.arange(2), np.zeros(count, np.bool_)) if alone else None
            return np.full(count, ad), np.full(count, MONDAY_MS + hour * HOUR_MS), codes, missing

        ads, times_ms, codes, missing = events(1)
        for repeats, delay_ms, tag in ((shown, NO_CLICK, 0), (clicks, 0, TRACKED)):
            if repeats:
                tags = np.full(1, tag, np.uint16)
                self.history.add(ads, times_ms, np.full(1, delay_ms), np.full(1, repeats), tags, codes, missing)
        if orders:
            ads, times_ms, codes, missing = events(orders)
            groups, marks = self._random.integers(1, SLOTS, orders), np.full(orders, AFTER_VIEW, np.uint8)
            sold, delays_ms = Orders(np.full(orders, value * MICROS), groups, marks), np.zeros(orders, np.int64)
            self.history.add_orders(ads, times_ms, delays_ms, sold, np.zeros(orders, np.uint16), codes, missing)

    def timeline(self):
        return self.history.timeline(slice(None), NAMES, customers.WINDOWS)

    def advice(self, policy="adaptive", reward="revenue"):
        return advice_for(self.timeline().evidence(), POLICIES[policy], REWARDS[reward])

    def answers(self):
        return answer(["A", "B"], self.timeline(), np.ones(2, np.bool_), None, NAMES, REWARDS["revenue"])


@pytest.mark.parametrize("clicks", [0, 200])
@pytest.mark.parametrize(
    ("policy", "reward"), [("adaptive", "revenue"), ("prove", "conversions"), ("thompson", "conversions")]
)
def test_an_ad_that_sells_most_without_a_click_gets_the_traffic_and_wins(policy, reward, clicks):
    shop = Shop()
    for hour in range(0, 15 * 24, 12):
        shop.show(hour, 0, 10_000, clicks, orders=10)
        shop.show(hour, 1, 10_000, orders=20)
    assert shop.advice(policy, reward).weights[1] > 0.99
    assert (shop.answers().finding.winner, Silences.of(shop.timeline()).found) == ("B", [])


def test_an_ad_without_clicks_is_tried_until_its_orders_are_overdue():
    shop = Shop()
    shop.show(0, 0, 1000, clicks=20)
    shop.show(0, 1, 1000)
    assert shop.advice().weights[1] > 0.25
    for hour in range(1, 6):
        shop.show(hour, 0, 10_000, clicks=200, orders=10)
        shop.show(hour, 1, 10_000)
    assert shop.advice().weights[1] < 0.01


def test_clicks_guide_the_choice_before_the_first_order():
    shop = Shop()
    shop.show(0, 0, 20_000, clicks=600)
    shop.show(0, 1, 20_000, clicks=300)
    assert shop.advice().weights[0] > 0.7


def test_what_was_learned_stands_when_the_feed_stops():
    shop = Shop()
    for hour in range(100):
        shop.show(hour, 0, 10_000 if hour < 20 else 100, orders=10 * (hour < 20))
        shop.show(hour, 1, 10_000, orders=20 * (hour < 20))
    assert shop.advice().weights[1] > 0.99


def test_refunds_count_against_an_ad():
    shop = Shop()
    for hour in range(30):
        shop.show(hour, 0, 10_000, orders=15)
        shop.show(hour, 1, 10_000, orders=20)
        shop.show(hour, 1, 0, orders=12, value=-40)
    assert shop.advice().weights[0] > 0.95


@pytest.mark.parametrize("clicks", [0, 100])
def test_each_segment_gets_the_ad_that_sells_there(clicks):
    shop = Shop()
    for hour, ad, device in np.ndindex(20, 2, 2):
        shop.show(hour, ad, 10_000, clicks, orders=30 if ad == device else 10, device=1 + device)
    phone, desk = shop.advice().departures[0,].effects[1:]
    assert min(phone[0] - phone[1], desk[1] - desk[0]) > 0.7


@pytest.mark.parametrize("told_by", ["context", "eligible"])
def test_an_ad_is_not_credited_with_its_audience(told_by):
    """Only the first ad meets those who buy anyway. Among the others, the second sells more."""
    shop, by_context = Shop(), told_by == "context"
    for hour in range(20):
        shop.show(hour, 0, 10_000, 100, orders=100, device=2 * by_context, alone=not by_context)
        shop.show(hour, 0, 10_000, 100, orders=10, device=by_context)
        shop.show(hour, 1, 10_000, 100, orders=20, device=by_context)
    assert shop.advice().weights[1] > 0.8


@pytest.mark.statistical
@pytest.mark.parametrize("keys", [True, False])
def test_identical_ads_have_no_winner_and_no_gain_when_nine_orders_in_ten_would_have_come_anyway(keys):
    kinds = [("adaptive", "revenue"), ("prove", "conversions"), ("thompson", "conversions"), ("uniform", "revenue")]
    market = customers.identical(2, keys)
    runs = [
        customers.judged(replace(market, holdout=0.1 * (run % 3 == 0)), *kinds[run % 4], run, look_days=3)
        for run in seeds(8)
    ]
    assert min(run.view_share for run in runs) > 0.88
    assert sum(run.false_lead for run in runs) <= 1
    assert sum(run.gain_held for run in runs) >= 6


@pytest.mark.statistical
def test_it_finds_the_ad_that_sells_without_being_clicked():
    ours = evenly = 0
    for run in seeds(4):
        market = customers.unclicked_seller(run, keys=True)
        ours += customers.regret(market, REVENUE, run)
        evenly += market.days * market.per_day * (market.worth.max() - market.worth.mean())
    assert ours < 0.35 * evenly


@pytest.mark.statistical
@pytest.mark.parametrize("keys", [True, False])
def test_the_ad_that_has_the_traffic_last_is_not_favoured_by_the_last_touch(keys):
    market, steps = replace(customers.identical(2, keys), anyway=0.1, days=10), iter(range(40))
    run = customers.Run(market, lambda _: np.array([0.9, 0.1] if next(steps) < 32 else [0.1, 0.9]), seed())
    for _ in run.play():
        pass
    beliefs = advice_for(run.timeline().evidence(), POLICIES["adaptive"], REWARDS["conversions"]).beliefs
    assert np.ptp(beliefs.means) < 0.1
    assert not shops.winner_so_far(run.answers("conversions").finding)
