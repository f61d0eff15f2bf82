"""How to reach a cluster, in terms that do not depend on the client."""

import re
import ssl
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from adbandit._errors import AdbanditError, Denied, Unavailable
from adbandit._kafka.oauth import ClientCredentials, Token
from adbandit._kafka.tls import trusting
from adbandit._kafka.token_provider import ProvidedTokens, Provider
from adbandit._plugins import load_function

ClientName = Literal["kafka-python", "confluent"]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]

CONNECT_SECONDS = 8.0
REQUEST_SECONDS = 15.0
DELIVERY_MS = 2**31 - 1  # The clients count it from the send, however much is ahead. A flush has a better limit.
SESSION_TIMEOUT_MS = 8_000
HEARTBEAT_MS = 1_000
MAX_RESPONSE_BYTES = 2**31 - 1  # The protocol's own limit, so that no record is too large to be read past.
# Two parts of a snapshot and their framing. A quota also counts the cut-off record at the end of an answer.
PARTITION_FETCH_BYTES = (1 << 20) + 4096

# Client options that the guarantees rest on.
RESERVED_OPTIONS = {
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "delivery.report.only.error",
    "group.id",
    "isolation.level",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
}


@dataclass(frozen=True, kw_only=True)
class Connection:
    bootstrap_servers: str = "localhost:9092"
    client: ClientName = "kafka-python"
    security_protocol: SecurityProtocol = "PLAINTEXT"
    ssl_ca_file: Path | str | None = None
    ssl_cert_file: Path | str | None = None
    ssl_key_file: Path | str | None = None
    ssl_key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    sasl_extensions: Mapping[str, str] = field(default_factory=dict)
    oauth_token_url: str | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: str | None = field(default=None, repr=False)
    oauth_scope: str | None = None
    oauth_ca_file: Path | str | None = None
    oauth_token_provider: Provider | str | None = None
    client_options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.client not in get_args(ClientName):
            raise AdbanditError("client must be kafka-python or confluent.")
        for server in self.servers:
            address = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?", server)
            if not address or int(address[1] or 0) > 65535:
                raise AdbanditError("bootstrap_servers must be host:port, or several with commas between.")
        if reserved := sorted(RESERVED_OPTIONS & self.options.keys()):
            raise AdbanditError(f"client_options: exact counts depend on {reserved[0]}. Remove it.")
        if (self.ssl_ca_file or self.ssl_cert_file) and not self.uses_tls:
            raise AdbanditError("TLS files are set but unused. Set security_protocol to SSL or SASL_SSL.")
        if (self.sasl_username or self.oauth_token_provider or self.oauth_token_url) and not self.uses_sasl:
            raise AdbanditError("SASL credentials are set but unused. Set security_protocol to SASL_SSL.")
        by_password = self.uses_sasl and self.sasl_mechanism.startswith(("PLAIN", "SCRAM"))
        if by_password and not (self.sasl_username and self.sasl_password):
            raise AdbanditError(f"SASL {self.sasl_mechanism} needs sasl_username and sasl_password.")
        self._check_oauth()

    def _check_oauth(self) -> None:
        flow = [self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret]
        if not self.uses_oauth:
            if any(flow) or self.sasl_extensions:
                raise AdbanditError("OAuth settings are set but unused. Set sasl_mechanism to OAUTHBEARER.")
        elif any(flow) and self.oauth_token_provider:
            raise AdbanditError("Set oauth_token_url or oauth_token_provider, not both.")
        elif not (all(flow) or self.oauth_token_provider):
            raise AdbanditError(
                "SASL OAUTHBEARER needs oauth_token_url, oauth_client_id and oauth_client_secret, "
                "or else oauth_token_provider."
            )
        if self.oauth_token_url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", self.oauth_token_url):
            raise AdbanditError("oauth_token_url must be https://host/path, without a user name or password.")
        for name, value in self.sasl_extensions.items():  # RFC 7628, section 3.1
            if not re.fullmatch("[A-Za-z]+", name) or name == "auth" or not re.fullmatch("[ -~]+", value):
                raise AdbanditError(f"sasl_extensions: {name!r} must be letters, and its value printable ASCII.")

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.sasl_mechanism == "OAUTHBEARER"

    @property
    def options(self) -> dict[str, Any]:
        """The client options under Kafka's dotted names."""
        return {name.replace("_", "."): value for name, value in self.client_options.items()}

    @cached_property
    def _tokens(self) -> Callable[[], Token]:
        if provider := self.oauth_token_provider:
            function = load_function(provider, "oauth_token_provider") if isinstance(provider, str) else provider
            return ProvidedTokens(function)
        login = str(self.oauth_token_url), str(self.oauth_client_id), str(self.oauth_client_secret)
        return ClientCredentials(*login, self.oauth_scope, trusting(self.oauth_ca_file, "oauth_ca_file"))

    def load_credentials(self) -> None:
        """Raises if a file or a function that the settings name cannot be loaded."""
        if self.uses_tls:
            self.tls_context()
        if self.uses_oauth:
            _ = self._tokens

    def token_source(self) -> Callable[[], Token] | None:
        """The clients swallow what this raises, so the first token is fetched here, where a failure can be named."""
        if not self.uses_oauth:
            return None
        self._tokens()
        return self._tokens

    def tls_context(self) -> ssl.SSLContext:
        context = trusting(self.ssl_ca_file, "ssl_ca_file")
        if self.ssl_cert_file:
            try:
                context.load_cert_chain(self.ssl_cert_file, self.ssl_key_file, self.ssl_key_password or "")
            except OSError as error:
                setting = f"ssl_cert_file {self.ssl_cert_file} with ssl_key_file and ssl_key_password"
                raise AdbanditError(f"Cannot load {setting}: {error.strerror}.") from error
        return context

    def explain(self, complaints: Iterable[str]) -> AdbanditError:
        """Turns what a client reported while failing to connect into the cause."""
        text = " ".join(complaints).lower()
        where = f"Kafka at {self.bootstrap_servers}"
        login = "the token's scope and sasl_extensions" if self.uses_oauth else "sasl_username and the password"
        if self.oauth_token_provider:
            login = "the rights of oauth_token_provider's token, and sasl_extensions"
        if re.search(r"unsupported.?sasl|mechanism.* not enabled|does not support .*sasl", text):
            return Denied(f"{where} does not offer SASL {self.sasl_mechanism}. Check sasl_mechanism.")
        if re.search(r"authentication.?(failed|error)", text):
            return Denied(f"{where} refused the SASL login. Check {login}.")
        if "certificate verify failed" in text:
            return Denied(f"The TLS certificate of {where} is not trusted. Check ssl_ca_file and the host.")
        if re.search(r"alert.(bad.certificate|certificate|unknown.ca)", text):
            return Denied(f"{where} wants a client certificate that it trusts. Check ssl_cert_file.")
        if self.uses_sasl and "socket disconnected" in text:  # kafka-python can miss the broker's last words.
            return Unavailable(
                f"{where} hung up during the SASL login. Check {login}, "
                f"and that this listener offers {self.security_protocol} with {self.sasl_mechanism}."
            )
        if re.search(r"refused|resol|dns|unreachable", text):
            return Unavailable(f"Cannot reach {where}. Check that it is up, and --bootstrap-servers.")
        return Unavailable(
            f"No answer from {where}. Check that it is up, that this listener speaks "
            f"{self.security_protocol} (security_protocol), and whether it wants a client certificate."
        )
