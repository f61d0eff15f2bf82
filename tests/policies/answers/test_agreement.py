"""An answer agrees with itself, for a campaign and for a file."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.answers.answer import answer
from policies.answers.wording import verdict_in_words
from policies.counts.history import NO_CLICK, History
from policies.counts.orders import MICROS, Orders
from policies.counts.tags import SLOTS, TRACKED
from policies.counts.zone import DAY_MS
from policies.inference.strata import Span
from policies.rewards import REWARDS
from producer_sim.compare.judging.counts import FileCounts
from tests.support.rigs import T0
from tests.worlds import weeks

ADS = list("ABCDEFG")


def counts(seed, least_ads=2):
    """Impressions and clicks by day and ad. Both the split and the common rate change from day to day."""
    luck = np.random.default_rng(seed)
    days, ads = luck.integers(1, 12), luck.integers(least_ads, 6)
    shown = (10 ** luck.uniform(0.5, 4.5) * luck.lognormal(0, luck.uniform(0, 2), (days, ads))).astype(np.int64)
    rates = 10 ** luck.uniform(-2.5, -0.1) * luck.lognormal(0, 0.5, (days, 1)) * luck.lognormal(0, 0.2, ads)
    return shown, luck.binomial(shown, np.minimum(rates, 1))


def history_of(shown, clicks):
    history, (days, ads) = History(), np.indices(shown.shape).reshape(2, -1)
    history.widen(shown.shape[1])
    for amounts, delay, tag in ((shown.ravel(), NO_CLICK, 0), (clicks.ravel(), 0, TRACKED)):
        at = amounts > 0
        history.add(
            ads[at], T0 + days[at] * DAY_MS, 0 * ads[at] + delay, amounts[at], np.full(at.sum(), tag, np.uint16)
        )
    return history


def answers_of(history, ads=ADS, reward="clicks"):
    count = history.counts.shape[2]
    timeline, running = history.timeline(slice(None)), np.ones(count, np.bool_)
    return answer(ads[:count], timeline, running, None, {}, REWARDS[reward], quiet_until_ms=2 * T0)


def of_campaign(shown, clicks, ads=ADS):
    return answers_of(history_of(shown, clicks), ads).finding


def of_file(shown, clicks, ads=ADS):
    return FileCounts(ads[: shown.shape[1]], shown, clicks, np.arange(len(shown))).finding


def both(test):
    seeded = settings(max_examples=40)(given(seed=st.integers(0, 2**32))(test))
    return pytest.mark.parametrize("find", [of_campaign, of_file])(seeded)


def essence(finding):
    numbers = [finding.lift, *(finding.lift_interval or ()), *(finding.compared_rates or ())]
    numbers = [np.inf if each is None else each for each in numbers]
    numbers[:3] = np.add(numbers[:3], 1)
    return finding.verdict, finding.leader, finding.runner_up, set(finding.beaten), set(finding.tied), numbers


def assert_alike(first, second, rel=1e-4):
    assert essence(first) == (*essence(second)[:-1], pytest.approx(essence(second)[-1], rel=rel, abs=1e-9))


@both
def test_a_lift_follows_from_its_rates_and_lies_in_its_interval_and_the_leader_is_not_behind(find, seed):
    finding = find(*counts(seed))
    if finding.lift is not None:
        (own, other), (low, high) = finding.compared_rates, finding.lift_interval
        assert 0 <= finding.lift == pytest.approx(own / other - 1)
        assert low <= finding.lift <= (np.inf if high is None else high)


@both
def test_renaming_and_reordering_the_ads_changes_nothing(find, seed):
    shown, clicks = counts(seed)
    shown, clicks = 50 * shown + 50, 50 * clicks + np.arange(1, shown.shape[1] + 1)  # No two are exactly level.
    order = np.random.default_rng(seed).permutation(shown.shape[1])
    assert_alike(find(shown[:, order], clicks[:, order], [ADS[at] for at in order]), find(shown, clicks))


@both
def test_an_ad_that_ran_alone_or_has_a_dozen_impressions_is_named_and_changes_nothing(find, seed):
    shown, clicks = counts(seed)
    shown += 300
    more_shown, more_clicks = (np.pad(each, ((1, 0), (0, 2))) for each in (shown, clicks))
    more_shown[0, -2], more_clicks[0, -2], more_shown[-1, -1], more_clicks[-1, -1] = 50_000, 25_000, 12, 3
    finding = find(more_shown, more_clicks)
    assert (finding.ran_alone, finding.too_few_impressions) == ([ADS[shown.shape[1]]], [ADS[shown.shape[1] + 1]])
    assert_alike(finding, find(*(each[:, :-2] for each in (more_shown, more_clicks))))


@pytest.mark.parametrize("find", [of_campaign, of_file])
@pytest.mark.parametrize(
    ("shown", "clicks", "reason"),
    [
        ([[500, 500]], [[0, 0]], "too few clicks"),
        ([[500, 500]], [[500, 500]], "a tie|Nearly every impression was clicked"),
        ([[900_000, 3]], [[47_000, 0]], "too few impressions"),
        ([[90_000, 0], [0, 90_000]], [[4700, 0], [0, 900]], "has not run side by side"),
    ],
)
def test_the_stated_reason_is_the_true_one(find, shown, clicks, reason):
    said = verdict_in_words(find(np.array(shown), np.array(clicks)))
    assert any(each in said for each in reason.split("|"))
    assert ("too few clicks" in said) == (reason == "too few clicks")


@pytest.mark.parametrize("days_before", [10, 21])
def test_a_file_in_which_the_lead_changed_hands_has_neither_a_winner_nor_a_tie(days_before):
    shown = np.full((42, 2), 20_000)
    finding = of_file(shown, np.repeat([[600, 400], [400, 600]], [days_before, 42 - days_before], axis=0))
    assert finding.verdict == "open"
    assert "the lead comes and goes" in verdict_in_words(finding)


def selling(seed, value):
    shown, clicks = counts(seed)
    luck, history = np.random.default_rng(seed), history_of(shown + 200, clicks := np.minimum(clicks + 20, 200))
    days, ads = np.indices(shown.shape).reshape(2, -1).repeat(luck.binomial(clicks, 0.4).ravel(), axis=1)
    cents = np.rint(100 * luck.lognormal(3, 1, len(ads))).astype(np.int64)
    orders = Orders(cents * value * MICROS // 100, luck.integers(1, SLOTS, len(ads)))
    history.add_orders(ads, T0 + days * DAY_MS, 0 * ads, orders, np.zeros(len(ads), np.uint16))
    return history


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_counting_money_in_cents_changes_nothing_and_each_rate_follows_from_its_counts(seed):
    history = selling(seed, 1)
    in_euros, in_cents = (answers_of(each, reward="revenue") for each in (history, selling(seed, 100)))
    assert_alike(in_euros.finding.in_units(100), in_cents.finding, rel=0.01)  # Orders are counted in bins of size.
    _, units, millionths = history.sales_by_ad()
    shown = history.counts[:, 0].sum(axis=0) - [in_euros.unheard.get(ad, 0) for ad in in_euros.rates]
    assert [rate.mean for rate in in_euros.rates.values()] == pytest.approx((units + millionths / MICROS) / shown)


@pytest.mark.parametrize(
    ("name", "reward"), [("late refunds", "revenue"), ("late orders", "conversions"), ("wear-out", "clicks")]
)
def test_a_closed_range_never_changes(name, reward):
    world = replace(
        weeks.WORLDS[name], days=14, per_day=12_000, step_hours=6, look_hours=24, holdout=0.1, reward=reward
    )
    run, span = weeks.Run(world, "adaptive", 0), Span(weeks.MONDAY_MS + DAY_MS, weeks.MONDAY_MS + 4 * DAY_MS)
    first, *later = [run.answers(span) for hour in run.play() if hour > 11 * 24]
    assert first.gain
    assert first.finding.lift_interval
    for each in later:
        assert_alike(each.finding, first.finding, rel=1e-9)
        numbers = [np.array([*one.rates.values(), one.gain.estimate]) for one in (each, first)]
        assert numbers[0] == pytest.approx(numbers[1], rel=1e-9)


def test_orders_that_earn_nothing_are_not_called_too_few():
    finding = answers_of(selling(0, 0), reward="revenue").finding
    assert "No ad's orders have earned anything" in verdict_in_words(finding)
