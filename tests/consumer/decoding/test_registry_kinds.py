"""Where registries differ: the form of a Protobuf schema, the answer to a missing right, and schema contexts."""

import json
import tempfile
from base64 import b64encode
from pathlib import Path

import grpc_tools
import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, text_format

from adbandit._errors import CannotDecodeYet
from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from consumer.decoding.registry import catalog
from tests.consumer.decoding.records import batch
from tests.consumer.decoding.test_registry import EVENT, WHEN, as_json, event, framed, message_class, record
from tests.support.registry_kinds import Apicurio3, AsRegistered, Karapace, NewerKarapace
from tests.support.registry_stand_in import NO_SUCH_PATH, StandIn
from tests.support.rigs import T0, impression

KINDS = [StandIn, Karapace, NewerKarapace, Apicurio3, AsRegistered]
FLAT_FIELDS = "int64 impression_id = 1; string campaign = 2; string ad = 3;"
FLAT_BYTES = b"\x08\1\x12\6summer\x1a\1A"


def register_proto(registry, subject, text, imports=()):
    references = [{"name": name, "subject": name, "version": 1} for name in imports]
    return registry.register(subject, {"schemaType": "PROTOBUF", "schema": text, "references": references})["id"]


def serialized(text):
    return b64encode(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString()).decode()


def assert_keeps_waiting(decode, record, clock, cause):
    for _ in range(3):
        with pytest.raises(CannotDecodeYet, match=cause):
            decode(record)
        clock.sleep(600)


@pytest.mark.parametrize("registry", KINDS, indirect=True)
def test_a_registered_descriptor_with_an_import_and_a_map(registry, decoder):
    shown = message_class("ads.Log.Shown")
    message = shown(impression_id=1, slots=[{"campaign_name": "summer"}], tags={"ad": "B"}, shown_at=WHEN)
    decode = decoder(impressions={"campaign": "slots.0.campaign_name", "ad": "tags.ad", "timestamp": "shown_at"})
    rows, rejects = decode(registry.writer(ProtobufSerializer, shown)(message))
    assert (rows.tolist(), rejects) == (as_json(impression(1, "B", timestamp=T0 + 60_000)), [])


@pytest.mark.parametrize("registry", KINDS, indirect=True)
def test_a_registered_proto2_descriptor(registry, decoder):
    descriptor = """package: "ads" message_type { name: "E"
        field { name: "impression_id" number: 1 type: TYPE_INT64 }
        field { name: "campaign" number: 2 type: TYPE_STRING } field { name: "ad" number: 3 type: TYPE_STRING } }"""
    id = register_proto(registry, "impressions-value", serialized(descriptor))
    assert decoder()(framed(id, b"\0" + FLAT_BYTES)).rows.tolist() == as_json(impression(1))


@pytest.mark.parametrize("registry", [Karapace, AsRegistered], indirect=True)
def test_source_with_an_optional_field_and_a_map_imports_a_descriptor(registry, decoder):
    slot = 'package: "ads" syntax: "proto3" message_type { name: "Slot" field { name: "name" number: 1 type: 9 } }'
    register_proto(registry, "ads/slot.proto", serialized(slot))
    source = """syntax = "proto3"; package ads; import "ads/slot.proto";
        message E { optional int64 impression_id = 1; Slot slot = 2; map<string, string> tags = 3; }"""
    id = register_proto(registry, "impressions-value", source, ["ads/slot.proto"])
    without_id = b"\x12\x08\x0a\6summer" + b"\x1a\7\x0a\2ad\x12\1A"
    decode = decoder(impressions={"campaign": "slot.name", "ad": "tags.ad"})
    rows, rejects = decode(framed(id, b"\0\x08\0" + without_id), framed(id, b"\0" + without_id))
    assert rows[:1].tolist() == as_json(impression(0))
    assert rejects == [(1, "impression_id: Field required")]


SOURCES = {
    "options without their imports": """syntax = "proto3"; import "buf/validate/validate.proto";
        option php_generic_services = true; option (ours) = { a: "};" b: [1, 2] c { d: 1 } };
        message E { int64 impression_id = 1 [(confluent.field_meta) = { params: [{key: "]"}, {key: "b"}] }];
          string campaign = 2 [deprecated = true, /* ] */ (buf.validate.field).string.min_len = 1]; // option {
          string ad = 3; string option_name = 4; }""",
    "defaults, aliases and a oneof": """syntax = "proto2";
        enum Ad { option allow_alias = true; B = 0; A = 1 [(ours) = 1]; FIRST = 1; }
        message E { required int64 impression_id = 1; oneof one { string campaign = 2; }
          optional Ad ad = 9 [(ours) = { a: 1, b: 2 }, default = A]; optional string url = 4 [default = "//a;b"];
          map<string, E> more = 5; reserved 6 to 8; extensions 100 to max; }""",
    "an edition": f"""edition = "2023"; option features.field_presence = IMPLICIT; message E {{ {FLAT_FIELDS} }}""",
    "types that registries take for granted": f"""syntax = "proto3"; import public 'google/type/money.proto';
        import "confluent/type/decimal.proto"; import "confluent/meta.proto"; import "google/protobuf/api.proto";
        message E {{ {FLAT_FIELDS} google.type.Money price = 4; confluent.type.Decimal tax = 5; }}
        service S {{ rpc Show (E) returns (stream E) {{ option (google.api.http) = {{ get: "/" }}; }} }}""",
}


@pytest.mark.parametrize("name", SOURCES)
def test_source_that_registries_accept(registry, decoder, name):
    id = register_proto(registry, "impressions-value", SOURCES[name])
    rows, rejects = decoder()(framed(id, b"\0" + FLAT_BYTES))
    assert (rows.tolist(), rejects) == (as_json(impression(1)), [])


def test_googles_own_files_may_be_registered_too(registry, decoder):
    name = "google/protobuf/descriptor.proto"
    register_proto(registry, name, (Path(grpc_tools.__file__).parent / "_proto" / name).read_text())
    source = f"""syntax = "proto3"; import "{name}"; extend google.protobuf.FieldOptions {{ bool pii = 50000; }}
        message E {{ {FLAT_FIELDS} string mail = 4 [(pii) = true]; }}"""
    id = register_proto(registry, "impressions-value", source, [name])
    assert decoder()(framed(id, b"\0" + FLAT_BYTES)).rows.tolist() == as_json(impression(1))


def test_a_map_takes_no_place_among_the_nested_messages(registry, decoder):
    source = f'syntax = "proto3"; message Log {{ map<string, string> tags = 1; message Shown {{ {FLAT_FIELDS} }} }}'
    id = register_proto(registry, "impressions-value", source)
    first_in_first = b"\4\0\0"
    assert decoder()(framed(id, first_in_first + FLAT_BYTES)).rows.tolist() == as_json(impression(1))


def test_the_name_of_an_import_is_no_path(registry, decoder, tmp_path):
    name, private = str(tmp_path / "written.proto"), tmp_path / "private.proto"
    private.write_text('syntax = "proto3"; message Private {}')
    register_proto(registry, name, 'syntax = "proto3";')
    source = f'syntax = "proto3"; import "{private}"; message E {{ {FLAT_FIELDS} Private private = 4; }}'
    id = register_proto(registry, "impressions-value", source, [name])
    [(_, reason)] = decoder()(framed(id, b"\0" + FLAT_BYTES)).rejects
    assert reason == 'The registry\'s PROTOBUF schema cannot be loaded ("Private" is not defined)'
    assert list(tmp_path.iterdir()) == [private]


def test_reading_waits_while_the_compiler_cannot_run(registry, decoder, clock, monkeypatch, tmp_path):
    id = register_proto(registry, "impressions-value", f'syntax = "proto3"; message E {{ {FLAT_FIELDS} }}')
    good, decode = framed(id, b"\0" + FLAT_BYTES), decoder()
    for program in (tmp_path / "missing", "false"):
        with monkeypatch.context() as patch:
            patch.setattr("sys.executable", program)
            assert_keeps_waiting(decode, good, clock, "Protobuf compiler")
    assert decode(good).rejects == []


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="containers run on Linux")
def test_compiling_needs_no_writable_disk(registry, decoder, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    id = register_proto(registry, "impressions-value", f'syntax = "proto3"; message E {{ {FLAT_FIELDS} }}')
    assert decoder()(framed(id, b"\0" + FLAT_BYTES)).rejects == []


@pytest.mark.parametrize("registry", [Karapace, NewerKarapace], indirect=True)
@pytest.mark.parametrize("topic", ["impressions", "named-after-the-record"])
@pytest.mark.parametrize("sees_others", [False, True])
def test_reading_waits_for_a_missing_right(registry, decoder, clock, topic, sees_others):
    if sees_others:
        registry.register("other", {"schema": '"string"'})
    good, decode = registry.writer(AvroSerializer, EVENT, topic=topic)(event(1)), decoder()
    registry.forbidden = {"impressions-value", f"{topic}-value"}
    assert_keeps_waiting(decode, good, clock, "right to read.*impressions-value")
    registry.forbidden = set()
    assert decode(good).rows.tolist() == as_json(impression(1))


@pytest.mark.parametrize("registry", [Karapace, NewerKarapace], indirect=True)
def test_reading_waits_for_the_right_to_a_reference(registry, decoder, clock):
    registry.register("ad", {"schema": json.dumps({"type": "enum", "name": "Ad", "symbols": ["A"]})})
    schema = json.dumps(record("Event", impression_id="long", campaign="string", ad="Ad"))
    references = [{"name": "Ad", "subject": "ad", "version": 1}]
    id = registry.register("impressions-value", {"schema": schema, "references": references})["id"]
    good, decode = framed(id, b"\2\x0csummer\0"), decoder()
    registry.forbidden = {"ad"}
    assert_keeps_waiting(decode, good, clock, "right to read.*'ad'")
    registry.forbidden = set()
    assert decode(good).rows.tolist() == as_json(impression(1))


def test_reading_waits_for_a_registry_that_has_lost_everything(registry, decoder, clock):
    assert_keeps_waiting(decoder(), framed(1), clock, "impressions-value")


@pytest.mark.parametrize("answer", [(400, {"error_code": 400}), (422, {"error_code": 42201}), (407, {}), NO_SUCH_PATH])
def test_reading_waits_when_only_the_look_up_fails(registry, decoder, clock, answer):
    good = registry.writer(AvroSerializer, EVENT)(event(1))
    registry.by_id = lambda *_: answer
    assert_keeps_waiting(decoder(), good, clock, f"HTTP {answer[0]}")


@pytest.mark.parametrize("registry", KINDS, indirect=True)
@pytest.mark.parametrize("subject", ["impressions-value", "other"])
def test_an_id_that_was_never_given_out_stops_nothing(registry, decoder, clock, subject):
    registry.register(subject, {"schema": EVENT})
    junk, decode = [framed(0), framed(2), (b"\1" * 20, [])], decoder()
    with pytest.raises(CannotDecodeYet, match="lagging"):
        decode(*junk)
    clock.sleep(catalog.LAG_SECONDS)
    assert [reason for _, reason in decode(*junk).rejects] == [catalog.UNKNOWN.problem] * 3


def test_an_id_and_its_references_are_found_in_the_topics_context(registry, decoder):
    for context, subject, symbol in (("", "other", "B"), (":.eu:", "impressions-value", "A")):
        registry.register(f"{context}ad", {"schema": json.dumps({"type": "enum", "name": "Ad", "symbols": [symbol]})})
        schema = json.dumps(record("Event", impression_id="long", campaign="string", ad="Ad"))
        references = [{"name": "Ad", "subject": "ad", "version": 1}]
        assert registry.register(context + subject, {"schema": schema, "references": references})["id"] == 2
    assert decoder()(framed(2, b"\2\x0csummer\0")).rows.tolist() == as_json(impression(1, "A"))


def test_one_id_means_another_schema_in_each_topics_context(registry):
    registry.register(":.eu:impressions-value", {"schema": EVENT})
    registry.register(":.us:clicks-value", {"schema": json.dumps(record("C", campaign="string", impression_id="long"))})
    by_topic = decoders(Settings(schema_registry_url=registry.url))
    shown = by_topic["impressions"](batch([framed(1, b"\2\x0csummer\2\2A")]))
    clicked = by_topic["clicks"](batch([framed(1, b"\x0csummer\2")]))
    assert (shown.rows.tolist(), clicked.rejects) == (as_json(impression(1)), [])
