"""What every part of a history must do. A new part is tested here as soon as it is registered."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.counts.history import NO_CLICK, History
from policies.counts.orders import Orders
from policies.counts.parts import PARTS
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.parts.switches import Plan
from policies.counts.tags import FIRST_VIEW, SLOTS, TRACKED
from tests.support.rigs import T0
from tests.support.state import contents

ADS = 4


def traffic(seed, batches=1, places=range(ADS)):
    """Every ad has impressions, clicks and orders with every optional field. `places` renumbers the ads."""
    random, count = np.random.default_rng(seed), 300
    ads = np.array(places)[np.append(np.arange(ADS), random.integers(0, ADS, count - ADS))]
    shown_ms = T0 + (random.random(count) ** 3 * 10 ** random.uniform(4, 10)).astype(np.int64)
    delays_ms, tags = random.integers(0, 50_000, count), random.integers(0, TRACKED, count).astype(np.uint16)
    tags[::3] |= FIRST_VIEW
    codes = np.zeros((count, PLACES), np.uint8)
    codes[:, :2] = random.integers(0, [3, 20], (count, 2))
    codes[:, PAGE_SLOT] = random.integers(0, 4, count)
    flags, unlisted = (random.random((count, ADS)) < 0.3) & (ads[:, None] != places), random.random(count) < 0.1
    micros, groups = random.integers(-(10**7), 10**8, count), random.integers(1, SLOTS, count)
    chances = random.random(count) * (random.random(count) < 0.9)
    codes[:ADS, PAGE_SLOT], tags[:ADS] = 0, tags[:ADS] | FIRST_VIEW

    history = History()
    for at in np.array_split(np.random.default_rng(batches).permutation(count), batches):
        known = codes[at], Missing(flags[at], np.array(places), unlisted[at])
        history.add(ads[at], shown_ms[at], np.full(len(at), NO_CLICK), None, tags[at], *known, chances[at])
        history.add(ads[at], shown_ms[at], delays_ms[at], None, tags[at] | np.uint16(TRACKED), *known)
        history.add_orders(ads[at], shown_ms[at], delays_ms[at], Orders(micros[at], groups[at]), tags[at], *known)
    for paused in places[:2]:
        history.follow(Plan(np.arange(ADS) != paused, np.zeros(ADS, np.int64), np.full(ADS, 2 * T0)), 3 * T0)
    return history


def reopened(history, places=None):
    copy = History(history.starts, history.counts, latest=history.latest, level=history.level)
    copy.take_tables(history.tables(), places)
    return copy


def every_part(test):
    return pytest.mark.parametrize("kind", PARTS)(settings(max_examples=10)(given(seed=st.integers(0, 2**32))(test)))


@every_part
def test_it_is_the_same_in_any_order_and_batches(kind, seed):
    assert contents(traffic(seed).parts[kind]) == contents(traffic(seed, batches=7).parts[kind])


@every_part
def test_all_that_it_holds_is_saved(kind, seed):
    history = traffic(seed)
    assert contents(reopened(history).parts[kind]) == contents(history.parts[kind])


@every_part
def test_an_import_can_give_the_ads_other_places(kind, seed):
    places = np.array([2, 0, 3, 1])
    assert contents(reopened(traffic(seed), places).parts[kind]) == contents(traffic(seed, places=places).parts[kind])


@every_part
def test_an_undo_brings_it_back(kind, seed):
    history, empty = traffic(seed), History()
    assert contents(empty.plus(history.plus(empty, -1)).parts[kind]) == contents(history.parts[kind])


def test_a_campaign_pays_only_for_the_parts_that_it_uses():
    history = History()
    history.add(np.array([0, 0]), np.array([T0, T0]), np.array([NO_CLICK, 0]))
    assert list(history.tables()) == ["delays.clicks", "hours"]
