"""A first-in, first-out table of numpy columns."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Keys = NDArray[np.uint64]
Values = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

MAPPED_BYTES = 1 << 18


def zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Large arrays are mapped directly. On the heap, each one outgrown would stay resident as a hole."""
    size = count * np.dtype(dtype).itemsize
    if size < MAPPED_BYTES:
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


class Columns:
    """Rows join at the back and leave at the front. Memory stays within a small part of what is held."""

    def __init__(self, first: int = 0, **dtypes: DTypeLike) -> None:
        self.first = first  # How many rows have ever left.
        self._arrays = {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
        self._start = self._stop = self._capacity = 0

    def __len__(self) -> int:
        return self._stop - self._start

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A writable view, good until the next append or drop."""
        return self._arrays[name][self._start : self._stop]

    @property
    def end(self) -> int:
        """How many rows have ever joined."""
        return self.first + len(self)

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def add_column(self, name: str, dtype: DTypeLike) -> None:
        """Of zeros. An append that leaves it out gives it no particular value."""
        self._arrays[name] = zeros(self._capacity, dtype)

    def append(self, count: int, **values: ArrayLike) -> None:
        self.reserve(count)
        for name, value in values.items():
            self._arrays[name][self._stop : self._stop + count] = value
        self._stop += count

    def drop(self, count: int) -> None:
        self._start += count
        self.first += count
        if self._capacity > 2 * len(self) + 65_536:
            self._move(len(self) * 3 // 2)
        elif self._start > len(self) // 16 + 256:
            self._move(self._capacity)

    def keep(self, chosen: Flags) -> None:
        """The other rows go, and these close ranks."""
        for name in self._arrays:
            self._arrays[name] = self[name][chosen]
        self._start, self._stop = 0, int(chosen.sum())
        self._capacity = self._stop

    def reserve(self, count: int) -> None:
        """Spare capacity takes no memory until it is written to."""
        if self._stop + count > self._capacity:
            self._move((len(self) + count) * 3 // 2 + 256)

    def _move(self, capacity: int) -> None:
        for name, array in self._arrays.items():
            target = array if capacity == self._capacity else zeros(capacity, array.dtype)
            target[: len(self)] = array[self._start : self._stop]
            self._arrays[name] = target
        self._start, self._stop, self._capacity = 0, len(self), capacity
