"""Records written by Confluent's serializers, read through Apicurio and a stand-in that can be made to fail."""

import base64
import errno
import gzip
import json
import logging
import random
import socket
import ssl
import sys
import time
import urllib.error
import uuid
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import unquote_plus

import pytest
import requests
from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2, wrappers_pb2

from adbandit import Client
from adbandit._errors import AdbanditError, CannotDecodeYet
from consumer.config.settings import Settings, load_settings
from consumer.decoding.decoder import CHUNK_RECORDS, decoders
from consumer.decoding.registry import catalog, wire
from consumer.journal.hashing import value_hash
from consumer.journal.rows import Kind
from tests.consumer.decoding.records import batch
from tests.support.registry_apicurio import apicurio
from tests.support.registry_stand_in import NO_SUCH_PATH, writer
from tests.support.rigs import T0, impression, wait_for
from tests.support.secure_kafka import make_certificate

WHEN = datetime.fromtimestamp(T0 / 1000 + 60, UTC)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(name, base="long"):
    return {"type": base, "logicalType": name}


EVENT = json.dumps(record("Event", impression_id="long", campaign="string", ad=["null", "string"]))
PROTO_FILES = [
    """name: "slot.proto" package: "ads" syntax: "proto3"
    message_type { name: "Slot" field { name: "campaign_name" number: 1 type: TYPE_STRING } }""",
    """name: "event.proto" package: "ads" syntax: "proto3"
    dependency: ["slot.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    enum_type { name: "Type" value { name: "VIEW" number: 0 } value { name: "OTHER" number: 1 } }
    message_type { name: "Flat"
      field { name: "impression_id" number: 1 type: TYPE_INT64 }
      field { name: "campaign" number: 2 type: TYPE_STRING }
      field { name: "ad" number: 3 type_name: ".google.protobuf.StringValue" }
      field { name: "timestamp" number: 4 type: TYPE_INT64 } }
    message_type { name: "Order"
      field { name: "impression_id" number: 1 type: TYPE_INT64 }
      field { name: "campaign" number: 2 type: TYPE_STRING }
      field { name: "ad" number: 3 type: TYPE_STRING }
      field { name: "conversion_id" number: 4 type: TYPE_INT64 }
      field { name: "value" number: 5 type: TYPE_DOUBLE }
      field { name: "context" number: 6 type_name: ".ads.Slot" } }
    message_type { name: "Log" nested_type { name: "Unused" } nested_type { name: "Shown"
      nested_type { name: "TagsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } }
      field { name: "impression_id" number: 1 type: TYPE_INT64 }
      field { name: "slots" number: 2 label: LABEL_REPEATED type_name: ".ads.Slot" }
      field { name: "tags" number: 3 label: LABEL_REPEATED type_name: ".ads.Log.Shown.TagsEntry" }
      field { name: "shown_at" number: 4 type_name: ".google.protobuf.Timestamp" }
      field { name: "type" number: 5 type_name: ".ads.Type" }
      field { name: "bot" number: 6 type: TYPE_BOOL } } }""",
]


def message_class(name):
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in PROTO_FILES:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def event(id, ad="A", **fields):
    return {"impression_id": id, "campaign": "summer", "ad": ad, **fields}


def framed(id, payload=b"\2"):
    return b"\0" + id.to_bytes(4, "big") + payload, []


def as_json(*values):
    """The rows of the same events in plain JSON."""
    return decoders(Settings())["impressions"](batch([(value, []) for value in values])).rows.tolist()


@pytest.fixture
def avro(registry):
    return registry.writer(AvroSerializer, EVENT)


@pytest.mark.parametrize("header", [False, True])
def test_every_format_shares_a_topic_with_plain_json(registry, decoder, header):
    flat = message_class("ads.Flat")
    records = [
        registry.writer(AvroSerializer, EVENT, header)(event(0)),  # Its first byte is zero, like a prefix's.
        registry.writer(ProtobufSerializer, flat, header)(flat(**event(2**62 + 1, {"value": "A"}))),
        registry.writer(JSONSerializer, '{"title": "Event", "type": "object"}', header)(event(2)),
        (impression(3), [("trace", b"\0")]),
    ]
    assert bool(records[0][1]) == header
    decode = decoder()
    assert decode(*records).rows.tolist() == as_json(*map(impression, [0, 2**62 + 1, 2, 3]))
    registry.stop()
    assert decode(*records).rejects == []


def test_an_avro_schema_evolves_into_a_union_of_references(registry, decoder, avro):
    registry.register("ad", {"schema": json.dumps({"type": "enum", "name": "ads.Ad", "symbols": ["A", "B"]})})
    shown = record(
        "ads.Shown",
        expires=logical("timestamp-millis"),
        timestamp=["null", logical("timestamp-micros")],
        ad="ads.Ad",
        campaign="string",
        impression_id=logical("uuid", "string"),
    )
    references = [{"name": "ads.Ad", "subject": "ad", "version": 1}]
    registry.register("ads/shown", {"schema": json.dumps(shown), "references": references})
    union = Schema('["string", "ads.Shown"]', "AVRO", [SchemaReference("ads.Shown", "ads/shown", 1)])
    write, decode, id = registry.writer(AvroSerializer, union), decoder(), uuid.UUID(int=7)
    assert decode(avro(event(1))).rows.tolist() == as_json(impression(1))
    rows, rejects = decode(write(event(id, "B", timestamp=WHEN, expires=2**63 - 1)), avro(event(2)), write("text"))
    assert rows[:2].tolist() == as_json(impression(str(id), "B", timestamp=T0 + 60_000), impression(2))
    assert rejects == [(2, "The value should be an object")]


@pytest.mark.parametrize("header", [False, True])
def test_a_nested_protobuf_message_needs_no_generated_class(registry, decoder, header):
    shown = message_class("ads.Log.Shown")
    write, common = registry.writer(ProtobufSerializer, shown, header), {"slots": [{"campaign_name": "summer"}]}
    format = {"campaign": "slots.0.campaign_name", "ad": "tags.ad", "timestamp": "shown_at"}
    rows, rejects = decoder(impressions=format | {"filter": {"type": "VIEW", "bot": False}})(
        write(shown(impression_id=-5, tags={"ad": "B"}, shown_at=WHEN, **common)),
        write(shown(impression_id=0, tags={"ad": "A"}, **common)),
        write(shown(type="OTHER")),
        write(shown(**common)),
    )
    assert rows[:2].tolist() == as_json(impression(-5, "B", timestamp=T0 + 60_000), impression(0))
    assert rows["kind"][2] == Kind.IGNORED
    assert rejects == [(3, "ad (tags.ad): Field required")]


def test_exclude_reads_fields_that_nothing_else_maps(registry, decoder):
    shown = message_class("ads.Log.Shown")
    as_protobuf = registry.writer(ProtobufSerializer, shown)
    user = record("User", bot="boolean")
    as_avro = registry.writer(AvroSerializer, json.dumps(record("Visit", user=user)))
    rows, _ = decoder(impressions={"exclude": {"bot": True, "user.bot": True}})(
        *(as_protobuf(shown(bot=bot)) for bot in (True, False)),
        *(as_avro({"user": {"bot": bot}}) for bot in (True, False)),
    )
    assert rows["kind"].tolist() == [Kind.IGNORED, Kind.INVALID] * 2


def test_no_json_schema_ref_is_followed(registry, decoder):
    schema = json.dumps({"$ref": f"{registry.url}/elsewhere.json"})
    registry.register("events", {"schemaType": "JSON", "schema": schema})
    assert decoder()(framed(1, impression(1))).rows.tolist() == as_json(impression(1))
    assert [target for target, _ in registry.requests] == ["/schemas/ids/1?subject=impressions-value"]


def test_records_that_can_never_be_read_are_invalid_and_not_quoted(registry, decoder, avro):
    flat, good = message_class("ads.Flat"), avro(event(1))
    proto = registry.writer(ProtobufSerializer, flat)(flat())[0][:5]
    broken = registry.register("broken", {"schema": '"ann"'})["id"]
    bad = [good[0][:-2], b"\0\0", b"\1ann", framed(2**31)[0], framed(broken)[0], None, b"", b"\0" * 300_000]
    bad += [proto + rest for rest in (b"", b"\0ann@", b"\2\x7e", b"\2\1", b"\xff" * 99, b"\xfe\xff\xff\x7f")]
    rows, rejects = decoder()(*[(value, []) for value in bad], (b"ann", [(wire.HEADER, b"ann")]), good)
    assert rows["kind"].tolist() == [Kind.INVALID] * (len(bad) + 1) + [Kind.IMPRESSION]
    assert not any("ann" in reason.replace("cannot", "") for _, reason in rejects)


@pytest.mark.parametrize(
    "answer",
    [(status, {"error_code": status}) for status in (401, 403, 408, 429, 500, 503, 302, 400)]
    + [NO_SUCH_PATH, (404, b"<html>"), (200, b"<html>"), (200, {}), (200, []), (200, b"")],
)
def test_reading_waits_for_as_long_as_no_registry_answers(registry, decoder, avro, clock, answer):
    good, decode = avro(event(1)), decoder()
    registry.answer = answer
    for _ in range(3):
        with pytest.raises(CannotDecodeYet, match=r"registry failed|not a schema registry"):
            decode(good)
        clock.sleep(600)
    assert decode((impression(1), [])).rejects == []
    registry.answer = None
    assert decode(good).rows.tolist() == as_json(impression(1))


def test_a_silent_registry_is_asked_once_and_briefly(registry, decoder, monkeypatch):
    monkeypatch.setattr("consumer.decoding.registry.connection.TIMEOUT_SECONDS", 0.3)
    registry.answering.clear()
    with pytest.raises(CannotDecodeYet, match="ReadTimeout"):
        decoder()(framed(1), framed(2))
    assert len(registry.requests) == 1


def test_a_lagging_replica_is_waited_for(registry, decoder, avro, clock):
    good, decode = avro(event(1)), decoder()
    registry.hidden = {1}
    for _ in range(3):
        with pytest.raises(CannotDecodeYet, match="does not know"):
            decode(good)
        clock.sleep(3)
    registry.hidden = set()
    assert decode(good).rejects == []


@pytest.mark.parametrize("header", [False, True])
def test_an_unknown_id_is_invalid_in_the_end_and_checked_again_later(registry, decoder, clock, header):
    lost, decode = [registry.writer(AvroSerializer, EVENT, header)(event(1))] * 500, decoder()
    registry.hidden, registry.has_guids = {1}, False
    with pytest.raises(CannotDecodeYet):
        decode(*lost)
    clock.sleep(catalog.LAG_SECONDS)
    assert {reason for _, reason in decode(*lost).rejects} == {catalog.UNKNOWN.problem}
    registry.requests.clear()
    assert (len(decode(*lost).rejects), registry.requests) == (500, [])
    registry.hidden, registry.has_guids = set(), True
    clock.sleep(catalog.RECHECK_SECONDS)
    assert decode(*lost).rejects == []


def test_a_flood_of_ids_costs_few_requests_and_one_wait_and_hides_no_new_schema(registry, decoder, avro, clock):
    ids, decode = iter(random.Random(0).sample(range(1000, 2**31), 10_000)), decoder()
    flood = [[framed(next(ids)) for _ in range(2000)] for _ in range(5)]
    with pytest.raises(CannotDecodeYet):
        decode(*flood[0], avro(event(1)))
    clock.sleep(catalog.LAG_SECONDS)
    for garbage in flood:
        assert len(decode(*garbage, avro(event(1))).rejects) == 2000
    assert len(registry.requests) < 60
    new = registry.writer(AvroSerializer, EVENT.replace("Event", "Newer"))(event(2))
    registry.hidden = {2}
    with pytest.raises(CannotDecodeYet):
        decode(*flood[0], new)
    registry.hidden = set()
    assert decode(*flood[0], new).rows["kind"][-1] == Kind.IMPRESSION


def test_only_so_many_unknown_ids_are_remembered(clock, monkeypatch):
    monkeypatch.setattr(catalog, "MOST_REMEMBERED", 50)
    schemas = catalog.Schemas(lambda id: None, clock)
    for id in range(200):
        with pytest.raises(CannotDecodeYet):
            schemas.readers({framed(id, b"")[0]: 1})
    assert len(schemas._misses) == 50


def test_a_slow_registry_does_not_hold_the_worker_for_a_whole_batch(clock):
    schemas = catalog.Schemas(lambda id: clock.sleep(2) or wire.SchemaReader(), clock)
    ids = {framed(id, b"")[0]: 1 for id in range(2)}
    with pytest.raises(CannotDecodeYet):
        schemas.readers(ids)
    assert schemas.readers(ids) == dict.fromkeys(ids, wire.SchemaReader())


def test_a_slow_registry_and_a_flood_do_not_stop_a_partition(clock):
    schemas = catalog.Schemas(lambda id: clock.sleep(2), clock)
    ids, readers = {framed(id, b"")[0]: 1 for id in range(1000)}, {}
    for _ in range(3 * catalog.MOST_MISSES):
        with suppress(CannotDecodeYet):
            readers = schemas.readers(ids)
        clock.sleep(30)
    assert set(readers.values()) == {catalog.UNKNOWN, catalog.UNASKED}


def test_logins_reach_the_registry_and_no_log_or_error(registry, decoder, avro, tmp_path, caplog):
    good, with_login = avro(event(1)), registry.url.replace("//", "//ann:hunter%2F2@")
    caplog.set_level(logging.DEBUG)
    registry.login = "Basic " + base64.b64encode(b"ann:hunter/2").decode()
    (file := tmp_path / "password").write_text("hunter/2\n")
    assert decoder(schema_registry_url=with_login)(good).rejects == []
    assert decoder(schema_registry_username="ann", schema_registry_password_file=file)(good).rejects == []
    with pytest.raises(CannotDecodeYet, match=r"HTTP 401.*credentials"):
        decoder(sasl_username="ann", sasl_password="hunter/2")(good)
    assert registry.requests[-1][1] is None
    registry.stop()
    with pytest.raises(CannotDecodeYet, match="ConnectError") as down:
        decoder(schema_registry_url=with_login)(good)
    assert "hunter" not in f"{caplog.text} {down.value} {Settings(schema_registry_url=with_login)!r}"


def test_the_client_credentials_flow(registry, decoder, avro):
    good, registry.login = avro(event(1)), "Bearer granted"
    oauth = {"token_url": f"{registry.url}/token", "client_id": "ann", "client_secret": "hunter2"}
    settings = {f"schema_registry_oauth_{name}": value for name, value in oauth.items()}
    assert decoder(**settings)(good).rejects == []
    assert ("/token", "Basic " + base64.b64encode(b"ann:hunter2").decode()) in registry.requests
    registry.answer = 400, {"error": "invalid_client"}
    with pytest.raises(CannotDecodeYet, match=r"OAuthTokenError.*credentials"):
        decoder(**settings)(good)


def test_the_oauth_id_and_secret_are_form_encoded_once(registry, decoder, avro):
    good, registry.login = avro(event(1)), "Bearer granted"
    oauth = {"token_url": f"{registry.url}/token", "client_id": "urn:ann", "client_secret": "a+b %41/é€"}
    assert decoder(**{f"schema_registry_oauth_{name}": value for name, value in oauth.items()})(good).rejects == []
    login = base64.b64decode(dict(registry.requests)["/token"].removeprefix("Basic ")).decode("ascii")
    assert [unquote_plus(part) for part in login.split(":")] == ["urn:ann", "a+b %41/é€"]


@pytest.mark.parametrize(("life", "tokens"), [({"expires_in": 3600}, 1), ({"expires_in": "3600"}, 1), ({}, 2)])
def test_a_token_is_used_again_only_if_it_states_its_life(registry, decoder, avro, life, tokens):
    records = avro(event(1)), registry.writer(AvroSerializer, EVENT.replace("Event", "Newer"))(event(2))
    registry.login, registry.token = "Bearer granted", {"access_token": "granted", "token_type": "Bearer"} | life
    oauth = {"token_url": f"{registry.url}/token", "client_id": "ann", "client_secret": "hunter2"}
    assert decoder(**{f"schema_registry_oauth_{name}": value for name, value in oauth.items()})(*records).rejects == []
    assert [target for target, _ in registry.requests].count("/token") == tokens


def test_mutual_tls(registry, decoder, avro, tmp_path):
    good = avro(event(1))
    make_certificate(tmp_path, "server", "-nodes")
    make_certificate(tmp_path, "worker", "-passout", "pass:hunter2")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "worker.pem")
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    registry.stop()
    registry.start(context)
    trust = {"schema_registry_ca_file": tmp_path / "server.pem"}
    files = {"schema_registry_cert_file": tmp_path / "worker.pem", "schema_registry_key_file": tmp_path / "worker.key"}
    identity = files | {"schema_registry_key_password": "hunter2"}
    assert decoder(**trust, **identity)(good).rejects == []
    for half in (trust, identity):
        with pytest.raises(CannotDecodeYet, match="registry failed"):
            decoder(**half)(good)
    with pytest.raises(AdbanditError, match="needs schema_registry_key_password"):
        decoder(**trust, **files)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "ann:hunter2@127.0.0.1"}, "http://"),
        ({"url": "http://ann:hunter/2@127.0.0.1"}, "Percent-encode"),
        ({"url": "http://ann:12/hunter@127.0.0.1"}, "Percent-encode"),
        ({"url": "http://ann:hunter2@127.0.0.1", "username": "ann"}, "one login"),
        ({"url": "http://127.0.0.1", "password": "hunter2"}, "needs schema_registry_username"),
    ],
)
def test_bad_settings_are_refused_without_being_quoted(settings, message):
    with pytest.raises(AdbanditError, match=message) as error:
        load_settings(**{f"schema_registry_{name}": value for name, value in settings.items()})
    assert "hunter" not in str(error.value)


@pytest.mark.parametrize("missing", ["confluent_kafka.schema_registry", "grpc_tools"])
def test_a_missing_extra_is_named_at_start(decoder, monkeypatch, missing):
    for module in ("client", "connection", "descriptors"):
        monkeypatch.delitem(sys.modules, f"consumer.decoding.registry.{module}", raising=False)
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(AdbanditError, match=r"\.\[registry\]"):
        decoder()


def test_a_custom_decoder_wins_for_its_topic(registry):
    by_topic = decoders(Settings(schema_registry_url=registry.url, impressions={"decoder": "json:loads"}))
    assert [by_topic[topic].reads_headers for topic in ("impressions", "clicks")] == [False, True]
    assert not decoders(Settings())["clicks"].reads_headers
    assert by_topic["impressions"](batch([framed(1)])).rejects[0][1].startswith("The decoder raised")
    assert registry.requests == []


def caused(error, cause):
    error.__cause__ = cause
    return error


def http_errors(status):
    response = requests.Response()
    response.status_code = status
    return [
        urllib.error.HTTPError("ann", status, "ann", {}, None),
        requests.HTTPError("ann", response=response),
        SchemaRegistryError(status, 0, "ann"),
    ]


OUTAGES = [
    *(kind("ann") for kind in (ConnectionResetError, TimeoutError, socket.gaierror, ssl.SSLError)),
    *(kind("ann") for kind in (urllib.error.URLError, requests.ConnectionError, requests.ReadTimeout)),
    OSError(errno.EHOSTUNREACH, "ann"),
    caused(ValueError("ann"), ConnectionRefusedError()),
    ExceptionGroup("ann", [TimeoutError()]),
    *http_errors(302),
    *http_errors(401),
    *http_errors(407),
    *http_errors(503),
]
BAD_RECORDS = [gzip.BadGzipFile("ann"), EOFError(), OSError("ann"), requests.JSONDecodeError("", "", 0)]


@pytest.mark.parametrize("error", [*OUTAGES, *BAD_RECORDS, *http_errors(404)], ids=lambda error: type(error).__name__)
def test_a_custom_decoder_waits_only_for_a_failed_service(error, monkeypatch):
    def decode(value):
        if value == b"last":
            raise error
        return json.loads(value)

    monkeypatch.setattr("tests.support.registry_decoder.decode", decode)
    seen, records = [], batch([(impression(1), [])] * CHUNK_RECORDS + [(b"last", [])])
    decoder = decoders(Settings(impressions={"decoder": "tests.support.registry_decoder:decode"}), seen.append)[
        "impressions"
    ]
    if error in OUTAGES:
        with pytest.raises(CannotDecodeYet) as waiting:
            decoder(records)
        assert (seen, "ann" in str(waiting.value)) == ([], False)
    else:
        assert decoder(records).rejects == [(CHUNK_RECORDS, f"The decoder raised {type(error).__name__}")]
        assert len(seen) == 2


def produce(app, impressions, clicks):
    producer = Producer({"bootstrap.servers": app.settings.bootstrap_servers})
    for topic, records in ((app.settings.impressions_topic, impressions), (app.settings.clicks_topic, clicks)):
        for value, headers in records:
            producer.produce(topic, value, headers=headers)
    assert producer.flush(30) == 0


def traffic(write):
    """Each ad is shown 200 times, and only B is clicked."""
    return [write(event(n, "AB"[n % 2])) for n in range(400)], [write(event(n, None)) for n in range(1, 200, 2)]


@pytest.fixture(scope="module")
def real_url(local_kafka, tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("apicurio")) as url:
        yield url


def test_formats_and_references_on_a_real_registry(real_url, decoder):
    registry, flat = SchemaRegistryClient({"url": real_url}), message_class("ads.Flat")
    registry.register_schema("ad", Schema(json.dumps({"type": "enum", "name": "ads.Ad", "symbols": ["A"]}), "AVRO"))
    newer = json.dumps(record("Event", ad="ads.Ad", impression_id="long", campaign="string"))
    draft = '{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Event", "type": "object"}'
    text = 'syntax = "proto3"; message E { int64 impression_id = 1; string campaign = 2; optional string ad = 3; }'
    source = registry.register_schema("source", Schema(text, "PROTOBUF"))
    rows, rejects = decoder(schema_registry_url=real_url)(
        writer(real_url, AvroSerializer, EVENT, topic="a")(event(0)),
        writer(real_url, AvroSerializer, Schema(newer, "AVRO", [SchemaReference("ads.Ad", "ad", 1)]), topic="a")(
            event(1)
        ),
        writer(real_url, ProtobufSerializer, flat, topic="p")(flat(**event(2, {"value": "A"}))),
        writer(real_url, JSONSerializer, draft, topic="j")(event(3)),
        framed(source, b"\0\x08\4\x12\6summer\x1a\1A"),
    )
    assert (rows.tolist(), rejects) == (as_json(*map(impression, range(5))), [])


def test_a_real_registry_tells_an_unknown_id_from_a_wrong_path(real_url, decoder, clock):
    writer(real_url, AvroSerializer, EVENT, topic="a")(event(0))
    right, wrong = (decoder(schema_registry_url=url) for url in (real_url, real_url.removesuffix("/v6")))
    unknown = [framed(99_999), (b"\1" * 20, [])]
    for decode in (right, wrong):
        with pytest.raises(CannotDecodeYet):
            decode(*unknown)
    clock.sleep(catalog.LAG_SECONDS)
    assert right(*unknown).rejects == [(0, catalog.UNKNOWN.problem), (1, catalog.UNKNOWN.problem)]
    with pytest.raises(CannotDecodeYet, match="not a schema registry"):
        wrong(*unknown)


def test_a_campaign_runs_on_avro_with_only_the_url_set(app, real_url):
    app.configure(schema_registry_url=real_url)
    run_campaign(app, writer(real_url, AvroSerializer, EVENT))


def test_a_campaign_runs_with_the_schema_id_in_a_header(app, registry, client):
    app.configure(schema_registry_url=registry.url, client=client)
    run_campaign(app, registry.writer(AvroSerializer, EVENT, header=True))


def run_campaign(app, write):
    app.apply()
    app.start().wait_until_ready()
    produce(app, *traffic(write))
    app.wait_until_read(500)
    assert app.counts() == {"A": (200, 0), "B": (200, 100)}
    with Client(app_id=app.settings.app_id, **asdict(app.settings.connection())) as server:
        assert wait_for(lambda: (choice := server.choose("summer")) and choice.probability > 0.6 and choice.ad == "B")


@pytest.mark.parametrize("custom", [False, True])
def test_every_event_counts_after_the_registry_is_back(app, registry, avro, monkeypatch, custom):
    if custom:
        monkeypatch.setenv("COMPANY_REGISTRY_URL", registry.url)
        format = {"decoder": "tests.support.registry_decoder:decode"}
        app.configure(impressions=format, clicks=format)
    else:
        app.configure(schema_registry_url=registry.url)
    events = traffic(avro)
    registry.stop()
    app.apply()
    worker = app.start().wait_until_ready()
    produce(app, *events)
    wait_for(lambda: "ConnectError" in worker.log)
    time.sleep(1)
    assert app.ledger() == {}
    registry.start()
    app.wait_until_read(500)
    assert app.counts() == {"A": (200, 0), "B": (200, 100)}
    assert app.records("dead-letters") == []


def test_orders_and_features_are_read_through_schemas(registry):
    by_topic = decoders(Settings(schema_registry_url=registry.url, conversions_topic="conversions"))
    message = message_class("ads.Order")
    protobuf = registry.writer(ProtobufSerializer, message)
    price = logical("decimal", "bytes") | {"precision": 9, "scale": 2}
    avro = registry.writer(
        AvroSerializer, json.dumps(record("Sale", impression_id="long", campaign="string", value=price))
    )
    orders = [protobuf(message(**event(1, conversion_id=7, value=59.9))), protobuf(message(**event(1, value=2)))]
    rows, rejects = by_topic["conversions"](batch([*orders, avro(event(1, value=Decimal("0.10")))]))
    assert (rows["micros"].tolist(), (rows["order"] > 0).tolist()) == (
        [59_900_000, 2_000_000, 100_000],
        [True, False, False],
    )
    shown = batch([protobuf(message(**event(1, context={"campaign_name": "tv"})))])
    assert not rejects + by_topic["impressions"](shown).rejects
    by_topic["impressions"].read_features(["campaign_name"])
    assert by_topic["impressions"](shown).rows["feature0"].tolist() == [value_hash("campaign_name", "tv")]
