"""Loads the user's own code, named in a setting as `module:function`."""

import pkgutil
from collections.abc import Callable
from typing import Any

from adbandit._errors import AdbanditError


def load_function(name: str, setting: str) -> Callable[..., Any]:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AdbanditError(
            f"{setting}: cannot load {name!r} ({error}). Write module:function, and check PYTHONPATH."
        ) from error
    if not callable(function):
        raise AdbanditError(f"{setting}: {name!r} is not a function. Write module:function.")
    return function
