"""Context against known truth. `python -m benchmarks.context` has the figures, from many more runs."""

from dataclasses import replace

import numpy as np
import pytest

from policies.context.advice import advise
from policies.serving.published import context
from tests.support.seeds import seeds
from tests.worlds import audiences, visits


def short(name, run, batches=30, batch=10_000, **options):
    return replace(audiences.population(name, run, **options), batches=batches, batch=batch)


def regrets(worlds):
    return [sum(visits.regret(w, run, with_context) for run, w in enumerate(worlds)) for with_context in (True, False)]


@pytest.mark.statistical
@pytest.mark.parametrize("name", ["one", "additive", "pair", "segment change", "late clicks"])
def test_context_earns_where_segments_differ(name):
    ours, plain = regrets([short(name, run, batches=60) for run in seeds(3)])
    assert ours < 0.9 * plain


@pytest.mark.statistical
def test_it_costs_little_where_they_agree():
    ours, plain = regrets([short("irrelevant", run) for run in seeds(6)])
    assert ours < 1.15 * plain


@pytest.mark.statistical
def test_among_equal_ads_no_feature_matters_no_ad_wins_and_nothing_is_gained():
    claims = winners = held = 0
    for run in seeds(12):
        campaign = visits.Campaign(short("simpson" if run % 2 else "base", run, 16, 40_000, ad_spread=0), run)
        found = [campaign.answers() for number in campaign.play() if number % 4 == 3]
        claims += any(feature.matters for each in found for feature in each.context.values())
        winners += any(each.finding.winner for each in found)
        held += found[-1].gain.estimate.low <= 0 <= found[-1].gain.estimate.high
    assert (claims <= 1, winners <= 1, held >= 11) == (True, True, True)


@pytest.mark.statistical
def test_the_gain_includes_what_context_earned():
    """The two ads are equal over the whole audience."""
    world = audiences.Population(
        ["device"], np.array([[0], [1]]), np.array([[0.04, 0.02], [0.02, 0.04]]), np.full(2, 0.5)
    )
    held = 0
    for run in seeds(10):
        campaign = visits.Campaign(replace(world, batches=30), run)
        list(campaign.play())
        answers = campaign.answers()
        _, low, high = answers.gain.estimate
        held += 0 < low <= campaign.gain <= high
        assert answers.finding.depends_on == ["device"]
        assert {value: row.leader for value, row in answers.context["device"].values.items()} == {
            "0": "Ad 1",
            "1": "Ad 2",
        }
    assert held >= 9


def test_the_overall_weights_favour_the_best_ad_for_everyone_and_not_a_niche_one():
    rates = np.array([[0.03, 0.01], [0.03, 0.06]])
    world = audiences.Population(["device"], np.array([[0], [1]]), rates, np.array([0.85, 0.15]), batches=40)
    campaign = visits.Campaign(world, 0)
    list(campaign.play())
    shown, clicks = (counts.sum(axis=0) for counts in campaign.timeline[:2])
    assert (clicks / shown).argmax() == 1
    assert advise(campaign.timeline).weights[0] > 0.9


def test_a_new_ad_gets_a_trial_in_every_segment_and_an_outage_changes_no_leader():
    campaign = visits.Campaign(short("one", 2), 2)  # Its segments differ enough to be told apart from the start.
    list(campaign.play())
    before = campaign.weights().argmax(axis=1)
    now_ms = campaign.history.latest[-1]
    for batch in range(1, 6):
        cells = np.random.default_rng(batch).integers(0, len(before), 10_000)
        times = np.full(len(cells), now_ms + 30_000 * batch)
        campaign.history.add(before[cells], times, 0 * times - 1, codes=campaign.codes[cells])
    assert (campaign.weights().argmax(axis=1) == before).mean() > 0.95
    campaign.history.widen(11)
    published = context(advise(campaign.timeline), [*campaign.ads, "new"], np.zeros(11), campaign.names)
    assert 0.01 < published["fixed"]["new"] <= 1 / 11 + 1e-6
