"""How both commands start, give their version and fail."""

import io
import logging
import os
import sys
from importlib.metadata import version
from itertools import pairwise, takewhile
from typing import Annotated, Any, TextIO

import typer
from typer.core import TyperGroup, TyperOption

from adbandit._errors import AdbanditError
from consumer.cli.terminal import note


class Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Typer would take the flag that follows one without its value for that value."""
        name, command, words = super().resolve_command(ctx, args)
        options = [each for each in command.params if isinstance(each, TyperOption)] if command else []
        need_values = {flag for option in options if not option.is_flag for flag in option.opts}
        for word, following in pairwise(takewhile(lambda word: word != "--", words)):
            if word in need_values and following.startswith("--"):
                raise typer.BadParameter(f"it needs a value, but {following} follows it.", param_hint=word)
        return name, command, words


def new_app(program: str, text: str) -> typer.Typer:
    app = typer.Typer(
        cls=Commands, help=text, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )

    def print_version(wanted: bool) -> None:
        if wanted:
            print(program, version("adbandit"))
            raise typer.Exit

    flag = typer.Option("--version", callback=print_version, is_eager=True, help="Show the version and exit.")

    @app.callback()
    def before_any_command(_version: Annotated[bool, flag] = False) -> None:
        pass

    return app


class OutputFailed(Exception):
    """Standard output takes no more. It is not an OSError, so no handler on the way mistakes it for its own."""


class Output:
    """Standard output, with its failures told apart from any other, whichever library is printing."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError as error:
            raise OutputFailed(error.strerror) from error

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            raise OutputFailed(error.strerror) from error


def run_app(app: typer.Typer) -> None:
    if sys.stdout is None:  # It was closed. Python would drop the output and report success; here, writing fails.
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    # The client logs every retry, and payloads at debug level. What matters is raised as an error.
    logging.getLogger("kafka").propagate = False
    logging.getLogger("kafka").addHandler(logging.NullHandler())
    stream, sys.stdout = sys.stdout, Output(sys.stdout)
    try:
        try:
            app()
        except AdbanditError as error:
            note(f"Error: {error}")
            sys.exit(1)
        finally:
            sys.stdout.flush()
    except OutputFailed as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes once more as it exits.
        if not isinstance(error.__cause__, BrokenPipeError):  # A reader such as `head` has seen enough.
            note(f"Error: Cannot write to standard output: {error}.")
        sys.exit(1)
    finally:
        sys.stdout = stream
