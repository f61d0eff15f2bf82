"""Picks fields out of decoded records and checks them, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator, ValidationError, core_schema

from consumer.config.event_format import compared_as
from consumer.config.paths import FieldPath

MAX_ID_LENGTH = 1024
MISSING = "Field required"
Records = Mapping[str, Sequence[Any]]  # A column of values for each top-level key.
Problems = dict[int, str]  # Why records are invalid, by their place in a list. A reason never quotes its record.


def column(records: Records, path: FieldPath) -> Sequence[Any]:
    """None where a record has nothing. A path's numbers are list positions or keys, and a key may itself hold dots."""
    if not isinstance(path, str):
        return _first_given(records, path.first_of)
    first, *steps = path.split(".")
    values = records[first]
    if not steps:
        return values
    for step in steps:
        values = [_item(value, int(step), step) for value in values] if step.isdecimal() else members(values, step)
    return [whole if value is None else value for value, whole in zip(values, records[path], strict=True)]


def _first_given(records: Records, paths: Sequence[str]) -> list[Any]:
    """Each record's first value that is neither missing, null nor empty text."""
    values = [None if isinstance(value, str) and not value else value for value in column(records, paths[0])]
    if len(paths) == 1 or all(value is not None for value in values):
        return values
    later = _first_given(records, paths[1:])
    return [fallback if value is None else value for value, fallback in zip(values, later, strict=True)]


def problem_with(name: str, path: FieldPath, reason: object) -> str:
    """It gives our name for the field, with the company's path if that differs."""
    return f"{name}: {reason}" if path == name else f"{name} ({path}): {reason}"


def members(objects: Sequence[Any], key: str) -> list[Any]:
    try:
        return list(map(dict.get, objects, repeat(key)))
    except TypeError:
        return [each.get(key) if type(each) is dict else _item(each, key) for each in objects]


def select(records: Records, chosen: NDArray[np.bool_]) -> Records:
    flags = chosen.tolist()
    return {key: list(compress(values, flags)) for key, values in records.items()}


def _item(container: Any, *keys: int | str) -> Any:
    if container is None or isinstance(container, str | bytes):
        return None
    for key in keys:
        try:
            return container[key]
        except Exception:  # A decoder may return any kind of container.
            continue
    return None


class Rules:
    """A record matches on a path if it has one of that path's values. `7` matches `"7"`, as everywhere."""

    def __init__(self, rules: Mapping[str, Sequence[bool | int | str]]) -> None:
        self._rules = {path: set(map(compared_as, values)) for path, values in rules.items()}

    def match_all(self, records: Records, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        matched = among.copy()
        for matches in self._matches_by_path(records):
            matched &= matches
        return matched

    def match_any(self, records: Records, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        matched = np.zeros_like(among)
        for matches in self._matches_by_path(records):
            matched |= matches
        return matched & among

    def _matches_by_path(self, records: Records) -> Iterator[list[bool]]:
        for path, listed in self._rules.items():
            yield [(value if type(value) is str else compared_as(value)) in listed for value in column(records, path)]


class TextField:
    """Text of a limited length, or an integer, which stands for its digits."""

    def __init__(self, path: FieldPath, max_length: int) -> None:
        self.path = path
        text = core_schema.str_schema(strict=True, min_length=1, max_length=max_length)
        integer = core_schema.int_schema(strict=True, gt=-(2**128), lt=2**128)
        either = core_schema.union_schema([text, integer], mode="left_to_right")
        self._all_text = SchemaValidator(core_schema.list_schema(text, fail_fast=True)).validate_python
        self._validate = SchemaValidator(core_schema.list_schema(either)).validate_python

    def __call__(self, records: Records) -> tuple[list[str], Problems]:
        """Each record's text, and the reasons by place for those that have none."""
        values, problems = column(records, self.path), {}
        with suppress(ValidationError):
            return self._all_text(values), {}
        try:
            values = self._validate(values)
        except ValidationError as error:
            for problem in reversed(error.errors(include_url=False)):  # A value's first problem counts.
                missing = problem["input"] is None
                problems[int(problem["loc"][0])] = MISSING if missing else problem["msg"]
            values = self._validate([0 if place in problems else value for place, value in enumerate(values)])
        return list(map(str, values)), problems
