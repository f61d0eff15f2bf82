"""Picks the HTTP parser for each connection, and has it report to the connection's allowance.

httptools is the fast one, but it drops the body of a request that offers an upgrade. Java's HttpClient offers one to
HTTP/2 with every request, so such connections get h11, which declines the offer and reads on.
"""

import asyncio
from typing import Any, cast

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from consumer.ports.limits import MAX_HEAD_BYTES
from consumer.web.http.allowance import Allowance
from consumer.web.http.joined_writes import JoinedWrites

END_OF_HEAD = b"\r\n\r\n"


class ByFirstRequest(asyncio.Protocol):
    def __init__(self, **options: Any) -> None:
        self._options = options
        self._received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, JoinedWrites(cast(asyncio.Transport, transport)))
        self._allowance = Allowance(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._allowance.connection_lost()

    def data_received(self, data: bytes) -> None:
        searched = max(0, len(self._received) - len(END_OF_HEAD))
        self._received += data
        head_size = self._received.find(END_OF_HEAD, searched)
        if head_size < 0:
            self._allowance.received(len(data))
            self._allowance.check_head()
            return
        offers_upgrade = b"\r\nupgrade:" in self._received[:head_size].lower()
        parser = (_DecliningParser if offers_upgrade else _FastParser)(self._allowance, **self._options)
        self._transport.set_protocol(parser)
        parser.connection_made(self._transport)
        self._allowance.count_again()
        parser.data_received(bytes(self._received))


class _FastParser(HttpToolsProtocol):
    """Every call here shows in the requests a second, so it makes few, and none through `super()`."""

    __slots__ = ("_allowance", "_ended")  # In the instance's dict, two more names would slow every look-up there.

    def __init__(self, allowance: Allowance, **options: Any) -> None:
        HttpToolsProtocol.__init__(self, **options)
        self._allowance = allowance
        self._ended: object = None  # The scope of the last request that ended in the current read.

    def connection_lost(self, exc: Exception | None) -> None:
        self._allowance.connection_lost()
        HttpToolsProtocol.connection_lost(self, exc)

    def data_received(self, data: bytes) -> None:
        self._ended = None
        HttpToolsProtocol.data_received(self, data)
        if self._ended is None:
            self._allowance.received(len(data))
            self._allowance.check_head()
        elif self._ended is not self.scope:  # The next request has begun in the same read.
            self._allowance.received(0)

    def on_body(self, body: bytes) -> None:
        self._allowance.found_body(len(body))
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self._ended = self.scope
        self._allowance.request_ended()
        HttpToolsProtocol.on_message_complete(self)


class _DecliningParser(H11Protocol):
    def __init__(self, allowance: Allowance, **options: Any) -> None:
        super().__init__(**options)
        self._allowance = allowance
        self.conn = _ReportingConnection(allowance)

    def connection_lost(self, exc: Exception | None) -> None:
        self._allowance.connection_lost()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._allowance.received(len(data))
        super().data_received(data)
        self._allowance.check_head()


class _ReportingConnection(h11.Connection):
    def __init__(self, allowance: Allowance) -> None:
        super().__init__(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._allowance = allowance

    def next_event(self) -> h11.Event | type[h11.NEED_DATA] | type[h11.PAUSED]:
        if self._allowance.refused:
            return h11.NEED_DATA
        event = super().next_event()
        if isinstance(event, h11.Data):
            self._allowance.found_body(len(event.data))
        elif isinstance(event, h11.EndOfMessage):
            self._allowance.request_ended()
            next_request, _ = self.trailing_data
            if next_request:
                self._allowance.received(0)
        return event
