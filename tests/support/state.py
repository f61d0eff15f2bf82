"""All that an object holds, found by looking and not by asking it, so that nothing can be left out by forgetting."""

from enum import Enum

import numpy as np

from consumer.learner.counts.histories import Histories
from consumer.learner.tables.columns import Columns
from consumer.learner.tables.key_index import KeyIndex
from policies.counts.history import History
from policies.counts.left_out.hour_log import HourLog

PLAIN = type(None) | int | float | str | bytes | bytearray | Enum | np.generic | np.ndarray | set | frozenset


def values_in(thing, place="", seen=None):
    """Yields the place and the value of everything that has no members. An object is entered only once."""
    seen = {} if seen is None else seen
    if isinstance(thing, KeyIndex) or id(thing) in seen:  # An index follows from its table.
        return
    if isinstance(thing, PLAIN):
        yield place, thing
        return
    if isinstance(thing, History) and thing.shelf:  # The ticks on its shelf depend on when it was read.
        seen[id(thing)] = thing
        members = {".kept": thing.kept, ".whole": thing.with_columns(np.arange(thing.ads))}
    elif isinstance(thing, HourLog):  # How it is cut into chunks depends on when its history was read.
        members = {".hours": thing.total(History().periods).days.by_hour}
    elif isinstance(thing, Histories):  # Which of them are packed depends on when they were used.
        seen[id(thing)] = thing
        members = {"._histories": unpacked_histories(thing), "._queued": thing._queued}
    elif isinstance(thing, Columns):
        members = {f".{name}": thing[name] for name in thing._arrays if not name.endswith("_link")}
    elif isinstance(thing, dict):
        members = {f"[{getattr(key, '__name__', key)}]": value for key, value in thing.items()}
    elif isinstance(thing, list | tuple):
        members = {f"[{number}]": value for number, value in enumerate(thing)}
    else:
        seen[id(thing)] = thing
        members = {f".{name}": value for name, value in vars(thing).items()}
    if not members:
        yield place, None
    for step, member in members.items():
        yield from values_in(member, place + step, seen)


def unpacked_histories(histories):
    found = {number: histories.as_last_added(number) for number in sorted(histories._numbers())}
    for history in found.values():
        for each in (history, *history.apart.values()):
            vars(each).pop("lengths", None)
    return found


def contents(thing):
    """Every value that is not zero or empty, by its place. Arrays that differ only in padding are equal."""
    found = {}
    for place, value in values_in(thing):
        if isinstance(value, np.ndarray):
            if value.any():
                found[place] = np.argwhere(value).tolist(), value[value != 0].tolist()
        elif value:
            found[place] = value
    return found


def nonzero_tables(history):
    """Without the logs of its hours, and the tables that are empty."""
    tables = history.tables().items()
    return {
        name: (np.argwhere(table).tobytes(), table[table != 0].tobytes())
        for name, table in tables
        if "_log/" not in name and table.any()
    }
