"""All that an object holds, found by looking and not by asking it, so that nothing can be left out by forgetting."""

from enum import Enum

import numpy as np


def contents(thing, place="", seen=None):
    """Every value that is not zero or empty, by its place. An object that is reached twice is listed once."""
    seen = {} if seen is None else seen
    if isinstance(thing, np.ndarray):
        if thing.dtype.names:
            return {f"{place}.{name}": value for name in thing.dtype.names for value in contents(thing[name]).values()}
        return {place: (np.argwhere(thing).tolist(), thing[thing != 0].tolist())} if thing.any() else {}
    if thing is None or isinstance(thing, int | float | str | bytes | bytearray | Enum | np.generic):
        return {place: thing} if thing else {}
    if isinstance(thing, set | frozenset):
        return {place: sorted(thing)} if thing else {}
    if isinstance(thing, dict):
        members = {f"[{getattr(key, '__name__', key)}]": value for key, value in thing.items()}
    elif isinstance(thing, list | tuple):
        members = {f"[{number}]": value for number, value in enumerate(thing)}
    elif id(thing) in seen:
        return {}
    else:
        seen[id(thing)] = thing
        members = {f".{name}": value for name, value in vars(thing).items()}
    return {at: value for step, each in members.items() for at, value in contents(each, place + step, seen).items()}
