"""Settings, from flags, ADBANDIT_* variables and a TOML file, in that order."""

import dataclasses
import json
from contextlib import suppress
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from adbandit._errors import AdbanditError
from adbandit._kafka.connection import ClientName, Connection, SecurityProtocol
from consumer.config.event_format import EventFormat, compared_as
from consumer.config.files import Strict, explained, read_text, read_toml
from consumer.config.paths import FIRST_OF

TopicName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,200}$")]
DEFAULT_SHARDS = 4
INTERNAL_TOPICS = ("recommendations", "journal", "snapshots", "dead-letters")
REGISTRY_NEEDS = (
    ("password", "username"),
    ("key_file", "cert_file"),
    ("key_password", "cert_file"),
    ("oauth_token_url", "oauth_client_id"),
    ("oauth_token_url", "oauth_client_secret"),
    ("oauth_client_id", "oauth_token_url"),
)


class Settings(Strict):
    bootstrap_servers: str = "localhost:9092"
    client: ClientName = "kafka-python"
    app_id: TopicName = "adbandit"
    impressions_topic: TopicName = "impressions"
    clicks_topic: TopicName = "clicks"
    conversions_topic: TopicName | None = None
    recommendations_topic: TopicName | None = None
    journal_topic: TopicName | None = None
    snapshots_topic: TopicName | None = None
    dead_letters_topic: TopicName | None = None
    shards: Annotated[int, Field(ge=1, le=1024)] | None = None
    replicas: Annotated[int, Field(ge=1, le=32_767)] | None = None
    start_from: Literal["earliest", "latest"] | datetime = "earliest"
    impressions: EventFormat = EventFormat()
    clicks: EventFormat = EventFormat()
    conversions: EventFormat = EventFormat()

    http_host: str = "127.0.0.1"
    http_port: Annotated[int, Field(ge=0, le=65535)] = 9464
    metrics_token: SecretStr | None = None
    metrics_token_file: Path | None = None
    serve_http_port: Annotated[int, Field(ge=0, le=65535)] = 9465
    http_token: SecretStr | None = None
    http_token_file: Path | None = None
    ui_http_port: Annotated[int, Field(ge=0, le=65535)] = 9466
    ui_token: SecretStr | None = None
    ui_token_file: Path | None = None
    admin_token: SecretStr | None = None
    admin_token_file: Path | None = None
    max_metric_series: Annotated[int, Field(ge=0)] = 55_000
    snapshot_interval_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60
    linger_seconds: Annotated[float, Field(ge=0, le=5)] = 0.2
    accept_gap: bool = False

    security_protocol: SecurityProtocol = "PLAINTEXT"
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None
    ssl_key_password: SecretStr | None = None
    ssl_key_password_file: Path | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    sasl_password_file: Path | None = None
    sasl_extensions: dict[str, str] = {}
    oauth_token_url: str | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: SecretStr | None = None
    oauth_client_secret_file: Path | None = None
    oauth_scope: str | None = None
    oauth_ca_file: Path | None = None
    oauth_token_provider: str | None = None
    client_options: dict[str, Any] = Field(default_factory=dict, repr=False)

    schema_registry_url: SecretStr | None = None  # It may hold a password.
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: Path | None = None
    schema_registry_ca_file: Path | None = None
    schema_registry_cert_file: Path | None = None
    schema_registry_key_file: Path | None = None
    schema_registry_key_password: SecretStr | None = None
    schema_registry_key_password_file: Path | None = None
    schema_registry_oauth_token_url: str | None = None
    schema_registry_oauth_client_id: str | None = None
    schema_registry_oauth_client_secret: SecretStr | None = None
    schema_registry_oauth_client_secret_file: Path | None = None
    schema_registry_oauth_scope: str | None = None
    schema_registry_oauth_logical_cluster: str | None = None
    schema_registry_oauth_identity_pool: str | None = None

    @field_validator("schema_registry_url")
    @classmethod
    def _registry_urls(cls, urls: SecretStr | None) -> SecretStr | None:
        if urls is not None and not all(map(_is_base_url, urls.get_secret_value().split(","))):
            raise ValueError(
                "must be an http:// or https:// URL, or several with commas between. Percent-encode a password in it"
            )
        return urls

    @model_validator(mode="after")
    def _whole_registry_login(self) -> Self:
        def given(name: str) -> bool:
            return any(getattr(self, f"schema_registry_{name}{end}", None) for end in ("", "_file"))

        for name, needed in REGISTRY_NEEDS:
            if given(name) and not given(needed):
                raise ValueError(f"schema_registry_{name} needs schema_registry_{needed}")
        in_url = "@" in (self.secret("schema_registry_url") or "")
        if in_url + given("username") + given("oauth_token_url") > 1:
            raise ValueError(
                "give the schema registry one login: in schema_registry_url, schema_registry_username "
                "or schema_registry_oauth_token_url"
            )
        return self

    @model_validator(mode="after")
    def _distinct_topics(self) -> Self:
        names = [*self.input_topics, *map(self.topic, INTERNAL_TOPICS)]
        if len(set(names)) < len(names):
            raise ValueError("the recommendations, journal, snapshots and dead letters each need their own topic")
        for one, other in combinations(self.inputs, 2):
            if self.topic(one) != self.topic(other):
                continue
            first, second = self.inputs[one], self.inputs[other]
            paths, both = first.filter.keys() & second.filter, f"to share a topic, {one} and {other} need"
            values = [[set(map(compared_as, each.filter[path])) for each in (first, second)] for path in paths]
            if not any(ours.isdisjoint(theirs) for ours, theirs in values):
                raise ValueError(f"{both} filters with different values of one field")
            if first.decoder != second.decoder:
                raise ValueError(f"{both} the same decoder")
        if not self.conversions_topic and self.conversions != EventFormat():
            raise ValueError("[conversions] is set but unused. Set conversions_topic")
        return self

    @field_validator("impressions")
    @classmethod
    def _impressions_name_a_campaign(cls, format: EventFormat) -> EventFormat:
        if not format.campaign:
            raise ValueError("campaign = [] is only for clicks and conversions. An impression must name its campaign")
        return format

    @field_validator("start_from", mode="wrap")
    @classmethod
    def _start_time(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        with suppress(ValidationError):
            if not isinstance(start := validate(value), datetime):
                return start
            if start.year >= 2000 and (start := start.replace(tzinfo=start.tzinfo or UTC)) < datetime.now(UTC):
                return start
        raise ValueError("must be earliest, latest, or a past time such as 2026-06-01T10:00:00Z")

    def topic(self, role: str) -> str:
        return getattr(self, f"{role.replace('-', '_')}_topic") or f"{self.app_id}.{role}"

    @property
    def inputs(self) -> dict[str, EventFormat]:
        """The kinds of event that are read."""
        always = {"impressions": self.impressions, "clicks": self.clicks}
        return always | {"conversions": self.conversions} if self.conversions_topic else always

    @property
    def input_topics(self) -> list[str]:
        return list(dict.fromkeys(map(self.topic, self.inputs)))

    def connection(self) -> Connection:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(Connection)}
        for name in ("sasl_password", "ssl_key_password", "oauth_client_secret"):
            values[name] = self.secret(name)
        return Connection(**values)

    def secret(self, name: str) -> str | None:
        """From the setting, or from the file that its `_file` twin names."""
        value: SecretStr | None = getattr(self, name)
        if file := getattr(self, f"{name}_file", None):
            if value:
                raise AdbanditError(f"Set {name} or {name}_file, not both.")
            return read_text(file).rstrip("\r\n")
        return value.get_secret_value() if value else None


def _is_base_url(text: str) -> bool:
    """An @ after the host means that a character in the password has cut it short."""
    try:
        url = urlsplit(text.strip())
        has_host = bool(url.hostname) and url.port != 0
    except ValueError:  # Its message quotes the URL.
        return False
    return url.scheme in ("http", "https") and has_host and not ("@" in url.path or url.query or url.fragment)


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ADBANDIT_", env_nested_delimiter="__", env_ignore_empty=True)


def _with_lists(value: Any, variable: str) -> Any:
    """pydantic leaves a JSON list as text if it is malformed or its path is nested. As text it would match nothing."""
    if isinstance(value, dict):
        return {key: _with_lists(inner, f"{variable}__{key}") for key, inner in value.items()}
    if isinstance(value, str) and value.startswith("["):
        try:
            return json.loads(value)
        except ValueError:
            if '"' in value:  # Without one, it may well be a value such as [bot].
                raise AdbanditError(f'{variable.upper()} is not a JSON list, such as ["a", "b"].') from None
    return value


def _with_first_of(value: Any, variable: str) -> Any:
    """pydantic leaves that table, or its list, as text under a key that no model names, such as a feature.

    And it reads a path of digits as a number.
    """
    if type(value) is int:
        return str(value)
    if isinstance(value, str) and FIRST_OF in value:
        with suppress(ValueError):  # The mapping says what is wrong with it.
            return json.loads(value)
    if not isinstance(value, dict):
        return value
    return {
        key: (_with_lists if key == FIRST_OF else _with_first_of)(inner, f"{variable}__{key}")
        for key, inner in value.items()
    }


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    values = read_toml(config) if config else {}
    try:
        overrides = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise AdbanditError(f"ADBANDIT_* variables: {error}. A table must be written as JSON.") from None
    for name, value in overrides.items():
        if isinstance(value, dict) and Settings.model_fields[name].annotation is EventFormat:
            for key in value:
                completed = _with_lists if key in ("filter", "exclude") else _with_first_of
                value[key] = completed(value[key], f"ADBANDIT_{name}__{key}")
        both_tables = isinstance(value, dict) and isinstance(values.get(name), dict)
        values[name] = values[name] | value if both_tables else value
    with explained("Settings"):
        return Settings.model_validate(values | {k: v for k, v in flags.items() if v is not None})
