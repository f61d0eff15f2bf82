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
FOREIGN_PAGE = Refusal(403, "A web page of another origin may not use this server.")
READ_ONLY = Refusal(403, "Nothing can be changed here, since `adbandit ui` was started without admin_token.")
NO_ADMIN_TOKEN = Refusal(401, "A change needs admin_token, as `Authorization: Bearer TOKEN`.")
ONLY_READS = Refusal(403, "That login only reads. A change needs admin_token, as `Authorization: Bearer TOKEN`.")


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
    if _is_also(settings, token, "http_token"):
        raise AdbanditError(
            f"{name} is the same as http_token, so every ad server could read the results. "
            f"It needs a value of its own. {MAKE_A_TOKEN}"
        )
    return token


def read_admin_token(settings: Settings) -> str | None:
    token = read_token(settings, "admin_token")
    for other in ("http_token", "ui_token", "metrics_token"):
        if _is_also(settings, token, other):
            raise AdbanditError(
                f"admin_token is the same as {other}, so whoever has that could change the campaigns. "
                f"It needs a value of its own. {MAKE_A_TOKEN}"
            )
    return token


def _is_also(settings: Settings, token: str | None, other_setting: str) -> bool:
    with suppress(AdbanditError):  # The other's file need not be on this machine.
        return token is not None and token == settings.secret(other_setting)
    return False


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


class AdminGate:
    """Before `adbandit ui`. The results token reads, and only the admin token changes anything.

    That one counts only as a bearer token, which a browser never sends by itself, as it does a saved login.
    """

    def __init__(self, results_token: str | None, admin_token: str | None, open_paths: Collection[str]) -> None:
        self._readers, self._has_results_token = Gate(results_token, open_paths, basic=True), bool(results_token)
        self._admin_token = admin_token.encode() if admin_token else None

    def page_refusal(self, path: str, headers: dict[bytes, bytes]) -> Refusal | None:
        return None if self._is_admin(headers) else self._readers.refusal(path, headers)

    def api_refusal(self, headers: dict[bytes, bytes], is_reading: bool) -> Refusal | None:
        if _is_from_foreign_page(headers):
            return FOREIGN_PAGE
        if self._is_admin(headers):
            return None
        as_reader = self._readers.refusal("", headers)
        if is_reading:
            return as_reader
        if self._admin_token is None:
            return READ_ONLY
        return ONLY_READS if self._has_results_token and not as_reader else NO_ADMIN_TOKEN

    def _is_admin(self, headers: dict[bytes, bytes]) -> bool:
        scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
        if self._admin_token is None or scheme.lower() != b"bearer":
            return False
        return compare_digest(bearer.strip(), self._admin_token)


def _is_from_foreign_page(headers: dict[bytes, bytes]) -> bool:
    """Browsers set these headers, and a page cannot. Programs send neither."""
    if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
        return True
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != headers.get(b"host", b"localhost").lower()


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
