from contextlib import suppress
from copy import deepcopy
from itertools import count

import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import TopicPlan
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.reshard import reshard
from consumer.config.settings import INTERNAL_TOPICS
from consumer.results.shard_report import report_shard
from consumer.storage.topics import spare_topic
from tests.support.rigs import MemoryApp, click, conversion, impression

NAMES = [f"campaign {n}" for n in range(8)]


class Killed(BaseException):
    pass


class Mortal:
    """A cluster whose user is killed at a given call."""

    def __init__(self, target, calls):
        self._target, self._calls = target, calls

    def __getattr__(self, name):
        def call(*arguments, **options):
            if name != "close" and next(self._calls) == 0:
                raise Killed
            result = getattr(self._target, name)(*arguments, **options)
            return Mortal(result, self._calls) if name == "writer" else result

        return call


@pytest.fixture
def midway(memory):
    """Its shards are at different places in the input, and some of the input is unread."""
    memory.apply({name: {"ads": ["A", "B"]} for name in NAMES})
    memory.feed([impression("old", campaign=NAMES[0])])
    memory.command("reset", NAMES[0])
    memory.command("pause", NAMES[1], "B", True)
    for name in NAMES:
        shown = [*(impression(n, campaign=name) for n in range(3)), b"{", impression(1, campaign=f"not {name}")]
        memory.feed(shown, [click(0, name), click("early", name)], partition=0)
    memory.kill()
    memory.send([impression("early", "B", name) for name in NAMES])
    return memory


def check(app, shards):
    app.feed([impression(2, campaign=name) for name in NAMES], [click(n, name) for name in NAMES for n in (0, 1)])
    app.feed([], [click("old", NAMES[0])])
    assert [app.counts(name) for name in NAMES] == [{"A": (3, 2), "B": (1, 1)}] * 8
    assert app.ledger() == {"counted": 57, "duplicate": 16, "late": 1, "invalid": 8, "undeclared": 8}
    assert (len(app.status()["shards"]), app.status()["campaigns"][NAMES[2]]["ledger"]["counted"]) == (shards, 7)
    assert app.recommendation(NAMES[1])["weights"] == {"A": 1}
    assert [note.text for _, note in campaigns.changes(app.cluster, app.settings, NAMES[0])][1:] == ["reset"]
    assert sorted(app.cluster.topics) == sorted(["impressions", "clicks", *map(app.settings.topic, INTERNAL_TOPICS)])


@pytest.mark.parametrize("counts", [[1], [7], [3, 2, 4]])
def test_every_count_id_and_waiting_click_is_kept(midway, counts):
    ledger = midway.ledger()
    for shards in counts:
        reshard(midway.cluster, midway.settings, shards, midway.clock)
        assert midway.ledger() == ledger
    midway.step()
    midway.workers.pop().stop()
    check(midway, counts[-1])
    midway.wait(4600)
    assert sum(shard["remembered_ids"] for shard in midway.status()["shards"]) == 0


@pytest.mark.slow
def test_it_can_be_killed_at_every_step_and_run_again(midway):
    for calls in count():
        copy = deepcopy(midway)
        try:
            reshard(Mortal(copy.cluster, count(calls, -1)), copy.settings, 2, copy.clock)
            break
        except Killed:
            if calls % 5 == 0:
                with suppress(AdbanditError):  # A worker that starts meanwhile is turned away, or does no harm.
                    copy.step()
                copy.kill()
            reshard(copy.cluster, copy.settings, 2, copy.clock)
            check(copy, 2)
    assert calls > 40


def test_it_refuses_while_a_worker_runs_or_a_shard_would_overflow(midway):
    midway.apply({}, max_remembered_ids=30)
    midway.step()
    with pytest.raises(AdbanditError, match="Stop the workers"):
        reshard(midway.cluster, midway.settings, 2, midway.clock)
    midway.kill()
    with pytest.raises(AdbanditError, match="Raise max_remembered_ids"):
        reshard(midway.cluster, midway.settings, 1, midway.clock)
    check(midway, 4)


def test_the_counts_of_evictions_and_late_orders_are_kept():
    app = MemoryApp(conversions_topic="orders")
    app.apply(max_clicked_ids=2)
    app.feed(map(impression, range(5)), map(click, range(5)), partition=0)
    app.feed(conversions=[conversion(4, timestamp=app.clock.ms + 30 * 86_400_000)])
    app.kill()
    reshard(app.cluster, app.settings, 2, app.clock)
    app.step()
    reports = [report_shard(shard) for shard in app.workers[0].shards.live]
    assert sum(report.evicted_ids for report in reports) == 3
    assert sum(report.conversions.late for report in reports) == 1


def test_one_that_the_last_release_left_half_done_is_not_touched(midway):
    spare = spare_topic(midway.settings)
    midway.cluster.create(TopicPlan(spare, 1, 1, {}))
    midway.cluster.append(spare, b"2", b"shards", 0)
    with pytest.raises(AdbanditError, match=r"Release 0\.2\.0 began this"):
        reshard(midway.cluster, midway.settings, 2, midway.clock)
    assert spare in midway.cluster.topics


def test_waiting_clicks_for_one_id_may_arrive_in_two_records(memory, monkeypatch):
    memory.apply()
    now = memory.clock.ms
    memory.feed([], [click(1, timestamp=now - 600_000), click(1, timestamp=now)], partition=0)
    memory.kill()
    monkeypatch.setattr("consumer.learner.join.carrying.MAX_CARRIED", 1)
    reshard(memory.cluster, memory.settings, 2, memory.clock)
    memory.feed([impression(1, timestamp=now)])
    assert memory.ledger() == {"counted": 2, "late": 1}
