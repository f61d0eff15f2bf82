"""Reads a request's path, query and body, or says where it is wrong and why."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import Request

from adbandit._errors import AdbanditError
from consumer.config.campaigns_file import CampaignSpec, Name
from consumer.config.files import parse_json, suggest
from consumer.pages.listing import Selection
from consumer.web.http.body import read_body
from consumer.web.http.errors import ApiError
from consumer.web.ui.api.operations import (
    CAMPAIGNS,
    DEFAULT_PAGE_SIZE,
    LIST_PARAMETERS,
    MAX_BODY_BYTES,
    MAX_PAGE,
    MAX_PAGE_SIZE,
)

Model = TypeVar("Model", bound=BaseModel)
ONE_CAMPAIGN = re.compile(CAMPAIGNS.encode() + rb"/(?P<name>[^/]+)(?P<action>/[^/]*)?")
A_NAME: TypeAdapter[str] = TypeAdapter(Name)


class Route(NamedTuple):
    path: str  # As in the OpenAPI document.
    name: str = ""


class ListQuery(NamedTuple):
    selection: Selection
    page: int
    page_size: int


def route_of(raw_path: bytes) -> Route:
    """The path is cut before it is decoded, so that a name may hold a slash or end in /result."""
    found = ONE_CAMPAIGN.fullmatch(raw_path)
    if not found:
        return Route(raw_path.decode("latin-1"))
    path = f"{CAMPAIGNS}/{{name}}{(found['action'] or b'').decode('latin-1')}"
    try:
        return Route(path, A_NAME.validate_python(unquote_to_bytes(found["name"]).decode()))
    except UnicodeDecodeError:
        raise ApiError(400, "invalid", "The campaign's name is not percent-encoded UTF-8.") from None
    except ValidationError as error:
        raise ApiError(400, "invalid", f"The campaign's name is invalid: {_cause(error)}.") from None


def list_query(query: QueryParams) -> ListQuery:
    known = [parameter.name for parameter in LIST_PARAMETERS]
    for key in query:
        if key not in known:
            raise ApiError(400, "invalid", f"There is no parameter {key[:100]!r}. {suggest(key[:100], known)}")
    try:
        selection = Selection(query.get("q", ""), query.get("sort") or "name", query.get("show", ""))
    except AdbanditError as error:
        raise ApiError(400, "invalid", str(error)) from None
    page, page_size = _number(query, "page", 1, MAX_PAGE), _number(query, "page_size", DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    return ListQuery(selection, page, page_size)


def _number(query: QueryParams, key: str, default: int, most: int) -> int:
    text = query.get(key, str(default))
    if not re.fullmatch("[1-9][0-9]{0,8}", text) or int(text) > most:
        raise ApiError(400, "invalid", f"`{key}` must be a number from 1 to {most:,}, and not {text!r}.")
    return int(text)


async def body_of(request: Request) -> bytes:
    return await read_body(dict(request.scope["headers"]), request.receive, MAX_BODY_BYTES)


def definition_in(body: bytes) -> CampaignSpec:
    definition = model_in(body, CampaignSpec)
    try:
        return definition.check_dates()
    except ValueError as error:
        raise ApiError(400, "invalid", str(error)) from None


def model_in(body: bytes, model: type[Model]) -> Model:
    try:
        given = parse_json(body.decode("utf-8-sig"), "The body")
    except UnicodeDecodeError:
        raise ApiError(400, "invalid", "The body is not UTF-8 text.") from None
    except AdbanditError as error:
        raise ApiError(400, "invalid", str(error)) from None
    if not isinstance(given, dict):
        raise ApiError(400, "invalid", "The body must be a JSON object.")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = _place(given, problem["loc"], is_missing=problem["type"] == "missing")
        raise ApiError(400, "invalid", f"{place}: {_cause(error)}" if place else _cause(error), place) from None


def _cause(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ")


def _place(given: Any, steps: Sequence[str | int], is_missing: bool) -> str:
    """Such as `ads[3]`. pydantic's steps also name the sides of a union, which are nowhere in the body."""
    place = ""
    for step in steps:
        if isinstance(given, list) and isinstance(step, int):
            place, given = f"{place}[{step}]", given[step]
        elif isinstance(given, dict) and (step in given or is_missing):
            place, given = f"{place}.{step}", given.get(step)
    return place.removeprefix(".")
