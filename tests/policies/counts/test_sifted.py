"""A history with excluded hours must equal one that never had them, in every table."""

import numpy as np
import pytest

from policies.counts.history import NO_CLICK, History
from policies.counts.left_out import hour_log
from policies.counts.left_out.sifted import EXCLUDED, SiftedHistory, within
from policies.counts.orders import MICROS, Orders
from policies.counts.parts.days import Days
from policies.counts.parts.part import Missing
from policies.counts.parts.segments import PAGE_SLOT, PLACES
from policies.counts.recoding import pool_values
from policies.counts.tags import FIRST_VIEW, SURPLUS, TRACKED, tag
from policies.counts.zone import DAY_MS, HOUR_MS, Zone
from tests.support.state import nonzero_tables

START_MS, ADS = 1_780_000_000_000, 4


def events(random, now_ms, count):
    """The arguments of `add` or of `add_orders`, with some of all that an event can say."""
    kind = random.choice(["impressions", "clicks", "orders"])
    delays_ms = np.full(count, NO_CLICK) if kind == "impressions" else random.integers(0, 3 * HOUR_MS, count)
    shown_ms = now_ms - random.integers(0, HOUR_MS, count) - delays_ms.clip(0)
    chances = random.uniform(0.01, 1, count).astype(np.float32)
    tags = tag(random.integers(0, 500, count), chances, random.random(count) < 0.1)
    tags |= np.uint16(FIRST_VIEW) * (random.random(count) < 0.5) | np.uint16(TRACKED) * (kind != "impressions")
    codes = np.zeros((count, PLACES), np.uint8)
    codes[:, [0, 1, PAGE_SLOT]] = random.integers(0, 4, (count, 3))
    given = {"ads": random.integers(0, ADS, count), "shown_ms": shown_ms, "delays_ms": delays_ms, "tags": tags}
    if random.random() < 0.8:
        given["codes"] = codes
    if random.random() < 0.5:
        given["missing"] = Missing(random.random((count, 2)) < 0.3, np.array([3, 1]), random.random(count) < 0.05)
    if kind == "orders":
        given["orders"] = Orders(random.integers(-5, 100, count) * MICROS // 3, random.integers(1, 64, count))
    elif kind == "impressions":
        given["chances"] = chances
    return given


def add(history, given, kept=slice(None)):
    own = {name: column[kept] for name, column in given.items() if isinstance(column, np.ndarray)}
    if not len(own["ads"]):
        return
    if missing := given.get("missing"):
        own["missing"] = Missing(missing.flags[kept], missing.ads, missing.unlisted[kept])
    if orders := given.get("orders"):
        history.add_orders(**own, orders=Orders(orders.micros[kept], orders.groups[kept]))
    else:
        history.add(**own)


def saved_and_loaded(history):
    loaded = SiftedHistory(
        history.starts, history.counts, history.delays, history.latest, history.last_click_ms, history.level
    )
    loaded.take_tables(history.tables())
    return loaded


def assert_same(ours, theirs):
    """An hour that has been there may have made the periods and the epochs longer, so the other takes those on."""
    nothing = History.plus(ours, ours, -1)
    ours, theirs = History.plus(ours, nothing), History.plus(theirs, nothing)
    for history in (ours, theirs):
        history.parts[Days].zone = nothing.days.zone
    assert (ours.starts.tolist(), ours.counts.tolist()) == (theirs.starts.tolist(), theirs.counts.tolist())
    assert ours.delays.tolist() == theirs.delays.tolist()
    assert nonzero_tables(ours) == nonzero_tables(theirs)


@pytest.mark.parametrize("seed", range(12))
def test_excluded_hours_might_never_have_been_and_can_come_back(seed, monkeypatch):
    monkeypatch.setattr(hour_log, "MOST_NEW_CHUNKS", 5)
    monkeypatch.setattr(hour_log, "MOST_OPEN_EVENTS", 600)
    monkeypatch.setattr(hour_log, "LEAST_SUMMED_EVENTS", 40)
    random, zone = np.random.default_rng(seed), Zone(["UTC", "Asia/Kolkata"][seed % 2])
    step_ms = [600_000, HOUR_MS, 4 * HOUR_MS][seed % 3]
    start_ms, end_ms = zone.hour_starts_ms(START_MS + step_ms * np.array([20, 45])).tolist()
    ours, never, always = SiftedHistory(), History(), History()
    for history in (ours, never, always):
        history.with_part(Days).zone = zone
        history.widen(ADS)
    excluded_at = random.integers(10, 60)
    for step in range(60):
        if step == excluded_at:
            ours.exclude([(start_ms, end_ms)])
        if step == 30:
            ours.pool(0, 2)
            for history in (never, always):
                pool_values(history, 0, 2)
        given = events(random, START_MS + step * step_ms, random.choice([3, 60, 400]))
        add(ours, given)
        add(always, given)
        add(never, given, ~within([(start_ms, end_ms)], zone.hour_starts_ms(given["shown_ms"])))
        ours = saved_and_loaded(ours) if step % 17 == 0 else ours

    assert 0 < never.counts.sum() < always.counts.sum()
    assert_same(ours, never)
    assert ours.counted_totals().tolist() == ours.counted().totals().tolist() == always.totals().tolist()
    ours.exclude([])
    assert_same(ours, always)
    assert EXCLUDED not in ours.apart


def hourly(history, hours, per_hour=1):
    for hour in hours:
        times_ms = np.full(per_hour, START_MS + hour * HOUR_MS)
        history.add(0 * times_ms, times_ms, 0 * times_ms + NO_CLICK)


def test_the_log_keeps_14_days_and_what_is_excluded():
    history, first_ms = SiftedHistory(), START_MS // HOUR_MS * HOUR_MS
    hourly(history, range(24), 700)
    assert history.excludable_from_ms() is None
    history.exclude([(first_ms, first_ms + 2 * HOUR_MS)])
    hourly(history, range(24, 24 * 40), 700)
    now_ms = int(history.latest[-1])
    assert now_ms - 15 * DAY_MS < history.excludable_from_ms() < now_ms - 14 * DAY_MS
    assert history.recent_log.first_hour_ms > now_ms - 16 * DAY_MS
    assert history.recent_log.saved()["data"].nbytes < 250_000
    history.exclude([])
    assert history.counts.sum() == 700 * 24 * 40


def test_surplus_is_counted_but_not_used():
    history, times_ms = SiftedHistory(), np.full(3, START_MS)
    history.add(np.array([0, 1, 1]), times_ms, 0 * times_ms + NO_CLICK, tags=np.array([1, 1, 1 | SURPLUS], np.uint16))
    assert (history.totals()[0].tolist(), history.counted_totals()[0].tolist()) == ([1, 1], [1, 2])


def test_a_damaged_log_is_refused_when_it_is_loaded():
    hourly(history := SiftedHistory(), range(3))
    tables = history.tables()
    tables["recent_log/data"] = tables["recent_log/data"] ^ 1
    with pytest.raises(ValueError, match="not whole"):
        SiftedHistory(history.starts, history.counts).take_tables(tables)
