"""The /v1 routes of `adbandit serve` as a process, on recommendations that the tests write."""

import json
import time

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.specs.openapi import checks

from adbandit import _events
from adbandit._kafka.api import TopicPlan
from adbandit._serving import Serving
from consumer.web.decisions.api import DECISIONS, EVENTS, MAX_BATCH_BYTES
from consumer.web.decisions.messages import MAX_EVENTS
from tests.support.rigs import KafkaApp, wait_for
from tests.support.serving import TOKEN, ServeProcess, publish

WEIGHTS = {"7": 0.1, "A": 0.6, "B": 0.3}
CLICK = {"impression_id": "a1", "campaign": "summer"}
SHOWN = CLICK | {"ad": "A"}


@pytest.fixture(scope="module")
def published(broker, tmp_path_factory):
    with KafkaApp(broker, tmp_path_factory.mktemp("v1")) as app:
        app.with_conversions()
        for topic in (app.settings.topic("recommendations"), *app.settings.input_topics):
            app.cluster.create(TopicPlan(topic, 1, 1, {}))
        publish(app, "summer", WEIGHTS, holdout=0.25)
        publish(app, "paused", {})
        yield app


@pytest.fixture(scope="module")
def server(published):
    server = ServeProcess(published, TOKEN).wait_until_ready()
    wait_for(lambda: server.send(impressions=[SHOWN], clicks=[CLICK], conversions=[CLICK])[0] == 200)
    return server


def ends(app):
    return app.cluster.end_offsets([each for topic in app.settings.input_topics for each in app.partitions(topic)])


def test_a_key_gets_what_the_client_draws(server):
    menu = Serving({"campaign": "summer", "weights": WEIGHTS, "holdout": 0.25}).menu()
    for key in range(20):
        for more, drawn in (
            ({}, [menu.one(key)]),
            ({"count": 5.0, "eligible": ["B", 7]}, menu.among(["B", 7]).many(5, key)),
        ):
            choices = server.decide(key=key, **more)[1]["choices"]
            assert [(each["ad"], each["probability"], each["holdout"], each.get("page_slot")) for each in choices] == [
                (each.ad, min(each.probability, 1), each.holdout, each.slot) for each in drawn
            ]


def test_no_choice_tells_an_unknown_campaign_from_one_with_nothing_to_show(server):
    assert server.decide("paused", record=True) == server.decide(eligible=[]) == (200, {"choices": []})
    assert server.decide("winter") == (200, {"choices": [], "reason": "unknown_campaign"})


def test_a_server_that_is_not_ready_says_so(app):
    server = ServeProcess(app)
    wait_for(lambda: server.get("/healthz")[0] == 200)
    status, answer = server.decide()
    assert (status, answer["error"]) == (503, "not_ready")
    wait_for(lambda: f"{app.settings.clicks_topic} does not exist" in server.send(clicks=[CLICK])[1]["message"])
    status, answer = server.send(clicks=[CLICK], conversions=[CLICK])
    assert (status, answer["place"]) == (409, "conversions")
    assert "conversions_topic" in answer["message"]


def test_a_recorded_impression_is_the_client_s_and_the_same_as_one_sent_by_hand(published, server):
    asked = {"eligible": ["A", "B"], "context": {"device": "phone"}, "customer": "c-17"}
    unrecorded = server.decide(key="v", count=2, **asked)[1]["choices"]
    recorded = server.decide(key="v", count=2, record=True, **asked)[1]["choices"]

    def stored(choices):
        by_id = {each.pop("impression_id"): each | {"timestamp": 0} for each in published.records("impressions")}
        return [by_id.get(choice["impression_id"]) for choice in choices]

    wait_for(lambda: all(stored(recorded)))
    assert stored(unrecorded) == [None, None]
    assert server.send(impressions=[each | asked | {"campaign": "summer"} for each in unrecorded])[0] == 200
    assert stored(unrecorded) == stored(recorded)

    drawn = Serving({"campaign": "summer", "weights": WEIGHTS, "holdout": 0.25}).menu().among(["A", "B"])
    for choice, event in zip(drawn.many(2, "v"), stored(recorded), strict=True):
        choice.context, choice.eligible, choice.probability = asked["context"], drawn.ads, min(choice.probability, 1)
        assert json.loads(_events.impression(choice, "id", "c-17")) | {"timestamp": 0} == event | {
            "impression_id": "id"
        }


def test_kafka_has_an_event_when_it_is_answered_and_an_undated_one_gets_the_time(published, server):
    before_ms = time.time() * 1000 - 1
    assert server.send(clicks=[CLICK, CLICK | {"timestamp": "2026-06-01T10:00:00Z"}]) == (200, {"accepted": 2})
    undated, dated = published.records("clicks")[-2:]
    assert before_ms <= undated["timestamp"] <= time.time() * 1000
    assert dated["timestamp"] == "2026-06-01T10:00:00Z"


@pytest.mark.parametrize(
    ("kind", "event", "field", "cause"),
    [
        ("impressions", CLICK, ".ad", "Field required"),
        ("impressions", SHOWN | {"probability": 41}, ".probability", "<= 1"),
        ("impressions", SHOWN | {"ad": 2**200}, ".ad", "string"),
        ("impressions", SHOWN | {"context": {"x": "y" * 300_000}}, "", "256 KiB"),
        ("clicks", {"impression_id": "a1"}, ".campaign", "Field required"),
        ("clicks", CLICK | {"timestamp": "yesterday"}, ".timestamp", "Not a time"),
        ("clicks", "a1", "", "Expected `object`"),
        ("conversions", CLICK | {"valeu": 5}, ".valeu", "Did you mean 'value'?"),
        ("conversions", CLICK | {"value": "59,90"}, ".value", "Not a decimal number"),
        ("conversions", CLICK | {"value": 5, "refund_id": "r"}, ".value", "refund_id"),
        ("conversions", {"value": 5}, ".impression_id", "a customer"),
        ("conversions", {"customer": "c", "value": 5}, ".conversion_id", "a retry"),
    ],
)
def test_an_invalid_batch_is_refused_whole_with_the_place_and_the_cause(published, server, kind, event, field, cause):
    batch, before = {"impressions": [SHOWN], "clicks": [CLICK], "conversions": [CLICK]}, ends(published)
    batch[kind].append(event)
    status, answer = server.send(**batch)
    assert (status, answer["error"], answer["place"]) == (400, "invalid", f"{kind}[1]{field}")
    assert cause in answer["message"]
    assert ends(published) == before


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (DECISIONS, {}, 400, "campaign: Field required"),
        (DECISIONS, {"campaign": "summer", "recrod": True}, 400, "Did you mean 'record'?"),
        (DECISIONS, {"campaign": "summer", "eligible": None}, 400, "eligible"),
        (DECISIONS, {"campaign": "summer", "count": 1.5}, 400, "count: Expected `int`"),
        (DECISIONS, b'{"count": 2.0, "context": {"a": 1e999}}', 400, "out of range"),
        (DECISIONS, {"campaign": "summer", "count": 101}, 400, "<= 100"),
        (DECISIONS, {"campaign": "summer", "context": dict.fromkeys(range(41))}, 400, "<= 40"),
        pytest.param(DECISIONS, b'{"context":{"a":' + b"[" * 100_000, 400, "JSON", id="deep"),
        (DECISIONS, b'{"campaign": "\xff"}', 400, "JSON"),
        (EVENTS, b"", 400, "JSON"),
        (EVENTS, {"click": [CLICK]}, 400, "Did you mean 'clicks'?"),
        (EVENTS, {"clicks": [CLICK] * MAX_EVENTS, "impressions": [SHOWN]}, 413, "10,000 events"),
        pytest.param(EVENTS, b" " * (MAX_BATCH_BYTES + 1), 413, "4,194,304 bytes", id="long"),
        ("/v1/campaigns", {}, 404, "adbandit ui"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, path, body, status, cause):
    given_status, answer = server.post(path, body)
    assert given_status == status
    assert cause in answer["message"]


@pytest.mark.parametrize("has_token", [True, False])
def test_a_web_page_can_send_nothing(published, server, has_token):
    server, before = server if has_token else ServeProcess(published).wait_until_ready(), ends(published)
    rebound = ({"Host": "ads.example", "Authorization": ""}, 401 if has_token else 403)
    for path, body in ((DECISIONS, {"campaign": "summer", "record": True}), (EVENTS, {"clicks": [CLICK]})):
        for headers, status in (
            ({"Origin": "https://ads.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://localhost:3000"}, 403),
            ({"Content-Type": "text/plain"}, 415),
            ({"Content-Type": "text/plain; application/json"}, 415),
            ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
            rebound,
        ):
            assert server.post(path, body, **headers)[0] == status
        status, _, headers = server.request(path, headers={"Origin": "https://ads.example"}, method="OPTIONS")
        assert status in (401, 403)
        assert not [name for name in headers if name.lower().startswith("access-control")]
    assert server.metric("adbandit_serve_waiting_impressions") == 0
    assert ends(published) == before


@pytest.mark.heavy
@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("path", [DECISIONS, EVENTS])
def test_it_keeps_to_its_openapi_document(server, path, mode):
    schema = schemathesis.openapi.from_dict(json.loads(server.get("/openapi.json")[1]))
    schema.validate()
    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
        checks.negative_data_rejection,
    ]
    if path == DECISIONS:  # A schema cannot say which timestamps can be read, or what an order needs.
        wanted.append(checks.positive_data_acceptance)

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(schema[path]["POST"].as_strategy(generation_mode=mode))
    def holds(case):
        if path == DECISIONS and isinstance(case.body, dict) and type(case.body.get("campaign")) is int:
            case.body["campaign"] = "summer"  # So that some have choices.
        case.call_and_validate(server.url, headers={"Authorization": f"Bearer {TOKEN}"}, checks=wanted)

    holds()
    assert "Traceback" not in server.log
