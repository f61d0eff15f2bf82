"""The /v1 routes of `adbandit serve`: who may call them, their OpenAPI document, and the count of their outcomes."""

from msgspec.json import encode
from starlette.types import Receive, Scope

from adbandit import Client
from consumer.config.settings import Settings
from consumer.ports.access import Refusal
from consumer.web.decisions.choosing import Choosing
from consumer.web.decisions.events import Events
from consumer.web.decisions.messages import MAX_EVENTS, Decision, DecisionRequest, EventBatch, Receipt
from consumer.web.decisions.ofrep import MAX_BODY_BYTES
from consumer.web.http.body import read_body
from consumer.web.http.errors import ApiError
from consumer.web.http.openapi import Operation, document

PREFIX, DECISIONS, EVENTS = "/v1/", "/v1/decisions", "/v1/events"
MAX_BATCH_BYTES = 4 << 20
REFUSALS = ("invalid", "too_large", "denied", "not_set_up")
OUTCOMES = {
    DECISIONS: ("ad", "default", "unknown_campaign", "not_ready", *REFUSALS),
    EVENTS: ("accepted", "unavailable", *REFUSALS),
}
SHARED_ERRORS = {
    400: "`invalid`: the body does not fit. Nothing was sent to Kafka.",
    401: "`denied`: the token is missing or wrong.",
    403: "`denied`: the request came from a web page, or to a foreign host name.",
    409: "`not_set_up`: with this server's settings or rights, the events would never count.",
    415: "`invalid`: the Content-Type is not application/json.",
}


def openapi_document(needs_token: bool) -> bytes:
    decisions = Operation(
        "decide",
        "POST",
        DECISIONS,
        "Draw the ads to show, and optionally record their impressions.",
        answers={200: Decision},
        errors=SHARED_ERRORS
        | {
            413: f"`too_large`: the body is over {MAX_BODY_BYTES:,} bytes.",
            503: "`not_ready`: the recommendations have not been read yet.",
        },
        body=DecisionRequest,
        needs_token=needs_token,
    )
    events = Operation(
        "sendEvents",
        "POST",
        EVENTS,
        "Send impressions, clicks and conversions. Success means that Kafka has them all.",
        answers={200: Receipt},
        errors=SHARED_ERRORS
        | {
            413: f"`too_large`: the batch is over {MAX_BATCH_BYTES:,} bytes or {MAX_EVENTS:,} events.",
            503: "`unavailable`: Kafka has not confirmed the batch. Send it again.",
        },
        body=EventBatch,
        needs_token=needs_token,
    )
    return encode(document("adbandit serve", "Decisions and events, for callers on a server.", [decisions, events]))


class Api:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.choosing, self.events = Choosing(client, settings), Events(settings)
        self.requests = {path: dict.fromkeys(outcomes, 0) for path, outcomes in OUTCOMES.items()}

    async def answer(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, refusal: Refusal | None
    ) -> tuple[int, bytes]:
        """`refusal` is what the server's gate says to the request."""
        path = scope["path"]
        answer: Decision | Receipt
        try:
            if refusal:
                raise ApiError(refusal.status, "denied", refusal.text)
            _require_a_call(path, scope["method"], headers)
            if path == DECISIONS:
                answer = self.choosing.decide(await read_body(headers, receive, MAX_BODY_BYTES))
                outcome = "ad" if answer.choices else answer.reason or "default"
            else:
                answer = await self.events.take(await read_body(headers, receive, MAX_BATCH_BYTES))
                outcome = "accepted"
        except ApiError as error:
            if path in self.requests:
                self.requests[path][error.code] += 1
            return error.status, error.body
        self.requests[path][outcome] += 1
        return 200, encode(answer)

    def close(self) -> None:
        self.choosing.close()
        self.events.close()


def _require_a_call(path: str, method: str, headers: dict[bytes, bytes]) -> None:
    """A browser names a page's origin in every POST. It also sends no JSON to another origin without our consent."""
    if path not in OUTCOMES:
        raise ApiError(404, "not_found", f"See POST {DECISIONS} and {EVENTS}. `adbandit ui` serves /v1/campaigns.")
    if b"origin" in headers:
        raise ApiError(403, "denied", "Web pages may not call this. Call it from your server, with no Origin header.")
    if method != "POST":
        raise ApiError(405, "invalid", f"{path} takes a POST.")
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
        raise ApiError(415, "invalid", "Send the header `Content-Type: application/json`.")
