"""Ordinary days on which default settings must count right."""

import pytest

from adbandit._kafka.api import TopicPlan
from consumer.admin.status.read import read_status
from consumer.admin.status.undeclared import nearest
from consumer.cli.status_text import print_status
from consumer.config.event_format import EventFormat
from consumer.learner.join import carrying, strays
from consumer.worker.loop import Worker
from tests.support.rigs import T0, MemoryApp, WrongClock, click, impression

DAY = 86_400


def remembered(app):
    return sum(shard["remembered_ids"] for shard in app.status()["shards"])


def ten_days(app, clicks_on_day, retention_days=-1):
    for topic, retention in (("impressions", -1), ("clicks", max(-1, retention_days * DAY * 1000))):
        app.cluster.create(TopicPlan(topic, 1, 1, {"retention.ms": str(retention)}))
    for day in range(10):
        app.send(
            [impression(f"{day} {n}") for n in range(100)], [click(f"{day} {n}") for n in range(clicks_on_day(day))]
        )
        app.clock.sleep(DAY)
    app.apply()


@pytest.mark.parametrize("retention_days", [-1, 2, 30])
def test_a_first_start_skips_impressions_whose_clicks_are_gone(memory, caplog, retention_days):
    ten_days(memory, lambda day: 4, retention_days)
    memory.cluster.trim(*memory.partitions("clicks"), 32)
    memory.step()
    assert memory.counts()["A"] == (200, 8)
    assert "clicks has lost its clicks from before 2026-06-05" in caplog.text


def test_a_clicks_topic_that_is_new_or_quiet_loses_nothing(memory):
    ten_days(memory, lambda day: day == 9)
    memory.step()
    assert memory.counts()["A"] == (1000, 1)
    quiet = MemoryApp()
    ten_days(quiet, lambda day: day in (0, 9), retention_days=7)
    quiet.cluster.trim(*quiet.partitions("clicks"), 1)
    quiet.step()
    assert quiet.counts()["A"] == (700, 1)


@pytest.mark.parametrize("off_by", [DAY, -DAY])
@pytest.mark.parametrize("others", [0, 1])
def test_a_clock_that_is_a_day_off_for_ten_seconds_changes_no_count(memory, off_by, others):
    memory.apply()
    memory.feed([impression("before")], [click("waiting")])
    if not others:
        memory.kill()
    memory.workers.append(Worker(memory.cluster, memory.settings, clock := WrongClock(memory.clock, off_by)))
    memory.feed([impression(f"during {n}") for n in range(8)])
    memory.wait(10)
    clock.off_by_seconds = 0
    memory.feed([impression("after")])
    memory.wait(3000)
    memory.clock.sleep(7)
    assert 7 <= memory.status()["data_age_seconds"] < 20
    memory.feed(
        [impression("waiting", timestamp=T0)],
        [click("before"), click("after"), *(click(f"during {n}") for n in range(8))],
    )
    assert memory.counts()["A"] == (11, 11)
    memory.wait(4700)
    assert remembered(memory) == 0


@pytest.mark.parametrize("in_a_record", [2, carrying.MAX_CARRIED])
def test_each_id_is_kept_for_its_own_campaigns_window(memory, monkeypatch, in_a_record):
    monkeypatch.setattr(carrying, "MAX_CARRIED", in_a_record)
    app, names = MemoryApp(memory.cluster, shards=1), {"busy": 60, "slow": 30 * DAY}
    declared = {name: {"ads": ["A"], "window_seconds": window, "policy": "ucb"} for name, window in names.items()}
    app.apply(declared, grace_seconds=30, max_remembered_ids=1000)
    app.feed([impression("reset", campaign="slow")])
    app.command("reset", "slow")
    app.feed([impression(n, campaign="slow", visitor=n) for n in range(5)], [click(0, "slow"), click("early", "slow")])
    journal = app.cluster.logs[app.partitions("adbandit.journal")[0]]
    for turn in range(40):
        app.feed([impression(f"{turn} {n}", campaign="busy") for n in range(100)], [click(f"lost {turn}", "busy")])
        app.wait(20)
        if turn % 9 == 0:
            app.workers.pop().stop()
    app.step()
    assert (remembered(app) < 600, app.status()["shards"][0]["evicted_ids"]) == (True, 0)
    assert len(journal.records) < journal.end / 3
    shown = [impression(n, campaign="slow", timestamp=T0) for n in (1, "early")]
    app.feed(shown, [click(n, "slow") for n in (0, 1, "reset")])
    assert app.counts("slow") == {"A": (6, 3)}
    ledgers = {name: each["ledger"] for name, each in app.status()["campaigns"].items()}
    assert ledgers["slow"] == {"counted": 10, "duplicate": 2, "late": 1, "orphan": 0, "undeclared": 0, "waiting": 0}
    assert ledgers["busy"]["orphan"] + ledgers["busy"]["waiting"] == 40 < ledgers["busy"]["orphan"] + 6
    history = app.export().campaigns["slow"].history
    assert (history.counts["A"], history.tables["draws.by_visitor"].unpack()[1, 0].sum()) == (([6], [3]), 2)


@pytest.mark.parametrize("change", [{"summer": {"ads": ["A"]}}, {"winter": {"ads": ["X"]}}])
def test_events_from_while_an_ad_was_declared_count_after_it_is_removed(memory, change):
    memory.apply()
    memory.feed([impression(0, "B")])
    memory.kill()
    memory.send([impression(1, "B"), impression(2, "B")], [click(1)])
    memory.apply(change, prune=True)
    memory.feed([impression(3, "B")], [click(0)])
    memory.wait(10)
    assert not any(each.catalog.retired for each in memory.workers[0].shards.live)
    memory.command("undo", "summer")
    assert (memory.counts()["B"], memory.ledger()) == ((3, 2), {"counted": 5, "undeclared": 1})


def test_a_new_mapping_takes_over_only_when_the_old_one_has_gone(memory, caplog):
    new = {"impressions": EventFormat(ad=["creative"])}
    memory.apply()
    memory.feed([impression("first", creative="B")])
    memory.wait(2)
    memory.start(**new)
    memory.start(**new)
    memory.step()
    for n in range(40):
        memory.feed([impression(n, creative="B")], partition=n % 4)
    (first, _), (second, _) = memory.counts().values()
    assert (1 < first < 41, second) == (True, 0)
    [waiting] = set(memory.status()["waiting_workers"])
    assert f"It is {waiting}" in caplog.text
    assert all(worker.ready for worker in memory.workers)
    memory.workers.pop(0).stop()
    memory.wait(2)
    assert (memory.counts(), memory.status()["waiting_workers"]) == ({"A": (first, 0), "B": (41 - first, 0)}, [])
    memory.start()  # The old one again, by accident.
    memory.feed([impression(f"later {n}", creative="B") for n in range(40)])
    assert memory.counts()["A"] == (first, 0)
    assert memory.status()["waiting_workers"] not in ([], [waiting])


def test_status_names_what_is_undeclared_and_the_nearest_name(memory, capsys):
    memory.apply({"summer": {"ads": ["Sale", "Premium"]}, "winter": {"ads": ["A"]}})
    memory.feed([impression(n, "sale ") for n in range(30)] + [impression(n, campaign="Sumer") for n in range(20)])
    memory.feed([impression(1, campaign=f"junk {n}") for n in range(900)], [click(1, "Sumer"), click(1, "winter")])
    status = read_status(memory.cluster, memory.settings, memory.clock, only="summer")
    print_status(status, one_campaign=True)
    text = capsys.readouterr().out
    assert "Ledger of summer: 0 counted, 0 duplicate, 0 late, 0 orphan, 30 undeclared, 0 waiting" in text
    assert "ad 'sale ' in 'summer', 30 records. The nearest declared name is 'Sale'." in text
    assert "campaign 'Sumer', 2" in text
    assert len(memory.status()["undeclared"]) <= 10
    assert max(len(shard.strays.by_target) for shard in memory.workers[0].shards.live) <= 2 * strays.MOST
    for partition, end in memory.cluster.end_offsets(memory.partitions("impressions")).items():
        memory.cluster.trim(partition, end)
    assert memory.status()["undeclared"][0]["campaign"] is None


def test_the_nearest_name_is_found_among_many_alike():
    names = [f"summer-sale-{n}" for n in range(10_000)]
    assert [nearest(name, names) for name in ("Summer_sale-9731", "xyz", "")] == ["summer-sale-9731", None, None]
