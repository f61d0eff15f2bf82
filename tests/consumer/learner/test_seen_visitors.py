"""Which impressions are their visitors' first."""

import numpy as np
import pytest

from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.exported_campaign import SeenFilters
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.seen_visitors import SeenVisitors
from consumer.learner.tables.renumbering import Renumbering


@pytest.fixture
def seen():
    catalog = Catalog()
    catalog.declare({name: CampaignSpec(ads=["A"]) for name in "abc"})
    return SeenVisitors(catalog)


def people(count, seed=0):
    return np.unique(np.random.default_rng(seed).integers(1 << 16, 1 << 32, count, np.uint32))


def learn(seen, visitors, campaign=0):
    return seen.learn(visitors, np.full(len(visitors), campaign), np.zeros(len(visitors), np.int64))


def test_nobody_is_new_twice_few_are_missed_and_the_size_is_bounded(seen):
    crowd = np.random.default_rng(1).permutation(people(3_000_000))
    firsts = np.concatenate([learn(seen, part) for part in np.split(crowd, np.geomspace(100, 2e6, 30).astype(int))])
    assert firsts[:500_000].mean() > 0.95
    assert firsts.mean() > 0.7
    assert not learn(seen, crowd[::10]).any()
    assert seen.save().arrays["words"].nbytes < 1.5e6


def test_the_earliest_of_a_records_views_is_the_first_in_each_campaign(seen):
    visitors, campaigns = np.array([70_000, 70_000, 70_000, 0, 9], np.uint32), np.array([0, 0, 1, 0, 0])
    assert seen.learn(visitors, campaigns, np.array([5, 3, 7, 1, 1])).tolist() == [False, True, True, False, False]


def test_forgetting_one_campaign_frees_its_memory_and_keeps_the_others(seen):
    for size in (300, 4000):
        for campaign in range(3):
            learn(seen, people(size), campaign)
    size = seen.save().arrays["words"].nbytes
    kept = np.array([True, False, True])
    seen.renumber(Renumbering(kept, kept, {"b"}, set()))
    assert seen.save().arrays["words"].nbytes == size * 2 / 3
    assert [learn(seen, people(300), campaign).sum() for campaign in range(3)] == [0, 0, pytest.approx(300, abs=5)]


def test_a_damaged_filter_in_an_export_is_refused(seen):
    learn(seen, people(10))
    exported = seen.for_export(0).model_dump()
    with pytest.raises(ValueError, match="`seen` is damaged"):
        SeenFilters.model_validate(exported | {"filters": {1: exported["filters"][0]}})
