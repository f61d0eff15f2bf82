"""`adbandit serve` as a process, on recommendations that the tests write."""

import json
import socket
import sys
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

import pytest

from adbandit._kafka.api import TopicPlan
from adbandit._serving import Serving
from consumer.config.settings import Settings
from consumer.web.decisions.app import MAX_BODY_BYTES
from consumer.web.decisions.metrics import OUTCOMES
from tests.support.data import ROOT
from tests.support.rigs import KafkaApp, wait_for
from tests.support.serving import FLAGS, TOKEN, ServeProcess, publish

WEIGHTS = {"7": 0.1, "A": 0.6, "B": 0.3}
NAMES = ["a/b", "/", "50%", "%2F", "a b+c?#", "夏 été"]
SUMMER = f"{FLAGS}/summer"
H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}


@pytest.fixture(scope="module")
def published(broker, tmp_path_factory):
    with KafkaApp(broker, tmp_path_factory.mktemp("serve")) as app:
        app.cluster.create(TopicPlan(app.settings.topic("recommendations"), 1, 1, {}))
        publish(app, "summer", WEIGHTS, holdout=0.25, age_seconds=100)
        publish(app, "paused", {}, age_seconds=100_000)
        for name in NAMES:
            publish(app, name, {f"ad of {name}": 1})
        yield app


@pytest.fixture(scope="module")
def server(published):
    return ServeProcess(published).wait_until_ready()


def test_the_holdout_is_shown_the_control(broker, tmp_path):
    with KafkaApp(broker, tmp_path) as app:
        app.cluster.create(TopicPlan(app.settings.topic("recommendations"), 1, 1, {}))
        publish(app, "hero", {"Current": 0.5, "New": 0.5}, control={"ad": "Current", "holdout": 0.5})
        server = ServeProcess(app).wait_until_ready()
        answers = [server.evaluate("hero", targetingKey=key)[1] for key in range(20)]
    assert {(each["value"], each["metadata"]["holdout"]) for each in answers} == {("Current", True), ("New", False)}


def test_a_key_gets_what_the_client_draws(server):
    menu, holdouts = Serving({"campaign": "summer", "weights": WEIGHTS, "holdout": 0.25}).menu(), set()
    for key in [*range(20), *"abcdefghijklmnopqrsé"]:
        for context in ({}, {"eligible": ["B", 7, "gone"], "device": {"any": [1]}}):
            choice = menu.among(context.get("eligible", WEIGHTS)).one(key)
            metadata = {"probability": choice.probability, "holdout": choice.holdout, "visitor": choice.visitor}
            answer = {"key": "summer", "value": choice.ad, "variant": choice.ad, "reason": "SPLIT"}
            assert server.evaluate("summer", targetingKey=key, **context) == (200, answer | {"metadata": metadata})
            holdouts.add(choice.holdout)
    assert holdouts == {True, False}


def test_attributes_are_the_context(app):
    vectors = json.loads((ROOT / "docs/examples/context.json").read_text(encoding="utf-8"))
    app.cluster.create(TopicPlan(app.settings.topic("recommendations"), 1, 1, {}))
    publish(app, **vectors["recommendation"])
    server = ServeProcess(app).wait_until_ready()
    for case in vectors["cases"]:
        _, answer = server.evaluate("summer", targetingKey="ann", **case["context"])
        assert answer["metadata"]["probability"] == pytest.approx(case["weights"][answer["value"]], abs=1e-6)


@pytest.mark.parametrize("body", [None, {}, {"context": None}, {"context": {"targetingKey": ""}}])
def test_without_a_key_each_draw_is_new(server, body):
    answers = [server.request(SUMMER, body)[1] for _ in range(60)]
    assert len({answer["value"] for answer in answers}) > 1
    assert answers[0]["metadata"].keys() == {"probability", "holdout"}


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_asked_for(server, name):
    answer = server.evaluate(name)[1]
    assert (answer["key"], answer["value"]) == (name, f"ad of {name}")


def test_with_nothing_to_show_there_is_no_value(server):
    for name, context in (("paused", {}), ("summer", {"eligible": []}), ("summer", {"eligible": ["gone"]})):
        assert server.evaluate(name, **context) == (200, {"key": name, "reason": "DISABLED", "variant": ""})
    status, answer = server.evaluate("winter")
    assert (status, answer["key"], answer["errorCode"]) == (404, "winter", "FLAG_NOT_FOUND")


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"{", "PARSE_ERROR", "truncated"),
        (b"[]", "PARSE_ERROR", "object"),
        (b'{"context": {"targetingKey": "\xff"}}', "PARSE_ERROR", "JSON"),
        pytest.param(b'{"context":' + b"[" * 100_000, "PARSE_ERROR", "JSON", id="deep"),
        ({"context": []}, "INVALID_CONTEXT", "context"),
        ({"context": {"targetingKey": True}}, "INVALID_CONTEXT", "targetingKey"),
        ({"context": {"eligible": "A"}}, "INVALID_CONTEXT", "eligible"),
        ({"context": {"eligible": None}}, "INVALID_CONTEXT", "eligible"),
        ({"context": {"eligible": [["A"]]}}, "INVALID_CONTEXT", "eligible"),
        pytest.param({"context": {"targetingKey": "k" * 4097}}, "INVALID_CONTEXT", "4,096", id="long key"),
        pytest.param({"context": dict.fromkeys(range(1001))}, "INVALID_CONTEXT", "1,000", id="many attributes"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, body, code, cause):
    for path, key in ((SUMMER, "summer"), (FLAGS, None)):
        status, answer, _ = server.request(path, body)
        assert (status, answer["errorCode"], answer.get("key")) == (400, code, key)
        assert cause in answer["errorDetails"]


def test_other_methods_and_paths(server):
    status, _, headers = server.request(SUMMER, method="GET")
    assert (status, headers["Allow"]) == (405, "POST")
    assert server.request("/ofrep/v2")[0] == 404


def test_bulk_gives_every_campaign_and_is_kept_only_for_a_key(server):
    body = {"context": {"targetingKey": "v"}}
    status, answer, headers = server.request(FLAGS, body)
    singles = [server.evaluate(name, targetingKey="v")[1] for name in sorted(["summer", "paused", *NAMES])]
    assert (status, answer) == (200, {"flags": singles})
    known = {"If-None-Match": f'"other", W/{headers["ETag"]}'}
    assert server.request(FLAGS, body, known)[:2] == (304, None)
    assert server.request(FLAGS, {"context": {"targetingKey": "w"}}, known)[0] == 200
    status, _, headers = server.request(FLAGS, {}, known)
    assert (status, headers["ETag"], headers["Cache-Control"]) == (200, None, "no-store")


def test_a_change_reaches_the_answers_and_the_etag(published, server):
    body = {"context": {"targetingKey": "v"}}
    known = {"If-None-Match": server.request(FLAGS, body)[2]["ETag"]}
    publish(published, "paused", {"back": 1}, sequence=2)
    wait_for(lambda: server.evaluate("paused")[1].get("value") == "back")
    assert server.request(FLAGS, body, known)[0] == 200
    publish(published, "paused", {}, sequence=3, age_seconds=100_000)
    wait_for(lambda: "value" not in server.evaluate("paused")[1])


def test_a_long_body_is_refused_before_it_ends(server):
    assert server.request(SUMMER, b"{}".ljust(MAX_BODY_BYTES))[0] == 200
    assert server.request(SUMMER, iter([b"{", b"}"]))[0] == 200
    over = MAX_BODY_BYTES + 1
    for rest in (
        b"Content-Length: %d\r\n\r\n" % over,
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % over + b" " * over,
    ):
        with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
            connection.sendall(f"POST {SUMMER} HTTP/1.1\r\nHost: localhost\r\n".encode() + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert "262,144 bytes" in server.request(SUMMER, b" " * 5_000_000)[1]["errorDetails"]


def test_an_offer_of_http_2_never_loses_the_context(server):
    body = json.dumps({"context": {"eligible": []}}).encode()
    assert server.request(SUMMER, body, H2C)[1]["reason"] == "DISABLED"
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        for headers, status in (({}, 200), (H2C, 400)):
            connection.request("POST", SUMMER, body, headers)
            response = connection.getresponse()
            assert (response.status, b'"value"' in response.read()) == (status, False)


@pytest.mark.parametrize(
    ("host", "status"),
    [("LOCALHOST", 200), ("[::1]:1", 200), ("127.0.0.1:1", 200), ("ads.example", 403), ("127.0.0.1.example", 403)],
)
def test_without_a_token_it_answers_only_to_this_machine_s_names(server, host, status):
    assert server.request(SUMMER, headers={"Host": host})[0] == status


def test_with_a_token_only_probes_and_metrics_are_open(published):
    server = ServeProcess(published, TOKEN).wait_until_ready()
    for right in ({"Authorization": f"bearer {TOKEN}"}, {"X-API-Key": TOKEN, "Host": "ads.example"}):
        assert server.request(SUMMER, headers=right)[0] == 200
    for wrong in ({}, {"Authorization": f"Basic {TOKEN}"}, {"Authorization": f"Bearer {TOKEN}x"}, {"X-API-Key": "é"}):
        for path in (SUMMER, FLAGS):
            status, _, headers = server.request(path, headers=wrong)
            assert (status, headers["WWW-Authenticate"]) == (401, "Bearer")
    assert [server.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3

    for name in ("paused", "winter", "autumn"):
        server.evaluate(name)
    counts = Counter({name: server.metric("adbandit_serve_requests_total", outcome=name) for name in OUTCOMES})
    assert +counts == {"ad": 2, "denied": 8, "default": 1, "unknown_campaign": 2}
    assert server.metric("adbandit_serve_campaigns") == 1 + len(NAMES)
    assert 100 <= server.metric("adbandit_serve_recommendation_age_seconds") < 100_000
    metrics = server.get("/metrics")[1]
    assert not any(word in metrics for word in ("summer", "winter", "adbandit_shards"))
    documented = (ROOT / "docs/monitoring.md").read_text()
    names = {line.split()[2] for line in metrics.splitlines() if line.startswith("# TYPE adbandit")}
    assert {name for name in (*names, *OUTCOMES) if f"`{name}`" not in documented} == set()

    assert server.stop() == 0
    assert TOKEN not in server.log
    assert "Traceback" not in server.log


def test_a_port_in_use_is_named(published, server):
    assert Settings(http_port=9000).serve_http_port not in (9000, Settings().http_port)
    assert (
        f":{server.port}: Address already in use" in published.run("serve", "--http-port", server.port, code=1).stderr
    )


def test_it_names_the_extra_that_it_needs(published):
    without = "import sys; sys.modules['uvicorn'] = None; from consumer.cli.main import main; main()"
    server = ServeProcess(published, command=[sys.executable, "-c", without, "serve"])
    assert server.process.wait(60) == 1
    assert "needs the `web` extra" in server.log
