"""Reads the files that users write, and words what is wrong with them."""

import difflib
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from adbandit._errors import AdbanditError

MAX_FILE_BYTES = 1 << 30


def suggest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if 0 < len(known) <= 12 else ""


def some_of(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Strict(BaseModel):
    """Rejects unknown keys with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, list(cls.model_fields))}".strip())
        return data

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        with explained(str(path)):
            return cls.model_validate(read_toml(path))


def read_text(path: Path) -> str:
    with readable(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AdbanditError(f"{path} is over the limit of 1 GiB.")
        return path.read_text(encoding="utf-8-sig")


def write_text(path: Path, text: str) -> None:
    """Leaves an existing file as it was if the write fails."""
    draft = path.with_name(f".{path.name}.draft") if path.is_file() and not path.is_symlink() else path
    try:
        draft.write_text(text, encoding="utf-8")
        if draft != path:
            draft.replace(path)
    except OSError as error:
        raise AdbanditError(f"Cannot write {path}: {error.strerror}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AdbanditError(f"{path} is not valid TOML: {error}") from None


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AdbanditError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise AdbanditError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Words validation errors. Values are left out, since they may be secrets."""
    try:
        yield
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()[:5]
        ]
        raise AdbanditError(f"{subject}: " + "\n  ".join(problems)) from None
