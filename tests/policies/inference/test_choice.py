"""The chance of being best and the expected loss, against drawing from the same model."""

import numpy as np
import pytest

from policies.counts.evidence import Timeline
from policies.inference import choice
from policies.inference.observations import Observations
from policies.inference.verdict import judge


def verdict_of(shown, clicks):
    return judge(Observations.of(Timeline(np.atleast_2d(shown).astype(float), np.atleast_2d(clicks).astype(float))))


def choices(shown, clicks):
    verdict = verdict_of(shown, clicks)
    return [choice.choose(verdict, ad, len(verdict.rivals)) for ad in range(len(verdict.rivals) + 1)]


COUNTS = [
    ([5000, 5000], [110, 100]),
    ([300, 300, 300], [3, 0, 1]),
    ([2000, 4_000_000, 900], [30, 40_000, 4]),
    ([40, 40], [40, 39]),
    ([10**9] * 3, [10**7 + 5000, 10**7, 10**7 - 9000]),
    ([3000] * 250, 20 + np.arange(250) % 30),
]


@pytest.mark.parametrize(("shown", "clicks"), COUNTS)
def test_the_ads_chances_add_up_to_one(shown, clicks):
    assert sum(each.chance_best for each in choices(shown, clicks)) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("shown", "clicks"), [([10**6] * 4, [60, 52, 50, 31]), ([10**5, 10**8], [14, 10_000])])
def test_the_sums_over_the_grid_agree_with_drawing(shown, clicks, monkeypatch):
    for name, value in {"STRENGTHS": [3.0], "STRENGTH_ODDS": [1], "SAME_ODDS": 1e-300}.items():
        monkeypatch.setattr(choice, name, value)
    shown, clicks = np.array(shown), np.array(clicks)
    mean = clicks.sum() / shown.sum()
    for _ in range(20):
        mean = np.average(clicks / shown, weights=shown / (3 + mean * shown))
    drawn = np.random.default_rng(0).gamma(3 + clicks, 1 / (3 / mean + shown), (200_000, len(shown)))
    found = choices(shown, clicks)[0]
    assert found.chance_best == pytest.approx(np.mean(drawn.argmax(axis=1) == 0), abs=0.01)
    assert found.expected_loss == pytest.approx(drawn.max(axis=1).mean() / drawn[:, 0].mean() - 1, rel=0.06)


@pytest.mark.parametrize("ads", [2, 7, 300])
def test_ads_with_the_same_counts_have_the_same_chance(ads):
    verdict = verdict_of([8000] * ads, [100] * ads)
    assert choice.choose(verdict, 0, ads - 1).chance_best == pytest.approx(1 / ads, abs=0.005)


def test_with_nothing_to_go_by_every_ad_has_the_same_chance():
    found = choice.choose(None, 2, rivals=3)
    assert found.chance_best == pytest.approx(1 / 4, abs=0.01)
    assert 0.1 < found.expected_loss < 0.6


@pytest.mark.parametrize("ads", [2, 10, 2000])
@pytest.mark.parametrize("each", [20, 2000, 2_000_000])
def test_a_crowd_of_equal_ads_does_not_explain_away_a_winner(ads, each):
    verdict = verdict_of([50 * each] * ads, [round(each + 11 * np.sqrt(each) + 20)] + [each] * (ads - 1))
    assert verdict.outcome == "winner"
    assert choice.choose(verdict, 0, ads - 1).chance_best > 0.99


def test_an_ad_that_had_more_of_a_good_time_gains_nothing_by_it():
    found = choices([[9000, 1000], [1000, 9000]], [[900, 100], [10, 90]])
    assert [each.chance_best for each in found] == pytest.approx([0.5, 0.5], abs=0.02)
