"""Which events get new weights at once, and which wait."""

from collections import Counter

import numpy as np
import pytest

from consumer.results.weights.movement import Tally, has_moved
from consumer.worker import agenda, publisher
from policies.bandits import thompson
from policies.counts.evidence import Evidence
from tests.support.rigs import MemoryApp, click, conversion, impression

DECISION_SECONDS = 0.01
STEP_SECONDS = 0.2


class Live:
    """Campaigns with 2,000 impressions and 200 clicks on each ad, on a worker whose decisions take time."""

    def __init__(self, monkeypatch, names=("summer",), decision_seconds=DECISION_SECONDS, **spec):
        self.app = MemoryApp(shards=1, conversions_topic="conversions")
        self.app.apply({name: {"ads": ["A", "B"], "policy": "thompson"} | spec for name in names})
        self.names, self.sent, self.decided = names, Counter(), []
        for name in names[:3]:
            self.send(name, 4000, click_every=10)
        self.app.step()
        decide = publisher.decide_or_fall_back

        def slowly(counts, campaign, moment):
            self.app.clock.sleep(decision_seconds)
            self.decided.append(campaign.name)
            return decide(counts, campaign, moment)

        monkeypatch.setattr(publisher, "decide_or_fall_back", slowly)

    def send(self, name, count, click_every=None):
        ids = range(self.sent[name], self.sent[name] + count)
        clicked = [id for id in ids if click_every and id // 2 % click_every == 0]
        self.app.send([impression(id, "AB"[id % 2], name) for id in ids], [click(id, name) for id in clicked])
        self.sent[name] += count

    def flow(self, seconds, each_step=0, click_every=10, names=None):
        until = self.app.clock.monotonic() + seconds
        while self.app.clock.monotonic() < until:
            for name in names or self.names:
                self.send(name, each_step, click_every)
            self.app.step(1)
            if not self.app.workers[0].publisher.busy:
                self.app.clock.sleep(STEP_SECONDS)

    def behind(self, name="summer"):
        return self.sent[name] - self.app.workers[0].publisher.latest[name].impressions


@pytest.fixture
def streaming(monkeypatch):
    def start(*arguments, **spec):
        live = Live(monkeypatch, *arguments, **spec)
        live.flow(10, each_step=2)
        live.decided.clear()
        return live

    return start


def test_steady_traffic_gets_few_decisions_and_none_is_old(streaming):
    live = streaming()
    live.flow(60, each_step=2)
    assert 60 // (agenda.ROUTINE_SECONDS + 1) <= len(live.decided) <= 10


def test_the_counts_are_exact_soon_after_a_campaigns_traffic_stops_while_others_go_on(streaming):
    live = streaming(("summer", "winter"))
    assert live.behind()
    live.flow(2, each_step=2, names=["winter"])
    assert live.app.recommendation()["impressions"] == live.sent["summer"]
    assert live.behind("winter")


@pytest.mark.parametrize("click_every", [None, 1])
def test_clicks_that_stop_or_leap_are_answered_within_a_hundred_impressions(streaming, click_every):
    live = streaming()
    live.flow(8, each_step=2, click_every=click_every)
    live.flow(0.1, each_step=20, click_every=click_every)
    assert live.decided


def test_a_quiet_campaigns_click_and_order_are_answered_in_one_step_beside_a_busy_campaign(streaming):
    live = streaming(("summer", "winter"), reward="conversions")
    for _ in range(8):
        live.send("summer", 1)
        live.flow(1, each_step=2, names=["winter"])
        last = live.sent["summer"] - 1
        for events in ({"clicks": [click(last)]}, {"conversions": [conversion(last, last, 5)]}):
            live.flow(1, each_step=2, names=["winter"])
            live.decided.clear()
            live.app.send(**events)
            live.app.step(1)
            assert "summer" in live.decided


def test_a_cap_is_served_in_the_step_that_reaches_it(streaming):
    live = streaming(limits={"A": {"max_impressions": 2100}})
    while live.sent["summer"] < 4200:
        assert "A" in live.app.workers[0].publisher.latest["summer"].split.weights
        live.flow(0.1, each_step=2)
    assert list(live.app.recommendation()["weights"]) == ["B"]


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_a_sender_that_waits_for_each_answer_is_hardly_slowed(monkeypatch, policy):
    live, rounds = Live(monkeypatch, policy=policy), 400
    began = live.app.clock.monotonic()
    for _ in range(rounds):
        live.send("summer", 1)
        live.app.step(1)
        while live.behind():
            live.app.clock.sleep(max(live.app.workers[0].publisher.idle_seconds, 0.001))
            live.app.step(1)
    assert live.app.clock.monotonic() - began < 1.1 * rounds * DECISION_SECONDS


def test_with_more_campaigns_than_time_weights_keep_to_their_share_and_all_are_repeated(monkeypatch):
    names = [f"c{number}" for number in range(20)]
    live = Live(monkeypatch, names, decision_seconds=0.1, ends="2040-01-01")
    live.flow(5, each_step=2)
    live.decided.clear()
    live.flow(40, each_step=2)
    assert len(live.decided) * 0.1 <= (sum(agenda.SHARES.values()) + agenda.OVERDUE_SHARE) * 45
    assert set(live.decided) >= set(names[3:])
    live.flow(5)
    assert not any(map(live.behind, names))
    live.decided.clear()
    before = len(live.app.records("recommendations"))
    live.flow(30)
    assert {each["campaign"] for each in live.app.records("recommendations")[before:]} == set(names)
    assert not live.decided


def test_during_a_long_first_round_a_pause_and_the_repeats_go_out_in_time(monkeypatch):
    names = [f"c{number}" for number in range(100)]
    live = Live(monkeypatch, names, decision_seconds=0.5)
    live.app.kill()
    before = len(live.app.records("recommendations"))
    live.flow(10)
    assert set(live.decided[:3]) == set(names[:3]), "the busiest go first"
    waiting = next(name for name in reversed(names) if name not in live.decided)
    live.app.command("pause", waiting, None, True)
    live.app.step(1)
    assert live.app.recommendation(waiting)["ad"] is None
    live.flow(20)
    assert len(live.decided) < len(names)
    assert sum(each["campaign"] == "c0" for each in live.app.records("recommendations")[before:]) == 2


def test_a_large_order_or_refund_matters_and_a_usual_one_does_not():
    then = Tally([10_000] * 2, [1000] * 2, [100] * 2, [5000] * 2)
    assert not has_moved(then, then._replace(conversions=[101, 100], micros=[5050, 5000]))
    assert has_moved(then, then._replace(conversions=[101, 100], micros=[5500, 5000]))
    assert has_moved(then, then._replace(micros=[4500, 5000]))


def test_what_does_not_matter_moves_the_weights_little():
    random, shifts = np.random.default_rng(0), []
    for _ in range(300):
        shown = random.integers(1, 10 ** random.integers(3, 7), 4)
        more = random.binomial(shown, 0.02)
        clicks = random.binomial(shown, 0.03)
        counts = [(shown, clicks), (shown + more, clicks + random.binomial(more, 0.03))]
        if not has_moved(*(Tally(n.tolist(), k.tolist(), [], []) for n, k in counts)):
            before, after = (thompson.weights(Evidence(n, k)) for n, k in counts)
            shifts.append(np.abs(after - before).sum() / 2)
    assert len(shifts) > 150
    assert np.mean(shifts) < 0.05
    assert max(shifts) < 0.2
