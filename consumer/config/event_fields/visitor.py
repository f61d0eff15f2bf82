"""Who saw an impression. Only a hash is kept, which at 16 bits cannot be traced back to a person."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from consumer.config.event_fields.field import EventField


def read(value: Any) -> str | None:
    if type(value) is int or (type(value) is float and value.is_integer()):  # pandas writes 7.0 in a column with gaps.
        return str(int(value))
    return value if isinstance(value, str) else None


def _hashes(values: Sequence[Any]) -> NDArray[np.uint16]:
    """0 for the empty text, and for no other."""
    texts = [value if type(value) is str else read(value) or "" for value in values]
    hashes = np.array([xxh3_64_intdigest(text.encode(errors="surrogatepass")) for text in texts], np.uint64)
    return np.where(np.array(list(map(bool, texts))), hashes % 0xFFFF + 1, 0).astype(np.uint16)


FIELD = EventField("visitor", "<u2", "text or an integer", read, _hashes)
