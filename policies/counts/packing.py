"""Arrays, and whole histories, as compressed bytes. They are part of the stored format."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.tables import with_ads_moved

Arrays = dict[str, NDArray[Any]]
OWN_ARRAYS = ("starts", "counts", "delays", "latest")
LEAST_NARROWED = 64  # Entries. A shorter array is not worth a look at its values.


def packed(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    entries = {}
    for name, array in arrays.items():
        stored = _narrowed(array)
        entries[name] = array.dtype.str, stored.dtype.str, array.shape, stored.tobytes()
    return zstandard.compress(msgspec.msgpack.encode(entries), 1)


def unpacked(data: bytes) -> Arrays:
    entries = msgspec.msgpack.decode(zstandard.decompress(data))
    return {
        name: np.frombuffer(values, stored_as).astype(dtype).reshape(shape)
        for name, (dtype, stored_as, shape, values) in entries.items()
    }


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype != np.int64 or array.size < LEAST_NARROWED:
        return array
    reach = max(int(array.max()), -int(array.min()))
    return array.astype(np.min_scalar_type(-reach - 1))


def arrays_of(history: History) -> dict[str, Counts]:
    own = {name: getattr(history, name) for name in OWN_ARRAYS}
    return own | {"scalars": np.array([history.last_click_ms, history.level], np.int64)} | history.tables()


def history_from(arrays: Mapping[str, Counts], places: Counts | None = None, ads: int = 0) -> History:
    """`places` says where each of its ads goes, among so many. Raises ValueError or KeyError if they do not fit."""
    tables = dict(arrays)
    starts, counts, delays, latest = (tables.pop(name).copy() for name in OWN_ARRAYS)
    last_click_ms, level = tables.pop("scalars").tolist()
    if counts.ndim != 3 or len(counts) != len(starts):
        raise ValueError("counts that do not fit their periods")
    history = History(starts, with_ads_moved(counts, places, ads), delays, latest, last_click_ms, level)
    history.take_tables(tables, places)
    return history
