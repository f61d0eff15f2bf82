"""One odd campaign does not stop the others."""

import json

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

from consumer.admin.status.read import read_status
from consumer.admin.status.subject import read_subject
from consumer.cli.status_text import print_status, print_summary
from consumer.pages import listing, sheets
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from consumer.results import result
from consumer.results.weights import recommendation
from consumer.worker.metrics import WorkerCollector
from policies.bandits.policy import Advice
from tests.support.rigs import MemoryApp, click, conversion, impression, wait_for

SOUND = {"sound": {"ads": ["X", "Y"]}}


def a_testers_visit(holdout=False):
    """Two pages of two ads, a click and an order."""
    fields = {"visitor": "tester", "holdout": holdout, "context": {"device": "tv"}}
    shown = [
        impression(f"{page}{ad}", ad, page_slot=slot, probability=slot / 2, **fields)
        for page in range(2)
        for slot, ad in enumerate("AB", 1)
    ]
    return {"impressions": shown, "clicks": [click("0A")], "conversions": [conversion("0A", "order", 59.9)]}


def metrics(app):
    registry = CollectorRegistry()
    registry.register(app.collector)
    return generate_latest(registry).decode()


def page(app, name):
    return CampaignView(read_subject(app.cluster, app.settings, name, app.clock), Span()).html(app.clock.ms)


@pytest.fixture
def shop():
    app = MemoryApp(conversions_topic="orders")
    app.apply(SOUND)
    app.collector = WorkerCollector(app.start(), app.clock)
    return app


@pytest.mark.parametrize("spec", [{"policy": "prove"}, {"context": ["device"]}, {"holdout": 1}], ids=str)
def test_one_testers_order_breaks_nothing(shop, spec):
    shop.apply({"summer": {"ads": ["A", "B"], "reward": "revenue", **spec}})
    shop.feed(**a_testers_visit("holdout" in spec))
    summer = json.loads(json.dumps(shop.status(), allow_nan=False))["campaigns"]["summer"]
    assert (summer["attention"], summer["verdict"], shop.sales()["A"]) == ([], "open", (1, 59.9))
    assert "adbandit_campaign_fault{" not in metrics(shop)


def test_the_same_on_kafka(app):
    app.with_conversions()
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue", "policy": "prove"}})
    worker = app.start()
    app.send(**a_testers_visit())
    wait_for(lambda: worker.metric("adbandit_revenue") == 59.9)
    wait_for(lambda: (app.recommendation() or {}).get("clicks") == 1)
    assert (app.recommendation()["policy"], worker.process.poll()) == ("prove", None)


def raising(*_):
    raise np.linalg.LinAlgError("Singular matrix")


def break_for_three_ads(monkeypatch, module, name, is_odd, broken):
    working = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: (broken if is_odd(*given) else working)(*given))


def run(app, ads="ABC"):
    app.apply({"summer": {"ads": list(ads), "min_weight": {"C": 0.4}, "reward": "revenue"}})
    app.send([impression(1), impression(1, "X", "sound")], [click(1), click(1, "sound")])
    for _ in range(12):
        app.clock.sleep(1)
        app.workers[0].step()


@pytest.mark.parametrize("broken", [raising, lambda *_: Advice(np.full(3, np.nan))], ids=["raises", "not finite"])
@pytest.mark.parametrize(("failing", "stand_in"), [(["adaptive"], "thompson"), (["adaptive", "thompson"], "uniform")])
def test_a_campaign_whose_weights_fail_gets_the_fall_back(shop, monkeypatch, capsys, caplog, broken, failing, stand_in):
    def is_odd(evidence, policy, _):
        return len(evidence.clicks) == 3 and policy.name in failing

    break_for_three_ads(monkeypatch, recommendation, "advice_for", is_odd, broken)
    shop.apply({f"quiet {number}": {"ads": ["A"]} for number in range(20)})
    run(shop)
    published = shop.recommendation()
    assert (published["policy"], published["weights"]["C"] >= 0.4) == (stand_in, True)
    assert (shop.recommendation("sound")["policy"], shop.recommendation("sound")["clicks"]) == ("adaptive", 1)
    assert 'adbandit_campaign_fault{campaign="summer",part="weights"} 1' in metrics(shop)
    assert len([each for each in caplog.records if "'summer'" in each.getMessage()]) == 1

    campaigns = shop.status()["campaigns"]
    assert (campaigns["summer"]["attention"], campaigns["sound"]["attention"]) == ([recommendation.FALLING_BACK], [])
    print_summary(read_status(shop.cluster, shop.settings, shop.clock, brief=True))
    assert "summer: Its policy has failed" in capsys.readouterr().out
    assert "Its policy has failed" in page(shop, "summer")

    run(shop, "ABCD")
    assert "adbandit_campaign_fault{" not in metrics(shop)
    assert not any(each.troubles for each in read_status(shop.cluster, shop.settings, shop.clock, brief=True).overviews)


@pytest.mark.parametrize("finite", [True, False], ids=["raises", "not finite"])
def test_a_campaign_whose_answers_fail_still_shows_its_counts(shop, monkeypatch, capsys, finite):
    working, shop.expects_faults = result.answer, True

    def not_finite(*given):
        answers = working(*given)
        answers.rates["A"] = answers.rates["A"]._replace(high=np.inf)
        return answers

    break_for_three_ads(monkeypatch, result, "answer", lambda ads, *_: len(ads) == 3, raising if finite else not_finite)
    run(shop)
    scraped = metrics(shop)
    assert 'adbandit_campaign_fault{campaign="summer",part="answers"} 1' in scraped
    assert 'adbandit_verdict{campaign="sound"' in scraped
    assert 'adbandit_clicks_gained{campaign="summer"' not in scraped
    assert 'adbandit_clicks_total{ad="A",campaign="summer"} 1' in scraped

    summer = json.loads(json.dumps(shop.status(), allow_nan=False))["campaigns"]["summer"]
    assert (summer["attention"], summer["winner"], summer["ads"]["A"]["clicks"]) == ([result.NO_ANSWERS], None, 1)
    print_status(read_status(shop.cluster, shop.settings, shop.clock))
    for shown in (capsys.readouterr().out, page(shop, "summer")):
        assert "could not be worked out" in shown
        assert "too few" not in shown.split("summer")[-1]
        assert "fewer than two ads" not in shown.split("summer")[-1]
    assert b'"A",1,1' in sheets.by_ad(shop.case(), Span())
    assert listing.Brief.of(shop.case().result()).faults == (result.NO_ANSWERS,)
