"""The ASGI app of `adbandit serve`. It routes by itself, since a framework's routing costs more than a decision."""

import asyncio
import logging
from contextlib import closing
from time import perf_counter

from msgspec.json import encode
from prometheus_client import CollectorRegistry, ProcessCollector, make_asgi_app
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send
from xxhash import xxh3_128_hexdigest

from consumer.config.settings import Settings
from consumer.ports.access import Gate, read_token
from consumer.web.decisions.api import DECISIONS, PREFIX, Api, openapi_document
from consumer.web.decisions.bulk import Chooser, evaluate_each
from consumer.web.decisions.metrics import ServeCollector
from consumer.web.decisions.ofrep import (
    ALL_FLAGS,
    MAX_BODY_BYTES,
    ONE_FLAG,
    Failure,
    Question,
    evaluate,
    read_question,
    require_ready,
)
from consumer.web.decisions.providers import campaign_with_plus, for_ruby, is_ruby
from consumer.web.http import server
from consumer.web.http.body import read_body
from consumer.web.http.errors import ApiError
from consumer.web.http.openapi import DOCUMENT_PATH

log = logging.getLogger(__name__)

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics", DOCUMENT_PATH})
TURN_SECONDS = 0.001  # After this long, a bulk evaluation lets other requests in.
HttpHeader = tuple[bytes, bytes]
JSON = (b"content-type", b"application/json")
EXPLAINING_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"1")],
}


class Decisions:
    def __init__(self, client: Chooser, api: Api, token: str | None) -> None:
        self._client, self._api, self._gate = client, api, Gate(token, OPEN_PATHS)
        self._document = openapi_document(needs_token=token is not None)
        registry, collector = CollectorRegistry(), ServeCollector(client, api)
        registry.register(collector)
        ProcessCollector(registry=registry)
        self._metrics, self._requests = make_asgi_app(registry), collector.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, headers = scope["path"], dict(scope["headers"])
        if path.startswith(PREFIX):
            status, body = await self._api.answer(scope, headers, receive, self._gate.refusal(path, headers))
            return await _respond(send, status, body, *EXPLAINING_HEADERS.get(status, ()))
        campaign = path[len(ONE_FLAG) :] if path.startswith(ONE_FLAG) else None
        try:
            if refusal := self._gate.refusal(path, headers):
                raise Failure(refusal.status, "GENERAL", "denied", refusal.text)
            if campaign is None and path != ALL_FLAGS:
                return await self._operate(scope, receive, send)
            if scope["method"] != "POST":
                raise Failure(405, "GENERAL", "invalid", "An evaluation is a POST.")
            question = await _read_question(headers, receive)
            require_ready(self._client)
            if campaign is None:
                return await self._evaluate_all(question, headers.get(b"if-none-match", b""), send)
            if b"+" in scope["raw_path"]:
                campaign = campaign_with_plus(self._client, campaign, scope["raw_path"], headers)
            answer = evaluate(self._client, campaign, question)
            if "value" in answer:
                self._requests["ad"] += 1
                return await _respond(send, 200, encode(answer))
            self._requests["default"] += 1
            status = 200
        except Failure as failure:
            self._requests[failure.outcome] += 1
            status, answer = failure.status, failure.answer(campaign)
        if is_ruby(headers):
            answer = for_ruby(answer)
        await _respond(send, status, encode(answer), *EXPLAINING_HEADERS.get(status, []))

    async def _evaluate_all(self, question: Question, known_tags: bytes, send: Send) -> None:
        flags = []
        turn_ends = perf_counter() + TURN_SECONDS
        for answer in evaluate_each(self._client, question):
            flags.append(answer)
            if perf_counter() >= turn_ends:
                await asyncio.sleep(0)
                turn_ends = perf_counter() + TURN_SECONDS
        self._requests["bulk"] += 1
        body = encode({"flags": flags})
        if question.key is None:  # Each draw is new, so none may be kept.
            return await _respond(send, 200, body, (b"cache-control", b"no-store"))
        tag = f'"{xxh3_128_hexdigest(body)}"'.encode()
        if tag not in known_tags:
            return await _respond(send, 200, body, (b"etag", tag))
        await send({"type": "http.response.start", "status": 304, "headers": [(b"etag", tag)]})
        await send({"type": "http.response.body"})

    async def _operate(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == DOCUMENT_PATH:
            return await Response(self._document, media_type="application/json")(scope, receive, send)
        match scope["path"]:
            case "/metrics":
                return await self._metrics(scope, receive, send)
            case "/healthz":
                status, text = 200, "ok"
            case "/readyz":
                status, text = (200, "ready") if self._client.ready else (503, "not ready")
            case _:
                status, text = 404, f"See {DOCUMENT_PATH}, POST {ONE_FLAG}CAMPAIGN, /metrics, /healthz and /readyz."
        await PlainTextResponse(f"{text}\n", status)(scope, receive, send)


async def _read_question(headers: dict[bytes, bytes], receive: Receive) -> Question:
    try:
        return read_question(await read_body(headers, receive, MAX_BODY_BYTES))
    except ApiError as error:
        code = "PARSE_ERROR" if error.status == 400 else "GENERAL"
        raise Failure(error.status, code, error.code, error.message) from None


async def _respond(send: Send, status: int, body: bytes, *more: HttpHeader) -> None:
    headers = [JSON, (b"content-length", b"%d" % len(body)), *more]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def open_client(settings: Settings) -> Chooser:
    return Chooser(topic=settings.topic("recommendations"), **vars(settings.connection()))


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    server.exit_on_signals()
    token = read_token(settings)
    with (
        server.listen(settings.http_host, settings.serve_http_port, token) as listener,
        open_client(settings) as client,
        closing(Api(client, settings)) as api,
    ):
        log.info("Serving decisions at %s%s and %sCAMPAIGN", server.url_of(listener), DECISIONS, ONE_FLAG)
        server.run(Decisions(client, api, token), listener)
