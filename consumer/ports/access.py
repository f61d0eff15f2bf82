"""Who may ask: anyone on this machine, or else whoever has the token."""

import re
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple

from adbandit._errors import AdbanditError
from consumer.config.settings import Settings

SHORTEST_TOKEN = 16
MAKE_A_TOKEN = "Make one with `openssl rand -hex 32`."
HOST_HEADER = re.compile(rb"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::\d*)?")
PRIVATE_DOMAINS = (".local", ".internal", ".svc")  # Nobody can register a name in these.


class Refusal(NamedTuple):
    status: int
    text: str


NO_TOKEN = Refusal(401, "Send this server's token as `Authorization: Bearer TOKEN` or `X-API-Key: TOKEN`.")
FOREIGN_HOST = Refusal(403, "Without a token, this server answers only as localhost or a loopback address.")
PUBLIC_HOST = Refusal(403, "Without a token, this server answers only to its address or its own name.")


def read_token(settings: Settings, name: str = "http_token") -> str | None:
    token = settings.secret(name)
    if token is not None and not (len(token) >= SHORTEST_TOKEN and re.fullmatch("[!-~]+", token)):
        raise AdbanditError(
            f"{name} must be at least {SHORTEST_TOKEN} ASCII characters, without spaces. {MAKE_A_TOKEN}"
        )
    return token


def read_results_token(settings: Settings, name: str) -> str | None:
    """A token that guards results, which the ad servers must not be able to read."""
    token = read_token(settings, name)
    ad_servers_token = None
    with suppress(AdbanditError):  # Its file need not be on this machine.
        ad_servers_token = settings.secret("http_token")
    if token is not None and token == ad_servers_token:
        raise AdbanditError(
            f"{name} is the same as http_token, so every ad server could read the results. "
            f"It needs a value of its own. {MAKE_A_TOKEN}"
        )
    return token


class Gate:
    """Without a token it checks the Host header, since a web page can point its own name at any address."""

    def __init__(
        self,
        token: str | None,
        open_paths: Collection[str] = (),
        basic: bool = False,
        network_names: Collection[str] = (),
    ) -> None:
        """With `basic`, the token may also come as a browser's password, under any user name.

        `network_names` are those of a server that other machines reach without a token. It also answers to any
        address, and to any name that cannot be a stranger's.
        """
        self._basic = basic
        self._token, self._open_paths = token.encode() if token else None, open_paths
        self._network_names = {name.lower() for name in network_names}

    def refusal(self, path: str, headers: dict[bytes, bytes]) -> Refusal | None:
        if self._token is None:
            return self._host_refusal(headers.get(b"host", b"localhost"))
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and compare_digest(bearer.strip(), self._token):
            return None
        if self._basic and scheme.lower() == b"basic" and compare_digest(_password(bearer), self._token):
            return None
        if compare_digest(headers.get(b"x-api-key", b""), self._token) or path in self._open_paths:
            return None
        return NO_TOKEN

    def _host_refusal(self, header: bytes) -> Refusal | None:
        if _names_this_machine(header):
            return None
        if not self._network_names:
            return FOREIGN_HOST
        host = _host_in(header)
        if host.removesuffix(".") in self._network_names or _cannot_be_registered(host):
            return None
        return PUBLIC_HOST


def is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


def _password(login: bytes) -> bytes:
    try:
        return b64decode(login).partition(b":")[2]
    except ValueError:
        return b""


@lru_cache(maxsize=16)
def _names_this_machine(header: bytes) -> bool:
    host = _host_in(header)
    return host == "localhost" or is_loopback(host)


def _host_in(header: bytes) -> str:
    """Without its port. Empty if the header is malformed."""
    found = HOST_HEADER.fullmatch(header)
    if not found:
        return ""
    return (found["ipv6"] or found["name"]).decode("latin-1").lower()


def _cannot_be_registered(host: str) -> bool:
    """True of an address, a name without a domain, and a name in a private domain."""
    with suppress(ValueError):
        ip_address(host)
        return True
    has_no_domain = bool(host) and "." not in host
    return has_no_domain or host.removesuffix(".").endswith(PRIVATE_DOMAINS)
