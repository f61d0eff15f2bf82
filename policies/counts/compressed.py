"""Arrays as compressed bytes. They are part of the stored format."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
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
    lowest = min(int(array.min()), ~int(array.max()))  # A signed type that holds ~n holds n.
    return array.astype(np.min_scalar_type(lowest))
