"""The commands that need the extra `web`. They import it only when they run."""

import logging
from importlib.util import find_spec
from typing import Annotated

from typer import Option, Typer

from adbandit._errors import AdbanditError
from consumer.cli.flags import ConnectionFlags, connection_flags
from consumer.cli.spare_memory import keep_returning_memory

app = Typer()
HttpHost = Annotated[
    str | None, Option(help="Default: 127.0.0.1. Any but loopback needs ADBANDIT_HTTP_TOKEN or http_token_file.")
]


def require_web(command: str) -> None:
    if not all(map(find_spec, ("starlette", "uvicorn", "httptools"))):
        raise AdbanditError(f"`{command}` needs the `web` extra. In a checkout: pip install '.[web]'")


@app.command()
@connection_flags()
def serve(
    connection: ConnectionFlags,
    http_host: HttpHost = None,
    http_port: Annotated[int | None, Option(min=0, max=65535, help="Default: 9465. 0 takes any free port.")] = None,
) -> None:
    """Give decisions and take events over HTTP, for ad servers in any language. Any number can run."""
    require_web("adbandit serve")
    from consumer.web.decisions import app as decisions

    settings = connection.settings(http_host=http_host, serve_http_port=http_port)
    logging.getLogger("consumer").setLevel(logging.INFO)
    keep_returning_memory()
    decisions.serve(settings)


@app.command()
@connection_flags()
def ui(
    connection: ConnectionFlags,
    http_host: Annotated[
        str | None, Option(help="Default: 127.0.0.1. Any but loopback needs ADBANDIT_UI_TOKEN or ui_token_file.")
    ] = None,
    http_port: Annotated[int | None, Option(min=0, max=65535, help="Default: 9466. 0 takes any free port.")] = None,
) -> None:
    """Serve the results as web pages, and the campaigns API. It changes nothing unless admin_token is set."""
    require_web("adbandit ui")
    from consumer.web.ui import service as pages

    settings = connection.settings(http_host=http_host, ui_http_port=http_port)
    logging.getLogger("consumer").setLevel(logging.INFO)
    keep_returning_memory()
    pages.serve(settings)
