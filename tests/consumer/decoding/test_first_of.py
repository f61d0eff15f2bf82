"""`{ first_of = [...] }` in place of a path."""

import json

import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

from adbandit._errors import AdbanditError
from consumer.config.paths import FirstOf
from consumer.config.settings import Settings, load_settings
from consumer.decoding.decoder import decoders
from consumer.decoding.registry.protobuf import ProtobufReader
from consumer.intake.mappings import label
from tests.consumer.decoding.records import batch
from tests.consumer.decoding.test_registry import as_json, message_class, record
from tests.support.rigs import T0, impression

WHO = FirstOf(first_of=("userId", "anonymousId"))


def first_of(*paths):
    return {"first_of": list(paths)}


def decode(role, mapping, *events):
    decoder = decoders(Settings(conversions_topic="conversions", **{role: mapping}))[role]
    decoder.read_features(["device"])
    return decoder(batch([(json.dumps(event).encode(), []) for event in events]))


def from_json(value):
    return json.loads(value)


SHOWN = {"impression_id": 0, "campaign": "summer", "ad": "A", "timestamp": T0 - 5, "visitor": "v", "customer": 7}
SHOWN |= {"probability": 0.5, "holdout": True, "page_slot": 2, "eligible": ["A"], "context": {"device": "tv"}}
REFUND = {"campaign": "summer", "conversion_id": "o", "refund_id": "r", "value": -2, "currency": "EUR"}


@pytest.mark.parametrize("custom", [None, f"{__name__}:from_json"])
@pytest.mark.parametrize(("role", "event"), [("impressions", SHOWN), ("conversions", REFUND)])
def test_every_field_takes_the_first_value_that_is_given(role, event, custom):
    mapping = {name: first_of(f"new.{name}", "nowhere", f"old.{name}") for name in event} | {"decoder": custom}
    gaps = [{}, dict.fromkeys(event), dict.fromkeys(event, ""), None]
    events = [{"new": event, "old": dict.fromkeys(event, "other")}, *({"new": gap, "old": event} for gap in gaps)]
    rows, rejects = decode(role, mapping, *events)
    assert not rejects
    assert rows.tolist() == decode(role, {}, *[event] * len(events)).rows.tolist()


def test_it_may_be_a_part_of_an_id_or_the_path_of_a_feature():
    mapping = {"impression_id": ["request", first_of("slot", "imp.0")], "context": {"device": first_of("a", "b")}}
    rows, _ = decode("impressions", mapping, {"request": "r", "imp": [3], "campaign": "c", "ad": "A", "b": "tv"})
    plain = {"impression_id": "r:3", "campaign": "c", "ad": "A", "context": {"device": "tv"}}
    assert rows.tolist() == decode("impressions", {}, plain).rows.tolist()


def test_a_dead_letter_names_every_path_and_a_wrong_value_is_not_passed_over():
    events = [{"a": "", "b": ""}, {"a": 1.5, "b": "fine"}]
    _, rejects = decode("clicks", {"impression_id": first_of("a", "b"), "campaign": []}, *events)
    assert [reason for _, reason in rejects] == [
        "impression_id (a or b): Field required",
        "impression_id (a or b): Input should be a valid string",
    ]


def test_avro(registry, decoder):
    schema = record("Event", impression_id="long", campaign="string", new=["null", "string"], old="string")
    write = registry.writer(AvroSerializer, json.dumps(schema))
    events = [{"impression_id": 1, "campaign": "summer", "new": new, "old": "B"} for new in ("A", "", None)]
    rows, _ = decoder(impressions={"ad": first_of("new", "old")})(*map(write, events))
    assert rows.tolist() == as_json(impression(1), impression(1, "B"), impression(1, "B"))


def test_protobuf_passes_over_a_zero_except_in_the_last_choice(registry, decoder):
    kind = message_class("ads.Order")
    write = registry.writer(ProtobufSerializer, kind)
    events = [kind(conversion_id=5, impression_id=6), kind(impression_id=6), kind()]
    for event in events:
        event.campaign, event.ad = "summer", "A"
    rows, _ = decoder(impressions={"impression_id": first_of("conversion_id", "impression_id")})(*map(write, events))
    assert rows.tolist() == as_json(impression(5), impression(6), impression(0))


def test_a_zero_in_protobuf_is_missing_only_at_its_own_path():
    text = 'syntax = "proto3"; message E { T user = 1; T ad = 2; repeated T all = 3; } message T { int64 id = 1; }'
    read = ProtobufReader(text, {}, {"user", "ad", "id"}, {"user.id", "all.0.id"})
    payload = b"\0" + b"\x0a\0\x12\0\x1a\0"
    assert read(payload) == {"user": {"id": None}, "ad": {"id": 0}}
    assert read.of_every_field()(payload)["all"] == [{"id": None}]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("IMPRESSIONS", '{"customer": {"first_of": ["userId", "anonymousId"]}}'),
        ("IMPRESSIONS__CUSTOMER", '{"first_of": ["userId", "anonymousId"]}'),
        ("IMPRESSIONS__CUSTOMER__FIRST_OF", '["userId", "anonymousId"]'),
        ("IMPRESSIONS__AD", '{"first_of": ["userId", "anonymousId"]}'),
        ("IMPRESSIONS__AD", '[{"first_of": ["userId", "anonymousId"]}]'),
        ("IMPRESSIONS__AD__FIRST_OF", '["userId", "anonymousId"]'),
        ("IMPRESSIONS__CONTEXT__WHO", '{"first_of": ["userId", "anonymousId"]}'),
        ("IMPRESSIONS__CONTEXT__WHO__FIRST_OF", '["userId", "anonymousId"]'),
    ],
)
def test_variables(monkeypatch, name, value):
    monkeypatch.setenv(f"ADBANDIT_{name}", value)
    assert WHO in load_settings().impressions.field_paths


def test_a_number_in_a_variable_is_still_a_path(monkeypatch):
    monkeypatch.setenv("ADBANDIT_IMPRESSIONS__VISITOR", "7")
    assert load_settings().impressions.visitor == "7"


def from_toml(tmp_path, line):
    (file := tmp_path / "settings.toml").write_text(f"[impressions]\n{line}\n")
    return load_settings(file)


def test_the_order_of_the_paths_is_part_of_the_mapping(tmp_path):
    one = from_toml(tmp_path, 'customer = { first_of = ["userId", "anonymousId"] }')
    other = from_toml(tmp_path, 'customer.first_of = ["anonymousId", "userId"]')
    assert one.impressions.customer == WHO
    assert label(one) != label(other)
    assert Settings(**one.model_dump(exclude_unset=True)) == one


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("customer = { first_of = [] }", "impressions.customer: first_of needs a list"),
        ('customer = { first_of = "a" }', "first_of needs a list"),
        ('customer = { firstof = ["a"] }', "Did you mean 'first_of'"),
        ('customer = { first_of = ["a"], default = "b" }', "nothing else"),
        ("customer = {}", "nothing else"),
        ('customer = ["a", "b"]', "not a list. To use the first"),
        ("""customer = '{ first_of = ["a"] }'""", "without quotes"),
        ('ad = { first_of = ["a", ""] }', "each entry of first_of"),
        ('ad = { first_of = [["a", "b"], "c"] }', "each entry of first_of"),
        ("context = { device = { first_of = [1] } }", "impressions.context: device: each entry"),
        ('filter = { type = { first_of = ["a"] } }', "first_of is for the path of a field"),
    ],
)
def test_a_malformed_table_is_refused_in_one_line(tmp_path, line, message):
    with pytest.raises(AdbanditError, match=message) as refusal:
        from_toml(tmp_path, line)
    assert "\n" not in str(refusal.value)
