"""What counts as JSON, with Python's json module as the reference."""

import json
import random

import pytest

from consumer.config.event_format import EventFormat
from consumer.decoding.parser import MAX_EVENT_BYTES, Framed, Parser
from consumer.decoding.registry.wire import SchemaReader
from tests.consumer.decoding.test_decoder import decode
from tests.support.rigs import impression

KEYS = ["ad", 'a"\\d']  # A struct can name the first but not the second.
TEXTS = ["NaN", "-Infinity", '"', "\\", '\\"', "é", ", ", "\n"]
SPLINTERS = ["", "NaN", "Infinity", "1e999", *'"\\-.0e,:[]{} ']
HEADER = b"\0\0\0\0\7"


def parse(value, key="ad", framed=False):
    """The value under the key, or why there is none."""
    parser = Parser([EventFormat(ad=key)])
    parsed = parser([None], [Framed(SchemaReader(), value)]) if framed else parser([value], [])
    return parsed.records[key][0] if parsed.usable[0] else parsed.problems[0].split(":")[0]


def any_value(draw, depth=2):
    if depth and draw.random() < 0.4:
        items = [any_value(draw, depth - 1) for _ in range(draw.randrange(4))]
        return draw.choice([items, {draw.choice(TEXTS): item for item in items}])
    text = "".join(draw.choices(TEXTS, k=draw.randrange(4)))
    return draw.choice([text, text, None, True, 7, 2**70, -0.5, *map(float, ["nan", "inf", "-inf"])])


def reference(text, key):
    try:
        record = json.loads(text, parse_constant=lambda _: [])
    except ValueError:
        return "Invalid JSON"
    return record.get(key) if isinstance(record, dict) else "The value should be an object"


@pytest.mark.parametrize("key", KEYS)
def test_whole_and_damaged_records_read_as_in_pythons_json(key):
    draw, texts = random.Random(0), []
    for _ in range(5000):
        record = {name: any_value(draw) for name in draw.sample([key, *TEXTS[:4]], 4)}
        text = json.dumps(record if draw.random() < 0.9 else any_value(draw), ensure_ascii=False)
        for _ in range(draw.randrange(3)):
            at = draw.randrange(len(text) + 1)
            text = text[:at] + draw.choice(SPLINTERS) + text[at + draw.randrange(2) :]
        texts.append(text or " ")
    expected = [reference(text, key) for text in texts]
    assert 1000 < expected.count("Invalid JSON") < 4000
    parser, values = Parser([EventFormat(ad=key)]), [text.encode() for text in texts]
    for parsed in (
        parser(values, []),
        parser([HEADER + value for value in values], []),
        parser([None] * len(values), [Framed(SchemaReader(), value) for value in values]),
    ):
        reasons = {place: reason.split(":")[0] for place, reason in parsed.problems.items()}
        assert [reasons.get(place, value) for place, value in enumerate(parsed.records[key])] == expected


@pytest.mark.parametrize("field", ["impression_id", "campaign", "ad", "timestamp"])
@pytest.mark.parametrize("word", ["nan", "inf", "-inf"])
def test_nan_in_a_field_that_is_read_is_invalid_and_not_missing(field, word):
    [(_, reason)] = decode([json.dumps(json.loads(impression(1)) | {field: float(word)}).encode()]).rejects
    assert reason.startswith(f"{field}: ")
    assert "required" not in reason


@pytest.mark.parametrize("framed", [False, True])
@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("nan", [b"0", b"NaN"])
@pytest.mark.parametrize("other", [b'"\xff"', b"[" * 199 + b"]" * 199, b"1e999"], ids=["utf-8", "deep", "huge"])
def test_another_field_does_not_cost_the_event(other, nan, key, framed):
    assert parse(b'{"x": %b, "y": %b, %b: "A"}' % (other, nan, json.dumps(key).encode()), key, framed) == "A"


@pytest.mark.parametrize("value", [b'{"ad": "\xff"}', b'{"x": ' + b"[" * 100_000, b'{"x": -NaN}', HEADER])
def test_what_is_not_json(value):
    assert parse(value) == "Invalid JSON"


def test_the_largest_record_may_be_all_nan():
    value = (b'{"ad": "A", "x": [' + b'NaN,"\\"NaN",' * 21_000 + b"0]}").ljust(MAX_EVENT_BYTES)
    assert parse(value) == "A"
    assert parse(value + b" ") == "The value is over 256 KiB"


def test_a_reason_points_at_the_byte_and_quotes_nothing():
    assert decode([b'{"x": -Infinity, "y": secret}']).rejects == [(0, "Invalid JSON: invalid character (byte 22)")]
