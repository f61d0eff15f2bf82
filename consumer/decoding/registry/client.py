"""Fetches a schema, with those it refers to, through Confluent's client."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from adbandit._errors import AdbanditError, CannotDecodeYet
from adbandit._kafka.tls import as_kafka_clients_verify
from consumer.config.settings import Settings
from consumer.decoding.outages import PASSING_STATUSES, outage
from consumer.decoding.registry.avro import avro_reader
from consumer.decoding.registry.descriptors import BadSchema
from consumer.decoding.registry.protobuf import ProtobufReader
from consumer.decoding.registry.wire import Reader, SchemaId, number

TIMEOUT_SECONDS = 3
NOT_FOUND_CODES = {40401, 40402, 40403}  # A registry's own codes for a missing subject, version and schema.
NOT_A_REGISTRY = "What answers at schema_registry_url is not a schema registry ({}). Check the URL's port and path."


class RegistryClient:
    def __init__(self, settings: Settings, names: Set[str]) -> None:
        """`names` are the fields that some path goes through. More may be added to them later."""
        self._names = names
        never_zero = [*(format.timestamp for format in settings.inputs.values()), *settings.conversions.conversion_id]
        self._never_zero = {path.split(".")[-1] for path in never_zero}
        try:
            self._client = SchemaRegistryClient(_configuration(settings))
        except OSError as error:
            raise AdbanditError(
                f"Cannot load schema_registry_ca_file, schema_registry_cert_file or schema_registry_key_file "
                f"({error.strerror}). They must be PEM files, and an encrypted key needs schema_registry_key_password."
            ) from None
        as_kafka_clients_verify(self._client._rest_client.verify)  # The library has no option for this.

    def fetch(self, id: SchemaId) -> Reader | None:
        """None only on the word of a registry that it has no such schema."""
        references: dict[str, str] = {}
        with _waiting_on_failure():
            try:
                schema = self._schema(id)
                if schema.schema_type != "JSON":
                    self._follow(schema, references, set())
            except SchemaRegistryError as error:
                if error.http_status_code in PASSING_STATUSES or error.http_status_code < 400:
                    raise
                # One that predates GUIDs has no code of its own for them, and neither has a wrong path.
                if error.error_code not in NOT_FOUND_CODES and "AVRO" not in self._client.get_schema_types():
                    raise
                return None
            text = _text(schema)
        return self._reader(schema.schema_type, text, references)

    def _schema(self, id: SchemaId) -> Schema:
        self._client.clear_caches()  # They would keep an answer that holds no schema.
        if (numeric := number(id)) is not None:
            return self._client.get_schema(numeric)
        return self._client.get_schema_by_guid(str(UUID(bytes=id[1:])))

    def _follow(self, schema: Schema, texts: dict[str, str], seen: set[str]) -> None:
        """Adds each schema to `texts` after those that it refers to."""
        for reference in schema.references or ():
            if (name := str(reference.name)) not in seen:
                seen.add(name)
                version = self._client.get_version(str(reference.subject), reference.version or "latest", True)
                self._follow(version.schema, texts, seen)
                texts[name] = _text(version.schema)

    def _reader(self, kind: str | None, text: str, references: dict[str, str]) -> Reader:
        try:
            if kind == "AVRO":
                return Reader(avro_reader(text, references.values(), self._names), "Avro")
            if kind == "PROTOBUF":
                return Reader(ProtobufReader(text, references, self._names, self._never_zero), "Protobuf")
        except CannotDecodeYet:
            raise
        except Exception as error:
            cause = error if isinstance(error, BadSchema) else type(error).__name__
            return Reader(problem=f"The registry's {kind} schema cannot be loaded ({cause})")
        # JSON is read without its schema, so no $ref is ever followed.
        return Reader() if kind == "JSON" else Reader(problem="The schema is not Avro, Protobuf or JSON Schema")


def _text(schema: Schema) -> str:
    if not isinstance(schema.schema_str, str):
        raise TypeError("The answer holds no schema")
    return schema.schema_str


@contextmanager
def _waiting_on_failure() -> Iterator[None]:
    """Messages name neither the URL nor what the server said, since either may hold a secret."""
    try:
        yield
    except Exception as error:
        if cause := outage(error):
            refused = cause in ("HTTP 401", "HTTP 403") or "OAuthTokenError" in cause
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
            "bearer.auth.credentials.source": "OAUTHBEARER",
            "bearer.auth.issuer.endpoint.url": settings.schema_registry_oauth_token_url,
            "bearer.auth.client.id": settings.schema_registry_oauth_client_id,
            "bearer.auth.client.secret": settings.secret("schema_registry_oauth_client_secret"),
            "bearer.auth.scope": settings.schema_registry_oauth_scope or "",
            "bearer.auth.logical.cluster": settings.schema_registry_oauth_logical_cluster or "",
            "bearer.auth.identity.pool.id": settings.schema_registry_oauth_identity_pool or "",
        }
    return {name: value for name, value in options.items() if value is not None}
