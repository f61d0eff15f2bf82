"""Who saw an impression. Only a hash of 32 bits is kept."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from consumer.config.event_fields.field import EventField

_OF_NOTHING = np.uint64(xxh3_64_intdigest(b""))


def read(value: Any) -> str | None:
    if type(value) is int or (type(value) is float and value.is_integer()):  # pandas writes 7.0 in a column with gaps.
        return str(int(value))
    return value if isinstance(value, str) else None


def long_hashes(values: Sequence[Any]) -> NDArray[np.uint64]:
    """0 for the empty text, and for what is no id."""
    try:
        texts = list(map(str.encode, values))
    except (TypeError, UnicodeError):
        texts = [
            (value if type(value) is str else read(value) or "").encode(errors="surrogatepass") for value in values
        ]
    hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
    return hashes * (hashes != _OF_NOTHING)


def shortened(hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Of any but 0, neither half is 0."""
    low, high = hashes % 0xFFFF + 1, (hashes >> 32) % 0xFFFF + 1
    return np.where(hashes, high << 16 | low, 0).astype(np.uint32)


FIELD = EventField("visitor", "<u4", "text or an integer", read, lambda values: shortened(long_hashes(values)))
