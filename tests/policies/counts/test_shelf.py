"""A history with ads on its shelf holds exactly what one without a shelf does."""

from copy import deepcopy

import numpy as np
import pytest

from policies.counts.history import NO_CLICK
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import AFTER_VIEW, Orders
from policies.counts.packing import arrays_of, history_from
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.tables import with_ads_moved
from policies.counts.tags import FIRST_VIEW, SLOTS, SURPLUS, TRACKED
from policies.counts.zone import HOUR_MS
from tests.support.rigs import T0
from tests.support.seeds import seeds
from tests.support.state import nonzero_tables

ADS, FIRST_HOUR_MS = 90, T0 // HOUR_MS * HOUR_MS


seeded = pytest.mark.parametrize("seed", seeds(1))


def add_traffic(histories, random, hours, ads):
    """The same impressions, clicks and orders to each, with every optional field."""
    count, restricted = 150, random.choice(ads, 3, replace=False)
    ads = random.choice(random.choice(ads, 12), count)
    shown_ms, delays_ms = FIRST_HOUR_MS + random.integers(0, hours * HOUR_MS, count), random.integers(0, 50_000, count)
    tags = random.integers(0, TRACKED, count).astype(np.uint16)
    tags[::3] |= FIRST_VIEW
    tags[::10] |= SURPLUS
    codes = np.zeros((count, PLACES), np.uint8)
    codes[:, [0, 1, PAGE_SLOT]] = random.integers(0, [3, 20, 3], (count, 3))
    flags = (random.random((count, 3)) < 0.3) & (ads[:, None] != restricted)
    known, chances = (codes, Missing(flags, restricted, random.random(count) < 0.1)), random.random(count)
    marks = (random.random(count) < 0.2).astype(np.uint8) * AFTER_VIEW
    orders = Orders(random.integers(-(10**7), 10**8, count), random.integers(1, SLOTS, count), marks)
    for history in histories:
        history.add(ads, shown_ms, np.full(count, NO_CLICK), None, tags, *known, chances)
        history.add(ads, shown_ms, delays_ms, None, tags | np.uint16(TRACKED), *known)
        history.add_orders(ads, shown_ms, delays_ms, orders, tags, *known)


def twins(seed):
    """Ads go to the shelf of the second and return, and events come for all ads throughout."""
    random, plain, shelved = np.random.default_rng(seed), SiftedHistory(), SiftedHistory()
    for hours, ads in ((1, 30), (5, 60), (40, ADS)):
        add_traffic([plain, shelved], random, hours, ads)
        plain.widen(ads)
        shelved.keep_columns(np.sort(random.choice(ads, 8, replace=False)), ads)
    add_traffic([plain, shelved], random, 60, ADS)
    assert shelved.counts.shape[2] == 9
    return plain, shelved


def everything(history):
    whole = deepcopy(history)
    whole.keep_columns(np.arange(ADS), ADS)
    return whole.starts.tolist(), whole.counts.tolist(), nonzero_tables(whole)


def reopened(history, places=None):
    counts = history.counts if history.shelf else with_ads_moved(history.counts, places, ADS)
    copy = SiftedHistory(history.starts, counts, history.delays, history.latest, level=history.level)
    copy.take_tables(history.tables(), places)
    return copy


@seeded
def test_every_count_comes_back(seed):
    plain, shelved = twins(seed)
    assert everything(shelved) == everything(plain) == everything(reopened(shelved))


@seeded
def test_the_totals_are_at_hand_and_the_pool_has_their_sum(seed):
    plain, shelved = twins(seed)
    assert np.array_equal(shelved.counted_totals(), plain.counted_totals())
    assert np.array_equal(shelved.counted().after_view_by_ad(), plain.counted().after_view_by_ad())
    assert np.array_equal(shelved.by_column().totals()[:, -1], np.delete(plain.totals(), shelved.kept, 1).sum(axis=1))


@seeded
def test_an_import_can_give_the_ads_other_places(seed):
    places = np.random.default_rng(seed).permutation(ADS)
    plain, shelved = (reopened(each, places) for each in twins(seed))
    assert everything(shelved) == everything(plain)


@seeded
def test_hours_can_be_excluded_and_taken_back(seed):
    plain, shelved = twins(seed)
    for stretches in ([(FIRST_HOUR_MS + 2 * HOUR_MS, FIRST_HOUR_MS + 30 * HOUR_MS)], []):
        for history in (plain, shelved):
            history.exclude(stretches)
            history.keep_columns(history.kept[:5] if history is shelved else history.kept, ADS)
        assert everything(shelved) == everything(plain)


@seeded
def test_an_undo_brings_it_back(seed):
    (plain, shelved), (other_plain, other) = twins(seed), twins(seed + 1)
    assert everything(other.plus(shelved.plus(other, -1))) == everything(other_plain.plus(plain.plus(other_plain, -1)))


@seeded
def test_values_and_features_are_forgotten_on_the_shelf_too(seed):
    plain, shelved = twins(seed)
    for history in (plain, shelved):
        history.pool(1, 3)
        history.recode({0: (2, [2, 1]), 1: (0, [0, 14, *range(1, 12)])})
    assert everything(shelved) == everything(plain)
    for history in (plain, shelved):
        history.pool(0, None)
    assert everything(shelved) == everything(plain)


def test_a_damaged_shelf_is_refused():
    arrays = arrays_of(twins(0)[1].used())
    arrays["shelf/data"] = arrays["shelf/data"] + 1
    with pytest.raises(ValueError, match="removed ads that are not whole"):
        history_from(arrays)
