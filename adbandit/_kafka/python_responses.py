"""Receives kafka-python's responses with one copy of their bytes. It uses private names.

Its own way is to ask the socket for 4 KB at a time, and to copy a response seven times before it is decoded. For large
events, that costs more than parsing their JSON.
"""

import logging
import ssl
import struct
from typing import Any

from kafka import errors
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.parser import KafkaProtocol

log = logging.getLogger("kafka.net.transport")

SIZE = struct.Struct(">i")
NOTHING_YET = (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def receive_whole_responses(transport: Any) -> None:
    transport.__class__ = _TlsTransport if isinstance(transport, KafkaSSLTransport) else _Transport


class _Response:
    """It is filled from the socket, and then read as a file."""

    def __init__(self, size: int) -> None:
        self.view = memoryview(bytearray(size))
        self.filled = self._read = 0

    def read(self, size: int | None = None) -> bytes | memoryview:
        """The header is read in small pieces, and then all the rest."""
        if size is None:
            return self.view[self._read :]
        self._read += size
        return bytes(self.view[self._read - size : self._read])

    def tell(self) -> int:
        return self._read

    def seek(self, place: int) -> None:
        self._read = place


class _Parser(KafkaProtocol):  # type: ignore[misc]
    def receive_bytes(self, responses: list[_Response]) -> list[Any]:
        return list(map(self._process_response, responses))


class _Transport(KafkaTCPTransport):  # type: ignore[misc]
    _size: _Response | None = None  # The four bytes that come before each response.
    _response: _Response | None = None

    def _sock_recv(self) -> tuple[list[_Response], Exception | None]:
        """What it returns is handed to the parser."""
        parser, whole = self._protocol.parser, []
        parser.__class__ = _Parser
        try:
            while True:
                if not self._response:
                    self._size = self._size or _Response(SIZE.size)
                    [size], self._size = SIZE.unpack(self._fill(self._size).view), None
                    parser._validate_frame_size(size)
                    self._response = _Response(size)
                whole.append(self._fill(self._response))
                self._response = None
        except NOTHING_YET:
            return whole, None
        except OSError as error:
            log.warning("%s: %s", self, error)  # The cause of a failed start is looked for in this log.
            return [], errors.KafkaConnectionError(error)
        except errors.KafkaProtocolError as error:
            return [], error

    def _fill(self, response: _Response) -> _Response:
        while response.filled < len(response.view):
            if not (count := self._sock.recv_into(response.view[response.filled :])):
                raise ConnectionError("socket disconnected")
            response.filled += count
        return response


class _TlsTransport(_Transport, KafkaSSLTransport):  # type: ignore[misc]
    pass
