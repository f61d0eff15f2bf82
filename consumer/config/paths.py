"""Where a mapping finds a field: at one path, or at the first of several that has a value."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator

from consumer.config.files import Strict, suggest

FIRST_OF = "first_of"
EXAMPLE = '{ first_of = ["userId", "anonymousId"] }'


class FirstOf(Strict):
    first_of: tuple[str, ...]

    def __str__(self) -> str:
        return " or ".join(self.first_of)


def choices(path: str | FirstOf) -> tuple[str, ...]:
    """In the order in which they are tried."""
    return (path,) if isinstance(path, str) else path.first_of


def all_choices(paths: Iterable[str | FirstOf]) -> set[str]:
    return {choice for path in paths for choice in choices(path)}


def as_toml(path: str | FirstOf) -> str:
    if isinstance(path, str):
        return json.dumps(path, ensure_ascii=False)
    return f"{{ first_of = [{', '.join(map(as_toml, path.first_of))}] }}"


def checked_path(value: Any) -> str | FirstOf:
    if isinstance(value, FirstOf):
        return value
    if isinstance(value, dict):
        return _checked_table(value)
    if isinstance(value, list):
        raise ValueError(f"takes one path, and not a list. To use the first that has a value, write {EXAMPLE}")
    if not isinstance(value, str) or not value:
        raise ValueError(f'must be a path such as "user.id", or {EXAMPLE}')
    if value.lstrip().startswith("{") and FIRST_OF in value:  # As a path, it would find nothing.
        raise ValueError(
            f"has first_of inside text. In TOML, write {EXAMPLE} without quotes around it. "
            'In a variable, write it as JSON: {"first_of": ["userId", "anonymousId"]}'
        )
    return value


def _checked_table(table: dict[Any, Any]) -> FirstOf:
    if FIRST_OF not in table and table:
        key = str(next(iter(table)))
        raise ValueError(f"unknown key {key!r}. {suggest(key, [FIRST_OF])}")
    if len(table) != 1:
        raise ValueError(f"a table in place of a path holds first_of and nothing else, as in {EXAMPLE}")
    paths = table[FIRST_OF]
    if not isinstance(paths, list | tuple) or not paths:
        raise ValueError(f"first_of needs a list of paths, as in {EXAMPLE}")
    if not all(isinstance(path, str) and path for path in paths):
        raise ValueError('each entry of first_of must be one path, such as "user.id"')
    return FirstOf(first_of=tuple(paths))


FieldPath = Annotated[str | FirstOf, BeforeValidator(checked_path)]
