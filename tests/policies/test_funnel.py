"""Learning revenue, against known truth. `python -m benchmarks.revenue` has the figures, from many more runs."""

from dataclasses import replace

import numpy as np
import pytest

from policies.counts.orders import MICROS, Orders
from producer_sim.worlds import shops
from tests.support.seeds import seeds

REVENUE = shops.by_policy("adaptive", "revenue")


def last(world, weigh=REVENUE, seed=0, **options):
    *_, trading = shops.trade(world, weigh, seed, **options)
    return trading


def equal_ads(count=2, **changes):
    return shops.Shop(
        *(np.full(count, rate) for rate in (0.02, 0.05, 40)), **{"batches": 24, "batch": 50_000} | changes
    )


@pytest.mark.statistical
def test_it_loses_far_less_to_clickbait_than_optimising_clicks():
    worlds = [replace(shops.shop("clickbait", run), batches=50, batch=20_000) for run in seeds(14)]
    ours, by_clicks = (
        sum(last(w, weigh).regret for w in worlds) for weigh in (REVENUE, shops.by_policy("adaptive", "clicks"))
    )
    assert ours < 0.6 * by_clicks


@pytest.mark.parametrize("sigma", [0, 1])
@pytest.mark.parametrize("batches", [4, 24])
def test_one_huge_order_does_not_hand_its_ad_the_campaign(sigma, batches):
    world = replace(equal_ads(value_sigma=sigma, batches=batches), click_rates=np.array([0.03, 0.015]))
    history = last(world, shops.by_policy("uniform", "revenue")).history
    before = history.sales_by_ad()[1, 1]
    one = np.ones(1, np.int64)
    history.add_orders(one, one * history.latest[0] - 60_000, one * 60_000, Orders(one * 40_000 * MICROS, one), 0 * one)
    assert history.sales_by_ad()[1, 1] == before + 40_000
    assert REVENUE(history.timeline(slice(None)))[0] > 0.8
    assert shops.winner_so_far(shops.Trading(history, np.full(2, 0.5), 0, []).answers("revenue").finding) != "Ad 2"


def test_an_ad_that_often_brings_large_orders_does_get_it():
    history = last(equal_ads(), shops.by_policy("uniform", "revenue")).history
    ones = np.ones(40, np.int64)
    history.add_orders(
        ones, ones * history.latest[0] - 600_000, ones * 60_000, Orders(ones * 2000 * MICROS, ones.cumsum()), 0 * ones
    )
    assert REVENUE(history.timeline(slice(None)))[1] > 0.95


def test_when_the_feed_stops_the_weights_hold():
    world = replace(
        equal_ads(batches=120, feed_stops_at=30),
        click_rates=np.array([0.03, 0.02]),
        conversions_per_click=np.array([0.02, 0.06]),
    )
    weights = [trading.weights[1] for trading in shops.trade(world, REVENUE, 0)]
    assert min(weights[30:]) > 0.9


def test_an_ad_whose_orders_are_still_on_their_way_is_not_taken_for_a_poor_one():
    """The second ad has run only lately, so under half of its orders are in."""
    world, turns = equal_ads(batches=40, delay_batches=10), iter(range(40))
    history = last(
        replace(world, conversions_per_click=np.array([0.05, 0.075])),
        lambda _: np.array([1.0, 0] if next(turns) < 30 else [0.2, 0.8]),
    ).history
    timeline = history.timeline(slice(None))
    assert (timeline.funnel.conversions.sum(axis=0) / timeline.clicks.sum(axis=0)).argmax() == 0
    assert REVENUE(timeline)[1] > 0.8


@pytest.mark.statistical
@pytest.mark.parametrize(
    ("policy", "reward"), [("adaptive", "revenue"), ("prove", "revenue"), ("uniform", "conversions")]
)
def test_equal_ads_with_heavy_tails_and_late_orders_have_no_winner_and_no_gain(policy, reward):
    winners = held = 0
    for run in seeds(12):
        looks = shops.trade(
            equal_ads(value_sigma=2, delay_batches=8), shops.by_policy(policy, reward), run, 0.1 * (run % 2)
        )
        found = [trading.answers(reward) for number, trading in enumerate(looks) if number % 4 == 3]
        winners += any(shops.winner_so_far(each.finding) for each in found)
        held += not (gain := found[-1].gain) or gain.estimate.low <= 0 <= gain.estimate.high
    assert (winners <= 1, held >= 11) == (True, True)


@pytest.mark.statistical
@pytest.mark.parametrize("holdout", [0, 0.2])
def test_the_gain_in_revenue_holds_the_truth(holdout):
    world, held = replace(equal_ads(delay_batches=0.01, batch=400_000), mean_values=np.array([20, 60])), 0
    for run in seeds(10):
        trading = last(world, seed=run, holdout=holdout)
        rates, gain = world.rates("revenue"), trading.answers("revenue").gain
        assert gain.method == ("holdout" if holdout else "model")
        held += 0 < gain.estimate.low <= sum(trading.served) @ (rates - rates.mean()) <= gain.estimate.high
    assert held >= 8
