from dataclasses import replace

import numpy as np
import pytest

from policies.bandits import adaptive
from policies.bandits.policy import Advice
from policies.counts.history import NO_CLICK
from policies.counts.zone import HOUR_MS
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from tests.policies.bandits.adaptive.rigs import in_most_runs, with_and_without
from tests.support.seeds import seed, seeds
from tests.worlds import audiences, visits, weeks
from tests.worlds.exact import down, exact_history


def weigh(history, parameters=adaptive.DEFAULTS):
    return adaptive.weights(history.timeline(slice(None)).evidence(), parameters)


def advice(history, policy, reward="clicks") -> Advice:
    return advice_for(history.timeline(slice(None)).evidence(), POLICIES[policy], REWARDS[reward])


def played(world, policy, seed):
    run = weeks.Run(world, policy, seed)
    list(run.play())
    return run


@with_and_without("silent ads")
def test_an_ad_has_its_traffic_back_as_soon_as_its_clicks_are(parameters, holds):
    assert (weigh(exact_history(down(0, 48.5, 72), 72.25), parameters)[0] > 0.99) == holds


@with_and_without("silent ads")
def test_a_silent_ad_is_probed_and_ever_less(parameters, holds):
    shares = [weigh(exact_history(down(0, 48, 999), 48 + hours), parameters)[0] for hours in (1, 10, 100)]
    assert (shares == pytest.approx([0.1, 20 / 1600, 20 / 16_000], rel=0.01)) == holds


def test_a_first_click_raises_the_share():
    history = exact_history(down(0, 48, 999), 58)
    before = weigh(history)[0]
    history.add(np.array([0, 0]), np.full(2, weeks.MONDAY_MS + 58 * HOUR_MS), np.array([NO_CLICK, 0]))
    assert 5 * before < weigh(history)[0] < 0.5


def test_the_others_are_probed_when_only_they_can_show_whether_all_clicks_have_stopped():
    history = exact_history(lambda _: np.ones(3), 48)
    times_ms = weeks.MONDAY_MS + np.array([48, 49]) * HOUR_MS
    history.add(np.array([0, 0]), times_ms, np.full(2, NO_CLICK), np.full(2, 5000))
    assert weigh(history) == pytest.approx([0.9, 0.05, 0.05], abs=0.001)


@pytest.mark.parametrize("policy", ["adaptive", "prove"])
@pytest.mark.parametrize("reward", ["clicks", "conversions", "revenue"])
def test_every_policy_and_reward_probes_a_silent_ad_and_tells_clients_to_give_it_no_more(policy, reward):
    weights, beliefs, _ = advice(exact_history(down(0, 48, 999), 58), policy, reward)
    assert (weights[0], weights.sum()) == pytest.approx((20 / 1600, 1), rel=0.01)
    assert beliefs.on_trial.tolist() == [True, False, False]
    assert beliefs.means.argmin() == 0


@pytest.mark.statistical
@pytest.mark.parametrize(("step_hours", "start_hour", "runs"), [(2, 72, 9), (0.25, 81.5, 3)])
@pytest.mark.parametrize("hours", [6, 24])
def test_an_outage_costs_little_once_it_is_over(hours, step_hours, start_hour, runs):
    world = replace(weeks.tracker(hours, step_hours, start_hour, weeks.daily), days=8)
    lost_meanwhile = hours / 24 * world.per_day * 0.004
    assert np.median([weeks.regret(world, "adaptive", each) for each in seeds(runs)]) < lost_meanwhile + 200


@pytest.mark.statistical
def test_a_link_that_stays_dead_costs_no_more_than_under_thompson():
    ours, theirs = (
        sum(weeks.regret(weeks.TRACKERS["dead link"], policy, each) for each in seeds(4))
        for policy in ("adaptive", "thompson")
    )
    assert ours < theirs


@pytest.mark.statistical
def test_the_best_ad_for_orders_comes_back():
    sales = weeks.Sales((0.1,) * 4, (1,) * 4, (0,) * 4)
    world = replace(weeks.tracker(24), rates=weeks.times([0.03, 0.02, 0.02, 0.02]), days=5, sales=sales)

    def comes_back(seed):
        run = played(replace(world, reward="conversions"), "adaptive", seed)
        return advice(run.history, "adaptive", "conversions").weights[0] > 0.7

    assert in_most_runs(comes_back)


@pytest.mark.statistical
def test_with_context_a_silent_ad_is_probed_in_every_segment_and_then_wins_its_own_back():
    rates = np.array([[0.06, 0.02, 0.03], [0.02, 0.05, 0.02]])
    world = audiences.Population(["device"], np.array([[0], [1]]), rates, np.array([0.5, 0.5]), batches=60, batch=4000)
    campaign, healthy, weights = visits.Campaign(world, seed()), rates.copy(), {}
    for number in campaign.play():
        rates[:] = healthy * [not 20 <= number < 40, 1, 1]
        weights[number] = campaign.weights()
    during, after = weights[40], weights[59]
    assert 0.005 < during[:, 0].min() <= during[:, 0].max() < 0.02
    assert after.diagonal().min() > 0.9


@pytest.mark.statistical
def test_when_the_two_best_ads_break_together_the_third_gets_the_traffic():
    world = replace(weeks.TRACKERS["two trackers"], days=3)
    assert in_most_runs(lambda seed: weigh(played(world, "adaptive", seed).history)[2] > 0.8)


@pytest.mark.statistical
def test_a_tracker_that_was_broken_at_launch_costs_neither_the_traffic_nor_the_verdict():
    def recovers(seed):
        run = played(replace(weeks.TRACKERS["tracker at launch"], days=1.5), "adaptive", seed)
        finding = run.answers().finding
        left_out = [(hours.ad, hours.start) for hours in finding.silent_hours]
        return weigh(run.history)[0] > 0.9 and (finding.leader, left_out) == ("0", [("0", "2020-01-06T00:00+00:00")])

    assert in_most_runs(recovers)


@pytest.mark.statistical
@pytest.mark.parametrize(("ads", "dead"), [(3, 1), (100, 1), (100, 50)])
def test_ads_that_are_never_clicked_are_probed_but_cost_little(ads, dead):
    rates = weeks.times([0] * dead + [0.02] * (ads - dead))
    run = played(weeks.Weeks(rates, 5, 100_000, 2, 24), "adaptive", seed())
    lost_in_first_step = 100_000 / 12 * 0.02 * dead / ads
    assert run.regret - lost_in_first_step < 45 + 5 * dead
    assert 0 < weigh(run.history)[:dead].sum() < 0.005
