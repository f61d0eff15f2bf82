"""Stand-ins that send what each of OpenFeature's OFREP providers sends, used as docs/http.md advises."""

import json
from urllib.parse import quote, quote_plus

import pytest

from adbandit._kafka.api import TopicPlan
from tests.support.rigs import KafkaApp
from tests.support.serving import FLAGS, ServeProcess, publish

# Each could be taken for another of them by a server that decodes once too often, or too seldom.
NAMES = ["a b", "a+b", "a%20b", "a%2Bb", "a b+c", "x y", "p+q", "a", "a?b", "a#b", "a/b", "a%2Fb", "50%", "夏 été"]
RUBY = {"User-Agent": "Faraday v2.14.0"}
JAVA = {"User-Agent": "Java-http-client/17", "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
CONTEXT = {"context": {"targetingKey": "v"}}


def escape_all(name):
    return quote(name, safe="")


PROVIDERS = {  # What the name has become in the path, and the provider's headers.
    "Python": (escape_all, {"User-Agent": "python-requests/2.32"}),
    "Go": (lambda name: quote_plus(name).replace("+", "%20"), {"User-Agent": "Go-http-client/1.1"}),
    "Java": (lambda name: quote_plus(name, safe="*").replace("+", "%20"), JAVA),
    "JavaScript": (lambda name: quote(name, safe="!'()*"), {"User-Agent": "node"}),
    ".NET": (escape_all, {}),
    "Ruby": (quote_plus, RUBY),
}


@pytest.fixture(scope="module")
def server(broker, tmp_path_factory):
    with KafkaApp(broker, tmp_path_factory.mktemp("providers")) as app:
        app.cluster.create(TopicPlan(app.settings.topic("recommendations"), 1, 1, {}))
        publish(app, "paused", {})
        for name in NAMES:
            publish(app, name, {f"ad of {name}": 1})
        yield ServeProcess(app).wait_until_ready()


def ask(server, key, headers, body=CONTEXT):
    body = json.dumps(body).encode()
    if not headers:  # .NET's JsonContent states no length.
        body = iter([body])
    return server.request(f"{FLAGS}/{key}", body, headers)[:2]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_provider_gets_the_campaign_that_it_named_or_none(server, provider):
    encode, headers = PROVIDERS[provider]
    ads = {name: ask(server, encode(name), headers)[1].get("value") for name in NAMES}
    assert ads == {name: f"ad of {name}" for name in NAMES}
    for absent in ("x+y", "p q", "x%20y", "p%2Bq"):
        assert ask(server, encode(absent), headers)[0] == 404


def test_a_bare_plus_from_another_caller_is_a_plus_unless_that_is_in_doubt(server):
    headers = {"User-Agent": "shop/1.0"}
    assert ask(server, "p+q", headers)[1]["value"] == "ad of p+q"
    for key in ("a+b", "x+y"):
        status, answer = ask(server, key, headers)
        assert (status, "value" in answer) == (400, False)
        assert "%20" in answer["errorDetails"]


def test_a_name_that_was_encoded_twice_is_told_so(server):
    status, answer = ask(server, escape_all(escape_all("x y")), {})
    assert status == 404
    assert "encoded twice" in answer["errorDetails"]


def test_ruby_gets_the_fields_without_which_it_raises(server):
    answer = {"key": "paused", "value": None, "reason": "DISABLED", "variant": ""}
    assert ask(server, "paused", RUBY) == (200, answer)
    status, answer = ask(server, "a", RUBY, {"context": {"targetingKey": "v", "eligible": "A"}})
    assert (status, answer["key"], answer["error_code"]) == (400, "a", "INVALID_CONTEXT")
    assert "eligible" in answer["error_details"]
