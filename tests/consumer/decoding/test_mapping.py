"""A company's events as they are, and checking them before going live."""

import io
import json
from datetime import UTC, datetime

import fastavro
import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import TopicPlan
from consumer.admin.check.recent_records import dead_letters
from consumer.admin.check.run import check
from consumer.config.settings import load_settings
from docs.examples.avro_decoder import SCHEMAS
from tests.support.rigs import T0, MemoryApp, click, impression

OPENRTB = """
impressions_topic = "events"
clicks_topic = "events"

[impressions]
filter.event.type = ["win", "view"]
impression_id = ["id", "imp.0.id"]
campaign = ["campaign.id", "imp.0.banner.w"]
ad = "creative.id"
timestamp = "at"
timestamp_format = "%Y%m%d%H%M%S%f"
timezone = "Asia/Shanghai"

[clicks]
filter = { "event.type" = "click", human = true }
impression_id = "ref"
campaign = "slot"
timestamp = "us"
timestamp_format = "unix_us"
"""
SHOWN_US = int(datetime(2013, 10, 21, 11, 23, 0, tzinfo=UTC).timestamp()) * 10**6 + 738_000


def configured(tmp_path, text):
    (tmp_path / "settings.toml").write_text(text)
    return MemoryApp(**load_settings(tmp_path / "settings.toml").model_dump(exclude_unset=True))


def win(request, **changes):
    event = {"id": request, "imp": [{"id": "1", "banner": {"w": 300}}], "campaign": {"id": 42}, "creative.id": 9}
    return json.dumps(event | {"event": {"type": "win"}, "at": 20131021192300738} | changes).encode()


def tap(request, seconds, **changes):
    event = {"event": {"type": "click"}, "human": True, "ref": f"{request}:1", "slot": "42:300"}
    return json.dumps(event | {"us": SHOWN_US + int(seconds * 10**6)} | changes).encode()


def test_one_shared_topic_of_nested_events(tmp_path):
    app = configured(tmp_path, OPENRTB)
    app.apply({"42:300": {"ads": [9]}})
    unrelated = [b'{"event": {"type": "bid"}}', b"[]", tap("a", 1, human=False)]
    app.feed([win("a"), b"\0\0\0\0\7" + win("b"), tap("a", 3600), tap("b", 3600.001), *unrelated])
    assert app.counts("42:300") == {"9": (2, 1)}
    assert app.ledger() == {"counted": 3, "late": 1, "ignored": 3}

    app.feed(
        [tap("a", 1, ref=None), tap("a", 1, slot=""), win("c", imp=[]), win("d", at="secret"), b"{", b"{,"], partition=0
    )
    assert [(each["reason"].split(":")[0], each["count"]) for each in dead_letters(app.cluster, app.settings, 99)] == [
        ("impression_id (ref)", 1),
        ("campaign (slot)", 1),
        ("impression_id (imp.0.id)", 1),
        ("timestamp (at)", 1),
        ("Invalid JSON", 1),
        ("Invalid JSON", 1),
    ]
    assert "secret" not in str(app.records("dead-letters"))


def test_the_avro_example():
    def avro(**fields):
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, SCHEMAS[7], {"impression_id": 5, "campaign": "summer"} | fields)
        return b"\0\0\0\0\7" + buffer.getvalue()

    format = {"decoder": "docs.examples.avro_decoder:decode"}
    app = MemoryApp(impressions=format, clicks=format)
    app.apply()
    app.feed([avro(ad="B", timestamp=T0), b"ann@example.org"], [avro(timestamp=T0 + 5)])
    assert app.counts()["B"] == (1, 1)
    assert [letter["reason"] for letter in app.records("dead-letters")] == ["The decoder raised KeyError"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('clicks_topic = "impressions"', "need filters"),
        ('[clicks]\ntimestamp_format = "yyyyMMdd"', "strptime pattern"),
        ('[clicks]\ntimezone = "Mars"', "timezone"),
        ('[clicks]\nimpression = "id"', "Did you mean 'impression_id'"),
        ('[clicks]\ndecoder = "absent:decode"', "cannot load 'absent:decode'"),
        ('[clicks]\nfilter = { type = { not = "bot" } }', "'type' has a table, where a value or a list"),
        ('[clicks]\nfilter = { "a.b" = { "$in" = [1, 2] } }', "'a.b' has a table"),
        ("[clicks]\nfilter = { type = {} }", "'type' has an empty table"),
        ("[clicks]\nfilter = { type = [] }", "filter.type: .* at least 1 item"),
        ('[clicks]\nfilter = { type = [{ is = "a" }] }', "filter.type.0"),
        ('[clicks]\nexclude = { agent = { contains = "bot" } }', "clicks.exclude: 'agent' has a table"),
        ("[clicks]\nexclude = { agent = {} }", "clicks.exclude: 'agent' has an empty table"),
        ("[clicks]\nexclude = { agent = [] }", "exclude.agent: .* at least 1 item"),
        ('[clicks]\nexclude = { agent = [{ is = "a" }] }', "exclude.agent.0"),
        ('start_from = "yesterday"', "earliest, latest, or a past time"),
    ],
)
def test_a_bad_mapping_is_refused_at_start(tmp_path, text, message):
    with pytest.raises(AdbanditError, match=message):
        configured(tmp_path, text).start()


@pytest.mark.parametrize(("start", "counted"), [("earliest", 3), ("latest", 1), (T0 + 5000, 2)])
def test_start_from_applies_to_the_first_start_only(start, counted):
    app = MemoryApp(start_from=start)
    app.apply()
    for n in range(2):
        app.send([impression(n)])
        app.clock.sleep(10)
    app.step()
    app.kill()
    app.cluster.commits.clear()
    app.feed([impression(2)])
    assert app.ledger() == {"counted": counted}


@pytest.fixture
def inputs(memory):
    for topic in memory.settings.input_topics:
        memory.cluster.create(TopicPlan(topic, 2, 1, {}))
    return memory


def test_check_reports_parsing_joins_and_undeclared_names_and_changes_nothing(inputs):
    shown = [impression(n, "AC"[n % 2], timestamp=T0 + 100 * n) for n in range(4000)]
    inputs.send([*shown, b"junk"], [click(n, timestamp=T0 + 100 * n + 500) for n in range(0, 4000, 10)])
    findings = check(inputs.cluster, inputs.settings, 1000, None)
    assert findings.passed
    assert list(inputs.cluster.topics) == ["impressions", "clicks"]
    assert findings.facts["topics"]["impressions"]["invalid"] == 1
    assert findings.facts["clicks"]["joined"] == findings.facts["clicks"]["judged"] > 30
    inputs.apply()
    assert check(inputs.cluster, inputs.settings, 1000, None).facts["undeclared"] == {"summer": ["C"]}


@pytest.mark.parametrize(
    ("shown", "clicked", "failure"),
    [
        (impression, lambda n: click(f"x{n}"), "0 of 20 recent clicks join"),
        (impression, lambda n: click(n, timestamp=T0 - 8 * 3_600_000), "time zones"),
        (impression, lambda n: b'{"impression_id": 1}', "20 x campaign: Field required"),
        (lambda n: impression(1), lambda n: click(1), "repeat an id"),
    ],
)
def test_check_fails_on_common_mistakes(inputs, shown, clicked, failure):
    inputs.send(map(shown, range(20)), map(clicked, range(20)))
    [text] = [text for level, text in check(inputs.cluster, inputs.settings, 1000, None).lines if level == "FAIL"]
    assert failure in text
