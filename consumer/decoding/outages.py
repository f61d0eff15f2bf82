"""Tells a service that has failed from a record that is bad, by the exception that a decoder raised."""

import errno
from collections.abc import Iterator

PASSING_STATUSES = {*range(300, 400), 401, 403, 407, 408, 429, *range(500, 600)}
NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL}

# Base classes by package and name, so that none of the packages need be installed. OSError is too wide: gzip and
# others raise it for bad bytes.
NETWORK_FAILURES = {
    "builtins": {"ConnectionError", "TimeoutError"},
    "socket": {"gaierror", "herror"},
    "ssl": {"SSLError"},
    "http": {"BadStatusLine", "IncompleteRead"},
    "urllib": {"URLError"},
    "urllib3": {"MaxRetryError", "ProtocolError", "ProxyError", "SSLError", "TimeoutError"},
    "requests": {"ChunkedEncodingError", "ConnectionError", "RetryError", "Timeout"},
    "httpx": {"TransportError"},
    "httpx2": {"TransportError"},
    "confluent_kafka": {"OAuthTokenError"},
    "adbandit": {"CannotDecodeYet"},
}


def outage(error: BaseException) -> str | None:
    """What failed, or None if the record is to blame. It quotes no message, since one may hold a secret or a record."""
    failures: list[str] = []
    for each in _chain(error):
        if (status := _http_status(each)) is not None:
            return f"HTTP {status}" if status in PASSING_STATUSES else None
        if _is_network_failure(each):
            failures.append(type(each).__name__)
    return ", from ".join(dict.fromkeys(failures)) or None


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The exceptions that a traceback would show."""
    queue, seen = [error], set()
    for each in queue:
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            if (cause := each.__cause__ if each.__suppress_context__ else each.__context__) is not None:
                queue.append(cause)
            if isinstance(each, BaseExceptionGroup):
                queue += each.exceptions


def _http_status(error: BaseException) -> int | None:
    """Where SchemaRegistryError, urllib, and requests and httpx keep it."""
    for holder, name in (
        (error, "http_status_code"),
        (error, "status"),
        (_attribute(error, "response"), "status_code"),
    ):
        if isinstance(status := _attribute(holder, name), int) and 300 <= status < 600:
            return status
    return None


def _attribute(holder: object, name: str) -> object:
    try:
        return getattr(holder, name)
    except Exception:  # A decoder's exception may have any kind of property.
        return None


def _is_network_failure(error: BaseException) -> bool:
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno in NO_ROUTE:
        return True
    return any(base.__name__ in NETWORK_FAILURES.get(base.__module__.split(".")[0], ()) for base in type(error).__mro__)
