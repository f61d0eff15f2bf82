"""The rules of counting, one by one, with a real worker on the in-memory broker."""

import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adbandit._kafka.api import TopicPlan
from consumer.intake.linger import Linger
from consumer.journal.rows import ROW
from consumer.learner.tables.id_store import IdStore, Origin
from tests.support.rigs import SUMMER, T0, MemoryApp, click, impression

HOUR = 3_600_000


@pytest.fixture
def declared(memory):
    memory.apply()
    return memory


def test_an_impression_counts_at_once_and_a_repeat_does_not(declared):
    declared.feed([impression(7), impression("7", "B"), impression("07")])
    assert (declared.counts(), declared.ledger()) == ({"A": (2, 0), "B": (0, 0)}, {"counted": 2, "duplicate": 1})


def test_the_same_id_in_two_campaigns_is_two_impressions(declared):
    declared.apply({"winter": {"ads": ["A"]}})
    declared.feed([impression(1), impression(1, campaign="winter")], [click(1, "winter")])
    assert (declared.counts()["A"], declared.counts("winter")["A"]) == ((1, 0), (1, 1))


@pytest.mark.parametrize("click_first", [False, True])
@pytest.mark.parametrize(
    ("delay", "counts"), [(-60_001, False), (-60_000, True), (0, True), (HOUR, True), (HOUR + 1, False)]
)
def test_the_window_goes_by_the_events_own_times(declared, click_first, delay, counts):
    feeds = [([impression(1, timestamp=T0)], []), ([], [click(1, timestamp=T0 + delay)])]
    for feed in feeds[::-1] if click_first else feeds:
        declared.feed(*feed)
    assert declared.ledger() == ({"counted": 2} if counts else {"counted": 1, "late": 1})


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-05-28T20:26:40Z",
        "2026-05-28 20:26:40",
        "2026-05-28 22:26:40+02",
        "20260528T202640Z",
        "2026-05-28T22:26:40+02:00",
        T0,
        T0 // 1000,
        T0 / 1000,
        str(T0),
        None,
    ],
)
def test_every_spelling_of_a_time_is_the_same_instant(declared, spelling):
    clicks = [click(1, timestamp=T0 + HOUR), click(2, timestamp=T0 + HOUR + 1)]
    declared.feed([impression(1, timestamp=spelling), impression(2, timestamp=spelling)], clicks)
    assert declared.ledger() == {"counted": 3, "late": 1}


def test_clicks_never_outnumber_impressions(declared):
    declared.feed([], [click(1)] * 40 + [click(2)] * 3)
    declared.feed([impression(1)], [click(1)] * 5)
    assert declared.counts()["A"] == (1, 1)
    assert declared.ledger() == {"counted": 2, "duplicate": 44, "waiting": 3}
    assert sum(declared.recommendation()["weights"].values()) == pytest.approx(1)


def test_ids_are_kept_for_the_window_and_the_grace_although_partitions_are_idle(declared):
    declared.feed([impression(1)], [click(2)], partition=0)
    declared.wait(4500)
    declared.feed([impression(1)], partition=0)
    assert declared.ledger() == {"counted": 1, "duplicate": 1, "waiting": 1}
    declared.wait(6)
    declared.feed([impression(1)], partition=0)
    assert declared.ledger() == {"counted": 2, "duplicate": 1, "orphan": 1}


def test_an_event_dated_2099_makes_nothing_expire(declared):
    declared.feed([impression(1), impression(2, timestamp="2099-01-01T00:00:00Z")])
    declared.wait(60)
    declared.feed([impression(1)], [click(1)])
    assert declared.ledger() == {"counted": 3, "duplicate": 1}


def test_nothing_is_read_before_the_first_apply_and_declaring_is_not_retroactive(memory):
    memory.step()
    memory.feed([impression(1), impression(2, "C"), impression(3, campaign="other")], [click(3, "other")])
    assert memory.ledger() == {}
    memory.apply()
    memory.step()
    memory.apply({"summer": {"ads": ["A", "C"]}})
    memory.step()
    assert memory.ledger() == {"counted": 1, "undeclared": 3}
    assert memory.counts() == {"A": (1, 0), "C": (0, 0)}


def test_a_campaign_without_ads_has_nothing_to_show(declared):
    declared.apply({"summer": {"ads": []}})
    declared.step()
    assert (declared.recommendation()["ad"], declared.recommendation()["weights"]) == (None, {})


BAD = {
    "null or empty": None,
    "Invalid JSON": b'{"impression_id": "\xff", "campaign": "summer", "ad": "A"}',
    "recursion limit": b'{"x": ' + b"[" * 100_000,
    "over 256 KiB": impression(1, padding="x" * 300_000),
    "at most 1024": impression("x" * 1025),
    "timestamp": impression(1, timestamp=float("nan")),
    "timestamp: ": impression(1, timestamp=20131021192300738),
    "Outside the years 2000 to 2199": impression(1, timestamp=-5),
    "Not a time that": impression(1, timestamp="2027-01-02T23:59:60Z"),
    "timestamp_format can read": impression(1, timestamp="2027-01-02T25:00:00Z"),
    "years 2000": impression(1, timestamp="0001-01-01T00:00:00+23:00"),
    "impression_id: ": impression(True),
    "impression_id": impression(1.5),
    "ad: Field required": click(1),
    "campaign: ": impression(1, campaign=10**400),
    "should be an object": b"[1]",
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_record_is_counted_and_skipped(declared, reason):
    declared.feed([BAD[reason], impression(2)], partition=0)
    assert declared.ledger() == {"invalid": 1, "counted": 1}
    assert reason in declared.records("dead-letters")[0]["reason"]


@given(
    st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3),
    st.integers(0, 3),
)
def test_no_value_of_any_field_stops_the_stream(value, field):
    app, event = MemoryApp(shards=1), json.loads(impression(1, timestamp=T0))
    app.apply()
    app.feed([json.dumps(event | {list(event)[field]: value}).encode()])
    assert sum(app.ledger().values()) == 1


def test_floods_leave_state_and_logs_bounded(declared, caplog):
    caplog.set_level(logging.INFO)
    declared.feed([impression(n, campaign=f"unknown {n}") for n in range(20_000)], [b"junk"] * 20_000)
    assert declared.ledger() == {"undeclared": 20_000, "invalid": 20_000}
    assert len(caplog.records) < 10
    shards = declared.workers[0].shards.live
    assert sum(len(shard.catalog.slots) + len(shard.join.impressions) for shard in shards) == 2


@pytest.mark.parametrize("ahead", ["impressions", "clicks"])
def test_a_backlog_five_times_the_cap_still_joins(ahead):
    app, total = MemoryApp(shards=1), 100_000
    app.cluster.create(TopicPlan("impressions", 3, 1, {}))
    app.cluster.create(TopicPlan("clicks", 1, 1, {}))
    app.apply(SUMMER, max_remembered_ids=total // 5)
    app.step()
    app.kill()
    times = [T0 + 200 * n for n in range(total)]
    app.send([impression(n, timestamp=at) for n, at in enumerate(times)] + [impression(-1, timestamp=4e12)])
    app.send([], [click(n, timestamp=times[n] + 90_000) for n in range(0, total, 3)])
    app.clock.sleep(6 * 3600)
    limits = iter([20_000, 300, 300, 300] if ahead == "clicks" else [150, 9000, 9000, 9000])
    by_partition = dict(zip(app.partitions("clicks") + app.partitions("impressions"), limits, strict=True))
    app.cluster.poll_limit = lambda partition: by_partition.get(partition, 1000)
    app.step(300)
    shown, clicked = app.counts()["A"]
    assert shown == total + 1
    assert clicked >= 0.99 * total / 3
    assert app.workers[0].shards.live[0].join.evicted > total * 0.7


def test_the_cap_takes_impressions_before_waiting_clicks():
    app = MemoryApp(shards=1)
    app.apply(SUMMER, max_remembered_ids=10)
    app.feed([], [click("early")])
    app.feed([impression(n) for n in range(30)], partition=0)
    app.wait(61)
    app.kill()
    app.feed([impression(20), impression(21), impression("early", timestamp=T0)], partition=0)
    assert app.counts()["A"] == (32, 1)
    assert app.ledger()["duplicate"] == 1


@given(
    st.lists(st.tuples(st.lists(st.integers(0, 40), max_size=900), st.integers(0, 700)), max_size=8),
    st.booleans(),
)
def test_remembered_ids_behave_like_a_list(steps, about_to_wrap):
    store, plain = IdStore(), []
    store.ids.first = 2**32 - 300 if about_to_wrap else 0
    asked = np.arange(42, dtype=np.uint64) * 256
    for offset, (numbers, forget) in enumerate(steps):
        keys = np.array(numbers, np.uint64) * 256
        (rows := np.zeros(len(keys), ROW))["key"] = keys
        store.add(Origin(offset, 0, 0), rows, np.arange(len(keys)), np.zeros(len(keys), np.int64))
        store.forget(min(forget, len(store)))
        plain = (plain + numbers)[forget:]
        assert sorted(zip(*store.find(asked), strict=True)) == sorted((n, at) for at, n in enumerate(plain))


def test_steady_traffic_is_gathered_and_a_closed_loop_is_not():
    def writes(arrives):
        linger, rows, count = Linger(0.2), 0, 0
        for tick in range(20_000):
            rows += arrives(rows)
            if linger.should_write(rows, tick * 0.005):
                rows, count = 0, count + 1
        return count

    assert writes(lambda rows: 1) < 520
    assert writes(lambda rows: not rows) > 18_000


@pytest.mark.parametrize("per_second", [200, 10_000])
def test_steady_traffic_is_mostly_slept_through_until_it_stops(per_second):
    linger, rows, polls, oldest, longest_wait = Linger(0.2), 0, 0, 0, 0
    now = 0
    while now < 20:
        nap_seconds = max(linger.seconds_unwatched(now), 0.04)
        now, rows, polls = now + nap_seconds, rows + round(nap_seconds * per_second), polls + 1
        if linger.should_write(rows, now):
            rows, oldest, longest_wait = 0, now, max(longest_wait, now - oldest)
    assert polls < 20 * 8
    assert longest_wait < 0.3
    assert linger.should_write(rows + 1, 21)
    assert linger.should_write(0, 22)
    assert not linger.lingering


def test_clicks_that_came_first_count_towards_the_cap():
    app = MemoryApp(shards=1)
    app.apply(SUMMER, max_remembered_ids=100)
    for start in range(0, 300, 20):
        app.feed([], map(click, range(start, start + 20)))
        app.feed(map(impression, range(start, start + 20)))
    join = app.workers[0].shards.live[0].join
    assert app.counts()["A"] == (300, 300)
    assert len(join.impressions) + len(join.clicks) == 100
