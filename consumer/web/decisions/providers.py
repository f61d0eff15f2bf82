"""Where OpenFeature's providers differ from each other. docs/http.md tells their users what to do.

Ruby's provider form-encodes the flag key, so its `+` is a space. From the others a `+` is itself. Which is meant goes
by the caller, and never by which campaigns exist, since that could give one campaign's ad for another.
"""

from urllib.parse import unquote_plus

from adbandit import Client
from consumer.web.decisions.ofrep import ONE_FLAG, Evaluation, Failure

RUBY_HTTP_LIBRARY = b"Faraday "


def is_ruby(headers: dict[bytes, bytes]) -> bool:
    return headers.get(b"user-agent", b"").startswith(RUBY_HTTP_LIBRARY)


def campaign_with_plus(client: Client, literal: str, raw_path: bytes, headers: dict[bytes, bytes]) -> str:
    """The campaign that a path with a bare `+` names. `literal` is the name with each `+` left as it is."""
    spaced = unquote_plus(raw_path.decode("latin-1")).removeprefix(ONE_FLAG)
    if is_ruby(headers):
        return spaced
    if client.age_seconds(spaced) is not None:  # It may be Ruby's after all, under another User-Agent.
        details = f"This may mean {literal!r} or {spaced!r}. Send a plus as %2B, and a space as %20."
        raise Failure(400, "GENERAL", "invalid", details)
    return literal


def for_ruby(answer: Evaluation) -> Evaluation:
    """Its provider raises for an answer without `value`, and for an error without `error_code`."""
    if "errorCode" in answer:
        return answer | {"error_code": answer["errorCode"], "error_details": answer["errorDetails"]}
    return {"value": None} | answer
