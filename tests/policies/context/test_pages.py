"""Pages whose first slot is clicked far more than the others."""

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.counts.history import NO_CLICK, History
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.tags import tag
from policies.rewards import REWARDS
from policies.serving.registry import POLICIES
from policies.serving.weights import advice_for
from producer_sim.worlds.underway import BATCH_MS, START_MS
from tests.support.seeds import seeds

PAGES = 3000


def looks(rates, slots, seed):
    """Yields the answers, and the true gain so far."""
    random, history, gained = np.random.default_rng(seed), History(), 0.0
    history.widen(len(rates))
    names, slot = [str(ad) for ad in range(len(rates))], np.tile(np.arange(1, slots + 1), PAGES)
    codes = np.zeros((len(slot), PLACES), np.uint8)
    codes[:, PAGE_SLOT] = slot
    for number in range(24):
        weights, *_ = advice_for(history.timeline(slice(None)).evidence(), POLICIES["adaptive"], REWARDS["clicks"])
        pages = (random.exponential(size=(PAGES, len(rates))) / weights).argsort(axis=1)[:, :slots]
        left = 1 - weights[pages].cumsum(axis=1) + weights[pages]
        ads, times = pages.ravel(), np.full(len(slot), START_MS + number * BATCH_MS)
        tags, clicked = (
            tag(0 * ads, (weights[pages] / left).ravel().clip(0, 1), 0 * ads),
            random.random(len(ads)) < rates[ads] / slot,
        )
        history.add(ads, times, 0 * ads + NO_CLICK, tags=tags, codes=codes)
        history.add(ads[clicked], times[clicked], 0 * ads[clicked], tags=tags[clicked], codes=codes[clicked])
        gained += ((rates[ads] - rates.mean()) / slot).sum()
        if number % 4 == 3:
            yield answer(names, history.timeline(slice(None)), rates > 0, weights, {}), gained


@pytest.mark.statistical
@pytest.mark.parametrize(("ads", "slots"), [(2, 2), (6, 3)])
def test_equal_ads_have_no_winner_and_no_gain(ads, slots):
    runs = [[answers for answers, _ in looks(np.full(ads, 0.1), slots, seed)] for seed in seeds(12)]
    assert sum(any(each.finding.winner for each in run) for run in runs) <= 1
    assert sum(run[-1].gain.estimate.low <= 0 <= run[-1].gain.estimate.high for run in runs) >= 11


@pytest.mark.statistical
def test_the_best_ad_leads_and_the_gain_holds_the_truth():
    lasts = [list(looks(np.array([0.05, 0.2, 0.1, 0.1, 0.03]), 2, seed))[-1] for seed in seeds(8)]
    assert {answers.finding.leader for answers, _ in lasts} == {"1"}
    assert sum(0 < answers.gain.estimate.low <= truth <= answers.gain.estimate.high for answers, truth in lasts) >= 7
