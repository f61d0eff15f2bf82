import json

import jsonschema
import msgspec
import pytest
import schemathesis

from consumer.config.campaigns_file import CampaignSpec
from consumer.web.http.errors import ApiError
from consumer.web.http.openapi import Operation, Parameter, document


class Listing(msgspec.Struct):
    campaigns: dict[str, CampaignSpec]


NAME = Parameter("name", "path", str, "The campaign.")
DOCUMENT = document(
    "Example",
    "Both kinds of type.",
    [
        Operation("list", "GET", "/all", "List them.", {200: Listing}),
        Operation("put", "PUT", "/all/{name}", "Put one.", {204: None}, {400: "Invalid."}, CampaignSpec, [NAME], True),
    ],
)


def validate(value, described):
    schema = described["content"]["application/json"]["schema"]
    jsonschema.validate(value, schema | {"components": DOCUMENT["components"]})


def test_it_is_an_openapi_document():
    schemathesis.openapi.from_dict(json.loads(json.dumps(DOCUMENT))).validate()


def test_a_pydantic_model_is_described_within_a_struct():
    answer = DOCUMENT["paths"]["/all"]["get"]["responses"]["200"]
    validate({"campaigns": {"hero": {"ads": ["A"], "limits": {"A": {"max_weight": 0.5}}}}}, answer)
    with pytest.raises(jsonschema.ValidationError):
        validate({"campaigns": {"hero": {"ads": ["A"], "limits": {"A": {"max_weight": "half"}}}}}, answer)


def test_an_error_has_the_described_form_whatever_it_quotes():
    body = json.loads(ApiError(400, "invalid", "No \ud800.", "ads[0]").body)
    assert body == {"error": "invalid", "message": "No ?.", "place": "ads[0]"}
    validate(body, DOCUMENT["paths"]["/all/{name}"]["put"]["responses"]["400"])
