"""Tokens for SASL OAUTHBEARER from the user's own function, such as one that calls AWS's signer for MSK."""

import logging
import math
import re
import time
import traceback
from collections.abc import Callable

from adbandit._errors import AdbanditError, Denied, Unavailable
from adbandit._kafka.oauth import ASSUMED_SECONDS, Token

log = logging.getLogger("adbandit")

LARGEST_SECONDS = 1e11  # A larger expiry is in milliseconds, as AWS's is.

Provider = Callable[[], str | tuple[str, float]]


class ProvidedTokens:
    """Asks the function each time. While it fails, its last token serves until it expires."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._last: Token | None = None

    def __call__(self) -> Token:
        try:
            self._last = _token_in(self._ask())
        except AdbanditError as error:
            if not self._last:
                raise
            if time.time() >= self._last.expires:
                raise Unavailable(str(error)) from None  # It has worked before, so it may well work again.
            log.warning("%s Using its last token meanwhile.", str(error))
        return self._last

    def _ask(self) -> object:
        try:
            return self._provider()
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = Unavailable if isinstance(error, ConnectionError | TimeoutError) else Denied
            raise kind(
                f"oauth_token_provider raised {type(error).__name__} at {place.filename}, line {place.lineno}. "
                "Call the function yourself to see the message, which may hold a secret."
            ) from None


def _token_in(answer: object) -> Token:
    match answer:
        case str(text):
            expires = time.time() + ASSUMED_SECONDS
        case (str(text), int(expiry) | float(expiry)) if math.isfinite(expiry):
            expires = expiry / 1000 if expiry > LARGEST_SECONDS else expiry
        case _:
            raise Denied(
                f"oauth_token_provider returned {type(answer).__name__}. "
                "It must return the token as text, or a pair of that text and the Unix time at which it expires."
            )
    value = text.strip()
    if not re.fullmatch("[!-~]+", value):
        raise Denied("oauth_token_provider returned a token that is empty, has spaces or is not ASCII.")
    if expires <= time.time():
        raise Denied("oauth_token_provider returned a token that has expired. Its expiry must be a Unix time.")
    return Token(value, expires)
