"""Bytes that a snapshot keeps in records of their own, so that they can be read alone and need not be written again."""

from collections.abc import Callable
from typing import Self

import xxhash


class Blob:
    def __init__(self, digest: str, source: bytes | Callable[[], bytes]) -> None:
        """A function as the source fetches the bytes when they are first wanted."""
        self.digest = digest
        self._source = source

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(xxhash.xxh3_128_hexdigest(data), data)

    @property
    def is_at_hand(self) -> bool:
        return isinstance(self._source, bytes)

    def read(self) -> bytes:
        if not isinstance(self._source, bytes):
            self._source = self._source()
        return self._source
