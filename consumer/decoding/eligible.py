"""Reads the lists of ads that were eligible for impressions."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adbandit._events import MOST_ELIGIBLE, TOO_MANY
from consumer.journal.eligible_lists import BYTES_PER_LIST, UNLISTED, ad_hash, packed

NAME_TYPES = {str, int}
MOST_NAMES = 100_000  # Whose hashes are kept.


def is_list_of_ads(value: Any) -> bool:
    return (
        isinstance(value, Sequence) and not isinstance(value, str | bytes) and NAME_TYPES.issuperset(map(type, value))
    )


def _was_meant_as_a_list(value: Any) -> bool:
    """Then some ads were probably missing, and it is not known which."""
    return value == TOO_MANY or "," in value if isinstance(value, str) else isinstance(value, list)


class _AdHashes(dict[str | int, int]):
    def __missing__(self, ad: str | int) -> int:
        self[ad] = ad_hash(str(ad))
        return self[ad]


class ListBook:
    """The lists behind the hashes that have been read, until their rows are in the journal."""

    def __init__(self) -> None:
        self.lists: dict[int, bytes] = {}
        self.bytes = self.longest = 0  # As they are journaled.
        self._ads = _AdHashes()

    def hashes(self, values: Sequence[Any]) -> NDArray[np.uint64]:
        """0 for an empty list, which is what Protobuf gives for none, and for what is nothing like a list."""
        if len(self._ads) > MOST_NAMES:
            self._ads.clear()
        seen: dict[tuple[str | int, ...], int] = {(): 0}
        hashes = []
        for value in values:
            if value is None or not (
                NAME_TYPES.issuperset(map(type, value)) if type(value) is list else is_list_of_ads(value)
            ):
                hashes.append(UNLISTED if _was_meant_as_a_list(value) else 0)
                continue
            ads = tuple(value)
            if ads not in seen:
                seen[ads] = self._enter(ads)
            hashes.append(seen[ads])
        return np.array(hashes, np.uint64)

    def keep_only(self, hashes: Collection[int]) -> None:
        self.lists = {hashed: self.lists[hashed] for hashed in hashes if hashed > UNLISTED}
        sizes = [BYTES_PER_LIST + len(ads) for ads in self.lists.values()]
        self.bytes, self.longest = sum(sizes), max(sizes, default=0)

    def _enter(self, ads: Sequence[str | int]) -> int:
        if len(ads) > MOST_ELIGIBLE:
            return UNLISTED
        hashed, stored = packed(set(map(self._ads.__getitem__, ads)))
        if hashed not in self.lists:
            self.lists[hashed], size = stored, BYTES_PER_LIST + len(stored)
            self.bytes, self.longest = self.bytes + size, max(self.longest, size)
        return hashed
