"""The requests and answers of OFREP, OpenFeature's remote evaluation protocol. docs/http.md describes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from adbandit import Choice, Client

Evaluation = dict[str, Any]
ALL_FLAGS = "/ofrep/v1/evaluate/flags"
ONE_FLAG = f"{ALL_FLAGS}/"
ID_TYPES = frozenset({str, int})
# A bulk evaluation hashes the key and copies the attributes once for each campaign.
MAX_KEY_LENGTH = 4096
MAX_ATTRIBUTES = 1000
MAX_BODY_BYTES = 256 * 1024
NOT_READY = "The server has not read the recommendations from Kafka yet."


class Failure(Exception):
    """A request that gets no evaluation. `outcome` is its label in the metrics."""

    def __init__(self, status: int, code: str, outcome: str, details: str) -> None:
        self.status, self.code, self.outcome, self.details = status, code, outcome, details

    def answer(self, campaign: str | None) -> Evaluation:
        key = {} if campaign is None else {"key": campaign}
        return key | {"errorCode": self.code, "errorDetails": self.details}


class Question(NamedTuple):
    key: str | None
    eligible: Sequence[str | int] | None
    attributes: dict[str, Any]  # The rest of the evaluation context.


class _Request(msgspec.Struct):
    context: Any = None


_decode = msgspec.json.Decoder(_Request).decode


def read_question(body: bytes) -> Question:
    try:
        context = _decode(body).context if body else None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Failure(400, "PARSE_ERROR", "invalid", f"The body must be a JSON object: {error}.") from None
    if context is None:
        context = {}
    elif type(context) is not dict:
        raise _invalid("context must be an object.")
    key = context.pop("targetingKey", None)
    if key is not None:
        if type(key) not in ID_TYPES:
            raise _invalid("targetingKey must be text or an integer.")
        key = str(key)
        if len(key) > MAX_KEY_LENGTH:
            raise _invalid(f"targetingKey is over the limit of {MAX_KEY_LENGTH:,} characters.")
    eligible = None
    if "eligible" in context:
        # Go writes an empty slice as null, so null must not stand for every ad.
        eligible = context.pop("eligible")
        if type(eligible) is not list or not ID_TYPES.issuperset(map(type, eligible)):
            raise _invalid("eligible must be a list of ads, each text or an integer. Leave it out to allow every ad.")
    if len(context) > MAX_ATTRIBUTES:
        raise _invalid(f"context is over the limit of {MAX_ATTRIBUTES:,} attributes.")
    return Question(key or None, eligible, context)


def draw(client: Client, campaign: str, question: Question) -> Choice | None:
    return client.choose(campaign, question.key, question.eligible, question.attributes)


def require_ready(client: Client) -> None:
    """Until then, the client knows no campaign, and each would be reported as not found."""
    if not client.ready:
        raise Failure(500, "GENERAL", "not_ready", NOT_READY)


def evaluate(client: Client, campaign: str, question: Question) -> Evaluation:
    if choice := draw(client, campaign, question):
        metadata: Evaluation = {"probability": choice.probability, "holdout": choice.holdout}
        if visitor := choice.visitor:
            metadata["visitor"] = visitor
        return {"key": campaign, "value": choice.ad, "reason": "SPLIT", "variant": choice.ad, "metadata": metadata}
    if client.age_seconds(campaign) is None:
        raise _not_found(client, campaign)
    # No value means the caller's default. Go's provider also needs this reason, and Python's needs a variant.
    return {"key": campaign, "reason": "DISABLED", "variant": ""}


def _not_found(client: Client, campaign: str) -> Failure:
    details = f"No worker has published a campaign {campaign!r}."
    if client.age_seconds(unquote(campaign)) is not None:
        details += " The name seems to be encoded twice. If your provider encodes it, pass it as it is."
    return Failure(404, "FLAG_NOT_FOUND", "unknown_campaign", details)


def _invalid(details: str) -> Failure:
    return Failure(400, "INVALID_CONTEXT", "invalid", details)
