"""How a worker shares its time between reading and computing weights."""

from collections import Counter
from dataclasses import replace

import pytest

from consumer.admin.campaigns import commands as campaigns
from consumer.intake.intake import Intake
from consumer.worker import publisher
from consumer.worker.metrics import WorkerCollector
from consumer.worker.schedule import BACKLOG_RECORDS, WEIGHTS_SECONDS
from policies.counts.evidence import PolicyFault
from policies.serving.registry import POLICIES
from tests.support.rigs import MemoryApp, click, impression

NAMES = [f"c{number}" for number in range(100)]
DECISION_SECONDS = 0.01


@pytest.fixture
def publishing():
    app = MemoryApp()
    app.apply({name: {"ads": ["A", "B"], "policy": "ucb"} for name in NAMES})
    app.step()
    return app


@pytest.fixture
def decided(publishing, monkeypatch):
    """The campaigns whose weights were computed, each of which takes time."""
    names, decide = [], publisher.decide_or_fall_back

    def slowly(counts, campaign, moment):
        publishing.clock.sleep(DECISION_SECONDS)
        names.append(campaign.name)
        return decide(counts, campaign, moment)

    monkeypatch.setattr(publisher, "decide_or_fall_back", slowly)
    return names


def send_round(app, number, each=1):
    app.send([impression(f"{number}-{n}", campaign=name) for name in NAMES for n in range(each)])


def learned(app):
    return sum(shard.join.ledger.counted for shard in app.workers[0].shards.live)


def test_an_event_is_read_journaled_and_answered_in_one_step(publishing):
    publishing.send([impression(1, campaign="c7")])
    publishing.step(1)
    assert publishing.recommendation("c7")["impressions"] == 1
    publishing.step()
    assert learned(publishing) == 1


def test_a_workers_own_record_waits_for_one_that_came_before_it(publishing):
    publishing.cluster.poll_limit = lambda partition: 1
    for ads in (["A"], ["A", "B"], ["A", "B"], ["A", "B", "C"]):
        publishing.apply({"c7": {"ads": ads, "policy": "ucb"}})
    publishing.feed([impression(1, "C", "c7")])
    assert publishing.recommendation("c7")["impressions"] == 1


def test_with_more_campaigns_than_time_reading_keeps_up_and_all_get_equal_turns(publishing, decided):
    for number in range(1, 51):
        send_round(publishing, number)
        before = len(decided)
        publishing.step(1)
        assert learned(publishing) == number * len(NAMES)
        assert (len(decided) - before - 1) * DECISION_SECONDS <= WEIGHTS_SECONDS
        publishing.clock.sleep(0.5)
    turns = Counter(decided)
    assert turns.keys() == set(NAMES)
    assert max(turns.values()) - min(turns.values()) <= 1


def test_under_a_backlog_weights_get_a_small_share_but_some(publishing, decided, monkeypatch):
    write = Intake.write
    monkeypatch.setattr(Intake, "write", lambda self: publishing.clock.sleep(0.3) or write(self))
    send_round(publishing, 0, BACKLOG_RECORDS // len(NAMES))
    publishing.step(1)
    assert 0 < len(decided) * DECISION_SECONDS <= 0.3 / 10
    assert learned(publishing) == BACKLOG_RECORDS


def test_a_pause_goes_ahead_of_campaigns_that_wait_their_turn(publishing, decided):
    send_round(publishing, 0)
    publishing.step(1)
    last = next(name for name in reversed(NAMES) if name not in decided)
    campaigns.pause(publishing.cluster, publishing.settings, last, None, True, publishing.clock)
    publishing.step(1)
    assert publishing.recommendation(last)["ad"] is None


def test_the_journal_is_not_trimmed_past_what_the_worker_has_read_back(publishing):
    publishing.cluster.poll_limit = lambda partition: 0 if partition.topic.endswith("journal") else 1000
    for _ in range(4):
        publishing.wait(70)
    assert min(shard.outline.offset for shard in publishing.workers[0].shards.live) > 4
    assert publishing.workers[0].ready


def test_a_policy_that_fails_is_logged_and_counted_and_thompson_stands_in(memory, monkeypatch, caplog):
    def broken(evidence):
        raise PolicyFault("not finite")

    monkeypatch.setitem(POLICIES, "adaptive", replace(POLICIES["adaptive"], weights=broken, advise=None))
    memory.apply()
    worker = memory.start()
    worker.step()
    for n in range(2):
        memory.send([impression(n)], [click(n)])
        for _ in range(12):
            worker.step()
    assert memory.recommendation()["weights"] == pytest.approx({"A": 0.75, "B": 0.25}, abs=0.001)
    assert memory.recommendation()["policy"] == "thompson"
    assert caplog.text.count("Campaign 'summer' gets simpler weights") == 1
    [faults] = [each for each in WorkerCollector(worker, memory.clock).collect() if "policy_faults" in each.name]
    assert faults.samples[0].value >= 2
    with pytest.raises(AssertionError, match="a policy failed"):
        memory.step()
