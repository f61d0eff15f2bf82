"""Answers from events that span days, through a worker."""

from datetime import UTC, date, datetime
from itertools import count

import numpy as np
import pytest

from consumer.admin.reshard import reshard
from policies.answers.wording import gain_in_words, verdict_in_words
from policies.counts.zone import DAY_MS, HOUR_MS
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, wait_for

MIDNIGHT = T0 // DAY_MS * DAY_MS
IDS = count()


def events(shown, rates, at_ms, **fields):
    """Each ad gets exactly the clicks that its rate gives, and the ads take turns."""
    impressions, clicks = [], []
    for turn in range(max(shown.values())):
        for ad in (ad for ad in shown if turn < shown[ad]):
            impressions.append(impression(id := next(IDS), ad, timestamp=at_ms, **fields))
            if int((turn + 1) * rates[ad] + 1e-9) > int(turn * rates[ad] + 1e-9):
                clicks.append(click(id, timestamp=at_ms))
    return impressions, clicks


def summer(app):
    return app.status()["campaigns"]["summer"]


def day_of(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).date()


def evenings(days):
    """Two equal ads. A runs only in the six hours in which both are clicked three times as much."""
    impressions, clicks = [], []
    for hour in range(-24 * days, 0):
        is_evening = hour % 24 >= 18
        shown, rate = {"A": 20 * is_evening, "B": 20}, 0.3 if is_evening else 0.1
        more = events(shown, dict.fromkeys("AB", rate), MIDNIGHT + hour * HOUR_MS)
        impressions, clicks = impressions + more[0], clicks + more[1]
    return impressions, clicks


def test_on_kafka_an_ad_that_has_the_best_hours_for_weeks_does_not_win_for_that(app):
    impressions, clicks = evenings(40)
    app.apply()
    app.send(impressions, clicks)
    app.start()
    wait_for(lambda: app.ledger().get("counted") == len(impressions) + len(clicks))
    found = summer(app)
    assert found["ads"]["A"]["reward_rate"] == pytest.approx(2 * found["ads"]["B"]["reward_rate"])
    assert (found["winner"], found["lift"], found["compared_rates"]) == (
        None,
        pytest.approx(0),
        pytest.approx([0.3] * 2),
    )
    assert (found["first_day"], found["whole_week"]) == (day_of(MIDNIGHT - 40 * DAY_MS).isoformat(), True)
    assert found["clicks_gained_interval"][0] <= 0 <= found["clicks_gained_interval"][1]


RATES = {"A": 0.3, "B": 0.1, "C": 0.1}


@pytest.mark.parametrize("step_ms", [0, 5 * HOUR_MS, 9 * DAY_MS], ids=["at once", "hours apart", "days apart"])
@pytest.mark.parametrize("how", ["pause", "remove", "reshard"])
def test_an_even_split_gains_nothing_from_the_time_in_which_an_ad_was_off(memory, how, step_ms):
    def declare(ads):
        memory.apply({"summer": {"ads": list(ads), "policy": "uniform"}})
        memory.step()

    def switch(off):
        if how == "remove":
            return declare("AC" if off else "ABC")
        memory.command("pause", "summer", "B", off)
        if how == "reshard":
            memory.kill()
            reshard(memory.cluster, memory.settings, 2 + off, memory.clock)
        return memory.step()

    declare("ABC")
    for phase, ads in enumerate(["ABC", "AC", "ABC"]):
        if phase:
            switch(off=phase == 1)
        memory.feed(*events(dict.fromkeys(ads, 1000), RATES, T0 - (3 - phase) * step_ms))
    found = summer(memory)
    assert found["clicks_gained_interval"][0] <= 0 <= found["clicks_gained_interval"][1]
    assert abs(found["clicks_gained"]) < 1


def test_an_ad_that_joins_or_ends_takes_part_only_meanwhile(memory):
    ends = datetime.fromtimestamp((MIDNIGHT - 3 * DAY_MS) / 1000, UTC).isoformat()
    for days_ago, ads, shown in ((6, "AB", "AB"), (6, "ABC", "ABC"), (2, "ABC", "AC")):
        memory.apply({"summer": {"ads": list(ads), "limits": {"B": {"ends": ends}}}})
        memory.feed(*events(dict.fromkeys(shown, 1000), RATES, MIDNIGHT - days_ago * DAY_MS))
    assert abs(summer(memory)["clicks_gained"]) < 1


def test_a_closed_range_never_changes(memory):
    def last_week():
        answers = memory.case().result(day_of(MIDNIGHT - 20 * DAY_MS), day_of(MIDNIGHT - 14 * DAY_MS)).answers
        return answers.finding.winner, answers.finding.lift_interval, answers.gain, answers.rates

    memory.apply()
    for day in range(-21, -12):
        memory.feed(*events({"A": 300, "B": 100 if day < -18 else 0}, RATES, MIDNIGHT + day * DAY_MS))
    before = last_week()
    assert (before[0], before[2].estimate.amount) == ("A", pytest.approx(190, rel=0.15))
    memory.command("pause", "summer", "B", True)
    assert last_week() == before
    for hour in range(-12 * 24, 0):
        memory.send(*events({"A": 2}, RATES, MIDNIGHT + hour * HOUR_MS))
    memory.step()
    assert last_week() == before


def test_an_ad_that_no_longer_runs_is_not_the_winner_of_today_and_a_range_says_so(memory):
    memory.apply()
    memory.feed(*events({"A": 1000, "B": 1000}, RATES, T0))
    memory.apply({"summer": {"ads": ["B"]}})
    found = summer(memory)
    assert (found["winner"], found["leader"], found["only_running"], found["was_beaten_by"]) == (None, None, "B", "A")
    assert "While A ran, it did better than B." in found["summary"]
    finding = memory.case().result(date(2026, 1, 1)).answers.finding
    assert finding.winner == "A"
    assert "No longer running: A." in verdict_in_words(finding)


def test_a_removed_ad_without_counts_is_not_said_to_be_left_out(memory):
    memory.apply({"summer": {"ads": ["A", "B", "C", "never shown"]}})
    memory.feed(*events({"A": 100, "B": 100, "C": 100}, RATES, T0))
    memory.apply({"summer": {"ads": ["A", "B", "new"]}})
    assert summer(memory)["left_out"] == ["C", "new"]


def test_an_ad_is_not_the_only_one_running_beside_new_ads_that_have_yet_to_be_shown(memory):
    memory.apply()
    memory.feed(*events({"A": 1000, "B": 1000}, RATES, T0))
    memory.apply({"summer": {"ads": ["B", "C"]}})
    found = summer(memory)
    assert (found["winner"], found["leader"], found["only_running"]) == (None, None, None)
    assert "Fewer than two ads have impressions that can be compared." in found["summary"]


def test_a_verdict_waits_for_orders_names_the_day_and_comes_then_without_further_events():
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A", "B"], "reward": "conversions", "conversion_window_seconds": 2 * 86_400}})
    clicked = [id for id in range(2000) if id % 2 == 0 or id % 8 == 1]
    app.feed([impression(id, "AB"[id % 2]) for id in range(2000)], map(click, clicked), None, map(conversion, clicked))
    found, day = summer(app), day_of(T0 + 2 * DAY_MS)
    assert [found[key] for key in ("verdict", "leader", "waits_for", "settles_on")] == ["open", "A", "orders", str(day)]
    assert f"It can be settled on {day.day} {day:%b %Y}." in found["summary"]
    for hours, winner in ((47, None), (2.1, "A")):
        app.clock.sleep(hours * 3600)
        app.step()
        assert summer(app)["winner"] == winner


def test_a_replay_goes_by_the_times_of_its_events_until_it_stops():
    app, at = MemoryApp(conversions_topic="orders"), {"timestamp": T0 - 30 * DAY_MS}
    app.apply({"summer": {"ads": ["A", "B"], "reward": "conversions"}})
    shown, clicked = [impression(id, "AB"[id % 2], **at) for id in range(400)], range(0, 200, 2)
    app.feed(shown, [click(id, **at) for id in clicked], None, [conversion(id, **at) for id in clicked])
    assert summer(app)["winner"] is None
    app.wait(60)
    assert summer(app)["winner"] == "A"


def tiring(app, disturb):
    """Two equal ads, which people click less each time. B gets the people who are new late in the campaign."""
    app.apply()
    luck = np.random.default_rng(0)
    for hour in range(6):
        old, new = range(400 * hour), range(400 * hour, 400 * hour + 400)
        visits = [(person, "A", 0.05) for person in old] + [(person, "AB"[person % 4 > 0], 0.4) for person in new]
        ids, at = [next(IDS) for _ in visits], T0 - (6 - hour) * HOUR_MS
        app.feed([impression(id, ad, visitor=who, timestamp=at) for id, (who, ad, _) in zip(ids, visits, strict=True)])
        app = disturb(app) or app
        app.feed(
            clicks=[click(id, timestamp=at) for id, (*_, rate) in zip(ids, visits, strict=True) if luck.random() < rate]
        )
    return app.case()


def restart(app):
    app.workers.pop().stop()


def resharded(app):
    app.kill()
    reshard(app.cluster, app.settings, 1 + next(IDS) % 3, app.clock)


def moved(app):
    new = MemoryApp(app.cluster, app_id=f"new-{next(IDS)}")
    new.import_(app.export())
    return new


@pytest.mark.parametrize("disturb", [lambda _: None, restart, MemoryApp.kill, resharded, moved])
def test_where_visitors_tire_only_first_views_are_compared_whatever_happens_to_the_worker(memory, disturb):
    case = tiring(memory, disturb)
    shown, clicks = case.history.days.first_views.counts.sum(axis=0)
    assert 0.98 * 2400 < shown <= 2400
    assert clicks / shown == pytest.approx(0.4, abs=0.03)
    answers = case.result().answers
    assert answers.rates["B"].low > 3 * answers.rates["A"].high
    assert (answers.finding.first_views_only, answers.finding.winner, answers.gain) == (True, None, None)
    assert "visitors tire of the ads" in gain_in_words(answers.gain, why_not=answers.why_no_gain)
