"""The worker's HTTP port. It is built on the standard library, so that a worker needs no extra."""

import socket
import sys
import threading
from contextlib import suppress
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import WSGIEnvironment

from adbandit._errors import AdbanditError
from consumer.ports.access import Gate, is_loopback
from consumer.ports.limits import REQUEST_SECONDS

GATE_HEADERS = {b"host": "HTTP_HOST", b"authorization": "HTTP_AUTHORIZATION", b"x-api-key": "HTTP_X_API_KEY"}


class _Handler(WSGIRequestHandler):
    """Answers one request. It reads no body, and closes the connection after the answer."""

    timeout = 30  # For each read or write. A caller who drips bytes never meets it.

    def handle(self) -> None:
        self._deadline = threading.Timer(REQUEST_SECONDS, self._hang_up)
        self._deadline.daemon = True
        self._deadline.start()
        try:
            super().handle()
        finally:
            self._deadline.cancel()

    def parse_request(self) -> bool:
        understood = super().parse_request()
        in_time = not self._deadline.finished.is_set()
        self._deadline.cancel()
        return understood and in_time

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _hang_up(self) -> None:
        self._deadline.finished.set()
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class Port(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN  # With the default of 5, a burst of callers would wait or be lost.

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._host = host
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise AdbanditError(f"Cannot listen on {host}:{port}: {error.strerror}. Set --http-port.") from error

    def gate(self, token: str | None) -> Gate:
        if is_loopback(str(self.server_address[0])):
            return Gate(token)
        return Gate(token, network_names=[self._host, self.server_name, socket.gethostname(), socket.getfqdn()])

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A broken connection is not logged, since callers could flood the log."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def headers_of(environ: WSGIEnvironment) -> dict[bytes, bytes]:
    """In the form that a gate reads."""
    return {name: environ[key].encode("latin-1") for name, key in GATE_HEADERS.items() if key in environ}
