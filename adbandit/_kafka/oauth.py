"""Tokens for SASL OAUTHBEARER, by the client-credentials flow (RFC 6749, section 4.4)."""

import base64
import json
import re
import ssl
import time
from contextlib import suppress
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from adbandit._errors import AdbanditError, Denied, Unavailable

ASSUMED_SECONDS = 300  # The life of a token that does not state one.
RENEW_AT = 0.75  # Of a token's life. librdkafka asks again at 0.8, and must then get a new one.
TIMEOUT_SECONDS = 5
MAX_ANSWER_BYTES = 1 << 20


class Token(NamedTuple):
    value: str
    expires: float  # Unix seconds


class ClientCredentials:
    """Keeps one token for all connections. While the server is down, the token serves until it expires."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None, tls: ssl.SSLContext) -> None:
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._url, self._form, self._tls = url, urlencode(form).encode(), tls
        # Section 2.3.1 has both form-encoded. Some servers do not decode them, and Kafka's own client suits those.
        encoded = _basic(quote(client_id, safe=""), quote(secret, safe=""))
        as_written = _basic(client_id, secret)
        self._login = encoded
        self._other_login = None if as_written == encoded else as_written
        self._token, self._renew_at = Token("", 0), 0.0

    def __call__(self) -> Token:
        if (now := time.time()) >= self._renew_at:
            try:
                self._token = self._fetch()
            except AdbanditError:
                if now >= self._token.expires:
                    raise
            self._renew_at = now + RENEW_AT * (self._token.expires - now)
        return self._token

    def _fetch(self) -> Token:
        login, other_login = self._login, self._other_login
        try:
            return self._request(login)
        except Denied:
            if other_login:
                with suppress(AdbanditError):  # The first refusal is the one to report.
                    token = self._request(other_login)
                    self._login, self._other_login = other_login, login
                    return token
            raise

    def _request(self, login: str) -> Token:
        request = Request(self._url, self._form, {"Accept": "application/json"})
        request.add_unredirected_header("Authorization", login)
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._tls) as response:
                body = response.read(MAX_ANSWER_BYTES)
        except HTTPError as error:
            with error:
                raise _refusal(error) from None
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", type(error).__name__)
            if isinstance(reason, ssl.SSLCertVerificationError):
                raise Denied("The TLS certificate of oauth_token_url is not trusted. Check oauth_ca_file.") from None
            raise Unavailable(f"Cannot reach oauth_token_url: {reason}.") from None
        with suppress(ValueError, TypeError, KeyError):
            answer = json.loads(body)
            if isinstance(value := answer["access_token"], str):
                return Token(value, time.time() + float(answer.get("expires_in") or ASSUMED_SECONDS))
        raise AdbanditError("oauth_token_url answered without an access_token. Check that it is the token endpoint.")


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _refusal(error: HTTPError) -> AdbanditError:
    """Quotes only the standard error code, since a server's own words may repeat the secret."""
    if error.code >= 500 or error.code in (408, 429):
        return Unavailable(f"oauth_token_url answered with HTTP {error.code}.")
    code = re.search(rb'"((?:invalid|unauthorized|unsupported)_[a-z_]+)"', error.read(MAX_ANSWER_BYTES))
    return Denied(
        f"oauth_token_url gave no token (HTTP {error.code}{f', {code[1].decode()}' if code else ''}). "
        "Check the URL, oauth_client_id, oauth_client_secret and oauth_scope."
    )
