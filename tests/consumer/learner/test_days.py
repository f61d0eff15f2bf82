"""Counts by day, and the result of a range of days."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.admin.reshard import reshard
from consumer.journal import format2
from policies.counts.history import History
from policies.counts.parts.days import Days
from policies.counts.zone import DAY_MS, HOUR_MS
from tests.support.days import daily
from tests.support.rigs import T0, MemoryApp, click, conversion, impression

TODAY = datetime.fromtimestamp(T0 / 1000, UTC).date()
MIDNIGHT = T0 // DAY_MS * DAY_MS


def rows(app):
    return {((TODAY - day).days, ad): tuple(counts) for day, ad, counts in daily(app.case())}


@pytest.fixture
def three_days():
    app = MemoryApp(conversions_topic="conversions")
    app.apply()
    times = {1: MIDNIGHT - 3 * DAY_MS, 2: MIDNIGHT - 1, 3: MIDNIGHT, 4: MIDNIGHT}
    shown = [impression(id, "AB"[id == 4], timestamp=time) for id, time in times.items()]
    app.feed(shown, [click(2, timestamp=MIDNIGHT + 5)], conversions=[conversion(2, "a", "9.75", timestamp=T0)])
    return app


EXPECTED = {(3, "A"): (1, 0, 0, 0), (1, "A"): (1, 1, 1, 9.75), (0, "A"): (1, 0, 0, 0), (0, "B"): (1, 0, 0, 0)}


@pytest.mark.parametrize("move", ["none", "restart", "reshard", "import", "reset and undo", "overwrite and undo"])
def test_clicks_and_orders_are_on_their_impressions_day_through_any_move(three_days, move):
    app = three_days
    app.workers[0].stop() if move == "restart" else None
    app.kill()
    if move == "reshard":
        reshard(app.cluster, app.settings, 3, app.clock)
    elif move == "import":
        file, app = app.export(), MemoryApp(app.cluster, app_id="new")
        app.apply({"summer": {"ads": ["B", "Z", "A"]}})
        app.import_(file, overwrite=True)
    elif "undo" in move:
        app.command("reset", "summer") if "reset" in move else app.import_(app.export(), overwrite=True)
        assert bool(rows(app)) == ("overwrite" in move)
        app.command("undo", "summer")
    assert (rows(app), app.case().undated()) == (EXPECTED, {})


def test_a_range_has_its_own_counts_and_may_be_empty(three_days):
    yesterday = TODAY - timedelta(1)
    ads = three_days.case().result(yesterday, yesterday).campaign.ads
    assert [(row.impressions, row.clicks, row.revenue) for row in ads.values()] == [(1, 1, 9.75), (0, 0, 0)]
    assert len(daily(three_days.case(), first=yesterday)) == 3
    empty = three_days.case().result(date(2001, 1, 1), date(2001, 2, 1))
    assert (empty.answers.finding.leader, empty.answers.gain) == (None, None)


@pytest.mark.parametrize("days_each", [2, 100])
def test_each_range_has_the_winner_of_its_own_days(memory, days_each):
    memory.apply()
    luck, shown, clicks = random.Random(0), [], []
    for id in range(8000):
        ad, time = luck.choice("AB"), MIDNIGHT - 1 - luck.randrange(2 * days_each * DAY_MS)
        shown.append(impression(id, ad, timestamp=time))
        leads = (ad == "A") == (time < MIDNIGHT - days_each * DAY_MS)
        clicks += [click(id, timestamp=time)] * (luck.random() < (0.3 if leads else 0.1))
    memory.feed(shown, clicks)
    turn, own = TODAY - timedelta(days_each), memory.case()
    assert [own.result(*ends).answers.finding.winner for ends in ((None, turn - timedelta(1)), (turn, None))] == [
        "A",
        "B",
    ]
    early = own.result(None, turn - timedelta(1))
    assert early.answers.rates["A"].mean == pytest.approx(
        early.campaign.ads["A"].clicks / early.campaign.ads["A"].impressions
    )


@given(st.integers(0, 2**32))
def test_the_last_400_days_are_exact_in_any_order_and_cost_only_the_rows_that_ran(seed):
    luck, history = np.random.default_rng(seed), History()
    ads, times = luck.integers(0, 5, 200), T0 - luck.integers(0, 10 ** luck.integers(7, 12), 200)
    for part in np.array_split(luck.permutation(200), 5):
        history.add(ads[part], times[part], 0 * part - 1)
    newest = np.sort(times)[-8] // DAY_MS
    expected = Counter(
        (day, ad) for day, ad in zip((times // DAY_MS).tolist(), ads.tolist(), strict=True) if day > newest - 400
    )
    days, which, counts = history.days.daily()
    assert dict(zip(zip(days.tolist(), which.tolist(), strict=True), counts[:, 0].tolist(), strict=True)) == expected
    assert len(days) == len(expected)
    hours, which, counts = history.days.hourly()
    recent = times // DAY_MS > newest - 400
    by_hour = Counter(zip((times // HOUR_MS * HOUR_MS)[recent].tolist(), ads[recent].tolist(), strict=True))
    assert dict(zip(zip(hours.tolist(), which.tolist(), strict=True), counts[:, 0].tolist(), strict=True)) == by_hour


@pytest.mark.parametrize("parts", [1, 9])
def test_beyond_the_most_rows_the_oldest_hours_become_days(monkeypatch, parts):
    monkeypatch.setattr("policies.counts.parts.days.MOST_HOUR_ROWS", 500)
    history, times = History(), T0 // DAY_MS * DAY_MS - HOUR_MS * np.arange(1, 40 * 24 + 1)
    for part in np.array_split(np.random.default_rng(0).permutation(times), parts):
        history.add(0 * part, part, 0 * part - 1)
    assert history.days.hourly().times.tolist() == sorted(times[:500])
    assert history.days.daily().counts[:, 0].tolist() == [24] * 40
    assert history.days.is_full


@given(st.integers(0, 2**32))
def test_a_history_without_days_shows_those_that_it_knows_and_invents_none(seed):
    luck, history = np.random.default_rng(seed), History()
    ads, times = luck.integers(0, 2, 2000), T0 - luck.integers(0, luck.integers(1, 30) * DAY_MS, 2000)
    history.add(ads, times, 0 * ads - 1)
    recovered = Days.take({"days": format2.days_from_periods(history)}, history.periods, None, 2).daily()
    days, which, counts = history.days.daily()
    known = np.isin(days, recovered.times)
    assert all(map(np.array_equal, recovered, (days[known], which[known], counts[known])))
    assert known.any() or history.lengths.max() > 64, "periods of up to 32 minutes never span two days"
