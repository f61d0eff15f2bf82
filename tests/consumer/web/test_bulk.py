"""A bulk evaluation's work, counted on the ASGI app itself."""

import asyncio
import json

import pytest

from adbandit._draw import Menu
from adbandit._kafka.api import TopicPlan
from consumer.config.settings import Settings
from consumer.web.decisions import app as decisions
from tests.support.rigs import KafkaApp, wait_for
from tests.support.serving import FLAGS, publish

WEIGHTS = {"7": 0.1, "A": 0.2, "B": 0.3, "C": 0.4}
CAMPAIGNS = [f"campaign-{number}" for number in range(5)]
ELIGIBLE = ["C", *(f"other-{number}" for number in range(10_000)), 7, "B", "C"]


@pytest.fixture(scope="module")
def client(broker, tmp_path_factory):
    with KafkaApp(broker, tmp_path_factory.mktemp("bulk")) as app:
        app.cluster.create(TopicPlan(app.settings.topic("recommendations"), 1, 1, {}))
        for campaign in CAMPAIGNS:
            publish(app, campaign, WEIGHTS, holdout=0.3)
        with decisions.open_client(app.settings) as client:
            wait_for(lambda: client.ready)
            yield client


async def ask(client, path, **context):
    sent = []

    async def receive():
        return {"type": "http.request", "body": json.dumps({"context": context}).encode()}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": path, "raw_path": path.encode(), "headers": []}
    await decisions.Decisions(client, decisions.Api(client, Settings()), None)(scope, receive, send)
    return json.loads(sent[1]["body"])


def test_each_campaign_looks_at_no_more_eligible_ads_than_it_has(client, monkeypatch):
    looked_at = []
    among = Menu.among

    def counting_among(menu, eligible):
        looked_at.append(len(eligible))
        return among(menu, eligible)

    monkeypatch.setattr(Menu, "among", counting_among)
    asyncio.run(ask(client, FLAGS, eligible=ELIGIBLE))
    assert looked_at == [3] * len(CAMPAIGNS)


@pytest.mark.parametrize("eligible", [ELIGIBLE, ["B", 7], ELIGIBLE[1:-3], []], ids=["many", "few", "others", "none"])
def test_bulk_answers_are_those_of_single_evaluations(client, eligible):
    for key in (0, 1, "ann", 10**30):
        context = {"targetingKey": key, "eligible": eligible}
        singles = [asyncio.run(ask(client, f"{FLAGS}/{name}", **context)) for name in CAMPAIGNS]
        assert asyncio.run(ask(client, FLAGS, **context)) == {"flags": singles}
        choices = [client.choose(name, key, eligible) for name in CAMPAIGNS]
        assert [answer.get("value") for answer in singles] == [choice and choice.ad for choice in choices]


def test_other_requests_are_answered_during_a_long_one(client, monkeypatch):
    monkeypatch.setattr(decisions, "TURN_SECONDS", 0)

    async def race():
        bulk = asyncio.create_task(ask(client, FLAGS))
        await asyncio.create_task(ask(client, f"{FLAGS}/{CAMPAIGNS[0]}"))
        return bulk.done(), len((await bulk)["flags"])

    assert asyncio.run(race()) == (False, len(CAMPAIGNS))


def test_a_campaign_that_goes_away_meanwhile_is_left_out(client, monkeypatch):
    monkeypatch.setattr(type(client), "campaigns", ["gone", *CAMPAIGNS])
    answer = asyncio.run(ask(client, FLAGS, eligible=ELIGIBLE))
    assert [flag["key"] for flag in answer["flags"]] == CAMPAIGNS
