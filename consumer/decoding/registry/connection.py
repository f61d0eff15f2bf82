"""Reaches the registry through Confluent's client, with TLS and a login, and words what goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from authlib.integrations.httpx_client import OAuth2Client
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

from adbandit._errors import AdbanditError, CannotDecodeYet
from adbandit._kafka.tls import as_kafka_clients_verify
from consumer.config.settings import Settings
from consumer.decoding.outages import outage

TIMEOUT_SECONDS = 3
NOT_A_REGISTRY = "What answers at schema_registry_url is not a schema registry ({}). Check the URL's port and path."


class RegistryConnection:
    def __init__(self, settings: Settings) -> None:
        try:
            client = SchemaRegistryClient(_configuration(settings))
        except OSError as error:
            raise AdbanditError(
                f"Cannot load schema_registry_ca_file, schema_registry_cert_file or schema_registry_key_file "
                f"({error.strerror}). They must be PEM files, and an encrypted key needs schema_registry_key_password."
            ) from None
        # The public methods cannot ask for the highest id, and drop the subject from an answer.
        self._rest = client._rest_client
        as_kafka_clients_verify(self._rest.verify)  # The library has no option for this.

    def get(self, path: str, **query: str) -> Any:
        """The answer's JSON, or SchemaRegistryError."""
        return self._rest.get(path, query)


class OAuthLogin:
    """The client-credentials flow. Confluent's own fails on a token that does not state its life as a number."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client = OAuth2Client(
            settings.schema_registry_oauth_client_id,
            settings.secret("schema_registry_oauth_client_secret"),
            scope=settings.schema_registry_oauth_scope,
            encode_client_credentials=True,  # RFC 6749, section 2.3.1.
            timeout=TIMEOUT_SECONDS,
        )

    def fields(self, _: object) -> dict[str, str]:
        try:
            token = self._token()
        except Exception as error:
            raise OAuthTokenError("No token") from error
        return {
            "bearer.auth.token": token,
            "bearer.auth.logical.cluster": self._settings.schema_registry_oauth_logical_cluster or "",
            "bearer.auth.identity.pool.id": self._settings.schema_registry_oauth_identity_pool or "",
        }

    def _token(self) -> str:
        token = self._client.token
        if not token or not token.get("expires_at") or token.is_expired():
            url = self._settings.schema_registry_oauth_token_url
            token = self._client.fetch_token(url, grant_type="client_credentials")
        return token["access_token"]


@contextmanager
def waiting_on_failure() -> Iterator[None]:
    """Messages name neither the URL nor what the server said, since either may hold a secret."""
    try:
        yield
    except CannotDecodeYet:
        raise
    except Exception as error:
        cause = outage(error)
        if cause:
            refused = cause in ("HTTP 401", "HTTP 403") or isinstance(error, OAuthTokenError)
            advice = "the schema_registry_* credentials" if refused else "that it is up, and schema_registry_url"
            raise CannotDecodeYet(f"The schema registry failed ({cause}). Check {advice}.") from None
        cause = f"HTTP {error.http_status_code}" if isinstance(error, SchemaRegistryError) else type(error).__name__
        raise CannotDecodeYet(NOT_A_REGISTRY.format(cause)) from None


def _configuration(settings: Settings) -> dict[str, Any]:
    """The library gets URLs without their credentials, because its HTTP client logs them."""
    urls = [urlsplit(url.strip()) for url in (settings.secret("schema_registry_url") or "").split(",")]
    logins = [f"{unquote(url.username)}:{unquote(url.password or '')}" for url in urls if url.username]
    password = settings.secret("schema_registry_password")
    if settings.schema_registry_username:
        logins = [f"{settings.schema_registry_username}:{password or ''}"]
    options: dict[str, Any] = {
        "url": ",".join(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl() for url in urls),
        "timeout": TIMEOUT_SECONDS,
        "max.retries": 0,
        "basic.auth.user.info": logins[0] if logins else None,
        "ssl.ca.location": settings.schema_registry_ca_file and str(settings.schema_registry_ca_file),
    }
    if settings.schema_registry_cert_file:
        options |= {
            "ssl.certificate.location": str(settings.schema_registry_cert_file),
            "ssl.key.location": settings.schema_registry_key_file and str(settings.schema_registry_key_file),
            "ssl.key.password": settings.secret("schema_registry_key_password") or "",  # Or OpenSSL would prompt.
        }
    if settings.schema_registry_oauth_token_url:
        options |= {
            "bearer.auth.credentials.source": "CUSTOM",
            "bearer.auth.custom.provider.function": OAuthLogin(settings).fields,
            "bearer.auth.custom.provider.config": {},
        }
    return {name: value for name, value in options.items() if value is not None}
