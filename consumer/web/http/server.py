"""Listens, and runs an ASGI app until it is told to stop."""

import signal
import socket
from typing import NoReturn

import uvicorn
from starlette.types import ASGIApp

from adbandit._errors import AdbanditError
from consumer.ports.access import MAKE_A_TOKEN, is_loopback
from consumer.ports.limits import IDLE_SECONDS
from consumer.web.http.parsers import ByFirstRequest

STOP_SECONDS = 5


def listen(host: str, port: int, token: str | None, setting: str = "http_token") -> socket.socket:
    """Goes by the address that `host` resolves to, and refuses before it binds."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
    except (OSError, UnicodeError) as error:
        raise AdbanditError(f"Cannot listen on {host!r}: it is not a known host. Set --http-host.") from error
    if token is None and not is_loopback(str(address[0])):
        raise AdbanditError(
            f"Other machines can reach {host}, so it needs a token in ADBANDIT_{setting.upper()} or {setting}_file. "
            f"{MAKE_A_TOKEN} Or pass --http-host 127.0.0.1."
        )
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).split(" (while")[0]
        raise AdbanditError(f"Cannot listen on {host}:{port}: {reason}. Set --http-host or --http-port.") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def exit_on_signals() -> None:
    """While `run` serves, uvicorn holds a signal back until the open requests are answered."""

    def stop(*_: object) -> NoReturn:
        raise SystemExit(0)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)


def run(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=ByFirstRequest,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",  # Its warnings are about single requests, so callers could flood the log.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    uvicorn.Server(config).run([listener])
