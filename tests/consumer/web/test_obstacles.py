"""`serve` takes only those events that the workers' mapping reads."""

import pytest

from adbandit._kafka.api import Batch, Partition
from consumer.config.event_fields import EVENT_FIELDS
from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from consumer.web.decisions.choosing import Choosing
from consumer.web.decisions.events import Inlet
from consumer.web.decisions.messages import Click, Impression
from consumer.web.decisions.obstacles import obstacle
from consumer.web.http.errors import ApiError

NOW_MS = 1_780_000_000_000


@pytest.mark.parametrize(
    ("kind", "mapping"),
    [
        ("impressions", {"ad": "creative.id"}),
        ("impressions", {"impression_id": ["impression_id", "slot"]}),
        ("impressions", {"visitor": "user.id"}),
        ("impressions", {"context": {"device": "ua.kind"}}),
        ("clicks", {"filter": {"type": "click"}}),
        ("clicks", {"decoder": "ours:decode"}),
        ("clicks", {"timestamp_format": "unix_seconds"}),
        ("conversions", {"value": {"first_of": ["total", "amount"]}}),
    ],
)
def test_a_mapping_that_would_miss_a_field_is_named(kind, mapping):
    settings = Settings(conversions_topic="orders", **{kind: mapping})
    assert f"{kind}.{next(iter(mapping))} in the settings" in obstacle(settings, kind)
    assert [obstacle(settings, other) for other in settings.inputs if other != kind] == [None, None]


def test_nothing_is_recorded_that_the_workers_would_not_read():
    choosing = Choosing(None, Settings(impressions={"ad": "creative.id"}))
    with pytest.raises(ApiError, match="first_of") as refusal:
        choosing.decide(b'{"campaign": "summer", "record": true}')
    assert refusal.value.status == 409


@pytest.mark.parametrize(
    "mapping",
    [
        {"ad": {"first_of": ["creative.id", "ad"]}, "visitor": {"first_of": ["user.id", "visitor"]}},
        {"exclude": {"is_bot": True}, "timestamp_format": "unix_ms", "timezone": "Europe/Berlin"},
    ],
)
def test_a_mapping_that_also_reads_our_fields_gets_the_same_row(mapping):
    def row(settings):
        assert obstacle(settings, "impressions") is None
        event = Impression(impression_id="a1", campaign="summer", ad="A", visitor="v", probability=0.5)
        values = Inlet(settings, "impressions").records([event], NOW_MS)
        return decoders(settings)["impressions"](Batch(Partition("impressions", 0), [0], [0], [None], values)).rows

    assert row(Settings(impressions=mapping)).tolist() == row(Settings()).tolist()


def test_a_click_needs_no_campaign_where_the_workers_need_none():
    settings = Settings(clicks={"campaign": []})
    assert obstacle(settings, "clicks") is None
    assert len(Inlet(settings, "clicks").records([Click(impression_id="a1")], NOW_MS)) == 1


def test_an_impression_may_have_every_optional_field():
    assert {field.name for field in EVENT_FIELDS} <= set(Impression.__struct_fields__)
