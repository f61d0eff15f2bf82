"""Does a costly step once where a campaign's weights and its answers both need it.

Whether they do depends on the campaign: its reward, which ads are paused, what is left out. So nobody has to know.
Within `reusing()`, a `reusable` function that is given equal arguments again returns what it returned before.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple, cast

import numpy as np

Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")
Calls = dict[object, list[tuple[object, object]]]  # By function: the arguments of each call, and what it returned.

_calls: ContextVar[Calls | None] = ContextVar("calls", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """For the work on one campaign, whose history must not change meanwhile. It may be nested."""
    outer = _calls.get()
    token = _calls.set({} if outer is None else outer)
    try:
        yield
    finally:
        _calls.reset(token)


def reusable(work: Callable[[*Arguments], Returned]) -> Callable[[*Arguments], Returned]:
    """For a pure function. Its callers must change neither the arguments nor the result afterwards."""

    @wraps(work)
    def once(*arguments: *Arguments) -> Returned:
        calls = _calls.get()
        if calls is None:
            return work(*arguments)
        for earlier, returned in calls.setdefault(work, []):
            if _are_equal(earlier, arguments):
                return cast(Returned, returned)
        returned = work(*arguments)
        calls[work].append((arguments, returned))
        return returned

    return once


def _are_equal(one: Any, other: Any) -> bool:
    """It looks into the arrays that tuples, lists, dicts and dataclasses hold."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and bool((one == other).all())
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, dict):
        return _are_equal(tuple(one.items()), tuple(other.items()))
    if is_dataclass(one):
        return all(_are_equal(getattr(one, each.name), getattr(other, each.name)) for each in fields(one))
    return bool(one == other)
