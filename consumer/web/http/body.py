"""Reads a request's body in full, or refuses it."""

from starlette.types import Receive

from consumer.web.http.errors import ApiError


async def read_body(headers: dict[bytes, bytes], receive: Receive, max_bytes: int) -> bytes:
    """A stated length past the limit is refused unread, and a chunked body as soon as it gets there."""
    pieces, size, stated = [], 0, int(headers.get(b"content-length", 0))
    while stated <= max_bytes and size <= max_bytes:
        message = await receive()
        pieces.append(message.get("body", b""))
        size += len(pieces[-1])
        if not message.get("more_body") and size <= max_bytes:
            # A lost body must not pass for an empty one, which allows every ad or pauses a whole campaign.
            # parsers.py says how it gets lost.
            lost = not size and b"upgrade" in headers and (stated or b"transfer-encoding" in headers)
            if lost or message["type"] == "http.disconnect":
                raise ApiError(400, "invalid", "The body was lost. Send it without an Upgrade header.")
            return b"".join(pieces)
    raise ApiError(413, "too_large", f"The body is over the limit of {max_bytes:,} bytes.")
