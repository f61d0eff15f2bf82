"""The verdict and the gain, from events to `status` and the metrics."""

import csv
import json
import re

import numpy as np
import pytest

from adbandit import Client
from adbandit._kafka.api import TopicPlan
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.check.run import check
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from consumer.results.result import Case
from consumer.worker import answer_cache
from consumer.worker.metrics import WorkerCollector
from policies.counts.parts.draws import DrawCounts
from tests.support.pages import Pages
from tests.support.rigs import MemoryApp, click, conversion, impression, refunds_as_in_format_2, wait_for
from tests.support.seeds import seeds


def summer(app):
    return app.status()["campaigns"]["summer"]


def scraped(collector, name):
    return [(s.labels, s.value) for family in collector.collect() for s in family.samples if s.name == name]


def test_status_and_the_metrics_name_a_winner_only_with_evidence(memory):
    memory.apply()
    memory.step()
    collector = WorkerCollector(memory.workers[0], memory.clock)
    assert (summer(memory)["leader"], summer(memory)["clicks_gained_interval"]) == (None, None)
    memory.feed([impression(n, "AB"[n % 2]) for n in range(10)], [click(1), click(3)])
    assert [summer(memory)[key] for key in ("verdict", "leader", "winner")] == ["open", "B", None]
    assert not scraped(collector, "adbandit_clicks_gained_low")

    memory.feed([impression(n, "AB"[n % 4 > 0]) for n in range(10, 1000)], [click(n) for n in range(11, 400, 2)])
    found = summer(memory)
    assert [found[key] for key in ("verdict", "leader", "winner")] == ["winner", "B", "B"]
    assert "takes each impression for a new person" in found["summary"]
    assert found["ads"]["B"]["interval"][0] < 197 / 748 < found["ads"]["B"]["interval"][1]
    assert 0 < found["clicks_gained_interval"][0] < found["clicks_gained"] < found["clicks_gained_interval"][1]
    assert scraped(collector, "adbandit_verdict") == [({"campaign": "summer", "verdict": "winner", "leader": "B"}, 1)]
    assert scraped(collector, "adbandit_clicks_gained")[0][1] == pytest.approx(found["clicks_gained"], abs=0.1)


@pytest.mark.parametrize("reward", ["clicks", "revenue"])
@pytest.mark.parametrize("people", [1, 2, 4, 400])
def test_a_handful_of_visitors_make_no_winner(reward, people):
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A", "B"], "reward": reward}})
    clicked = [n for n in range(800) if n % 2 and n % 7 < 4]
    shown = [impression(n, "AB"[n % 2], visitor=float(n % people)) for n in range(800)]
    app.feed(shown, map(click, clicked), conversions=[conversion(n, n, 10) for n in clicked])
    found = summer(app)
    assert found["visitors_known"]
    assert (found["winner"] == "B" or found["only_waits"]) == (people == 400)
    assert found["leader"] == "B" or people == 1  # Nearly all that one visitor does is surplus.
    assert ("more people must see the ads" in found["summary"]) == (people < 400)


def refunding(refunds):
    """A sells twice as often as B, and five times as dear. Each of an ad's orders is followed by its refund."""
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue"}})
    sold = dict.fromkeys(range(0, 1000, 8), ("A", 50)) | dict.fromkeys(range(1, 1000, 16), ("B", 10))
    orders = [conversion(n, n, value) for n, (ad, price) in sold.items() for value in (price, refunds[ad]) if value]
    with refunds_as_in_format_2():
        app.feed([impression(n, "AB"[n % 2]) for n in range(1000)], map(click, sold), conversions=orders)
    app.wait(60)
    return app


@pytest.mark.parametrize("refund", [-60, -80, -500])
def test_an_ad_that_refunds_more_than_it_sells_shows_its_loss_and_loses(refund):
    found = summer(refunding({"A": refund, "B": 0}))
    for ad, truth in {"A": (50 + refund) / 4, "B": 1.26}.items():
        low, high = found["ads"][ad]["reward_interval"]
        assert low < found["ads"][ad]["reward_rate"] == pytest.approx(truth)
        assert truth < high
    assert found["ads"]["A"]["reward_interval"][1] < 0
    assert found["ads"]["A"]["weight"] < 0.05
    assert found["leader"] == "B"


def test_where_every_ad_loses_none_is_favoured_and_all_can_be_shown(capsys):
    app = refunding({"A": -150, "B": -11})
    assert summer(app)["ads"]["A"]["weight"] == pytest.approx(0.5)
    print_status(read_status(app.cluster, app.settings, app.clock))
    assert "-25,000.00" in capsys.readouterr().out
    dots = re.findall(r'<circle cx="([\d.]+)%"', Pages(app).follow().get("/campaigns/summer"))
    assert 0 < min(map(float, dots)) < max(map(float, dots)) - 30


def test_a_scrape_that_runs_out_of_time_leaves_the_rest_to_the_next(memory, monkeypatch):
    monkeypatch.setattr(answer_cache, "RENEW_SECONDS", -1)
    memory.apply({name: {"ads": ["A"]} for name in "abc"})
    memory.step()
    collector = WorkerCollector(memory.workers[0], memory.clock)
    assert [len(scraped(collector, "adbandit_verdict")) for _ in range(4)] == [1, 2, 3, 3]


def test_what_a_scrape_leaves_is_renewed_before_the_next_if_it_matters(memory, monkeypatch):
    monkeypatch.setattr(answer_cache, "RENEW_SECONDS", -1)
    memory.apply({name: {"ads": ["A", "B"]} for name in "abcd"})
    for name in "abcd":
        memory.feed([impression(n, "AB"[n % 2], name) for n in range(400)], [click(n, name) for n in range(80)])
    collector, worked_out, result = WorkerCollector(memory.workers[0], memory.clock), [], Case.result
    monkeypatch.setattr(Case, "result", lambda case: worked_out.append(case.name) or result(case))

    def scrape_and_wait():
        worked_out.clear()
        scraped(collector, "adbandit_verdict")
        for _ in range(4):
            collector.answers.renew_between_scrapes(wait_seconds=0)
        return sorted(worked_out)

    assert scrape_and_wait() == ["a", "b", "c", "d"]
    memory.feed([impression(400, "A", name) for name in "abcd"], [click(n, "d") for n in range(81, 400, 2)])
    memory.command("pause", "c", "A", True)
    memory.step()
    memory.clock.sleep(answer_cache.MOVED_SECONDS + 1)
    assert scrape_and_wait() == ["c", "d"]
    assert [scrape_and_wait() for _ in range(3)] == [["a"], ["b"], []]


def test_a_verdict_that_may_be_reversed_is_renewed_first_however_young_it_is(memory, monkeypatch):
    memory.apply({name: {"ads": ["A", "B"]} for name in "abcd"})
    for name in "abcd":
        memory.feed([impression(n, "AB"[n % 2], name) for n in range(400)], [click(n, name) for n in range(0, 90, 2)])
    collector = WorkerCollector(memory.workers[0], memory.clock)
    scraped(collector, "adbandit_verdict")
    monkeypatch.setattr(answer_cache, "RENEW_SECONDS", -1)
    memory.feed([impression(400, "A", name) for name in "abc"], [click(n, "d") for n in range(1, 400, 2)])
    worked_out, result = [], Case.result
    monkeypatch.setattr(Case, "result", lambda case: worked_out.append(case.name) or result(case))
    scraped(collector, "adbandit_verdict")
    assert worked_out == ["d"]


@pytest.mark.parametrize(("verdict_seconds", "share"), [(0.1, 0.1), (2, 0.19), (5, 0.3)])
def test_missing_verdicts_take_no_more_of_a_core_than_they_must(memory, monkeypatch, verdict_seconds, share):
    monkeypatch.setattr(answer_cache, "RENEW_SECONDS", -1)
    memory.apply({f"c{n}": {"ads": ["A"]} for n in range(21)})
    memory.step()
    collector, result = WorkerCollector(memory.workers[0], memory.clock), Case.result
    monkeypatch.setattr(Case, "result", lambda case: memory.clock.sleep(verdict_seconds) or result(case))
    scraped(collector, "adbandit_verdict")
    began = memory.clock.monotonic()
    for _ in range(20):
        memory.clock.sleep(collector.answers.renew_between_scrapes(wait_seconds=0))
    assert 20 * verdict_seconds / (memory.clock.monotonic() - began) == pytest.approx(share, abs=0.01)
    assert len(scraped(collector, "adbandit_verdict")) == 21


def test_a_campaign_without_room_for_details_has_its_verdict_and_gets_its_gain_with_the_room(memory, monkeypatch):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(400)], [click(n) for n in range(1, 100, 2)])
    collector = WorkerCollector(memory.workers[0], memory.clock)
    with monkeypatch.context() as patch:
        patch.setattr(WorkerCollector, "_busiest", lambda *_: {})
        verdict = scraped(collector, "adbandit_verdict")
        assert not scraped(collector, "adbandit_clicks_gained")
    assert len(verdict) == 1
    assert verdict == scraped(WorkerCollector(memory.workers[0], memory.clock), "adbandit_verdict")
    assert scraped(collector, "adbandit_clicks_gained")


def test_a_removed_or_paused_ad_does_not_block_the_verdict(memory):
    memory.apply({"summer": {"ads": ["A", "B", "C", "D"]}})
    shown = [*(impression(n, "AB"[n % 2]) for n in range(400)), *(impression(n, "CD"[n % 2]) for n in range(400, 500))]
    memory.feed(shown, [click(n) for n in (*range(1, 100, 2), *range(400, 424))])
    memory.apply({"summer": {"ads": ["A", "B", "C"]}})
    assert summer(memory)["verdict"] == "open"
    campaigns.pause(memory.cluster, memory.settings, "summer", "C", True, memory.clock)
    assert (summer(memory)["winner"], summer(memory)["left_out"]) == ("B", ["C", "D"])


def test_a_clock_that_runs_ahead_makes_no_winner(memory):
    memory.apply()
    for phase, leader in enumerate("AB"):
        ids, at = range(phase * 2000, phase * 2000 + 2000), memory.clock.ms + 7_200_000
        if phase:
            memory.send([], [click(n, timestamp=at) for n in range(2000) if n // 10 % 20 == 0])
        memory.feed([impression(n, leader if n % 10 else "AB"[leader == "A"], timestamp=at) for n in ids])
        memory.wait(600)
    memory.feed([], [click(n, timestamp=at + 600_000) for n in ids if n // 10 % 20 == 0])
    assert memory.counts() == {"A": (2000, 100), "B": (2000, 100)}
    assert summer(memory)["winner"] is None


def with_a_heavy_user(field):
    """One person clicks A 60 times. Everyone else clicks either ad alike."""
    shown = [impression(n, "AB"[n % 2], **{field: f"person-{n}"}) for n in range(800)]
    shown += [impression(n, "A", **{field: "ann@example.org"}) for n in range(800, 860)]
    return shown, [click(n) for n in range(860) if n % 40 < 2 or n >= 800]


@pytest.mark.parametrize("restart", ["none", "snapshot", "export"])
def test_one_heavy_user_makes_a_winner_only_if_visitors_are_not_mapped(restart):
    blind, told = MemoryApp(), MemoryApp(impressions={"visitor": "uid"})
    shown, clicks = with_a_heavy_user("uid")
    for app in (blind, told):
        app.apply()
        app.feed(shown)
        if restart == "snapshot":  # The clicks then find their visitors among restored ids.
            app.workers[0].stop()
            app.kill()
        app.feed([], clicks)
    found = summer(told)
    if restart == "export":
        file = told.export()
        copy = MemoryApp()
        copy.import_(file)
        assert summer(copy) | {"ledger": found["ledger"]} == found
    assert (summer(blind)["winner"], found["winner"], found["visitors_known"]) == ("A", None, True)
    assert "new person" not in found["summary"]
    assert found["ads"]["A"]["interval"][0] < 0.05 < summer(blind)["ads"]["A"]["interval"][0]
    stored = (log for partition, log in told.cluster.logs.items() if partition.topic.startswith("adbandit."))
    assert not any(b"ann@" in (value or b"") for log in stored for *_, value in log.records)


def test_state_does_not_grow_with_the_visitors_and_plain_campaigns_pay_nothing(memory):
    memory.apply()
    memory.feed([impression(-1)])
    [shard] = [each for each in memory.workers[0].shards.live if each.catalog.campaigns]
    history = shard.counts.history(shard.catalog.campaigns["summer"])
    assert ("tag" in shard.join.impressions.ids, history.part(DrawCounts)) == (False, None)
    sizes = []
    for start, end in ((0, 100), (100, 5000)):
        memory.feed([impression(n, visitor=n) for n in range(start, end)])
        tables = shard.counts.history(shard.catalog.campaigns["summer"]).used().tables()
        sizes.append(sum(table.nbytes for table in tables.values()))
    assert 0 < sizes[0] == sizes[1] <= 2048


@pytest.mark.parametrize(
    "fields",
    [{"probability": 37}, {"probability": "high"}, {"probability": float("nan")}, {"visitor": {}}, {"holdout": "B"}],
)
def test_an_optional_field_that_makes_no_sense_costs_no_count(memory, fields):
    memory.apply()
    memory.feed([impression(1, **fields)], [click(1)])
    assert memory.ledger() == {"counted": 2}


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        (lambda n: {"user": {"id": n // 2}, "sessionId": n}, 'set visitor = "user.id"'),
        (lambda n: {"anonymousId": f"{n:x}"}, 'set visitor = "anonymousId"'),
        (lambda n: {"visitor": n, "probability": 41}, "In 100 of 100 impressions, probability is not a number above 0"),
        (lambda n: {"visitor": n, "user_id": n}, None),
        (lambda n: {"account_id": 7, "user_agent": f"{n}", "request_id": n}, None),
    ],
)
def test_check_spots_a_visitor_field_that_is_not_mapped(memory, fields, advice):
    for topic in memory.settings.input_topics:
        memory.cluster.create(TopicPlan(topic, 2, 1, {}))
    memory.send([impression(n, **fields(n)) for n in range(100)], [click(1)])
    findings = check(memory.cluster, memory.settings, 1000, None)
    notes = [text for _, text in findings.lines if "visitor" in text or "is ignored" in text]
    assert findings.passed
    assert [advice in text for text in notes] == ([True] if advice else [])


@pytest.mark.statistical
def test_a_holdout_goes_from_the_campaigns_file_to_a_measured_gain(app, tmp_path):
    (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A", "B"]\npolicy = "prove"\nholdout = 0.2\n')
    app.run("apply", tmp_path / "c.toml")
    app.start()
    random, rates, truth, read = np.random.default_rng(seeds()[0]), {"A": 0.05, "B": 0.3}, 0, 0
    with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id) as server:
        wait_for(lambda: server.choose("summer"))
        for ids in np.arange(8000).reshape(4, -1).tolist():
            choices = [server.choose("summer", key=n) for n in ids]
            truth += sum(rates[choice.ad] - 0.175 for choice in choices)
            now = {"timestamp": app.clock.now_ms()}  # Or the time that sending takes would pass for a click delay.
            shown = [
                impression(n, choice.ad, probability=choice.probability, holdout=choice.holdout, visitor=n, **now)
                for n, choice in zip(ids, choices, strict=True)
            ]
            clicks = [click(n, **now) for n, each in zip(ids, choices, strict=True) if random.random() < rates[each.ad]]
            app.send(shown, clicks)
            app.wait_until_read(read := read + len(shown) + len(clicks))
            wait_for(lambda: (choice := server.choose("summer")).ad == "B" and choice.probability > 0.85)
    found = json.loads(app.run("status", "--json").stdout)["campaigns"]["summer"]
    assert (found["winner"], found["clicks_gained_method"], found["holdout"]) == ("B", "holdout", 0.2)
    assert found["clicks_gained"] == pytest.approx(truth, rel=0.5)
    assert "measured against the holdout" in app.run("status").stdout


def test_an_ad_with_slower_clicks_wins_once_they_have_had_time_to_come(memory):
    memory.apply()
    memory.step()
    for batch, (one_in, delay_seconds) in enumerate([(2, 0.1), (10, 1.5), (10, 1.5), (10, 1.5)]):
        ads = {n: "B" if n % one_in else "A" for n in range(2000 * batch, 2000 * (batch + 1))}
        memory.send([impression(n, ad) for n, ad in ads.items()])
        memory.clock.sleep(delay_seconds)
        memory.feed(clicks=[click(n) for n, ad in ads.items() if n // 10 % 20 < {"A": 1, "B": 6}[ad]])
    assert (summer(memory)["winner"], summer(memory)["waits_for"]) == (None, "clicks")
    memory.wait(60)
    assert (summer(memory)["winner"], summer(memory)["favoured_now"]) == ("B", None)


def test_the_chance_and_the_loss_are_the_same_wherever_they_are_shown(memory, capsys):
    memory.apply()
    memory.step()
    collector = WorkerCollector(memory.workers[0], memory.clock)
    assert (summer(memory)["chance_best"], scraped(collector, "adbandit_chance_best")) == (None, [])
    memory.feed(
        [impression(n, "AB"[n % 2]) for n in range(1000)], [click(n) for n in [*range(100), *range(101, 120, 2)]]
    )
    found = summer(memory)
    chance, loss = found["chance_best"], found["expected_loss"]
    assert (found["verdict"], found["leader"]) == ("open", "B")
    assert 0.6 < chance < 0.9
    assert scraped(collector, "adbandit_chance_best") == [({"campaign": "summer"}, chance)]
    assert scraped(collector, "adbandit_expected_loss") == [({"campaign": "summer"}, loss)]
    lead = f"B leads, and its chance of being the best ad is {chance:.0%}."
    assert found["summary"].startswith(f"{lead} If you keep it, you can expect to give up {loss:.1%} in clicks")
    print_status(read_status(memory.cluster, memory.settings, memory.clock))
    assert lead in " ".join(capsys.readouterr().out.split())
    pages = Pages(memory).settle()
    assert f"<h2>{lead}</h2>" in pages.get("/campaigns/summer")
    assert f"{chance:.0%} likely to be best" in pages.get()
    [row] = csv.DictReader(pages.get(format="csv").splitlines())
    assert (float(row["chance_best"]), float(row["expected_loss"])) == (chance, loss)


def test_an_email_sent_in_one_burst_has_a_leader_while_its_clicks_come_over_hours():
    app, luck = MemoryApp(), np.random.default_rng(0)
    app.apply({"summer": {"ads": ["A", "B"], "policy": "uniform", "window_seconds": 86_400}})
    sent_ms = app.clock.now_ms()
    app.feed([impression(n, "AB"[n % 2], timestamp=sent_ms) for n in range(4000)], [])
    clicked = np.flatnonzero(luck.random(4000) < np.tile([0.05, 0.1], 2000))
    hours = luck.exponential(2, len(clicked)).astype(int)
    for hour in range(6):
        app.clock.sleep(3600)
        app.feed([], [click(int(n), timestamp=app.clock.now_ms()) for n in clicked[hours == hour]])
        found = summer(app)
        assert (found["leader"], found["chance_best"] > 0.8) == ("B", True)
    assert found["winner"] == "B"
