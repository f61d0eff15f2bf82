"""The flags that many commands take, declared once."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from adbandit._kafka import connect
from adbandit._kafka.api import Cluster
from consumer.config.settings import Settings, load_settings

JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object.")]
CliFunction = Callable[..., None]


@dataclass(frozen=True)
class ConnectionFlags:
    """The flags that say which cluster and which app. One that is None was not given."""

    bootstrap_servers: Annotated[
        str | None, Option("--bootstrap-servers", metavar="HOST:PORT", help="Kafka. Default: localhost:9092.")
    ] = None
    app_id: Annotated[str | None, Option("--app-id", help="Consumer group and topic prefix. Default: adbandit.")] = None
    client: Annotated[
        str | None, Option("--client", metavar="kafka-python|confluent", help="Default: kafka-python.")
    ] = None
    config: Annotated[
        Path | None, Option("--config", envvar="ADBANDIT_CONFIG", readable=False, help="A TOML settings file.")
    ] = None

    def settings(self, **own_flags: Any) -> Settings:
        return load_settings(**vars(self) | own_flags)

    @contextmanager
    def open(self) -> Iterator[tuple[Cluster, Settings]]:
        settings = self.settings()
        with closing(connect(settings.connection())) as cluster:
            yield cluster, settings


def connection_flags(without: Collection[str] = ()) -> Callable[[CliFunction], CliFunction]:
    """Gives a command the fields of ConnectionFlags as flags, in the place of its `connection` parameter.

    Typer cannot group flags, but it reads them from the signature. So it is shown one with the fields spelled out.
    """
    flags = {name: flag for name, flag in inspect.signature(ConnectionFlags).parameters.items() if name not in without}

    def decorate(command: CliFunction) -> CliFunction:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            connection = ConnectionFlags(**{name: given.pop(name) for name in flags})
            command(connection=connection, **given)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (flags.values() if name == "connection" else [own])
        ]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate
