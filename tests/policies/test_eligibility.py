"""Ads that only part of the audience may see."""

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.context.advice import fair, fit_clicks
from policies.counts.history import NO_CLICK, History
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.eligibility.even_split import even_split
from policies.inference.observations import Observations
from policies.inference.pairs import compare_pairs
from policies.inference.strata import Span
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from tests.support.rigs import T0
from tests.support.seeds import seeds
from tests.worlds import rules

# Of each audience: its rate, which ads it may see, and the impressions of each ad.
MEMBERS = [(0.04, [1, 1, 1], [200, 70, 30]), (0.02, [0, 1, 1], [0, 200, 500])]
AUDIENCES = {
    "members": MEMBERS,
    "members who click five times as much": [(0.1, [1, 1, 1], [500, 100, 50]), (0.02, [0, 1, 1], [0, 100, 300])],
    "two ads for members": [(0.04, [1, 1, 1, 1], [200, 50, 40, 10]), (0.02, [0, 0, 1, 1], [0, 0, 200, 500])],
    "three regions": [
        (0.06, [1, 0, 0, 1, 1], [200, 0, 0, 50, 10]),
        (0.01, [0, 1, 0, 1, 1], [0, 100, 0, 300, 40]),
        (0.03, [0, 0, 1, 1, 1], [0, 0, 30, 20, 200]),
    ],
}


# Members click six times as much. The second and the fourth audience have the feature's second value.
CORRELATED = {
    "members are mostly on phones": (
        0,
        [(0.3, [1, 1, 1], [80, 80, 80]), (0.3, [1, 1, 1], [16, 16, 16])],
        [(0.05, [0, 1, 1], [0, 125, 125]), (0.05, [0, 1, 1], [0, 225, 225])],
    ),
    "phones click more too, and members mostly get their ad": (
        0,
        [(0.3, [1, 1, 1], [200, 30, 10]), (0.15, [1, 1, 1], [40, 6, 2])],
        [(0.05, [0, 1, 1], [0, 50, 200]), (0.025, [0, 1, 1], [0, 90, 360])],
    ),
    "their ad takes the first slot": (
        PAGE_SLOT,
        [(0.4, [1, 1, 1], [260, 20, 20]), (0.1, [1, 1, 1], [20, 140, 140])],
        [(0.1, [0, 1, 1], [0, 595, 105]), (0.025, [0, 1, 1], [0, 105, 595])],
    ),
}


def history_of(audiences, qualities, with_context=False, place=0, values=255):
    """Without noise: every cell has the clicks that it is expected to."""
    history = History()
    for day in range(6):
        for number, (rate, eligible, shown) in enumerate(audiences):
            ads, shown = np.tile(np.arange(len(shown)), 2), 1000 * np.array(shown)
            clicks = np.rint(shown * rate * (1 + day % 2) * np.array(qualities)).astype(np.int64)
            codes = np.zeros((len(ads), PLACES), np.uint8)
            codes[:, place] = (number % values + 1) * with_context
            missing = Missing(np.tile(np.equal(eligible, 0), (len(ads), 1)), np.arange(len(shown)), ads < 0)
            times, delays = np.full(len(ads), T0 + day * 86_400_000), np.repeat([NO_CLICK, 0], len(shown))
            history.add(ads, times, delays, np.append(shown, clicks), None, codes, missing)
    return history


@pytest.mark.parametrize("with_context", [False, True], ids=["plain", "the audience is a feature too"])
@pytest.mark.parametrize("name", AUDIENCES)
def test_the_ads_true_qualities_are_found_whatever_audience_each_had(name, with_context):
    qualities = [0.8, 1, 1.1, 1, 0.9][: len(AUDIENCES[name][0][1])]
    timeline = history_of(AUDIENCES[name], qualities, with_context).timeline(slice(None), [0])
    adjusted = fair(timeline, fit_clicks(timeline))
    rates = adjusted.clicks.sum(axis=0) / adjusted.exposure.sum(axis=0)
    assert rates / rates[-1] == pytest.approx(np.divide(qualities, qualities[-1]), rel=0.01)
    last = len(qualities) - 1
    pairs = compare_pairs(Observations.of(adjusted), last, np.arange(last), 0.05)
    assert 1 + pairs.lift == pytest.approx(np.divide(qualities[-1], qualities[:-1]), rel=0.01)


@pytest.mark.parametrize("name", CORRELATED)
def test_an_audience_does_not_pass_for_a_feature_or_a_slot_that_goes_with_it(name):
    place, members, others = CORRELATED[name]
    history = history_of([*members, *others], [1, 1, 1], with_context=True, place=place, values=2)
    names = {0: ("device", ["phone", "desktop"])} if place == 0 else {}
    timeline = history.timeline(slice(None), names)
    fit = fit_clicks(timeline)
    assert not fit.open
    pairs = compare_pairs(Observations.of(fair(timeline, fit)), 0, np.array([1, 2]), 0.05)
    assert pairs.lift == pytest.approx([0, 0], abs=0.005)
    assert answer("MAB", timeline, np.ones(3, np.bool_), None, names).finding.verdict == "tie"


def test_the_even_split_and_the_gain_are_among_the_eligible_for_any_range():
    history = history_of(MEMBERS, [0.8, 1, 1])
    timeline = history.timeline(slice(None))
    members = 0.3 * 0.04 / (0.3 * 0.04 + 0.7 * 0.02)  # Their share of the exposure.
    expected = members / 3 + (1 - members) * np.array([0, 0.5, 0.5])
    assert even_split(np.full(timeline.impressions.shape, 1 / 3), fair(timeline, None).overlap)[0] == pytest.approx(
        expected, abs=0.002
    )
    a_plain_day, first = -(200_000 - 100_000) * 0.04 * 0.2, T0 // 86_400_000
    for within, days in ((None, 9), (Span((first + 2) * 86_400_000, (first + 4) * 86_400_000), 3)):
        answers = answer("ABC", timeline, np.ones(3, np.bool_), None, {}, span=within)
        assert answers.gain.estimate.amount == pytest.approx(days * a_plain_day, rel=0.05)
        assert "A" in answers.finding.beaten
        assert answers.finding.winner is None


@pytest.mark.parametrize("policy", sorted(POLICIES.keys() - {"uniform"}))
def test_no_policy_takes_a_better_audience_for_a_better_ad(policy):
    evidence = history_of(MEMBERS, [0.8, 1, 1.05]).timeline(slice(None)).evidence()
    assert advice_for(evidence, POLICIES[policy], REWARDS["clicks"]).weights[0] < 0.01


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("name", list(rules.ANSWER_WORLDS)[:-1])
def test_no_false_winner_a_gain_that_holds_and_little_regret(name):
    world = rules.ANSWER_WORLDS[name]
    wrong, held, lost = np.array([rules.judged(world, seed) for seed in seeds(8)]).T
    assert (wrong.sum() <= 1, held.sum() >= 7) == (True, True)
    assert np.median(lost) <= rules.regret(world, 0, "uniform") / 4 + 1e-6


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("name", rules.REGRET_WORLDS)
def test_regret_is_near_that_of_thompson_sampling_among_the_ads_that_may_be_shown(name):
    """Scaling up the weights loses five times as much or more. The benchmark has the runs for a finer figure."""
    worlds = {seed: rules.regret_world(name, seed) for seed in seeds(3)}
    assert (
        np.median([rules.regret(each, seed) / rules.thompson_regret(each, seed) for seed, each in worlds.items()]) < 2.5
    )
