"""Counts by segment do not depend on the order or the batches of the events."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from policies.context.margins import Margins
from policies.counts.history import History
from policies.counts.parts.segments import PLACES


def events(random, count=300):
    times = 1_600_000_000_000 + (random.random(count) ** 3 * 10 ** random.uniform(4, 10)).astype(np.int64)
    codes = np.zeros((count, PLACES), np.uint8)
    codes[:, :3] = random.integers(0, [3, 30, 5], (count, 3))
    return random.integers(0, 4, count), times, np.full(count, -1), codes


def history_of(*batches):
    history = History()
    for *columns, codes in batches:
        history.add(*columns, codes=codes)
    return history


def contents(history):
    return {name: (np.argwhere(t).tolist(), t[t != 0].tolist()) for name, t in history.tables().items() if t.any()}


@given(st.integers(0, 2**32))
def test_any_order_and_any_batches_give_the_same_tables(seed):
    random = np.random.default_rng(seed)
    columns = events(random)
    pieces = [[column[at] for column in columns] for at in np.array_split(random.permutation(300), 7)]
    assert contents(history_of(*pieces)) == contents(history_of(columns))


@given(st.integers(0, 2**32))
def test_every_table_adds_up_to_the_totals_also_after_a_difference_is_added_back(seed):
    random = np.random.default_rng(seed)
    first, second = history_of(events(random)), history_of(events(random))
    timeline = second.plus(first.plus(second, -1)).timeline(slice(None), range(3))
    margins = Margins.of(timeline.segments, timeline.impressions, timeline.clicks)
    assert margins.totals.sum() == 300
    for table in margins.tables.values():
        assert np.array_equal(table.reshape(*table.shape[:2], -1, 4).sum(axis=2), margins.totals)
