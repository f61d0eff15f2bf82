"""Holds each connection to the limits. uvicorn itself closes only one that is silent after an answer."""

import asyncio
from http import HTTPStatus

from msgspec.json import encode

from consumer.ports.limits import ANSWER_SECONDS, IDLE_SECONDS, MAX_BODY_PIECES, MAX_HEAD_BYTES, REQUEST_SECONDS

TOO_SLOW = f"The request did not arrive in full within {REQUEST_SECONDS} s."
HEAD_TOO_LARGE = f"The request's headers and framing are over the limit of {MAX_HEAD_BYTES:,} bytes."
TOO_MANY_PIECES = f"The body came in over {MAX_BODY_PIECES:,} pieces. Send larger chunks."


class Allowance:
    """The time and the bytes that a connection has left. Its parser reports what arrives.

    A request only moves the deadline, since setting a timer costs more. The one timer never sleeps for longer than
    the shortest deadline, so it misses none.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._now = self._loop.time
        self.refused = False
        self._in_request = False
        self._head_bytes = 0
        self._body_pieces = 0
        self._deadline = self._now() + IDLE_SECONDS
        self._timer = self._loop.call_later(REQUEST_SECONDS, self._check_deadline)

    def received(self, size: int) -> None:
        """Any byte starts a request, even an empty line. It counts as head until it turns out to be body."""
        self._head_bytes += size
        if not self._in_request:
            self._in_request = True
            self._deadline = self._now() + REQUEST_SECONDS

    def count_again(self) -> None:
        """Everything received so far is about to be reported once more."""
        self._head_bytes = 0

    def found_body(self, size: int) -> None:
        self._head_bytes -= size
        self._body_pieces += 1
        if self._body_pieces > MAX_BODY_PIECES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_MANY_PIECES)

    def request_ended(self) -> None:
        self._in_request = False
        self._head_bytes = 0
        self._body_pieces = 0
        self._deadline = self._now() + ANSWER_SECONDS + IDLE_SECONDS

    def check_head(self) -> None:
        """To be called once everything received has been parsed."""
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, HEAD_TOO_LARGE)

    def connection_lost(self) -> None:
        self._timer.cancel()

    def _check_deadline(self) -> None:
        if self._now() >= self._deadline:
            if not self._in_request or self._transport.is_closing():
                self._transport.abort()  # Closing would wait for ever for a caller who does not read.
                return
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, TOO_SLOW)
        seconds_left = self._deadline - self._now()
        self._timer = self._loop.call_later(min(seconds_left, REQUEST_SECONDS), self._check_deadline)

    def _refuse(self, status: HTTPStatus, cause: str) -> None:
        self.refused = True
        self._deadline = self._now() + REQUEST_SECONDS
        if self._transport.is_closing():
            return
        # The route is not known here, so the body has the form of a /v1 error as well as OFREP's.
        code = "too_slow" if status == HTTPStatus.REQUEST_TIMEOUT else "too_large"
        body = encode({"error": code, "message": cause, "errorCode": "GENERAL", "errorDetails": cause})
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self._transport.write(head.encode() + body)
        self._transport.close()
