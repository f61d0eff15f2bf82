"""Checks who is asking, and takes each request to its operation."""

import json
from collections.abc import Awaitable, Callable
from functools import cached_property

import msgspec
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response

from adbandit._errors import Unavailable
from consumer.pages.freshness import age_seconds
from consumer.pages.listing import Listed
from consumer.ports.access import AdminGate
from consumer.web.http.errors import ApiError
from consumer.web.http.openapi import DOCUMENT_PATH
from consumer.web.ui.api import requests
from consumer.web.ui.api.changes import Changes, Discard, Put, SetPause
from consumer.web.ui.api.operations import (
    OPERATIONS,
    CampaignList,
    Done,
    ListedCampaign,
    PauseRequest,
    openapi_document,
)
from consumer.web.ui.api.reads import Questions, Reads
from consumer.web.ui.briefs import Briefs
from consumer.web.ui.follower import JournalFollower

READING = ("GET", "HEAD")
HEADERS_BY_STATUS = {401: {"www-authenticate": 'Bearer realm="adbandit"'}, 503: {"retry-after": "1"}}
NO_SUCH_PATH = "There is no such path. A slash in a campaign's name is written as %2F. /openapi.json lists the paths."

Handler = Callable[[Request, str], Awaitable[Response]]


def is_for_the_api(path: str) -> bool:
    return path == DOCUMENT_PATH or path.startswith("/v1/")


def age_header(seconds: float | None) -> dict[str, str]:
    return {} if seconds is None else {"data-age-seconds": str(seconds)}


class CampaignsApi:
    """`questions` needs a thread that steps it, and so does `changes` if there is an admin token."""

    def __init__(self, follower: JournalFollower, briefs: Briefs, gate: AdminGate) -> None:
        connect, settings = follower.connect, follower.settings
        self._gate, self._clock = gate, follower.clock
        self.changes, self.questions = Changes(connect, settings, self._clock), Questions(connect, self._clock)
        self._reads = Reads(follower, briefs, self.questions, settings)
        self._handlers: dict[str, dict[str, Handler]] = {DOCUMENT_PATH: {"GET": self._get_document}}
        for operation in OPERATIONS:
            self._handlers.setdefault(operation.path, {})[operation.method] = getattr(self, f"_{operation.name}")

    async def respond(self, request: Request) -> Response:
        try:
            return await self._respond(request)
        except ApiError as error:
            return _refusal(error)
        except Unavailable as error:
            return _refusal(ApiError(503, "unavailable", str(error)))

    async def _respond(self, request: Request) -> Response:
        is_reading = request.method in READING
        refusal = self._gate.api_refusal(dict(request.scope["headers"]), is_reading)
        if refusal:
            raise ApiError(refusal.status, "denied", refusal.text)
        route = requests.route_of(request.scope["raw_path"])
        by_method = self._handlers.get(route.path)
        if not by_method:
            raise ApiError(404, "not_found", NO_SUCH_PATH)
        handler = by_method.get("GET" if is_reading else request.method)
        if not handler:
            response = _refusal(ApiError(405, "wrong_method", f"This path takes {' or '.join(by_method)}."))
            response.headers["allow"] = ", ".join(by_method)
            return response
        if route.name and request.query_params:  # A `dry_run` that was passed over would make the change.
            raise ApiError(400, "invalid", "This path takes no parameters. A ? in a name is written as %3F.")
        return await handler(request, route.name)

    @cached_property
    def _document(self) -> str:
        return json.dumps(openapi_document())

    async def _get_document(self, request: Request, name: str) -> Response:
        return _json(self._document)

    async def _list_campaigns(self, request: Request, name: str) -> Response:
        query = requests.list_query(request.query_params)
        rows, verdict_lag_seconds = await self._reads.rows(query.selection)
        end = query.page * query.page_size
        campaigns = [_listed(row.entry, self._clock.now_ms()) for row in rows[end - query.page_size : end]]
        next_page = query.page + 1 if end < len(rows) else None
        return _json(msgspec.json.encode(CampaignList(campaigns, len(rows), next_page, verdict_lag_seconds)))

    async def _get_campaign(self, request: Request, name: str) -> Response:
        return _json((await self._reads.definition(name)).model_dump_json())

    async def _get_result(self, request: Request, name: str) -> Response:
        result = await self._reads.result(name)
        response = _json(json.dumps(result.entry, allow_nan=False))
        response.headers.update(age_header(age_seconds(result.complete_until_ms, self._clock.now_ms())))
        return response

    async def _put_campaign(self, request: Request, name: str) -> Response:
        definition = await to_thread.run_sync(requests.definition_in, await requests.body_of(request))
        is_new = await self.changes.ask(Put(name, definition))
        return _json(definition.model_dump_json(), 201 if is_new else 200)

    async def _delete_campaign(self, request: Request, name: str) -> Response:
        await self.changes.ask(Discard(name))
        return Response(status_code=204)

    async def _pause_campaign(self, request: Request, name: str) -> Response:
        return await self._set_pause(request, name, paused=True)

    async def _resume_campaign(self, request: Request, name: str) -> Response:
        return await self._set_pause(request, name, paused=False)

    async def _set_pause(self, request: Request, name: str, paused: bool) -> Response:
        ad = requests.model_in(await requests.body_of(request) or b"{}", PauseRequest).ad
        message = await self.changes.ask(SetPause(name, ad, paused))
        return _json(msgspec.json.encode(Done(message)))


def _listed(entry: Listed, now_ms: int) -> ListedCampaign:
    overview = entry.overview
    totals = overview.impressions, overview.clicks, overview.conversions, float(overview.revenue)
    age = age_seconds(entry.complete_until_ms, now_ms)
    return ListedCampaign(overview.name, entry.paused, entry.ads, *totals, overview.troubles, age)


def _json(body: str | bytes, status: int = 200) -> Response:
    return Response(body, status, HEADERS_BY_STATUS.get(status), "application/json")


def _refusal(error: ApiError) -> Response:
    return _json(error.body, error.status)
