"""However little or lopsided the evidence, nothing raises and every number is finite."""

import json
from dataclasses import asdict
from itertools import product

import numpy as np
import pytest

from adbandit._serving import Serving
from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.feature import Feature
from policies.answers.answer import answer
from policies.answers.wording import gain_in_words, verdict_in_words
from policies.counts.calendar import Windows
from policies.counts.evidence import Evidence
from policies.counts.left_out.sifted import sifted
from policies.inference.strata import Span
from policies.rewards import REWARDS
from policies.serving.published import context, rule
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from tests.support.odd_histories import OddCampaign
from tests.support.seeds import seeds

pytestmark = pytest.mark.heavy


def can_be_declared(policy, reward, features, holdout):
    try:
        return CampaignSpec(ads=[], policy=policy, reward=reward, context=list("ab"[:features]), holdout=holdout)
    except ValueError:
        return False


EVERY_KIND = product(POLICIES, REWARDS, [0, 2], [0, 0.3, 1])
KINDS = [kind for kind in EVERY_KIND if can_be_declared(*kind)]


def last_days(campaign, count):
    days = np.unique(campaign.history.days.daily().times)[-count:].tolist() or [0]
    return Span(int(days[0]) * 86_400_000, int(days[-1] + 1) * 86_400_000)


def check(seed, policy, reward, features, holdout, after_views=False):
    policy, reward = POLICIES[policy], REWARDS[reward]
    campaign = OddCampaign(seed, features, holdout, after_views)
    windows = Windows(view_ms=86_400_000 * after_views)
    history, ads, luck = campaign.history, campaign.ads, campaign.luck
    running = np.array([number == 0 or luck.random() < 0.85 for number in range(len(ads))])
    places = np.flatnonzero(running)
    evidence = Evidence(
        *history.counts.sum(axis=0)[:, places], lambda: history.timeline(places, campaign.names, windows)
    )

    advice = advice_for(evidence, policy, reward)
    weights, names = advice.weights, [ads[at] for at in places]
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    message = {"campaign": "odd", "weights": dict(zip(names, weights.tolist(), strict=True))}
    message |= {
        "rule": rule(advice, names, 0 * weights, False),
        "context": context(advice, names, 0 * weights, campaign.names),
    }
    menu = Serving(json.loads(json.dumps(message, allow_nan=False))).menu()
    assert all(0 < choice.probability <= 1 + 1e-9 for choice in menu.many(len(names), "key"))

    ExportedCampaign.of(
        CampaignSpec(ads=ads), ads, sifted(history), [Feature(name=n, values=v) for n, v in campaign.names.values()]
    )

    split = np.zeros(len(ads))
    split[places] = weights
    for within in (None, last_days(campaign, luck.choice([1, 7]))):
        timeline = history.timeline(slice(None), campaign.names, windows)
        answers = answer(ads, timeline, running, split, campaign.names, reward, within)
        json.dumps(asdict(answers), allow_nan=False)
        words = verdict_in_words(answers.finding) + gain_in_words(answers.gain, reward)
        assert "nan" not in words
        assert "inf" not in words


@pytest.mark.parametrize("after_views", [False, True])
@pytest.mark.parametrize("rounds", [8, pytest.param(40, marks=pytest.mark.slow)])
def test_every_policy_reward_context_and_holdout(rounds, after_views):
    for seed in seeds(rounds * len(KINDS)):
        kind = (*KINDS[seed % len(KINDS)], after_views)
        try:
            check(seed, *kind)
        except Exception as error:
            error.add_note(f"check{(seed, *kind)}")
            raise
