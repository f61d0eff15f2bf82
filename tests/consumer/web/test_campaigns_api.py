"""The campaigns API, on a broker in memory. tests/kafka/test_campaigns_api.py has it on real Kafka."""

import http.client
import json
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from adbandit._errors import AdbanditError, Unavailable
from consumer.admin.campaigns import commands
from consumer.admin.campaigns.sending import NO_WORKER
from consumer.admin.reshard import reshard
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.ports.access import read_admin_token
from consumer.web.ui.api.operations import MAX_BODY_BYTES, OPERATIONS
from tests.support.campaigns_api import ADMIN_TOKEN, AS_ADMIN, UI_TOKEN, api_in_memory
from tests.support.rigs import click, impression, wait_for

TWO_ADS = {"ads": ["A", "B"]}
CHANGES = [("PUT", "", {"ads": ["X"]}), ("DELETE", "", None), ("POST", "/pause", {}), ("POST", "/resume", {})]


@pytest.fixture
def api(memory):
    with api_in_memory(memory) as api:
        yield api


def notes(app, name=None):
    return [note for _, note in commands.changes(app.cluster, app.settings, name)]


def login(password):
    return {"Authorization": f"Basic {b64encode(f'me:{password}'.encode()).decode()}"}


def all_at_once(api, calls):
    """They all wait before the first is taken."""
    with ThreadPoolExecutor(len(calls)) as pool:
        with api.standstill:
            answers = [pool.submit(api.call, *call) for call in calls]
            wait_for(lambda: api.site.api.changes._waiting.qsize() == len(calls))
        return [answer.result() for answer in answers]


def test_a_campaigns_life(memory, api):
    assert (api.names(), api.call("GET", "summer").status, api.call("DELETE", "summer").status) == ([], 404, 404)
    assert not memory.cluster.topics
    assert [api.call("PUT", "summer", TWO_ADS).status for _ in range(2)] == [201, 200]
    definition = api.call("GET", "summer").body
    assert (definition["ads"], definition["policy"], api.names()) == (["A", "B"], "adaptive", ["summer"])
    assert api.call("PUT", "summer", definition).status == 200
    assert [(note.text, note.by[:4]) for note in notes(memory)] == [("2 ads, policy adaptive", "api@")]

    assert api.call("POST", "summer", {"ad": "A"}, "/pause").body == {"message": f"Paused A in summer. {NO_WORKER}"}
    memory.feed([impression(1, "B")])
    assert memory.recommendation()["weights"] == {"B": 1}
    api.call("POST", "summer", {"ad": "A"}, "/resume")
    api.call("POST", "summer", None, "/pause")
    result = api.call("GET", "summer", action="/result").body
    assert (result["paused"], result["ads"]["A"]["paused"]) == (True, False)
    api.call("POST", "summer", {}, "/resume")

    assert api.call("DELETE", "summer").status == 204
    memory.step()
    assert (memory.recommendation()["weights"], api.names()) == ({}, [])
    for method, action, body in [("GET", "", None), ("GET", "/result", None), *CHANGES[1:]]:
        assert api.call(method, "summer", body, action).status == 404
    memory.command("undo", "summer")
    assert api.call("GET", "summer", action="/result").body["ads"]["B"]["impressions"] == 1
    api.call("DELETE", "summer")
    assert api.call("PUT", "summer", TWO_ADS).status == 201
    assert api.call("GET", "summer", action="/result").body["ads"]["B"]["impressions"] == 0


def test_a_result_is_the_entry_in_status_as_of_now(memory, api):
    api.call("PUT", "summer", TWO_ADS)
    api.call("GET", "summer", action="/result")
    shown = [impression(n, "AB"[n % 2]) for n in range(2000)] + [impression(f"x{n}", "Typo") for n in range(3)]
    memory.feed(shown, [click(n) for n in range(0, 800, 2)])
    answer = api.call("GET", "summer", action="/result")
    assert answer.body == json.loads(json.dumps(memory.status()["campaigns"]["summer"]))
    assert (answer.body["leader"], answer.body["ledger"]["undeclared"]) == ("A", 3)
    memory.wait(10)
    memory.clock.sleep(600)
    assert float(api.call("GET", "summer", action="/result").headers["data-age-seconds"]) >= 600
    memory.command("reset", "summer")
    assert api.call("GET", "summer", action="/result").body["leader"] is None


def test_any_name_works(api):
    names = [
        "a/b",
        "a/result",
        "/",
        "50% off",
        "%2F",
        "a+b?c#d",
        "Überschrift 見出し 🎉",
        "..",
        "pause",
        "7",
        "ü" * 256,
    ]
    for name in names:
        assert api.call("PUT", name, {"ads": [name]}).status == 201
        assert api.call("GET", name).body["ads"] == list(api.call("GET", name, action="/result").body["ads"]) == [name]
    assert sorted(api.names()) == sorted(names)
    assert "%2F" in api.request("PUT", "/v1/campaigns/a/b", TWO_ADS).body["message"]
    for name in ("%FF", "%00", "x" * 257, "new?dry_run=true"):
        assert api.request("PUT", f"/v1/campaigns/{name}", TWO_ADS).status == 400


def test_the_list_is_filtered_and_paged(memory, api):
    memory.apply({f"test {n}": TWO_ADS for n in range(5)} | {"empty": {"ads": []}})
    pages = [api.request("GET", f"/v1/campaigns?q=TEST&page_size=2&page={n}").body for n in (1, 3, 4)]
    assert [(len(page["campaigns"]), page["next_page"], page["total"]) for page in pages] == [
        (2, 2, 5),
        (1, None, 5),
        (0, None, 5),
    ]
    assert api.names("sort=-name&page_size=2") == ["test 4", "test 3"]
    memory.clock.sleep(6)
    assert wait_for(lambda: api.names("show=attention")) == ["empty"]
    for query in ("show=all", "sort=age", "page=0", "page_size=1001", "limit=5"):
        assert api.request("GET", f"/v1/campaigns?{query}").status == 400


def test_an_error_names_the_place_and_the_cause(memory, api):
    api.call("PUT", "summer", TWO_ADS)
    for body, status, place, cause in [
        ({}, 400, "ads", "required"),
        ({"ads": ["A", ""]}, 400, "ads[1]", "at least 1"),
        (TWO_ADS | {"polcy": "uniform"}, 400, None, "Did you mean 'policy'"),
        (TWO_ADS | {"min_weight": 3}, 400, "min_weight", "less than or equal to 1"),
        (TWO_ADS | {"limits": {"A": {"max_weight": "x"}}}, 400, "limits.A.max_weight", "number"),
        (TWO_ADS | {"starts": "2030-01-02", "ends": "2029-01-01"}, 400, None, "not after it starts"),
        (TWO_ADS | {"ends": "9999-12-31T24:00"}, 400, "ends", "time"),
        ({"ads": ["\ud800"]}, 400, "ads[0]", "ads[0]"),
        (TWO_ADS | {"\ud800": 1}, 400, None, "unknown key"),
        ('{"ads": [], "ads": []}', 400, None, "given twice"),
        ("[" * 100_000, 400, None, "not valid JSON"),
        ("[]", 400, None, "JSON object"),
        (b"\xff", 400, None, "UTF-8"),
        (" " * (MAX_BODY_BYTES + 1), 413, None, "limit"),
        (TWO_ADS | {"reward": "revenue"}, 409, None, "conversions_topic is not set"),
        (TWO_ADS | {"ends": "2020-01-01", "keep_days": 7}, 409, None, "keep_days are over"),
    ]:
        answer = api.call("PUT", "summer", body)
        assert (answer.status, answer.body.get("place")) == (status, place), answer.body
        assert cause in answer.body["message"]
    assert api.call("POST", "summer", {"ad": "C"}, "/pause").body["place"] == "ad"
    assert api.call("POST", "summer", {"add": "A"}, "/pause").status == 400
    assert api.call("PATCH", "summer", {}).headers["allow"] == "GET, PUT, DELETE"
    assert len(notes(memory)) == 1


def test_changes_that_wait_together_share_a_command_and_a_refusal_spares_the_others(memory, api):
    api.call("PUT", "old", TWO_ADS)
    journal = memory.partitions(memory.settings.topic("journal"))
    before = sum(memory.cluster.end_offsets(journal).values())
    assert {each.status for each in all_at_once(api, [("PUT", f"new {n}", TWO_ADS) for n in range(30)])} == {201}
    assert sum(memory.cluster.end_offsets(journal).values()) - before == 4 + 2  # And the lock's two.

    calls = [("PUT", f"more {n}", TWO_ADS) for n in range(5)] + [("PUT", "twice", TWO_ADS)] * 2
    calls += [("PUT", "refused", TWO_ADS | {"reward": "revenue"}), ("DELETE", "old"), ("DELETE", "absent")]
    statuses = [each.status for each in all_at_once(api, calls)]
    assert (statuses[:5], sorted(statuses[5:7]), statuses[7:]) == ([201] * 5, [200, 201], [409, 204, 404])
    assert len(api.names()) == 36


def test_a_request_opens_no_connection(memory, api, monkeypatch):
    for name in ("first", "second"):
        api.call("PUT", name, TWO_ADS)
        api.call("GET", name)
    for call in ("reader", "writer"):
        monkeypatch.setattr(memory.cluster, call, None)
    assert [api.call(method, "third", body).status for method, body in (("PUT", TWO_ADS), ("GET", None))] == [201, 200]


def test_it_goes_on_after_a_reshard(memory, api):
    api.call("PUT", "before", TWO_ADS)
    with api.standstill:
        reshard(memory.cluster, memory.settings, 2, memory.clock)
        memory.clock.sleep(6)
    assert api.call("PUT", "after", TWO_ADS).status == 201
    assert api.names() == ["after", "before"]


def test_a_shard_without_a_leader_stops_only_its_own_campaigns(memory, api):
    api.call("PUT", "summer", TWO_ADS)
    journal = memory.cluster.topics["adbandit.journal"]
    memory.cluster.topics[journal.name] = replace(journal, leaderless=frozenset([shard_of("summer", 4)]))
    other = next(name for name in "abcdefgh" if shard_of(name, 4) != shard_of("summer", 4))
    answers = all_at_once(api, [("PUT", name, {"ads": ["X"]}) for name in ("summer", other)])
    assert [each.status for each in answers] == [503, 201]
    assert [api.call("GET", name).status for name in ("summer", other)] == [503, 200]


def test_a_silent_kafka_is_a_503_and_the_change_is_not_made_later(memory, api, monkeypatch):
    api.call("PUT", "summer", TWO_ADS)
    describe, asked, back = memory.cluster.describe, threading.Event(), threading.Event()

    def hanging(topics):
        asked.set()
        back.wait(60)
        return describe(topics)

    monkeypatch.setattr(memory.cluster, "describe", hanging)
    asked.wait(60)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.call, "PUT", "late", TWO_ADS)
        wait_for(api.site.api.changes._waiting.qsize)
        memory.clock.sleep(6)
        answers = [waiting.result(), api.call("DELETE", "summer")]
    back.set()
    assert all(each.status == 503 and "Nothing was changed" in each.body["message"] for each in answers)
    wait_for(lambda: api.call("PUT", "next", TWO_ADS).status == 201)
    assert api.names() == ["next", "summer"]


def test_no_old_answer_is_given_while_kafka_is_down(memory, api, monkeypatch):
    def down(_):
        raise Unavailable("Could not list offsets.")

    api.call("PUT", "summer", TWO_ADS)
    assert api.call("GET", "summer", action="/result").status == 200
    with monkeypatch.context() as patch:
        patch.setattr(memory.cluster, "end_offsets", down)
        for path in ("", "/summer", "/summer/result"):
            assert api.request("GET", f"/v1/campaigns{path}").status == 503
    assert api.call("GET", "summer", action="/result").status == 200


@pytest.mark.parametrize("token", [None, UI_TOKEN])
def test_only_the_admin_token_as_a_bearer_changes_anything(memory, token):
    memory.apply()
    readers = [{"Authorization": f"Bearer {UI_TOKEN}"}, login(UI_TOKEN)]
    strangers = [{}, login(ADMIN_TOKEN), {"X-API-Key": ADMIN_TOKEN}, {"Authorization": "Bearer "}]
    foreign = [AS_ADMIN | {"Origin": each} for each in ("https://example.com", "null", "http://127.0.0.1:1")]
    foreign.append(login(UI_TOKEN) | {"Sec-Fetch-Site": "cross-site"})
    with api_in_memory(memory, token) as api:
        for headers in [*readers, *strangers, *foreign]:
            for method, action, body in CHANGES:
                assert api.call(method, "summer", body, action, headers).status in (401, 403)
        for callers, status in ((readers, 200), ([AS_ADMIN], 200), (strangers, 401 if token else 200), (foreign, 403)):
            assert {api.call("GET", "summer", headers=headers).status for headers in callers} == {status}
        assert api.call("GET", "summer", headers={"Host": "example.com"}).status in (401, 403)
        preflight = api.call("OPTIONS", "summer", headers={"Origin": "https://example.com"})
        assert (preflight.status, preflight.headers["access-control-allow-origin"]) == (403, None)
    assert len(notes(memory)) == 1


def test_without_an_admin_token_it_only_reads(memory):
    memory.apply()
    with api_in_memory(memory, admin_token=None) as api:
        for headers in ({}, AS_ADMIN, {"Authorization": "Bearer "}):
            assert {api.call(method, "summer", body, to, headers).status for method, to, body in CHANGES} == {403}
        assert api.call("GET", "summer", headers={}).status == 200


@pytest.mark.parametrize("other", ["http_token", "ui_token", "metrics_token"])
def test_the_admin_token_must_differ_from_the_others(other):
    given = Settings(admin_token=ADMIN_TOKEN, **{other: ADMIN_TOKEN})
    with pytest.raises(AdbanditError, match=f"admin_token is the same as {other}") as refusal:
        read_admin_token(given)
    assert ADMIN_TOKEN not in f"{refusal.value} {given!r}"


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_it_keeps_to_its_openapi_document(memory, api, operation):
    schema = schemathesis.openapi.from_dict(api.request("GET", "/openapi.json").body)
    schema.validate()
    described = schema[operation.path][operation.method]
    cases = st.one_of([described.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])
    conformance = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(200)], [click(n) for n in range(0, 80, 2)])
    statuses = set()

    @settings(max_examples=30, suppress_health_check=list(HealthCheck))
    @given(cases, st.booleans())
    def check(case, exists):
        if exists and case.path_parameters:
            case.path_parameters["name"] = "summer"
        statuses.add(case.call_and_validate(base_url=api.url, headers=AS_ADMIN, checks=conformance).status_code)

    check()
    assert statuses & operation.answers.keys()


def test_a_pause_of_one_ad_whose_body_is_lost_does_not_pause_the_campaign(memory, api):
    """A proxy may send a request that offers HTTP/2 over a connection on which others did not."""
    memory.apply()
    offer = {"Connection": "Upgrade", "Upgrade": "h2c"}
    with closing(http.client.HTTPConnection(api.url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        connection.request("POST", "/v1/campaigns/summer/pause", b'{"ad": "A"}', AS_ADMIN | offer)
        answer = connection.getresponse()
        message = json.load(answer)["message"]
    assert (answer.status, message) == (400, "The body was lost. Send it without an Upgrade header.")
    assert not api.call("GET", "summer", action="/result").body["paused"]
