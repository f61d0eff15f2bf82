"""Rates are adjusted, and the ads are said to have had different mixes, only where they did."""

import numpy as np
import pandas as pd
import pytest

from policies.counts.tags import SLOTS
from producer_sim.compare.judging.counts import FileCounts
from tests.support.data import save
from tests.support.reading import read
from tests.support.seeds import seeds


def two_weeks(seed, assigned_by, drift=0.0, size=20_000):
    """Hours and weekends differ, and visitors return within a day or so. B's share moves by `drift` at weekends."""
    random = np.random.default_rng(seed)
    people = random.integers(0, size // 8, size)
    hours = (random.integers(0, 336, size // 8)[people] + random.exponential(10, size).astype(int)) % 336
    weekend = hours // 24 % 7 >= 5
    draws = random.random(size)[people] if assigned_by == "visitor" else random.random(size)
    ads = (draws < 0.5 + drift * weekend).astype(int)
    rates = 0.04 * (1 + 0.5 * np.sin(hours * np.pi / 12)) * np.where(weekend, 2, 1) * np.where(ads, 1.2, 1)
    figures = np.ones(size), random.random(size) < rates
    shown, clicks = (np.bincount(hours * 2 + ads, each, 672).reshape(-1, 2).astype(int) for each in figures)
    slots = ads * SLOTS + 1 + people % (SLOTS - 1)
    by_visitor = np.array([np.bincount(slots, each, 2 * SLOTS).reshape(2, -1) for each in figures], int)
    return FileCounts(["A", "B"], shown, clicks, by_visitor=by_visitor)


@pytest.mark.statistical
@pytest.mark.parametrize("assigned_by", ["impression", "visitor"])
def test_an_even_split_is_seldom_adjusted_and_a_skewed_one_is(assigned_by):
    assert sum(two_weeks(seed, assigned_by).adjusted() is not None for seed in seeds(40)) <= 2
    assert sum(two_weeks(seed, assigned_by, drift=0.2).adjusted() is not None for seed in seeds(10)) >= 9


@pytest.mark.statistical
@pytest.mark.parametrize(("skew", "least", "most"), [(0, 0, 1), (0.4, 9, 10)])
def test_returning_visitors_do_not_make_the_ads_differ_in_a_column(tmp_path, skew, least, most):
    told = 0
    for seed in seeds(10):
        random = np.random.default_rng(seed)
        is_member = random.random(400) < 0.5
        people = pd.DataFrame(
            {"user": range(400), "member": is_member, "ad": random.random(400) < 0.3 + skew * is_member}
        )
        log = people.sample(4000, replace=True, random_state=random).assign(click=random.random(4000) < 0.1)
        told += bool(read(save(tmp_path, log.to_csv(index=False))).caveats)
    assert least <= told <= most
